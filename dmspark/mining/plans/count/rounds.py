"""Counting rounds: each partition counts its blocks, and the counts are summed."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dmspark.engine import Dataset, PartitionSummary
from dmspark.mining.core.blocks import combine_blocks, merge_rows_if_repetitive, sample_block
from dmspark.mining.core.database import RecordDatabase, verify_checksum
from dmspark.mining.core.family import BoundFamily, CandidateCounter, TrieCounter
from dmspark.mining.core.tries import split_trie
from dmspark.mining.plans.checkpoint import ArraySequence, Checkpoint
from dmspark.mining.plans.cost_model import get_max_candidates
from dmspark.mining.plans.count.reduction import CounterChunk, split_counters, sum_chunks
from dmspark.results.stats import RoundStats, Stats, log
from dmspark_kernels.arrays import Counts, Indices, Offsets, Symbols
from dmspark_kernels.block import Block, hash_rows, take_rows
from dmspark_kernels.trie import Trie

#: Returns the counters for the blocks of one partition.
type BlockCountFunction = Callable[[Iterator[Block]], Counts]
#: Returns the counters of a range of codes, for the blocks of one partition.
type TileCountFunction = Callable[[range, Iterator[Block]], Counts]
#: Creates a counter from a trie of candidates and a memory budget in bytes.
type CounterFactory = Callable[[Trie, int], TrieCounter]


class SliceBlock(NamedTuple):
    """The rows of one block that belong to one slice."""

    slice_index: int
    block: Block
    #: The sum of the weights, including those of empty rows that merging removed.
    row_count: int
    checksum: int
    #: The checksum of the input batch in slice 0, and 0 in the other slices.
    input_checksum: int


class RoundExecutor:
    """Encodes the database once, persists it in slices, and runs counting rounds on it.

    A record's slice depends only on its content, so a recomputed partition contributes the same
    counts in any row order. Every round verifies this with a checksum.
    """

    def __init__(
        self,
        database: RecordDatabase,
        family: BoundFamily,
        labels: pa.Array,
        slice_count: int,
        sample_rate: float,
        stats: Stats,
    ) -> None:
        self._engine, self._family, self._stats = database.engine, family, stats
        self._checkpoint, self._checkpoint_scope = Checkpoint(), 0
        self._sample_rate = sample_rate
        blocks = database.encode_blocks(family, labels)
        slice_blocks = blocks.map_partitions(partial(_split_into_slices, slice_count))
        if not database.is_balanced:
            slice_blocks = slice_blocks.repartition()
        sampled = slice_blocks.map_partitions(partial(_attach_samples, sample_rate))
        self._slice_blocks, summaries = sampled.persist_with_summaries()

        self.slice_row_counts = [0] * slice_count
        self._slice_checksums = [0] * slice_count
        self._sample_blocks: list[Block] = []
        input_checksum = stored_row_count = 0
        for sample, block_row_count in summaries.collect():
            self.slice_row_counts[sample.slice_index] += sample.row_count
            self._slice_checksums[sample.slice_index] += sample.checksum
            self._sample_blocks.append(sample.block)
            input_checksum += sample.input_checksum
            stored_row_count += block_row_count
        verify_checksum(input_checksum, database.checksum)
        stats.merged = database.row_count - stored_row_count
        self._last_round_end = time.perf_counter()

    def close(self) -> None:
        """Release the persisted blocks."""
        self._slice_blocks.unpersist()

    def attach_checkpoint(self, checkpoint: Checkpoint, min_count: int) -> None:
        """Memoize all later rounds in `checkpoint`, separately for each `min_count`."""
        checksum = sum(self._slice_checksums) % 2**64
        checkpoint.validate_fingerprint("input", checksum, scope=min_count)
        checkpoint.validate_fingerprint("thresholds", self._family, scope=min_count)
        self._checkpoint, self._checkpoint_scope = checkpoint, min_count

    def take_sample(self) -> Block:
        """Return the sample of the records, and release the executor's reference to it."""
        blocks, self._sample_blocks = self._sample_blocks, []
        request = ["sample", self._checkpoint_scope, self._sample_rate]
        return Block(*self._checkpoint.get_or_compute(request, lambda: combine_blocks(blocks)))

    def scan_blocks(self) -> tuple[Dataset[tuple[Block, int]], int]:
        """Return the persisted `(block, checksum)` pairs, and the expected sum of the checksums."""
        blocks = self._slice_blocks.map_batches(attrgetter("block", "checksum"))
        return blocks, sum(self._slice_checksums)

    @property
    def max_tile_size(self) -> int:
        """The number of 8-byte counters in one round of `count_tiles`."""
        return self._engine.memory // 4 // 8

    def count_frequent_pairs(
        self, min_count: int, codes: range | None = None
    ) -> Iterator[tuple[Indices, Symbols, Counts]]:
        """Yield the first codes, second symbols and counts of the frequent pairs, tile by tile.

        `codes` restricts the first codes.
        """
        counter = self._family.counter
        offsets, codes = counter.compute_pair_offsets(), codes or range(self._family.label_count)
        count_tile = partial(_count_pairs, counter)
        for indices, counts in self.count_tiles(count_tile, offsets, min_count, codes):
            first_codes = np.searchsorted(offsets, indices, "right") - 1
            symbols = counter.decode_pair_symbols(first_codes, indices - offsets[first_codes])
            yield first_codes, symbols, counts

    def count_tiles(
        self, count_tile: TileCountFunction, offsets: Offsets, min_count: int, codes: range
    ) -> Iterator[tuple[Indices, Counts]]:
        """Yield the indices and totals of the counters of `codes` that reach `min_count`.

        Code c has the counters `offsets[c]:offsets[c + 1]`. Each round counts a range of codes.
        """
        start_code = codes.start
        while start_code < codes.stop:
            stop_code = int(offsets.searchsorted(offsets[start_code] + self.max_tile_size, "right"))
            stop_code = min(max(start_code + 1, stop_code - 1), codes.stop)
            counter_count = int(offsets[stop_code] - offsets[start_code])
            count_blocks = partial(count_tile, range(start_code, stop_code))
            indices, counts = self._run_round(
                count_blocks, counter_count, None, min_count, [start_code, stop_code]
            )
            yield indices + offsets[start_code], counts
            start_code = stop_code

    def count_candidates(self, candidates: Trie, slice_index: int | None) -> Counts:
        """Return each node's count in one slice, or in all slices if `slice_index` is None."""
        return self.run_counter(self._family.counter.create_counter, candidates, slice_index)

    def run_counter(
        self,
        create_counter: CounterFactory,
        candidates: Trie,
        slice_index: int | None,
        counts_per_node: int = 1,
    ) -> Counts:
        """Sum a counter's output over the database, in as many rounds as memory requires.

        The counter returns `counts_per_node` consecutive values for each node, as does this method.
        """
        totals = np.zeros(counts_per_node * len(candidates.lengths), np.int64)
        memory_bytes = self._engine.memory // 4
        for node_range, section in split_trie(candidates, get_max_candidates(self._engine)):
            counter_count = counts_per_node * (node_range.stop - node_range.start)
            count_blocks = partial(
                _count_trie, create_counter, section, memory_bytes, counter_count
            )
            indices, counts = self._run_round(
                count_blocks, counter_count, slice_index, 1, [*section]
            )
            totals[counts_per_node * node_range.start + indices] = counts
        return totals

    def _run_round(
        self,
        count_blocks: BlockCountFunction,
        counter_count: int,
        slice_index: int | None,
        min_count: int,
        payload: list[Any],
    ) -> ArraySequence:
        """Return the indices and totals of the counters that reach `min_count`.

        `payload` lists the values that `count_blocks` carries to the workers.
        """
        if not counter_count:
            return [np.empty(0, np.int64), np.empty(0, np.int64)]
        slice_count = len(self.slice_row_counts)
        slice_indices = range(slice_count) if slice_index is None else [slice_index]

        def compute_totals() -> ArraySequence:
            message = f"round {self._stats.rounds + 1}: counting {counter_count:,} candidates"
            log.info(message)
            start_time = time.perf_counter()
            with self._stats.time_phase("count"), self._engine.describe_jobs(message):
                count_partition = partial(_count_partition, count_blocks, slice_index)
                chunks = self._slice_blocks.map_partitions(count_partition)
                totals = chunks.reduce_by_key(partial(sum_chunks, counter_count, min_count))
                totals.sort(key=attrgetter("chunk_index"))
            expected_checksum = sum(self._slice_checksums[index] for index in slice_indices)
            for total in totals:
                verify_checksum(total.checksum, expected_checksum)
            driver_seconds = start_time - self._last_round_end
            self._last_round_end = time.perf_counter()
            round_stats = RoundStats(
                candidates=counter_count,
                rows=sum(self.slice_row_counts[index] for index in slice_indices),
                seconds=self._last_round_end - start_time,
                bytes_sent=sum(getattr(value, "nbytes", 0) for value in payload),
                bytes_returned=sum(total.received_bytes for total in totals),
                kernel_seconds=totals[0].kernel_seconds,
                slowest_task=totals[0].slowest_task_seconds,
                driver_seconds=driver_seconds,
            )
            self._stats.add_round(round_stats)
            return [
                np.concatenate([total.indices for total in totals]),
                np.concatenate([total.counts for total in totals]),
            ]

        request = [self._checkpoint_scope, slice_count, slice_index, counter_count, *payload]
        return self._checkpoint.get_or_compute(request, compute_totals)


