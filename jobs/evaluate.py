"""spark-submit jobs/evaluate.py INPUT [OPTIONS]: `dmspark evaluate` on the submitted session."""

import sys

from dmspark.cli import main

main(["evaluate", *sys.argv[1:]])
