"""The speed-up that the division of a search allows on 128 workers.

It is a bound computed from the CPU times of the tasks, which run on however many cores there are.
It leaves out Spark's latency per job, and sending and indexing the database.
"""

import statistics
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

import dmspark
from benchmarks.harness import BenchmarkContext, print_table_header, print_table_row
from dmspark.engine import Dataset, Engine, PartitionSummary
from dmspark.engine.embedded.engine import EmbeddedEngine
from dmspark.mining.core.problem import MiningProblem
from dmspark.mining.core.tries import allocate_trie
from dmspark.mining.plans import planner
from dmspark.mining.plans.search.scheduler import search_database
from dmspark.results.stats import RoundStats, Stats
from dmspark_kernels.block import Block
from dmspark_kernels.trie import Trie, count_visible

WORKER_COUNT = 128
MEMORY_BYTES = 512 << 20
CASES = [
    ("itemsets", "itemsets/chess.dat.gz", 750),
    ("itemsets", "itemsets/connect.dat.gz", 28_000),
    ("sequences", "sequences/SIGN.txt.gz", 20),
    ("sequences", "sequences/LEVIATHAN.txt.gz", 13),
    ("subtrees", "trees/D10.asc.gz", 9),
    ("subtrees", "trees/cslog12.asc.gz", 10),
]


class SearchRun(NamedTuple):
    """The rounds of one search, and its patterns' number, total length and total count."""

    rounds: list[RoundStats]
    digest: tuple[int, ...]

    @property
    def cpu_seconds(self) -> float:
        return sum(stats.kernel_seconds + stats.driver_seconds for stats in self.rounds)

    @property
    def critical_seconds(self) -> float:
        return sum(
            max(stats.slowest_task, stats.kernel_seconds / WORKER_COUNT) + stats.driver_seconds
            for stats in self.rounds
        )


def _run_search(
    problem: MiningProblem, block: Block, worker_count: int, in_rounds: bool
) -> SearchRun:
    """Run the tasks of `worker_count` workers on one thread, and retain only a digest."""
    stats, digests = Stats(rows=1), []

    def digest_tries(outputs: Iterator[Trie | PartitionSummary]) -> Iterator[Any]:
        for output in outputs:
            if isinstance(output, PartitionSummary):
                yield output.value
            else:
                digests.append((*count_visible(output), output.counts.sum()))

    def run_round(outputs: Dataset[Any]) -> list[Any]:
        return outputs.map_partitions(digest_tries).collect()

    with EmbeddedEngine(1, MEMORY_BYTES) as engine:
        engine.workers, engine.shares_driver_memory = worker_count, not in_rounds
        search_database(engine, problem, block, stats, run_round)
    return SearchRun(stats.per_round, tuple(np.sum(digests, axis=0).tolist()))


def _encode_case(
    context: BenchmarkContext, family: str, path: str, min_count: int
) -> tuple[MiningProblem, Block]:
    """Return the problem and the database that the job would search."""
    searches = []

    def record_search(_: Engine, problem: MiningProblem, block: Block, *__: Any) -> list[Trie]:
        searches.append((problem, block))
        return [allocate_trie(0)]

    with mock.patch.object(planner, "search_database", record_search):
        mine_patterns = getattr(dmspark, f"mine_{family}")
        options = {"min_count": min_count, "max_patterns": 10**12, "plan": "grow"}
        mine_patterns(context.data_directory / path, **options)
    return searches[0]


def run_bounds(context: BenchmarkContext) -> None:
    print_table_header(
        f"Bound on the speed-up of {WORKER_COUNT} workers, computed from task times",
        *("case", "patterns", "one worker, s", "rounds", "CPU work", "bound"),
        *("CPU work on a queue", "bound on a queue"),
    )
    bounds: dict[bool, list[float]] = {True: [], False: []}
    for family, path, min_count in CASES:
        case_name = f"{family} of {path.split('/')[1].split('.')[0]}, {min_count}"
        problem, block = _encode_case(context, family, path, min_count)
        serial = _run_search(problem, block, 1, False)
        figures: list[Any] = [f"{serial.digest[0]:,}", f"{serial.cpu_seconds:.1f}"]
        for in_rounds in bounds:
            divided = _run_search(problem, block, WORKER_COUNT, in_rounds)
            if divided.digest != serial.digest:
                sys.exit(f"{case_name}: one worker finds {serial.digest}, many {divided.digest}")
            bounds[in_rounds].append(serial.cpu_seconds / divided.critical_seconds)
            figures += [len(divided.rounds)] if in_rounds else []
            figures += [f"{divided.cpu_seconds / serial.cpu_seconds:.2f}×"]
            figures += [f"{bounds[in_rounds][-1]:.0f}×"]
        print_table_row(case_name, *figures)
    in_rounds_mean, queue_mean = (
        f"{statistics.geometric_mean(values):.0f}×" for values in bounds.values()
    )
    print_table_row("geometric mean", "", "", "", "", in_rounds_mean, "", queue_mean)


PARTS = {"bounds": run_bounds}
