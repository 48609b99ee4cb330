"""Closed and maximal sequences and subtrees, against listing all patterns and against SPMF."""

from collections.abc import Callable
from functools import partial
from typing import Any

import dmspark as dm
from benchmarks.harness import (
    BenchmarkContext,
    Comparison,
    Contender,
    measure_best_time,
    print_table_header,
    print_table_row,
)
from benchmarks.sequences import load_public, make_contender, make_spmf_peers

#: Thresholds at which all frequent patterns can be listed, and at which they cannot.
LISTABLE_MIN_COUNTS = {
    "sequences/SIGN.txt.gz": 73,
    "sequences/LEVIATHAN.txt.gz": 59,
    "sequences/kosarak70k.txt.gz": 140,
    "sequences/MSNBC.txt.gz": 159,
    "sequences/E-Shop16k.txt.gz": 4000,
    "trees/cslogs.asc.gz": 300,
    "trees/cslog12.asc.gz": 14,
    "trees/D10.asc.gz": 75,
}
UNLISTABLE_MIN_COUNTS = {
    "sequences/BMS2.txt.gz": 5,
    "sequences/kosarak70k.txt.gz": 40,
    "files/countries-small.json": 149,
}
SPMF_MIN_COUNTS = {"SIGN": 219, "LEVIATHAN": 584}
SPMF_ALGORITHMS = ("BIDE+", "CM-ClaSP", "CloSpan")
KINDS = ("closed", "maximal")


def measure_kind(
    context: BenchmarkContext, name: str, min_count: int, kind: str
) -> tuple[float, int]:
    """Return the seconds from a file to an Arrow table, and the number of patterns."""
    mine: Callable[..., Any] = dm.mine_sequences if "sequences" in name else dm.mine_subtrees
    run = partial(mine, context.data_directory / name, min_count=min_count, kind=kind)
    return measure_best_time(Contender(lambda: run().to_arrow(), len))


def run_against_all(context: BenchmarkContext) -> None:
    title = "Closed and maximal patterns, from a file: time relative to all patterns"
    print_table_header(title, "case", "all, s", *KINDS)
    for name, min_count in LISTABLE_MIN_COUNTS.items():
        all_seconds, *kind_seconds = (
            measure_kind(context, name, min_count, kind)[0] for kind in ("all", *KINDS)
        )
        ratios = (f"{seconds / all_seconds:.1f}×" for seconds in kind_seconds)
        print_table_row(f"{name}, {min_count}", f"{all_seconds:.3f}", *ratios)


def run_unlistable(context: BenchmarkContext) -> None:
    title = "Closed and maximal patterns, from a file, where all patterns are too many to list"
    print_table_header(title, "case", "kind", "patterns", "s")
    for name, min_count in UNLISTABLE_MIN_COUNTS.items():
        for kind in KINDS:
            seconds, pattern_count = measure_kind(context, name, min_count, kind)
            print_table_row(f"{name}, {min_count}", kind, f"{pattern_count:,}", f"{seconds:.2f}")


def run_against_spmf(context: BenchmarkContext) -> None:
    comparison = Comparison("Closed sequences, from a file")
    for name, min_count in SPMF_MIN_COUNTS.items():
        table, peers = load_public(context, name), {}
        for algorithm in SPMF_ALGORITHMS:
            peers |= make_spmf_peers(context, table, min_count, algorithm)
        path = context.data_directory / "sequences" / f"{name}.txt.gz"
        comparison.add_case(
            f"{name}, {min_count}", make_contender(path, min_count, kind="closed"), peers
        )


PARTS = {"all": run_against_all, "unlistable": run_unlistable, "spmf": run_against_spmf}
