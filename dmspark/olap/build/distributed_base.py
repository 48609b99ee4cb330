"""A base cuboid that stays on the workers, and the members of its dimensions."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dmspark.columns.case_variants import find_case_variants
from dmspark.columns.dictionary import DictionaryColumn
from dmspark.engine import Dataset, Engine
from dmspark.engine.protocol import PartitionSummary
from dmspark.olap.build.aggregation import PartialCuboid, reduce_partition
from dmspark.olap.build.dimensions import Dimension
from dmspark.olap.build.keys import KeyColumn
from dmspark.olap.build.members import LevelMembers, compute_cell_paths, find_ambiguous_names
from dmspark.olap.build.shuffle_rounds import choose_bucket_limit, count_buckets, partition_cells
from dmspark.olap.measures.cuboid import Cuboid, merge_cuboids
from dmspark.olap.measures.states import SumState
from dmspark.sources.hierarchy import Hierarchy
from dmspark.sources.options import ReadOptions
from dmspark.sources.rows import sum_counts
from dmspark_kernels.arrays import Counts


class MemberFinder(NamedTuple):
    """Finds the members of a part of the base cuboid. It is sent to the workers."""

    dimensions: Sequence[Dimension]
    hierarchies: Mapping[str, Hierarchy]

    def compute_paths(self, cells: Cuboid, dimension: Dimension) -> list[DictionaryColumn]:
        """Return each cell's names, at the dimension's level and at the coarser ones."""
        return compute_cell_paths(cells, dimension, self.hierarchies, ReadOptions())

    def label_cells(self, ambiguous_names: Mapping[str, pa.Array], cells: Cuboid) -> Cuboid:
        """Replace the keys by the labels of the members, by dimension name."""
        members = {
            dimension.name: LevelMembers.from_paths(
                self.compute_paths(cells, dimension), ambiguous_names.get(dimension.name)
            )
            for dimension in self.dimensions
        }
        return cells.with_keys({name: level.labels for name, level in members.items()})


class BaseSummary(NamedTuple):
    """What the driver needs to know of a base cuboid. Its size does not depend on the data."""

    byte_count: int
    row_count: int
    counters: Mapping[str, int]
    #: An upper bound on the magnitude of every sum of integers.
    max_integer_sum: float
    #: A lower bound for each dimension.
    member_counts: Counts
    #: The keys in which one task has seen values that differ only in case.
    case_variant_keys: frozenset[KeyColumn]


class DistributedBase(NamedTuple):
    """The persisted parts of a base cuboid. Different parts may have cells with equal keys."""

    cells: Dataset[Cuboid]
    #: A cuboid of no rows, which has the types of the keys and states.
    empty: Cuboid
    summary: BaseSummary


def persist_base_cuboid(
    engine: Engine,
    finder: MemberFinder,
    partials: Dataset[PartialCuboid],
    create_empty: Callable[[], PartialCuboid],
) -> DistributedBase:
    """Aggregate the single-row cells within each partition, and store them on the workers."""
    cells, summaries = (
        partials.map_partitions(partial(reduce_partition, engine.memory, sys.maxsize))
        .map_partitions(partial(_append_summary, finder))
        .persist_with_summaries(on_disk=True)
    )
    empty = merge_cuboids([create_empty().cuboid])
    summary = summaries.reduce_values(_merge_summaries)
    if summary is None or not summary.row_count:
        counters = summary.counters if summary else {}
        cells, summary = engine.parallelize([empty]), _summarize_cells(finder, empty, counters)
    return DistributedBase(cells, empty, summary)


def collect_ambiguous_names(
    engine: Engine, finder: MemberFinder, base: DistributedBase
) -> dict[str, pa.Array]:
    """Return the names that several members share, for the dimensions that have coarser levels."""
    bucket_limit = choose_bucket_limit(engine, base.summary.byte_count)
    bucket_count = count_buckets(base.summary.byte_count, bucket_limit)
    dimensions = [
        dimension
        for dimension in finder.dimensions
        if len(finder.compute_paths(base.empty, dimension)) > 1
    ]
    if not dimensions or not base.summary.row_count:
        return {}

    def partition_paths(chunks: Iterator[Cuboid]) -> Iterator[tuple[int, Cuboid]]:
        for cells in chunks:
            for index, dimension in enumerate(dimensions):
                keys = dict(enumerate(finder.compute_paths(cells, dimension)))
                paths = merge_cuboids([Cuboid(cells.cell_count, keys, {})])
                for bucket, fragment in partition_cells(paths, [0], bucket_count):
                    yield index * bucket_count + bucket, fragment

    def find_names(bucket: tuple[int, list[Cuboid]]) -> tuple[int, pa.Array]:
        paths = merge_cuboids(bucket[1])
        return bucket[0] // bucket_count, find_ambiguous_names(list(paths.keys.values()))

    buckets = base.cells.map_partitions(partition_paths).shuffle_by_key()
    name_arrays = buckets.map_batches(find_names).collect()
    return {
        dimension.name: pa.concat_arrays([names for other, names in name_arrays if other == index])
        for index, dimension in enumerate(dimensions)
    }


def _append_summary(
    finder: MemberFinder, partials: Iterator[PartialCuboid]
) -> Iterator[Cuboid | PartitionSummary]:
    summaries = []
    for part in partials:
        cells = part.cuboid.compact_keys()
        summaries.append(_summarize_cells(finder, cells, part.counters))
        yield cells
    if summaries:
        yield PartitionSummary(_merge_summaries(summaries))


def _summarize_cells(
    finder: MemberFinder, cells: Cuboid, counters: Mapping[str, int]
) -> BaseSummary:
    integer_sums = [
        state.sums
        for state in cells.states.values()
        if isinstance(state, SumState) and pa.types.is_integer(state.data_type)
    ]
    magnitudes = [
        np.abs(sums, dtype=np.float64).sum() if sums.ndim == 1 else np.inf for sums in integer_sums
    ]
    level_names = (finder.compute_paths(cells, dimension)[0] for dimension in finder.dimensions)
    return BaseSummary(
        byte_count=cells.total_bytes,
        row_count=cells.total_row_count,
        counters=counters,
        max_integer_sum=float(max(magnitudes, default=0)),
        member_counts=np.array([len(names.values) for names in level_names], np.int64),
        case_variant_keys=frozenset(
            key for key, column in cells.keys.items() if find_case_variants(column.values)
        ),
    )


def _merge_summaries(summaries: list[BaseSummary]) -> BaseSummary:
    byte_counts, row_counts, counters, sums, member_counts, keys = zip(*summaries, strict=True)
    return BaseSummary(
        byte_count=sum(byte_counts),
        row_count=sum(row_counts),
        counters=sum_counts(counters),
        max_integer_sum=sum(sums),
        member_counts=np.max(member_counts, axis=0),
        case_variant_keys=frozenset().union(*keys),
    )
