"""spark-submit jobs/subgraphs.py INPUT [OPTIONS]: `dmspark subgraphs` on the submitted session."""

import sys

from dmspark.cli import main

main(["subgraphs", *sys.argv[1:]])
