"""spark-submit jobs/sequences.py INPUT [OPTIONS]: `dmspark sequences` on the submitted session."""

import sys

from dmspark.cli import main

main(["sequences", *sys.argv[1:]])
