"""Measurement of a job's work, by running its kernels on a sample and extrapolating."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dmspark.columns.lookup import find_indices
from dmspark.engine import Dataset
from dmspark.engine.embedded.engine import EmbeddedEngine
from dmspark.errors import InputError
from dmspark.mining.core.blocks import combine_blocks, merge_rows_if_repetitive, sample_block
from dmspark.mining.core.database import CodedBatch, RecordDatabase
from dmspark.mining.core.decoding import PatternDecoder
from dmspark.mining.core.family import BoundFamily
from dmspark.mining.core.label_counts import LabelCounts
from dmspark.mining.core.options import PlanOptions
from dmspark.mining.core.problem import MiningProblem
from dmspark.mining.plans.cost_model import JobWork, RoundWork, SearchWork
from dmspark.mining.plans.count import lookahead
from dmspark.mining.plans.count.rounds import RoundExecutor
from dmspark.mining.plans.count.scheduler import PAIR_LENGTH, CandidateScheduler, choose_sampling
from dmspark.mining.plans.search.budget import MANY_WORKERS, get_task_count
from dmspark.mining.plans.search.scheduler import SearchScheduler
from dmspark.mining.plans.search.tasks import SearchableDatabase, choose_chunk_nodes
from dmspark.results.stats import RoundStats, Stats
from dmspark_kernels.arrays import Codes
from dmspark_kernels.block import Block, concatenate_blocks, merge_duplicate_rows, take_rows
from dmspark_kernels.search import ALL
from dmspark_kernels.trie import Trie

MIN_SAMPLE_BYTES, MAX_SAMPLE_BYTES = 16 << 20, 256 << 20
#: The size to which the sample is replicated, to time a search that exceeds the processor's cache,
#: and the first labels that are searched in it.
REPLICATED_BYTES, REPLICATED_LABELS = 192 << 20, slice(None, None, 5)


def time_call[T](run: Callable[[], T]) -> tuple[float, T]:
    """Call `run` twice, since the first call may load kernels; return the best time and result."""
    times = []
    for _ in range(2):
        start_time = time.perf_counter()
        result = run()
        times.append(time.perf_counter() - start_time)
    return min(times), result


class BatchSample(NamedTuple):
    """An encoded sample of a batch of `row_count` rows; encoding all of them takes `seconds`."""

    block: Block
    row_count: int
    seconds: float


class SampledDatabase(RecordDatabase):
    """An encoded fraction `rate` of a database, in blocks as large as the database's own."""

    def __init__(
        self, database: RecordDatabase, problem: MiningProblem, labels: LabelCounts
    ) -> None:
        target_rate = max(
            lookahead.TARGET_SAMPLE_COUNT / problem.min_count,
            MIN_SAMPLE_BYTES / database.size_bytes,
        )
        self.rate = min(target_rate, MAX_SAMPLE_BYTES / database.size_bytes, 1.0)
        if self.rate < 1 and self.rate * problem.min_count < lookahead.MIN_SAMPLE_COUNT:
            raise InputError(
                f"a minimum count of {problem.min_count:,} is too low to estimate from a sample "
                "of this input; raise min_support or min_count"
            )
        samples = database.coded_batches.map_partitions(
            partial(_sample_partition, problem.family, labels.values, self.rate)
        ).collect()
        self.encode_seconds = sum(sample.seconds for sample in samples)
        self.combined = concatenate_blocks([sample.block for sample in samples])
        self.row_count, self.checksum, self.is_balanced = int(self.combined.weights.sum()), 0, True
        self.engine = EmbeddedEngine(1, database.engine.memory)
        block_count = math.ceil(
            len(self.combined.weights) / max(sample.row_count for sample in samples)
        )
        row_indices = np.array_split(np.arange(len(self.combined.weights)), max(1, block_count))
        self.blocks = [take_rows(self.combined, indices) for indices in row_indices]

    def encode_blocks(self, family: BoundFamily, labels: pa.Array) -> Dataset[tuple[Block, int]]:
        return self.engine.parallelize([(block, 0) for block in self.blocks])


def _time_encoding(family: BoundFamily, block: Block, codes: Codes) -> float:
    return time_call(lambda: merge_rows_if_repetitive(family.codec.encode_block(block, codes)))[0]


def _sample_partition(
    family: BoundFamily, labels: pa.Array, rate: float, batches: Iterable[CodedBatch]
) -> Iterator[BatchSample]:
    """Sample every batch of a partition, and time the encoding of the first."""
    seconds_per_code = None
    for batch in batches:
        codes, block = find_indices(batch.labels.values, labels), batch.block
        if seconds_per_code is None:
            seconds_per_code = _time_encoding(family, block, codes) / max(len(block.codes), 1)
        sample = family.codec.encode_block(sample_block(block, rate, batch.checksum), codes)
        yield BatchSample(sample, len(block.weights), seconds_per_code * len(block.codes))


def measure_work(
    database: RecordDatabase, problem: MiningProblem, labels: LabelCounts, plan_options: PlanOptions
) -> JobWork:
    """Measure all work of a job except reading."""
    sample = SampledDatabase(database, problem, labels)
    unfiltered_problem = problem if problem.kind == ALL else problem.relax_to_all_patterns()
    with sample.engine:
        search_problem = problem if problem.family.search.finds_condensed else unfiltered_problem
        search, tries = _measure_search(sample, _scale_threshold(search_problem, sample.rate))
        decode_seconds, _ = time_call(
            lambda: PatternDecoder(problem.family.codec, labels.values, 1).decode_table(tries, 1)
        )
        count_plan_runs: list[tuple[SearchWork, list[RoundWork], float]] = [(SearchWork(), [], 0.0)]
        if (
            plan_options.plan == "count"
            or (plan_options.plan == "auto" and search_problem is not problem)
            or problem.kind == ALL
        ):
            count_plan_runs = [
                _measure_rounds(database, sample, unfiltered_problem, labels, plan_options)
                for _ in range(2)
            ]
    encoded_bytes = (
        sum(_get_block_bytes(merge_rows_if_repetitive(block)) for block in sample.blocks)
        / sample.rate
    )
    return JobWork(
        database.size_bytes,
        encoded_bytes,
        0.0,
        sample.encode_seconds,
        search,
        *count_plan_runs[-1],
        decode_seconds,
    )


