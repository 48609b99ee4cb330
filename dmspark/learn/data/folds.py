"""Seeded train-test splits that do not depend on the order or partitioning of the input.

Rows are shuffled into partitions by a hash of their content, and sorted by that hash. A partition
is therefore the same wherever it is computed, and its own random generator splits it.

A split assigns the copies of a weighted row separately, as if the row were repeated. Small data is
expanded to those copies first, so that a seed gives exactly the splits of the repeated rows.
"""

from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dmspark.columns.hashing import hash_rows, hash_values, mix_hashes
from dmspark.columns.numbering import partition_by_group
from dmspark.engine import Dataset
from dmspark.learn.data.attributes import Attribute
from dmspark.learn.data.training_data import TrainingData
from dmspark.learn.data.weights import (
    apply_multiplicities,
    drop_weights,
    fill_weights,
    get_weights,
)
from dmspark.sources.rows import RowBatch, concatenate_batches
from dmspark_kernels.arrays import Codes, Counts, Hashes, Indices

#: The size of a partition. Data small enough for leave-one-out validation has a single partition.
PARTITION_VALUES, MIN_PARTITION_ROWS = 1 << 20, 1 << 13


class RowPartition(NamedTuple):
    partition_index: int
    rows: RowBatch
    #: Each row's class, or 0 for every row.
    strata: Codes
    #: Each row's weight, which is 1 for unweighted rows.
    weights: Counts

    def draw_ranks(self, seed: int, sample_index: int) -> Indices:
        """Return the rank of each row's first copy in a random order that is grouped by class."""
        generator = np.random.default_rng([seed, sample_index, self.partition_index])
        order = generator.permutation(len(self.strata))
        order = order[np.argsort(self.strata[order], kind="stable")]
        ranks, weights = np.empty_like(order), self.weights[order]
        ranks[order] = np.cumsum(weights) - weights
        return ranks


class SplitCounts(NamedTuple):
    """The multiplicity of each row of a partition in the training set and in the test set."""

    training: Counts
    test: Counts


type TrainTestSplit = Callable[[RowPartition], SplitCounts]


def partition_rows(training_data: TrainingData) -> Dataset[RowPartition]:
    """Shuffle the rows into partitions by content, and persist them."""
    training_data = training_data.expand_if_small()
    statistics = training_data.statistics
    rows_per_partition = max(PARTITION_VALUES // len(statistics.summaries), MIN_PARTITION_ROWS)
    partition_count = -(-statistics.physical_row_count // rows_per_partition)
    target = None if training_data.target is None else training_data.fit_target()
    keyed_rows = training_data.rows.map_partitions(partial(_key_by_partition, partition_count))
    return keyed_rows.shuffle_by_key().map_batches(partial(_build_partition, target)).persist()


def select_training_rows(
    partitions: Dataset[RowPartition], split: TrainTestSplit
) -> Dataset[RowBatch]:
    """Return the training set of `split`."""
    return partitions.map_batches(
        lambda part: apply_multiplicities(part.rows, split(part).training)
    )


def select_test_rows(partitions: Dataset[RowPartition], split: TrainTestSplit) -> Dataset[RowBatch]:
    """Return the test set of `split`."""
    return partitions.map_batches(lambda part: apply_multiplicities(part.rows, split(part).test))


def split_holdout(
    test_fraction: Fraction, seed: int, sample_index: int, partition: RowPartition
) -> SplitCounts:
    """Assign `test_fraction` of each class to the test set."""
    numerator, denominator = test_fraction.limit_denominator(10**6).as_integer_ratio()
    starts = partition.draw_ranks(seed, sample_index) * numerator + denominator // 2
    test_counts = (starts + partition.weights * numerator) // denominator - starts // denominator
    return SplitCounts(partition.weights - test_counts, test_counts)


def split_fold(fold_count: int, seed: int, fold_index: int, partition: RowPartition) -> SplitCounts:
    """Assign one of `fold_count` stratified folds to the test set."""
    # A copy is in fold (rank + partition_index) % fold_count.
    starts = partition.draw_ranks(seed, 0) + (partition.partition_index - fold_index - 1)
    test_counts = (starts + partition.weights) // fold_count - starts // fold_count
    return SplitCounts(partition.weights - test_counts, test_counts)


def split_bootstrap(seed: int, sample_index: int, partition: RowPartition) -> SplitCounts:
    """Draw a training set of the partition's size with replacement; the rest is the test set."""
    generator = np.random.default_rng([seed, sample_index, partition.partition_index])
    weights = partition.weights
    total_weight = int(weights.sum())
    if total_weight == len(weights):
        draws = generator.integers(total_weight, size=total_weight)
        draw_counts = np.bincount(draws, minlength=total_weight)
        return SplitCounts(draw_counts, (draw_counts == 0).astype(np.int64))
    draw_counts = generator.multinomial(total_weight, weights / total_weight)
    return SplitCounts(draw_counts, generator.binomial(weights, (1 - 1 / weights) ** draw_counts))


def hash_row_contents(batch: pa.RecordBatch) -> Hashes:
    """Hash each encoded row, ignoring its weight. These values determine the folds of a seed."""
    seed = int(mix_hashes(np.zeros(1, np.uint64))[0])
    return hash_rows(map(hash_values, drop_weights(batch).columns), len(batch), seed)


def sort_by_content(rows: RowBatch) -> RowBatch:
    """Put encoded rows in an order that depends only on their values and weights."""
    hashes, weights = hash_row_contents(rows.batch), get_weights(rows.batch)
    return rows.take_rows(np.lexsort((weights, hashes)) if len(weights) else np.argsort(hashes))


def _key_by_partition(
    partition_count: int, batches: Iterator[RowBatch]
) -> Iterator[tuple[int, RowBatch]]:
    for rows in batches:
        keys = (hash_row_contents(rows.batch) % np.uint64(partition_count)).astype(np.int32)
        for partition_index, row_indices in partition_by_group(keys, partition_count):
            if len(row_indices):
                yield partition_index, rows.take_rows(row_indices)._replace(dropped={})


def _build_partition(target: Attribute | None, bucket: tuple[int, list[RowBatch]]) -> RowPartition:
    partition_index, batches = bucket
    rows = sort_by_content(concatenate_batches(batches))
    row_count = len(rows.positions)
    if target is None or target.is_numeric:
        strata = np.zeros(row_count, np.int32)
    else:
        strata = target.bin_categories(rows.batch[target.name])
    weights = fill_weights(get_weights(rows.batch), row_count)
    return RowPartition(partition_index, rows, strata, weights)