def _split_into_slices(
    slice_count: int, blocks: Iterator[tuple[Block, int]]
) -> Iterator[SliceBlock]:
    for block, input_checksum in blocks:
        hashes = hash_rows(block)
        row_slices = (hashes >> np.uint64(32)) % np.uint64(slice_count) if slice_count > 1 else None
        for slice_index in range(slice_count):
            rows = ... if row_slices is None else np.flatnonzero(row_slices == slice_index)
            selected = block if rows is ... else take_rows(block, rows)
            yield SliceBlock(
                slice_index,
                merge_rows_if_repetitive(selected),
                int(selected.weights.sum()),
                int(hashes[rows] @ selected.weights.view(np.uint64)),
                input_checksum if slice_index == 0 else 0,
            )


def _attach_samples(
    rate: float, slice_blocks: Iterator[SliceBlock]
) -> Iterator[SliceBlock | PartitionSummary]:
    """Yield each block, followed by a summary of its sample and its stored row count."""
    for slice_block in slice_blocks:
        yield slice_block
        sample = sample_block(slice_block.block, rate, slice_block.checksum)
        yield PartitionSummary((slice_block._replace(block=sample), len(slice_block.block.weights)))


def _count_pairs(counter: CandidateCounter, codes: range, blocks: Iterator[Block]) -> Counts:
    offsets = counter.compute_pair_offsets()
    counts = np.zeros(offsets[codes.stop] - offsets[codes.start], np.int64)
    for block in blocks:
        counter.count_pairs(block, codes.start, codes.stop, counts)
    return counts


def _count_trie(
    create_counter: CounterFactory,
    candidates: Trie,
    memory_bytes: int,
    counter_count: int,
    blocks: Iterator[Block],
) -> Counts:
    """Return the last `counter_count` counters, which omits the section's prefixed ancestors."""
    counter = create_counter(candidates, memory_bytes)
    for block in blocks:
        counter.add_block(block)
    return counter.get_counts()[-counter_count:]


def _count_partition(
    count_blocks: BlockCountFunction, slice_index: int | None, slice_blocks: Iterator[SliceBlock]
) -> Iterator[tuple[int, CounterChunk]]:
    checksum, start_time = 0, time.thread_time()

    def select_blocks() -> Iterator[Block]:
        nonlocal checksum
        for slice_block in slice_blocks:
            if slice_index in (None, slice_block.slice_index):
                checksum += slice_block.checksum
                yield slice_block.block

    counts = count_blocks(select_blocks())
    yield from split_counters(counts, checksum, time.thread_time() - start_time)
