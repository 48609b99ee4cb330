"""Distributed label counting, in which only the frequent labels reach the driver."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmspark.columns.arrays import to_arrow, to_numpy
from dmspark.columns.case_variants import CaseVariants, find_case_variants, fold_case
from dmspark.columns.dictionary import dictionary_encode
from dmspark.columns.hashing import hash_values, partition_by_hash
from dmspark.columns.lookup import find_label_codes
from dmspark.engine import Dataset
from dmspark_kernels.arrays import Counts, Flags, Indices

#: The memory that summing takes per distinct label, in addition to the label's own bytes.
LABEL_OVERHEAD_BYTES = 64
#: An accumulator buffers this many bytes, plus twice its running total, before it sums them.
MIN_BUFFER_BYTES = 8 << 20


class LabelCounts(NamedTuple):
    """Distinct labels, each with the number of records that contain it."""

    values: pa.Array
    counts: Counts

    @property
    def memory_bytes(self) -> int:
        """The memory needed to sum these counts with others."""
        return 2 * self.values.nbytes + LABEL_OVERHEAD_BYTES * len(self.counts)

    def take(self, selection: Indices | Flags) -> LabelCounts:
        """Return the labels that an index array or a boolean mask selects."""
        indices = np.flatnonzero(selection) if selection.dtype == np.bool_ else selection
        return LabelCounts(self.values.take(to_arrow(indices)), self.counts[indices])

    def compute_checksum(self) -> int:
        """Return a checksum that is additive, modulo 2**64, over any split of the counts."""
        return int(hash_values(self.values) @ self.counts.view(np.uint64))


class LabelSummary(NamedTuple):
    """The summary of one bucket of labels, each counted over the entire database."""

    frequent: LabelCounts
    max_count: int
    checksum: int
    case_variants: CaseVariants | None
    #: Whether each value of `exclude` is a label in this bucket.
    exclude_matches: Flags


class LabelCountAccumulator:
    """Sums label counts into one total, or several if the labels exceed `budget_bytes`."""

    def __init__(self, budget_bytes: int) -> None:
        self._budget_bytes, self._buffered_bytes = budget_bytes, 0
        self._buffer: list[LabelCounts] = []

    def add_counts(self, label_counts: LabelCounts) -> list[LabelCounts]:
        """Add `label_counts`, and flush the running total if it exceeds the budget."""
        self._buffer.append(label_counts)
        self._buffered_bytes += label_counts.memory_bytes
        total_bytes = self._buffer[0].memory_bytes
        if self._buffered_bytes <= min(2 * self._budget_bytes, 2 * total_bytes + MIN_BUFFER_BYTES):
            return []
        self._buffer = [_sum_counts(self._buffer)]
        self._buffered_bytes = self._buffer[0].memory_bytes
        return self.flush() if self._buffered_bytes > self._budget_bytes else []

    def flush(self) -> list[LabelCounts]:
        """Return the running total, if there is one, and reset it."""
        buffered, self._buffer, self._buffered_bytes = self._buffer, [], 0
        return [_sum_counts(buffered)] if buffered else []


def summarize_labels(
    min_count: int, exclude: Sequence[Any], partial_counts: list[LabelCounts]
) -> LabelSummary:
    """Sum `partial_counts`, which together include every occurrence of their labels."""
    all_labels = labels = _sum_counts(partial_counts)
    exclude_matches = np.zeros(0, np.bool_)
    if exclude:
        excluded_codes = find_label_codes(exclude, labels.values)
        exclude_matches = excluded_codes >= 0
        labels = labels.take(~np.isin(np.arange(len(labels.counts)), excluded_codes))
    return LabelSummary(
        labels.take(labels.counts >= min_count),
        int(labels.counts.max(initial=0)),
        all_labels.compute_checksum(),
        find_case_variants(labels.values),
        exclude_matches,
    )


def summarize_labels_by_shuffle(
    min_count: int,
    exclude: Sequence[Any],
    partial_counts: Dataset[LabelCounts],
    total_bytes: int,
    budget_bytes: int,
) -> list[LabelSummary]:
    """Shuffle `total_bytes` of counts into buckets of about `budget_bytes`, and summarize each."""
    bucket_count = total_bytes // budget_bytes + 1
    scattered = partial_counts.map_partitions(partial(_scatter_counts, budget_bytes, bucket_count))
    buckets = scattered.shuffle_by_key()
    summaries = buckets.map_batches(lambda bucket: summarize_labels(min_count, exclude, bucket[1]))
    return summaries.collect()


def sort_by_count(disjoint_counts: list[LabelCounts]) -> LabelCounts:
    """Concatenate disjoint label sets, in ascending order of count and then of value."""
    labels = _concatenate_counts(disjoint_counts)
    by_value = labels.take(to_numpy(pc.sort_indices(labels.values)))
    return by_value.take(np.argsort(by_value.counts, kind="stable"))


def _scatter_counts(
    budget_bytes: int, bucket_count: int, partial_counts: Iterator[LabelCounts]
) -> Iterator[tuple[int, LabelCounts]]:
    """Yield `(bucket_index, counts)`; labels that differ only in case go to the same bucket."""

    def accumulate_totals() -> Iterator[LabelCounts]:
        accumulator = LabelCountAccumulator(budget_bytes)
        for label_counts in partial_counts:
            yield from accumulator.add_counts(label_counts)
        yield from accumulator.flush()

    for total in accumulate_totals():
        hashes = hash_values(fold_case(total.values))
        for bucket_index, indices in partition_by_hash(hashes, bucket_count):
            yield bucket_index, total.take(indices)


def _concatenate_counts(partial_counts: list[LabelCounts]) -> LabelCounts:
    # An empty array may have a different value type, which concat_arrays rejects.
    non_empty = [labels for labels in partial_counts if len(labels.counts)] or partial_counts[:1]
    values, counts = zip(*non_empty, strict=True)
    return LabelCounts(pa.concat_arrays(values), np.concatenate(counts))


def _sum_counts(partial_counts: list[LabelCounts]) -> LabelCounts:
    if len(partial_counts) == 1:
        return partial_counts[0]
    concatenated = _concatenate_counts(partial_counts)
    values, codes = dictionary_encode(concatenated.values)
    counts = np.zeros(len(values), np.int64)
    np.add.at(counts, codes, concatenated.counts)
    return LabelCounts(values, counts)
