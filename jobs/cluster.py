"""spark-submit jobs/cluster.py INPUT [OPTIONS]: `dmspark cluster` on the submitted session."""

import sys

from dmspark.cli import main

main(["cluster", *sys.argv[1:]])
