"""The input after its single read: coded blocks on the engine, frequent labels on the driver."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dmspark.columns.lookup import find_indices
from dmspark.engine import Dataset, Engine, PartitionSummary
from dmspark.engine.driver import map_on_driver
from dmspark.errors import InputError
from dmspark.mining.core.blocks import estimate_distinct_fraction, merge_rows_if_repetitive
from dmspark.mining.core.family import BoundFamily, PatternCodec
from dmspark.mining.core.label_counts import (
    LabelCountAccumulator,
    LabelCounts,
    LabelSummary,
    sort_by_count,
    summarize_labels,
    summarize_labels_by_shuffle,
)
from dmspark.results.stats import Stats
from dmspark.sources.records import Records, convert_to_block
from dmspark.sources.rows import describe_row_count
from dmspark_kernels.block import Block, count_labels

#: The bytes of label counts that all partitions together may send directly to the driver.
MAX_DRIVER_LABEL_BYTES = 256 << 20
#: Coded batches up to this total size accompany the label counts, which saves the grow plan a job.
MAX_DRIVER_BATCH_BYTES = 32 << 20


class CodedBatch(NamedTuple):
    """A batch of records, coded against the batch's own labels."""

    block: Block
    labels: LabelCounts
    dropped: Mapping[str, int]
    #: Its sum over all batches is independent of the order and batching of the records.
    checksum: int

    def get_used_labels(self) -> LabelCounts:
        """Return the labels that occur in the batch."""
        return self.labels.take(self.labels.counts > 0)


@dataclass
class PartitionStatistics:
    """Per-partition summary. `labels` and `batches` are None if too large for the driver."""

    remaining_batch_bytes: int
    max_label_bytes: int
    #: The sum of the record weights, and the number of records regardless of weight.
    row_count: int = 0
    unweighted_row_count: int = 0
    size_bytes: int = 0
    occurrence_count: int = 0
    checksum: int = 0
    #: Estimated from the first non-empty batch.
    distinct_fraction: float = 1.0
    dropped: Counter[str] = field(default_factory=Counter)
    label_bytes: int = 0
    labels: list[LabelCounts] | None = field(default_factory=list)
    batches: list[CodedBatch] | None = field(default_factory=list)

    def add_batch(self, batch: CodedBatch) -> None:
        """Add one batch to the totals."""
        block = batch.block
        if not self.row_count:
            self.distinct_fraction = estimate_distinct_fraction(block)
        self.row_count += int(block.weights.sum())
        self.unweighted_row_count += len(block.weights)
        self.size_bytes += block.codes.nbytes + block.marks.nbytes + 2 * block.weights.nbytes
        self.occurrence_count += int(batch.labels.counts.sum())
        self.checksum += batch.checksum
        self.dropped.update(batch.dropped)
        self.remaining_batch_bytes -= sum(array.nbytes for array in block)
        self.remaining_batch_bytes -= batch.labels.memory_bytes
        self.batches = [*(self.batches or []), batch] if self.remaining_batch_bytes >= 0 else None

    def add_label_totals(self, totals: list[LabelCounts]) -> None:
        """Retain the label counts if they form a single total within `max_label_bytes`."""
        for total in totals:
            self.label_bytes += total.memory_bytes
            is_retained = self.label_bytes == total.memory_bytes <= self.max_label_bytes
            self.labels = [total] if is_retained else None


