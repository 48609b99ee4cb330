"""spark-submit jobs/subtrees.py INPUT [OPTIONS]: `dmspark subtrees` on the submitted session."""

import sys

from dmspark.cli import main

main(["subtrees", *sys.argv[1:]])
