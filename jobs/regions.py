"""spark-submit jobs/regions.py INPUT [OPTIONS]: `dmspark regions` on the submitted session."""

import sys

from dmspark.cli import main

main(["regions", *sys.argv[1:]])
