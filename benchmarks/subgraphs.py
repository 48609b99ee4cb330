"""Subgraphs against Gaston 1.1 (--program gaston=PATH), and by kind and plan."""

import gzip
import re
import subprocess
from functools import partial
from pathlib import Path
from typing import Any

import dmspark as dm
from benchmarks.harness import (
    BenchmarkContext,
    Comparison,
    Contender,
    compute_digest,
    compute_table_digest,
    measure_best_time,
    print_table_header,
    print_table_row,
)

COMPOUND_CASES = [
    ("Chemical_340", 10),
    ("Chemical_340", 7),
    ("Compound_422", 43),
    ("Compound_422", 26),
    ("Compound_422", 22),
]
NCI_CASES = [("nci1", 180), ("nci1", 108)]
VARIANTS: dict[str, dict[str, Any]] = {
    "all": {},
    "closed": {"kind": "closed"},
    "maximal": {"kind": "maximal"},
    "all, count plan": {"plan": "count"},
}


def unpack_public(context: BenchmarkContext, name: str) -> Path:
    """Decompress a public data set, since Gaston reads only plain files."""
    file = context.scratch_directory / f"{name}.txt"
    compressed = context.data_directory / "graphs" / f"{name}.txt.gz"
    file.write_bytes(gzip.decompress(compressed.read_bytes()))
    return file


def create_contender(file: Path, min_count: int, **options: Any) -> Contender:
    return Contender(
        lambda: dm.mine_subgraphs(file, min_count=min_count, **options).to_arrow(),
        partial(compute_table_digest, list_column="edges"),
    )


def read_gaston_digest(output: Path) -> tuple[int, int, int]:
    """Return the digest of Gaston's output, in which "# COUNT" starts a pattern."""
    patterns = re.split(rb"(?m)^# ", output.read_bytes())[1:]
    counts = [int(pattern.partition(b"\n")[0]) for pattern in patterns]
    return compute_digest(counts, [pattern.count(b"\ne ") for pattern in patterns])


def run_from_files(cases: list[tuple[str, int]], context: BenchmarkContext) -> None:
    if "gaston" not in context.programs:
        print("\nSubgraphs against Gaston: skipped without --program gaston=PATH.")
        return
    comparison = Comparison("Subgraphs, file to Arrow result: public data")
    output = context.scratch_directory / "gaston.out"
    for name, min_count in cases:
        file = unpack_public(context, name)
        arguments = [Path(context.programs["gaston"]).resolve(), str(min_count), file, output]
        gaston = Contender(
            partial(subprocess.run, arguments, capture_output=True, check=True),
            lambda _: read_gaston_digest(output),
        )
        contender = create_contender(file, min_count)
        comparison.add_case(f"{name}, {min_count}", contender, {"Gaston": gaston})
    comparison.print_mean()


def run_variants(context: BenchmarkContext) -> None:
    print_table_header("Subgraphs by kind and plan: seconds (patterns)", "case", *VARIANTS)
    for name, min_count in [("Chemical_340", 7), ("Compound_422", 26), ("nci1", 180)]:
        file = unpack_public(context, name)
        timings = [
            measure_best_time(create_contender(file, min_count, **options))
            for options in VARIANTS.values()
        ]
        cells = [f"{seconds:.3f} ({digest[0]:,})" for seconds, digest in timings]
        print_table_row(f"{name}, {min_count}", *cells)


PARTS = {
    "compounds": partial(run_from_files, COMPOUND_CASES),
    "nci": partial(run_from_files, NCI_CASES),
    "variants": run_variants,
}
