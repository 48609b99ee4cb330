"""The rounds that build the filter of frequent pairs, with far fewer counters than pairs."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from dmspark.mining.core.projection import PatternProjector
from dmspark.mining.plans.count.rounds import RoundExecutor
from dmspark_kernels.arrays import Counts, Offsets, lengths_to_offsets
from dmspark_kernels.block import Block
from dmspark_kernels.shards.pair_filter import PairFilter, count_scope_pairs
from dmspark_kernels.shards.routes import NO_TARGET, route_labels

#: The ratio of the threshold to the expected mean of the counters.
COUNTER_MARGIN = 4
#: The minimum makes a small filter exact. The maximum's bits fit in a Spark closure.
MIN_COUNTERS, MAX_COUNTERS = 1 << 18, 1 << 25
MAX_FILTER_ROUNDS = 8


def build_pair_filter(
    executor: RoundExecutor, projector: PatternProjector, label_counts: Counts, min_count: int
) -> PairFilter:
    """Count the pairs of labels in hashed counters, in about MAX_FILTER_ROUNDS rounds at most."""
    offsets = _allocate_counters(executor, label_counts, min_count)
    is_frequent = np.zeros(offsets[-1], np.bool_)
    count_tile = partial(_count_tile, projector, offsets)
    for indices, _ in executor.count_tiles(
        count_tile, offsets, min_count, range(len(label_counts))
    ):
        is_frequent[indices] = True
    return PairFilter(offsets, np.packbits(is_frequent, bitorder="little"))


def _allocate_counters(executor: RoundExecutor, label_counts: Counts, min_count: int) -> Offsets:
    """Return the offsets of tables whose sizes are proportional to `label_counts`."""
    occurrence_count = label_counts.sum(dtype=np.float64)
    pair_count = occurrence_count**2 / sum(executor.slice_row_counts) / 2
    counter_count = max(COUNTER_MARGIN * pair_count / min_count, MIN_COUNTERS)
    counter_count = min(counter_count, MAX_FILTER_ROUNDS * executor.max_tile_size, MAX_COUNTERS)
    log_sizes = np.round(np.log2(counter_count / occurrence_count * label_counts))
    max_log_size = (len(label_counts) - 1).bit_length()
    return lengths_to_offsets(1 << log_sizes.clip(0, max_log_size).astype(np.int64))


def _count_tile(
    projector: PatternProjector, offsets: Offsets, codes: range, blocks: Iterator[Block]
) -> Counts:
    offsets = offsets - offsets[codes.start]
    counts = np.zeros(offsets[codes.stop], np.int64)
    label_targets = np.full(len(offsets) - 1, NO_TARGET, np.int64)
    label_targets[codes.start : codes.stop] = np.arange(codes.start, codes.stop)
    for block in blocks:
        scopes, routes = (
            projector.find_scopes(block),
            route_labels(block, label_targets, codes.stop),
        )
        count_scope_pairs(block, scopes.ends, scopes.excludes_nested, routes, offsets, counts)
    return counts
