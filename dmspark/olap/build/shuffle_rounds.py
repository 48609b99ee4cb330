"""Derive the cuboids of a cube on the workers, when no machine can hold its base cuboid.

Once cells are partitioned by the required dimensions of a sublattice, a task can build all its
cuboids from one bucket. A bucket that is too large for a task passes to the next round instead,
twice: with one more dimension required, and with that dimension rolled up. So a round per
dimension suffices, whatever the cardinalities and the skew are.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmspark.columns.hashing import mix_hashes
from dmspark.columns.numbering import partition_by_group
from dmspark.engine import Dataset, Engine
from dmspark.engine.protocol import PartitionSummary
from dmspark.olap.build.holistic_cells import deduplicate_values
from dmspark.olap.build.traversal import Sublattice, iterate_cuboids, iterate_iceberg
from dmspark.olap.measures.cuboid import Cuboid, merge_cuboids
from dmspark.results.stats import log
from dmspark_kernels.arrays import Codes, Counts, Flags, Indices

#: A task holds a bucket, a path of its roll-ups and a cuboid of output.
BUCKETS_PER_TASK_MEMORY = 8
#: Dividing a smaller bucket among workers costs more than it saves.
MIN_PARALLEL_BYTES = 16 << 20
#: The ratio of the largest permitted bucket to the mean, which absorbs uneven group sizes.
BUCKET_HEADROOM = 2
#: Selecting cells takes time linear in the source, so cells are split in passes of this fan-out.
SPLIT_FAN_OUT = 32

#: Cells with the index of their bucket.
type Fragment = tuple[int, Cuboid]


class RoundLayout(NamedTuple):
    """The buckets of a round. Sublattice i has those from `offsets[i]` to `offsets[i + 1]`."""

    round_index: int
    sublattices: list[Sublattice]
    offsets: Indices

    def find_sublattice_index(self, bucket: int) -> int:
        """Return the index of the sublattice that has `bucket`."""
        return int(np.searchsorted(self.offsets, bucket, "right")) - 1


def choose_bucket_limit(engine: Engine, base_bytes: int) -> int:
    """Return the size of the largest bucket that a task should roll up."""
    parallel_bytes = max(base_bytes // engine.min_shuffle_buckets, MIN_PARALLEL_BYTES)
    return min(engine.memory // BUCKETS_PER_TASK_MEMORY, parallel_bytes)


def count_buckets(total_bytes: int, bucket_limit: int) -> int:
    """Return a bucket count at which evenly distributed cells are well within `bucket_limit`."""
    return BUCKET_HEADROOM * total_bytes // bucket_limit + 1


def roll_up_by_shuffle(
    engine: Engine,
    cells: Dataset[Cuboid],
    root: Sublattice,
    base_size: tuple[int, int],
    min_count: int,
    max_cell_bytes: int,
) -> list[Dataset[Cuboid]]:
    """Return datasets of partial cuboids, in which each cell of the cube occurs exactly once.

    Args:
        engine: The engine of `cells`.
        cells: The base cuboid, keyed by dimension name. Cells with equal keys may be unmerged.
        root: The cuboids to build.
        base_size: The bytes and the input rows of `cells`.
        min_count: The smallest row count of a cell.
        max_cell_bytes: The limit on the holistic states of one cell, which cannot be divided.
    """
    bucket_limit = choose_bucket_limit(engine, base_size[0])
    layout, bucket_sizes = RoundLayout(0, [root], np.arange(2)), np.array([base_size])
    fragments: Dataset[Fragment] = cells.map_batches(lambda cuboid: (0, cuboid))
    outputs: list[Dataset[Cuboid]] = []
    while True:
        byte_counts, row_counts = bucket_sizes.T
        # The first round's cells have all keys of the base cuboid, and may be its only, empty cell.
        is_first = layout.round_index == 0
        is_divisible = np.repeat(
            [is_first or bool(sublattice.optional) for sublattice in layout.sublattices],
            np.diff(layout.offsets),
        )
        is_frequent = row_counts >= max(min_count, not is_first)
        is_deferred = is_frequent & is_divisible & (byte_counts > bucket_limit)
        is_oversized = is_frequent & ~is_divisible & (byte_counts > engine.memory // 2)
        ready = []
        if (is_ready := is_frequent & ~is_deferred & ~is_oversized).any():
            ready.append(fragments.map_partitions(partial(_select_buckets, is_ready)))
        if is_oversized.any():
            part_counts = {
                bucket: count_buckets(int(byte_counts[bucket]), bucket_limit)
                for bucket in np.flatnonzero(is_oversized).tolist()
            }
            ready.append(deduplicate_values(fragments, part_counts, max_cell_bytes))
        build_buckets = partial(_build_buckets, layout, min_count)
        outputs += [dataset.shuffle_by_key().map_partitions(build_buckets) for dataset in ready]
        if not is_deferred.any():
            return outputs
        next_layout, children = _plan_next_round(layout, byte_counts * is_deferred, bucket_limit)
        deferred_megabytes = byte_counts[is_deferred].sum() / 2**20
        description = f"cube round {next_layout.round_index}: {deferred_megabytes:,.0f} MB of cells"
        log.info(description)
        with engine.describe_jobs(description):
            fragments, summaries = (
                fragments.map_partitions(partial(_select_buckets, is_deferred))
                .map_partitions(
                    partial(_merge_by_child, layout, next_layout, children, engine.memory // 4)
                )
                .map_partitions(partial(_partition_cells, next_layout))
                .persist_with_summaries(on_disk=True)
            )
            bucket_sizes = np.asarray(summaries.reduce_values(partial(np.sum, axis=0)))
        layout = next_layout


def partition_cells(
    cells: Cuboid, key_names: Sequence[object], bucket_count: int, seed: int = 0
) -> Iterator[Fragment]:
    """Yield the non-empty buckets of `cells` by a hash of some keys, with compact dictionaries."""
    hashes = mix_hashes(cells.select_keys(key_names).hash_keys(_normalize_nans) + np.uint64(seed))
    stride = 1
    while stride * SPLIT_FAN_OUT < bucket_count:
        stride *= SPLIT_FAN_OUT
    return _split_cells(cells, (hashes % np.uint64(bucket_count)).astype(np.int32), stride)


def _normalize_nans(values: pa.Array) -> pa.Array:
    """Replace NaNs by null, since they are one member but may differ in their bits."""
    if not pa.types.is_floating(values.type):
        return values
    return pc.if_else(pc.is_nan(values), pa.nulls(len(values), values.type), values)


def _split_cells(cells: Cuboid, buckets: Codes, stride: int) -> Iterator[Fragment]:
    for _, indices in partition_by_group(buckets // stride % SPLIT_FAN_OUT, SPLIT_FAN_OUT):
        if not len(indices):
            continue
        selected = cells.take_cells(indices).compact_keys()
        if stride == 1:
            yield int(buckets[indices[0]]), selected
        else:
            yield from _split_cells(selected, buckets[indices], stride // SPLIT_FAN_OUT)


def _select_buckets(is_selected: Flags, fragments: Iterator[Fragment]) -> Iterator[Fragment]:
    return (fragment for fragment in fragments if is_selected[fragment[0]])


def _build_buckets(
    layout: RoundLayout, min_count: int, buckets: Iterator[tuple[int, list[Cuboid]]]
) -> Iterator[Cuboid]:
    for bucket, fragments in buckets:
        sublattice = layout.sublattices[layout.find_sublattice_index(bucket)]
        cells = merge_cuboids([part.select_keys(sublattice.key_names) for part in fragments])
        if min_count > 1:
            yield from iterate_iceberg(cells, sublattice, min_count)
        else:
            yield from iterate_cuboids(cells, sublattice)


def _plan_next_round(
    layout: RoundLayout, deferred_bytes: Counts, bucket_limit: int
) -> tuple[RoundLayout, dict[int, range]]:
    """Return the next layout, and the indices in it of the children of each split sublattice."""
    sublattices: list[Sublattice] = []
    children, bucket_counts = {}, [0]
    byte_counts = np.add.reduceat(deferred_bytes, layout.offsets[:-1])
    for index in np.flatnonzero(byte_counts).tolist():
        parent = layout.sublattices[index]
        halves = parent.split_first() if parent.optional else [parent]
        children[index] = range(len(sublattices), len(sublattices) + len(halves))
        sublattices += halves
        bucket_count = count_buckets(int(byte_counts[index]), bucket_limit)
        bucket_counts += [bucket_count if half.required else 1 for half in halves]
    return RoundLayout(layout.round_index + 1, sublattices, np.cumsum(bucket_counts)), children


def _merge_by_child(
    layout: RoundLayout,
    next_layout: RoundLayout,
    children: dict[int, range],
    buffer_bytes: int,
    fragments: Iterator[Fragment],
) -> Iterator[tuple[int, Cuboid]]:
    """Merge up to `buffer_bytes` of fragments at a time, by the keys of each child sublattice."""
    for first_fragment in fragments:
        buffered, buffered_bytes = defaultdict(list), 0
        for bucket, cells in itertools.chain([first_fragment], fragments):
            buffered[layout.find_sublattice_index(bucket)].append(cells)
            buffered_bytes += cells.total_bytes
            if buffered_bytes >= buffer_bytes:
                break
        for index, parts in buffered.items():
            for child in children[index]:
                key_names = next_layout.sublattices[child].key_names
                yield child, merge_cuboids([part.select_keys(key_names) for part in parts])


def _partition_cells(
    layout: RoundLayout, chunks: Iterator[tuple[int, Cuboid]]
) -> Iterator[Fragment | PartitionSummary]:
    """Yield the fragments, and then the bytes and the input rows of every bucket."""
    bucket_sizes = np.zeros((layout.offsets[-1], 2), np.int64)
    for index, cells in chunks:
        start, end = layout.offsets[index : index + 2].tolist()
        key_names = layout.sublattices[index].required
        # A new seed separates the groups that shared a deferred bucket with a large group.
        for bucket, fragment in partition_cells(cells, key_names, end - start, layout.round_index):
            bucket_sizes[start + bucket] += fragment.total_bytes, fragment.total_row_count
            yield start + bucket, fragment
    yield PartitionSummary(bucket_sizes)
