"""spark-submit jobs/rank.py INPUT [OPTIONS]: `dmspark rank` on the submitted session."""

import sys

from dmspark.cli import main

main(["rank", *sys.argv[1:]])
