"""Run benchmarks, given as SUITE or SUITE.PART, and print their tables as Markdown.

A suite is a module of this package whose PARTS maps names to functions of a BenchmarkContext.
"""

import importlib
import logging
import tempfile
import warnings
from pathlib import Path

import click

from benchmarks.harness import ROOT, BenchmarkContext

SUITES = [
    "itemsets",
    "sequences",
    "subtrees",
    "condensed",
    "subgraphs",
    "rules",
    "olap",
    "learn",
    "scale",
    "shards",
    "parallel_search",
    "output",
    "rule_output",
    "interfaces",
    "features",
    "spark_interfaces",
    "commands",
]


@click.command(help=__doc__)
@click.argument("selected", nargs=-1)
@click.option(
    "--data",
    "data_directory",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    default=ROOT.parent / "shared" / "data",
    help="The directory of the public data sets.",
)
@click.option(
    "--program",
    "programs",
    multiple=True,
    metavar="NAME=PATH",
    help="The executable of a peer that pip cannot install.",
)
def main(selected: tuple[str, ...], data_directory: Path, programs: tuple[str, ...]) -> None:
    logging.getLogger("dmspark").setLevel(logging.ERROR)
    warnings.simplefilter("ignore", FutureWarning)
    with tempfile.TemporaryDirectory() as scratch_directory:
        context = BenchmarkContext(
            data_directory, Path(scratch_directory), dict(entry.split("=", 1) for entry in programs)
        )
        for name in selected or SUITES:
            suite, _, part = name.partition(".")
            parts = importlib.import_module(f"benchmarks.{suite}").PARTS
            for run_part in [parts[part]] if part else parts.values():
                run_part(context)


main()
