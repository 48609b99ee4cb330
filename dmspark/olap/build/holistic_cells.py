"""Shrink the buckets that holistic states make too large, such as that of the grand total.

A cell cannot be divided by its keys, and each of its fragments repeats many of the same values.
A shuffle by value removes those repeats before one task receives the cell.
"""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np

from dmspark.engine import Dataset
from dmspark.engine.protocol import PartitionSummary
from dmspark.errors import LimitError
from dmspark.olap.measures.cuboid import Cuboid, merge_cuboids
from dmspark.olap.measures.value_counts import ValueCountState
from dmspark.sources.rows import sum_counts


def deduplicate_values(
    fragments: Dataset[tuple[int, Cuboid]], part_counts: Mapping[int, int], max_bytes: int
) -> Dataset[tuple[int, Cuboid]]:
    """Return each bucket in `part_counts` as that many fragments, which share no value."""
    stride = max(part_counts.values())
    merged, summaries = (
        fragments.map_partitions(partial(_split_by_value, part_counts, stride))
        .shuffle_by_key()
        .map_partitions(partial(_merge_parts, stride))
        .persist_with_summaries(on_disk=True)
    )
    if (byte_count := max(sum_counts(summaries.collect()).values())) > max_bytes:
        raise LimitError(
            "the distinct values behind median, quantile, mode or count_distinct take "
            f"{byte_count / 2**20:,.0f} MB in one cell, and the limit is {max_bytes / 2**20:,.0f} "
            "MB; omit the coarsest cuboids with grouping_sets, or increase memory"
        )
    return merged


def _split_by_value(
    part_counts: Mapping[int, int], stride: int, fragments: Iterator[tuple[int, Cuboid]]
) -> Iterator[tuple[int, Cuboid]]:
    """Partition the value counts by hash. Part 0 gets the other states, and the rest zeros."""
    for bucket, cells in fragments:
        if bucket not in part_counts:
            continue
        no_cells = cells.take_cells(np.empty(0, np.int64))
        zero_states = {
            name: state.merge_cells([state], [np.empty(0, np.int32)], cells.cell_count)
            for name, state in no_cells.states.items()
        }
        states_by_part = {0: dict(cells.states)}
        for name, state in cells.states.items():
            if isinstance(state, ValueCountState):
                for part, selected in state.partition_by_value(part_counts[bucket]):
                    states_by_part.setdefault(part, zero_states.copy())[name] = selected
        for part, states in states_by_part.items():
            yield bucket * stride + part, Cuboid(cells.cell_count, cells.keys, states)


def _merge_parts(
    stride: int, parts: Iterator[tuple[int, list[Cuboid]]]
) -> Iterator[tuple[int, Cuboid] | PartitionSummary]:
    for key, fragments in parts:
        merged = merge_cuboids(fragments)
        yield key // stride, merged
        yield PartitionSummary({key // stride: merged.total_bytes})
