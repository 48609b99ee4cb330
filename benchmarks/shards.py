"""The grow plan in shards, on databases ten times the workers' memory."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa

import dmspark as dm
from benchmarks.harness import (
    BenchmarkContext,
    Contender,
    print_table_header,
    print_table_row,
    time_contenders,
)
from benchmarks.sequences import QUEST
from dmspark.performance.generators.baskets import generate_baskets
from dmspark.performance.generators.sequences import generate_sequences
from dmspark.performance.generators.trees import generate_trees

WORKER_COUNT = 2
#: The size of the database, as a multiple of the memory of all workers together.
MEMORY_RATIO = 10


class ShardCase(NamedTuple):
    """A generated database, and the options with which it is mined."""

    spec: str
    generate_records: Callable[[str], Any]
    mine_patterns: Callable[..., Any]
    variants: list[dict[str, Any]]


CASES = {
    "sequences": ShardCase(
        QUEST + "D300K",
        generate_sequences,
        dm.mine_sequences,
        [
            {"min_support": "0.25%"},
            {"min_support": "0.25%", "max_gap": 3},
        ],
    ),
    "subtrees": ShardCase(
        "D10F10L1000T1M",
        generate_trees,
        dm.mine_subtrees,
        [{"min_support": "0.1%"}, {"min_support": "0.1%", "induced": True}],
    ),
    "itemsets": ShardCase(
        "T10I4D2M", generate_baskets, dm.mine_itemsets, [{"min_support": "0.05%"}]
    ),
}


def compute_database_bytes(table: pa.Table, has_marks: bool) -> int:
    """Return the size of the encoded records: 16 bytes per row, and 4 or 12 per label."""
    values = table.column(0).combine_chunks()
    while pa.types.is_list(values.type) or pa.types.is_large_list(values.type):
        values = values.flatten()
    return 16 * len(table) + (12 if has_marks else 4) * len(values)


def sort_patterns(result: Any) -> list[str]:
    return sorted(map(str, result.to_arrow().to_pylist()))


def measure_case(case: ShardCase) -> Iterator[list[Any]]:
    """Yield a table row for each variant of `case`."""
    table = case.generate_records(case.spec).to_arrow()
    database_bytes = compute_database_bytes(table, case.mine_patterns is not dm.mine_itemsets)
    memory = database_bytes // (MEMORY_RATIO * WORKER_COUNT)
    for options in case.variants:
        name = ", ".join([case.spec, *(f"{key}={value}" for key, value in options.items())])
        mine_table = partial(case.mine_patterns, table, workers=WORKER_COUNT, **options)
        in_memory, sharded = (
            Contender(partial(mine_table, plan="grow", memory=limit), sort_patterns)
            for limit in ("4GB", memory)
        )
        mine_table(plan="grow", memory=memory, max_length=3)
        memory_seconds, _, shard_seconds = time_contenders(name, in_memory, {"shards": sharded})
        yield [
            name,
            f"{database_bytes / 1e6:.0f}",
            *(f"{seconds:.2f}" for seconds in (memory_seconds, shard_seconds)),
            f"{shard_seconds / memory_seconds:.1f}×",
        ]


def run_family(family_name: str, context: BenchmarkContext) -> None:
    print_table_header(
        f"Frequent {family_name} in a database {MEMORY_RATIO} times the workers' memory",
        *("case", "database, MB", "in memory, s", "shards, s"),
        "shards / in memory",
    )
    for row in measure_case(CASES[family_name]):
        print_table_row(*row)


PARTS = {family_name: partial(run_family, family_name) for family_name in CASES}