class RecordDatabase:
    """Reads and persists `records`, and counts their labels.

    Attributes:
        labels: The labels that are not in `exclude` and whose count reaches
            `compute_min_count(row_count)`, in ascending order of count.
        unmatched_exclude: The values of `exclude` that equal no label of the input.
        row_count: The sum of the record weights.
        size_bytes: The size of the coded records.
        is_balanced: Whether there is a non-empty partition for every worker.
    """

    def __init__(
        self,
        engine: Engine,
        records: Dataset[Records],
        compute_min_count: Callable[[int], int],
        exclude: Sequence[Any],
        stats: Stats,
    ) -> None:
        self.engine = engine
        partitions = self._persist_records(records)
        self.row_count = sum(partition.row_count for partition in partitions)
        self.size_bytes = sum(partition.size_bytes for partition in partitions)
        self.checksum = sum(partition.checksum for partition in partitions)
        dropped = sum((partition.dropped for partition in partitions), Counter[str]())
        if not self.row_count:
            causes = "".join(f"; {describe_row_count(*entry)}" for entry in dropped.items())
            raise InputError(f"the input contains no records{causes}")

        non_empty = [partition for partition in partitions if partition.row_count]
        self._unweighted_row_count = sum(partition.unweighted_row_count for partition in non_empty)
        self._occurrence_count = sum(partition.occurrence_count for partition in non_empty)
        self.mean_weight = self.row_count / self._unweighted_row_count
        self.distinct_fraction = max(partition.distinct_fraction for partition in non_empty)
        self.is_balanced = len(non_empty) >= engine.workers
        self._driver_batches = None
        if all(partition.batches is not None for partition in partitions):
            self._driver_batches = [
                batch for partition in partitions for batch in partition.batches or []
            ]

        summaries = self._summarize_labels(partitions, compute_min_count(self.row_count), exclude)
        self.max_label_count = max(summary.max_count for summary in summaries)
        self.labels = sort_by_count([summary.frequent for summary in summaries])
        is_matched = np.any([summary.exclude_matches for summary in summaries], axis=0)
        self.unmatched_exclude = list(compress(exclude, ~is_matched))

        stats.rows, stats.engine, stats.workers = self.row_count, engine.name, engine.workers
        stats.record_dropped(dropped)
        if variants := [summary.case_variants for summary in summaries if summary.case_variants]:
            variant_count = sum(variant.variant_count for variant in variants)
            example = min(variants)._replace(variant_count=variant_count)
            stats.add_note(example.format_note("labels"))

    def get_frequent_labels(self, min_count: int) -> LabelCounts:
        """Return the labels whose count is at least `min_count`."""
        return self.labels.take(self.labels.counts >= min_count)

    def estimate_encoded_bytes(self, labels: LabelCounts) -> float:
        """Estimate the size of the database after removing all labels except `labels`."""
        row_bytes = min(self.size_bytes, 16 * self._unweighted_row_count)
        retained_fraction = float(labels.counts.sum()) / max(self._occurrence_count, 1)
        return row_bytes + (self.size_bytes - row_bytes) * retained_fraction

    def encode_blocks(self, family: BoundFamily, labels: pa.Array) -> Dataset[tuple[Block, int]]:
        """Return `(block, checksum)` pairs in the family's encoding, restricted to `labels`."""
        return self.coded_batches.map_batches(partial(_encode_batch, family.codec, labels))

    def collect_blocks(self, family: BoundFamily, labels: pa.Array) -> list[Block]:
        """Collect the blocks of `encode_blocks` on the driver, with duplicate rows merged."""
        codec = family.codec

        def encode_and_merge(batch: CodedBatch) -> tuple[Block, int]:
            block, checksum = _encode_batch(codec, labels, batch)
            return merge_rows_if_repetitive(block), checksum

        if self._driver_batches is None:
            encoded = self.coded_batches.map_batches(encode_and_merge).collect()
        else:
            encoded = map_on_driver(encode_and_merge, self._driver_batches, self.engine.workers)
        verify_checksum(sum(checksum for _, checksum in encoded), self.checksum)
        return [block for block, _ in encoded]

    @property
    def _budget_bytes(self) -> int:
        return self.engine.memory // 8

    def _persist_records(self, records: Dataset[Records]) -> list[PartitionStatistics]:
        worker_count = self.engine.workers
        max_label_bytes = min(self._budget_bytes, MAX_DRIVER_LABEL_BYTES // worker_count)
        max_batch_bytes = min(self._budget_bytes, MAX_DRIVER_BATCH_BYTES // worker_count)
        if self.engine.shares_driver_memory:
            max_batch_bytes = 0
        coded = records.map_partitions(partial(_code_partition, max_label_bytes, max_batch_bytes))
        self.coded_batches, summaries = coded.persist_with_summaries()
        return summaries.collect()

    def _summarize_labels(
        self, partitions: list[PartitionStatistics], min_count: int, exclude: Sequence[Any]
    ) -> list[LabelSummary]:
        if all(partition.labels is not None for partition in partitions):
            totals = [total for partition in partitions for total in partition.labels or []]
            return [summarize_labels(min_count, exclude, totals)]
        summaries = summarize_labels_by_shuffle(
            min_count,
            exclude,
            self.coded_batches.map_batches(CodedBatch.get_used_labels),
            sum(partition.label_bytes for partition in partitions),
            self._budget_bytes,
        )
        label_checksum = sum(summary.checksum for summary in summaries)
        verify_checksum(label_checksum + self.row_count, self.checksum)
        return summaries


def verify_checksum(actual: int, expected: int) -> None:
    """Raise InputError if a recomputed partition returned different records."""
    if (actual - expected) % 2**64:
        raise InputError(
            "the input changed while it was being mined, as a sample or a random filter does when "
            "a partition is recomputed; set scratch to a shared directory to read it only once"
        )


def _code_batch(records: Records) -> CodedBatch:
    block, values = convert_to_block(records)
    labels = LabelCounts(values, count_labels(block, len(values)))
    checksum = labels.compute_checksum() + int(block.weights.sum())
    return CodedBatch(block, labels, dict(records.dropped), checksum)


def _encode_batch(codec: PatternCodec, labels: pa.Array, batch: CodedBatch) -> tuple[Block, int]:
    code_map = find_indices(batch.labels.values, labels)
    return codec.encode_block(batch.block, code_map), batch.checksum


def _code_partition(
    max_label_bytes: int, max_batch_bytes: int, batches: Iterator[Records]
) -> Iterator[CodedBatch | PartitionSummary]:
    """Yield the coded batches, followed by the partition's statistics."""
    statistics = PartitionStatistics(max_batch_bytes, max_label_bytes)
    accumulator = LabelCountAccumulator(max_label_bytes)
    for batch in map(_code_batch, batches):
        statistics.add_batch(batch)
        statistics.add_label_totals(accumulator.add_counts(batch.get_used_labels()))
        yield batch
    statistics.add_label_totals(accumulator.flush())
    yield PartitionSummary(statistics)
