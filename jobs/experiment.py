"""spark-submit jobs/experiment.py GRID.toml [OPTIONS]: `dmspark experiment` on that session."""

import sys

from dmspark.cli import main

main(["experiment", *sys.argv[1:]])
