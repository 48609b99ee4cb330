"""Subtrees against TreeMinerD (--program treeminerd=PATH), and the PD-Tree against itself."""

import gzip
import subprocess
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import dmspark as dm
from benchmarks.harness import (
    BenchmarkContext,
    Comparison,
    Contender,
    measure_footprint,
    print_table_header,
    print_table_row,
)
from dmspark.columns.arrays import to_numpy
from dmspark.columns.lists import flatten_lists
from dmspark.mining.core.tries import build_trie
from dmspark.performance.generators.trees import format_zaki_lines, generate_trees
from dmspark_kernels.block import Block
from dmspark_kernels.subtrees.automaton import build_automaton, get_node_counts
from dmspark_kernels.subtrees.embedded import count_embedded
from dmspark_kernels.subtrees.rows import link_nodes
from dmspark_kernels.trie import SymbolStrings, compute_subtree_ends

PUBLIC_MIN_COUNTS = {"cslogs": 300, "cslog12": 14, "D10": 75, "T1M": 500}
#: With few labels, which then repeat on a path, TreeMinerD miscounts too often to compare.
GENERATED_MIN_COUNTS = {"D5F4L1000T10K": 20, "D10F10L1000T100K": 100}
CANDIDATE_COUNT = 10_000
#: The fraction of dmspark's subtrees for which TreeMinerD must report the same count.
MIN_AGREEMENT = 0.99


def unpack_public(context: BenchmarkContext, name: str) -> Path:
    """Decompress a public data set, since TreeMinerD reads only plain files."""
    file = context.scratch_directory / f"{name}.asc"
    file.write_bytes(
        gzip.decompress((context.data_directory / "trees" / f"{name}.asc.gz").read_bytes())
    )
    return file


def write_generated(context: BenchmarkContext, name: str) -> Path:
    """Write generated trees with the three leading numbers that TreeMinerD requires."""
    file = context.scratch_directory / f"{name}.asc"
    lines = format_zaki_lines(generate_trees(name).to_arrow()).to_pylist()
    with open(file, "w") as out:
        for index, line in enumerate(lines):
            words = line.split()[:-1]
            print(index, index, len(words), *words, file=out)
    return file


def compare_on_file(
    comparison: Comparison,
    context: BenchmarkContext,
    file: Path,
    min_count: int,
    plan: str = "auto",
) -> None:
    """Compare with TreeMinerD, run from file to file.

    A few of its counts are too low, which can drop a pattern. It agrees if no count exceeds
    dmspark's and at least MIN_AGREEMENT of them are equal.
    """
    output = context.scratch_directory / "treeminerd.out"
    arguments = [
        Path(context.programs["treeminerd"]).resolve(),
        "-i",
        file,
        "-S",
        str(min_count),
        "-o",
    ]

    def run_dmspark() -> pa.Table:
        return dm.mine_subtrees(file, min_count=min_count, plan=plan).to_arrow()

    def run_treeminerd() -> None:
        with open(output, "wb") as stream:
            subprocess.run(arguments, stdout=stream, cwd=context.scratch_directory, check=True)

    def check_agreement(_: None) -> int | str:
        table = run_dmspark()
        texts = pc.replace_substring_regex(format_zaki_lines(table), "( -1)+$", "").to_pylist()
        counts = dict(zip(texts, table["count"].to_pylist(), strict=True))
        with open(output) as lines:
            peer_patterns = [line.split(" - ") for line in lines if line[0].isdigit()]
        deficits = [counts.get(text.strip(), 0) - int(count) for text, count in peer_patterns]
        if min(deficits) >= 0 and deficits.count(0) >= MIN_AGREEMENT * len(counts):
            return len(counts)
        return f"{len(peer_patterns)} subtrees, {deficits.count(0)} of them with the same count"

    case_name = f"{file.stem}, {min_count}" + ("" if plan == "auto" else f", {plan} plan")
    comparison.add_case(
        case_name,
        Contender(run_dmspark, len),
        {"TreeMinerD": Contender(run_treeminerd, check_agreement)},
    )


def run_from_files(context: BenchmarkContext) -> None:
    if "treeminerd" not in context.programs:
        print("\nSubtrees against TreeMinerD: skipped without --program treeminerd=PATH.")
        return
    comparison = Comparison("Subtrees, file to Arrow result: public data")
    for name, min_count in PUBLIC_MIN_COUNTS.items():
        compare_on_file(comparison, context, unpack_public(context, name), min_count)
    comparison.print_mean()
    comparison = Comparison("Subtrees, file to Arrow result: the count plan, and generated data")
    compare_on_file(
        comparison, context, unpack_public(context, "T1M"), PUBLIC_MIN_COUNTS["T1M"], "count"
    )
    for name, min_count in GENERATED_MIN_COUNTS.items():
        compare_on_file(comparison, context, write_generated(context, name), min_count)


def run_low_threshold(context: BenchmarkContext) -> None:
    print_table_header(
        "Subtrees at a low threshold", "case", "subtrees", "time, s", "idle, MB", "peak, MB"
    )
    warm_up_path = write_generated(context, "D5F4L10T10K")
    footprint = measure_footprint(
        "mine_subtrees", warm_up_path, unpack_public(context, "cslogs"), min_count=200
    )
    memory = f"{footprint.idle_mb:.0f}", f"{footprint.peak_mb:.0f}"
    print_table_row(
        "cslogs, 200", f"{footprint.pattern_count:,}", f"{footprint.seconds:.2f}", *memory
    )


def run_pd_tree(context: BenchmarkContext) -> None:
    """Time only the counting kernel; the automata and the node links are built beforehand."""
    name, label_count = "D5F4L10T10K", 10
    trees = generate_trees(name).to_arrow()
    offsets, codes, depths = _flatten_trees(trees)
    block = Block(offsets, codes, depths, np.ones(len(trees), np.int64))
    links = link_nodes(block, label_count)
    offsets, codes, depths = _flatten_trees(
        dm.mine_subtrees(trees, top=CANDIDATE_COUNT).head(CANDIDATE_COUNT)
    )
    symbols = depths << 32 | codes

    def make_counter(groups: list[SymbolStrings]) -> Contender:
        tries = [build_trie(group) for group in groups]
        automata = [build_automaton(trie, compute_subtree_ends(trie)) for trie, _ in tries]

        def count_candidates() -> None:
            for automaton in automata:
                automaton.edges["count"] = 0
                count_embedded(automaton, block, links, label_count, False)

        def extract_answer(_: None) -> list[int]:
            counts = (
                get_node_counts(automaton)[trie[1]]
                for automaton, trie in zip(automata, tries, strict=True)
            )
            return np.concatenate(list(counts)).tolist()

        return Contender(count_candidates, extract_answer)

    singles = [
        SymbolStrings(np.array([0, len(pattern)]), pattern)
        for pattern in np.split(symbols, offsets[1:-1])
    ]
    Comparison("The PD-Tree against the same kernel on one candidate at a time").add_case(
        f"{name}, {len(singles):,} candidates",
        make_counter([SymbolStrings(offsets, symbols)]),
        {"one at a time": make_counter(singles)},
    )


def _flatten_trees(trees: pa.Table) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    offsets, labels = flatten_lists(trees["labels"])
    return offsets, to_numpy(labels), to_numpy(flatten_lists(trees["depths"])[1]).astype(np.int64)


PARTS = {"from_files": run_from_files, "low_threshold": run_low_threshold, "pd_tree": run_pd_tree}
