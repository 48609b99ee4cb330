"""spark-submit jobs/train.py INPUT [OPTIONS]: `dmspark train` on the submitted session."""

import sys

from dmspark.cli import main

main(["train", *sys.argv[1:]])
