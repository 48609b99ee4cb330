"""spark-submit jobs/itemsets.py INPUT [OPTIONS]: `dmspark itemsets` on the submitted session."""

import sys

from dmspark.cli import main

main(["itemsets", *sys.argv[1:]])
