"""spark-submit jobs/similar.py INPUT [OPTIONS]: `dmspark similar` on the submitted session."""

import sys

from dmspark.cli import main

main(["similar", *sys.argv[1:]])
