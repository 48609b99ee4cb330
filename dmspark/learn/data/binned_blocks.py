"""Training rows as blocks of bins, and their class counts summed over partitions."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dmspark.engine import Dataset, Engine
from dmspark.learn.data.attributes import Attribute, compute_item_offsets, to_bins, to_class_labels
from dmspark.learn.data.downcasting import downcast_array
from dmspark.learn.data.training_data import TrainingData, build_driver_options
from dmspark.learn.data.weights import count_codes, get_weights, take_weights
from dmspark.sources.rows import RowBatch
from dmspark_kernels.arrays import Codes, Counts, Indices, Offsets
from dmspark_kernels.learn.rows import BinMatrix, accumulate_histograms

#: Up to this size, collecting the blocks once is faster than a Spark job for every pass.
MAX_COLLECTED_BYTES = 64 << 20


class BinnedBlock(NamedTuple):
    """The bins, class label and weight of some rows. `weights` may be NO_WEIGHTS."""

    bins: BinMatrix
    labels: Codes
    weights: Counts

    def take_rows(self, indices: Indices) -> BinnedBlock:
        weights = take_weights(self.weights, indices)
        return BinnedBlock(self.bins[indices], self.labels[indices], weights)


def bin_rows(attributes: Sequence[Attribute], target: Attribute, rows: RowBatch) -> BinnedBlock:
    """Convert encoded rows to a block."""
    batch = rows.batch
    return BinnedBlock(
        to_bins(attributes, batch), to_class_labels(target, batch), get_weights(batch)
    )


@contextmanager
def persist_blocks(
    training_data: TrainingData, attributes: Sequence[Attribute], blocks: Dataset[BinnedBlock]
) -> Iterator[tuple[Engine, Dataset[BinnedBlock]]]:
    """Persist `blocks` for many passes, and yield them with the engine that stores them.

    Spark stores them downcast, or moves them to the driver if they are small.
    """
    engine = training_data.engine
    bin_bytes = 1 if max(attribute.bin_count for attribute in attributes) <= 256 else 2
    row_bytes = len(attributes) * bin_bytes + 1 + 4 * training_data.is_weighted
    total_bytes = training_data.statistics.physical_row_count * row_bytes
    downcast = blocks.map_batches(_downcast_block)
    with ExitStack() as stack:
        if engine.shares_driver_memory:
            persisted = blocks.persist()
        elif training_data.may_collect and total_bytes <= min(
            MAX_COLLECTED_BYTES, engine.memory // 4
        ):
            training_data.stats.plan = "driver"
            driver_options = build_driver_options(training_data.execution_options, engine)
            engine = stack.enter_context(driver_options.create_engine())
            persisted = engine.parallelize(downcast.collect()).map_batches(_upcast_block).persist()
        else:
            persisted = downcast.persist().map_batches(_upcast_block)
        yield engine, persisted
        persisted.unpersist()


def _downcast_block(block: BinnedBlock) -> tuple[Any, ...]:
    return downcast_array(block.bins), downcast_array(block.labels), downcast_array(block.weights)


def _upcast_block(arrays: tuple[Any, ...]) -> BinnedBlock:
    bins, labels, weights = arrays
    return BinnedBlock(bins.astype(np.uint16), labels.astype(np.int32), weights.astype(np.int64))


def sum_over_blocks(
    blocks: Dataset[BinnedBlock], count_block: Callable[[BinnedBlock], Counts]
) -> Counts:
    """Return the sum of `count_block(block)` over a dataset of at least one block."""

    def sum_partition(partition: Iterator[BinnedBlock]) -> Iterator[Counts]:
        for first_block in partition:
            yield sum(map(count_block, partition), count_block(first_block))

    partition_sums = blocks.map_partitions(sum_partition)
    total = partition_sums.reduce_values(lambda parts: sum(parts[1:], parts[0]))
    assert total is not None
    return total


def count_by_group_and_class(
    blocks: Dataset[BinnedBlock],
    assign_groups: Callable[[BinMatrix], Codes],
    group_count: int,
    class_count: int,
) -> Counts:
    """Count the rows by class and by the group, such as a leaf or a rule, assigned to each."""

    def count_block(block: BinnedBlock) -> Counts:
        codes = assign_groups(block.bins).astype(np.int64) * class_count + block.labels
        counts = count_codes(codes, block.weights, group_count * class_count)
        return counts.reshape(group_count, class_count)

    return sum_over_blocks(blocks, count_block)


def compute_block_histogram(item_offsets: Offsets, class_count: int, block: BinnedBlock) -> Counts:
    """Count the rows of one block by item and class."""
    histograms = np.zeros((1, item_offsets[-1], class_count), np.int64)
    accumulate_histograms(*block, np.zeros_like(block.labels), item_offsets, histograms)
    return histograms[0]


def compute_histogram(training_data: TrainingData, attributes: Sequence[Attribute]) -> Counts:
    """Count all rows by item and class."""
    target = training_data.fit_target()
    blocks = training_data.rows.map_batches(partial(bin_rows, attributes, target))
    item_offsets, class_count = compute_item_offsets(attributes), target.bin_count - 1
    return sum_over_blocks(blocks, partial(compute_block_histogram, item_offsets, class_count))
