"""spark-submit jobs/outliers.py INPUT [OPTIONS]: `dmspark outliers` on the submitted session."""

import sys

from dmspark.cli import main

main(["outliers", *sys.argv[1:]])
