"""spark-submit jobs/cube.py INPUT [OPTIONS]: `dmspark cube` on the submitted session."""

import sys

from dmspark.cli import main

main(["cube", *sys.argv[1:]])
