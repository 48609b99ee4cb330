"""spark-submit jobs/rules.py INPUT [OPTIONS]: `dmspark rules` on the submitted session."""

import sys

from dmspark.cli import main

main(["rules", *sys.argv[1:]])
