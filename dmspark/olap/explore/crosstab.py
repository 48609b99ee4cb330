"""Lay out cube cells as the grid of a pivot table."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from dmspark.columns.arrays import combine_chunks, to_arrow, to_numpy
from dmspark.columns.dictionary import DictionaryColumn, dictionary_encode
from dmspark.columns.grouping import group_by_keys
from dmspark.columns.nulls import to_nullable_arrow
from dmspark.columns.strings import to_string_array
from dmspark.errors import LimitError
from dmspark.olap.build.cell_batches import GROUPING_ID, compute_grouping_id
from dmspark.olap.build.lattice import GroupingSet
from dmspark.olap.explore.member_order import ALL_LABEL, argsort_members, format_member
from dmspark.olap.explore.view import list_pivot_sets
from dmspark_kernels.arrays import Indices

MAX_PIVOT_COLUMNS = 5000
MAX_PIVOT_CELLS = 50_000_000


def select_pivot_cells(
    cells: pa.Table, rows: GroupingSet, columns: GroupingSet, measure_name: str
) -> pa.Table:
    """Select the cuboids of a pivot table from a cube's visible cells."""
    dimension_names = cells.column_names[: cells.column_names.index(GROUPING_ID)]
    grouping_ids = to_numpy(cells[GROUPING_ID])
    pivot_ids = np.full(len(cells), -1)
    for grouping_set in list_pivot_sets(rows, columns):
        is_in_cuboid = grouping_ids == compute_grouping_id(dimension_names, grouping_set)
        pivot_ids[is_in_cuboid] = compute_grouping_id(rows + columns, grouping_set)
    selected = cells.select([*rows, *columns, measure_name])
    selected = selected.add_column(len(rows + columns), GROUPING_ID, to_arrow(pivot_ids))
    return selected.filter(to_arrow(pivot_ids >= 0))


def build_crosstab(
    cells: pa.Table,
    rows: GroupingSet,
    columns: GroupingSet,
    member_orders: Mapping[str, Sequence[str]],
    max_shape: tuple[int, int] | None,
) -> tuple[pa.Table, bool]:
    """Pivot the last column of `cells`, and return the grid and whether `max_shape` cut it."""
    grouping_ids = to_numpy(cells[GROUPING_ID])
    keys = [
        _encode_in_display_order(cells[name], member_orders.get(name), grouping_ids >> bit & 1)
        for bit, name in reversed(list(enumerate(reversed(rows + columns))))
    ]
    max_rows, max_columns = max_shape or (len(cells), len(cells))
    row_indices, row_labels = _layout_axis(keys[: len(rows)], len(cells), max_rows)
    column_indices, column_labels = _layout_axis(keys[len(rows) :], len(cells), max_columns)
    height, width = row_indices.max(initial=-1) + 1, column_indices.max(initial=-1) + 1
    if width > MAX_PIVOT_COLUMNS or height * width > MAX_PIVOT_CELLS:
        raise LimitError(
            f"a pivot table of {height:,} rows and {width:,} columns is too large; "
            "swap rows and columns, or dice or roll up first"
        )
    is_included = (row_indices >= 0) & (column_indices >= 0)
    grid = np.full((width, height), -1)
    grid[column_indices[is_included], row_indices[is_included]] = np.flatnonzero(is_included)
    values = combine_chunks(cells.columns[-1])
    value_columns = [values.take(to_nullable_arrow(indices, indices >= 0)) for indices in grid]
    label_lists = [labels.to_pylist() for labels in column_labels]
    headers = map(" / ".join, zip(*label_lists, strict=True))
    names = [f"{columns[0]}={header}" if header in rows else header for header in headers]
    names = [*rows, *(names or cells.column_names[-1:] * width)]
    return pa.table([*row_labels, *value_columns], names), not is_included.all()


def _encode_in_display_order(
    column: pa.ChunkedArray, categories: Sequence[str] | None, rolled_up_bits: Indices
) -> DictionaryColumn:
    """Encode labels so that codes ascend in display order, followed by null and ALL."""
    encoded = dictionary_encode(column)
    members, order = encoded.values.to_pylist(), argsort_members(encoded.values, categories)
    codes = encoded.map_to_numpy(np.argsort(order).astype(np.int32), len(members))
    labels = [*(format_member(members[index]) for index in order), format_member(None), ALL_LABEL]
    return DictionaryColumn(to_string_array(labels), codes + rolled_up_bits.astype(np.int32))


def _layout_axis(
    keys: Sequence[DictionaryColumn], cell_count: int, max_length: int
) -> tuple[Indices, list[pa.Array]]:
    """Return each cell's index on one axis, and the axis labels for each dimension.

    The first `max_length` entries and the last one remain. Cells of the others have index -1.
    """
    group_count, group_keys, [group_ids] = group_by_keys([keys], [cell_count])
    order = (
        np.lexsort([key.codes for key in reversed(group_keys)]) if keys else np.arange(group_count)
    )
    order = np.append(order[:max_length], order[max_length:][-1:])
    axis_indices = np.full(group_count, -1)
    axis_indices[order] = np.arange(len(order))
    labels = [
        DictionaryColumn(values, codes[order]).map_to_arrow(values) for values, codes in group_keys
    ]
    return axis_indices[group_ids], labels
