"""spark-submit jobs/summarize.py INPUT [OPTIONS]: `dmspark summarize` on the submitted session."""

import sys

from dmspark.cli import main

main(["summarize", *sys.argv[1:]])
