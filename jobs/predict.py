"""spark-submit jobs/predict.py MODEL INPUT [OPTIONS]: `dmspark predict` on that session."""

import sys

from dmspark.cli import main

main(["predict", *sys.argv[1:]])