def _scale_threshold(problem: MiningProblem, rate: float) -> MiningProblem:
    return replace(problem, min_count=max(1, round(problem.min_count * rate)))


def _get_block_bytes(block: Block) -> int:
    return sum(array.nbytes for array in block)


def _time_search(
    database: SearchableDatabase, worker_count: int = 1, label_slice: slice = slice(None)
) -> tuple[RoundStats, list[Trie]]:
    """Search below some first labels, with the tasks of `worker_count` workers."""
    stats, problem = Stats(rows=1), database.problem
    labels = np.arange(problem.family.label_count)[label_slice]
    with EmbeddedEngine(worker_count, 0) as engine:
        tries = SearchScheduler(engine, problem, stats).run_queue(database, labels)
    return stats.per_round[0], tries


def _measure_preparation(
    sample: SampledDatabase, problem: MiningProblem, blocks: list[Block]
) -> tuple[float, SearchableDatabase]:
    """Return the preparation time of `blocks`, and the prepared database."""

    def prepare_database() -> SearchableDatabase:
        chunk_nodes = choose_chunk_nodes(problem, sample.engine.memory)
        database = SearchableDatabase(problem, concatenate_blocks(blocks), chunk_nodes)
        database.prepare_thread()
        return database

    return time_call(prepare_database)


def _measure_search(
    sample: SampledDatabase, problem: MiningProblem
) -> tuple[SearchWork, list[Trie]]:
    """Time the search of `sample`, and extrapolate it to the full database.

    A replicated sample has the same patterns, so it isolates the cost of more rows.
    """
    combined = combine_blocks([merge_rows_if_repetitive(block) for block in sample.blocks])
    prepare_seconds, database = _measure_preparation(sample, problem, [combined])
    divided, _ = _time_search(database, MANY_WORKERS)
    serial, tries = _time_search(database)
    extra_seconds = max(0.0, divided.kernel_seconds - serial.kernel_seconds)
    # Distinct rows can grow sublinearly with the records; halving the sample gives the exponent.
    half_bytes = _get_block_bytes(merge_duplicate_rows(sample_block(sample.combined, 0.5, 0)))
    exponent = math.log2(_get_block_bytes(merge_duplicate_rows(combined)) / max(half_bytes, 1))
    growth = sample.rate ** -min(1.0, exponent)
    database_bytes = growth * database.size_bytes
    search = SearchWork(
        database_bytes,
        prepare_seconds,
        serial.kernel_seconds,
        divided.slowest_task,
        serial.candidates,
        extra_seconds / get_task_count(MANY_WORKERS),
    )
    copy_count = round(min(growth, REPLICATED_BYTES / database.size_bytes))
    if copy_count < 2:
        return search.scale_times(growth), tries
    original, _ = _time_search(database, 1, REPLICATED_LABELS)
    problem, remaining_growth = _scale_threshold(problem, copy_count), growth / copy_count
    prepare_seconds, database = _measure_preparation(sample, problem, [combined] * copy_count)
    replicated, _ = _time_search(database, 1, REPLICATED_LABELS)
    time_factor = remaining_growth * replicated.kernel_seconds / original.kernel_seconds
    search = search.scale_times(time_factor)
    return search._replace(prepare_seconds=remaining_growth * prepare_seconds), tries


def _measure_rounds(
    database: RecordDatabase,
    sample: SampledDatabase,
    problem: MiningProblem,
    labels: LabelCounts,
    plan_options: PlanOptions,
) -> tuple[SearchWork, list[RoundWork], float]:
    """Run the count plan's scheduler on `sample`, with the predictions of the real look-ahead.

    Return the look-ahead's search work, the work of each round, and the scheduling seconds.
    """
    rate, slice_count = choose_sampling(database, problem, plan_options)
    stats = Stats(rows=sample.row_count)
    executor = RoundExecutor(
        sample, problem.family, labels.values, slice_count, min(1.0, rate / sample.rate), stats
    )
    scaled_problem, search = _scale_threshold(problem, sample.rate), SearchWork()
    with stats.time_phase("schedule"):
        scheduler = CandidateScheduler(
            scaled_problem, executor, database.engine.memory, plan_options
        )
        scheduler.count_labels_and_pairs(
            np.maximum(labels.counts * sample.rate, scaled_problem.min_count).astype(np.int64)
        )
        pair_round_count = stats.rounds
        if rate:
            block = executor.take_sample()
            with stats.time_phase("search"):
                predictions = lookahead.predict_patterns(
                    sample.engine,
                    problem,
                    block,
                    rate,
                    database.row_count,
                    scheduler.prediction_budget,
                )
            search = SearchWork(_get_block_bytes(block), 0.0, stats.phases["search"])
            for patterns in predictions:
                scheduler.lattice.add_predicted_patterns(patterns, PAIR_LENGTH)
        scheduler.run_rounds()
    round_work = [
        RoundWork(
            round_stats.candidates,
            round_stats.kernel_seconds / sample.rate,
            round_stats.rows / sample.row_count,
            round_index >= pair_round_count,
        )
        for round_index, round_stats in enumerate(stats.per_round)
    ]
    return search, round_work, stats.phases["schedule"]
