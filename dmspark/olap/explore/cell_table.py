"""A table of cube cells as a result, and the ranking of its cells."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from dmspark.columns.arrays import combine_chunks, to_arrow, to_numpy
from dmspark.columns.dictionary import dictionary_encode
from dmspark.columns.grouping import encode_column, group_by_keys
from dmspark.columns.nulls import to_nullable_arrow
from dmspark.errors import InputError
from dmspark.olap.build.cell_batches import GROUPING_ID
from dmspark.olap.explore.member_order import (
    ALL_LABEL,
    argsort_members,
    format_member,
    rank_categories,
)
from dmspark.olap.measures.numeric import compute_sort_keys
from dmspark.report.terminal import DisplayColumns
from dmspark.results.result import Result
from dmspark.results.schema import StoredRecord, stored_field

RANK_COLUMN = "rank"


@dataclass(frozen=True, kw_only=True)
class CellTableSettings(StoredRecord):
    """The settings of a table of cells."""

    #: The dimensions that partition a ranking; None if the cells are not ranked.
    rank_partition: list[str] | None = stored_field("within", default=None, omit_default=True)
    filters: list[str] = stored_field("filters", default_factory=list)
    #: The visible members of each ordered dimension, in order.
    member_orders: dict[str, list[str]] = stored_field("member_orders", default_factory=dict)


class CellTable(Result[CellTableSettings]):
    """Cube cells, with a column for each dimension, `grouping_id`, and the measures.

    Example:
        >>> cube = dm.build_cube({"city": ["Oslo", "Oslo", "Rome"]}, dimensions=["city"])
        >>> cube.rank().measures
        ['count', 'rank']
    """

    name = "cells"

    @property
    def dimensions(self) -> list[str]:
        """The names of the dimension columns."""
        names = self.schema.names
        return names[: names.index(GROUPING_ID)]

    @property
    def measures(self) -> list[str]:
        """The names of the columns after `grouping_id`."""
        return self.schema.names[len(self.dimensions) + 1 :]

    def head(self, rows: int) -> pa.Table:
        """Return the first cells in display order.

        Args:
            rows: The maximum number of cells.

        Returns:
            An Arrow table.

        Example:
            >>> dm.build_cube({"city": ["Oslo"]}, dimensions=["city"]).head(1)["city"].to_pylist()
            [None]
        """
        first_cells = super().head(rows)
        if self.lazy_table is None:
            return first_cells
        # A lazy table compares members by value, not by category.
        return CellTable(first_cells, self.stats, self.settings).head(rows)

    def format_headline(self) -> str:
        dimensions = ", ".join(self.dimensions) or "no dimension"
        return f"{len(self):,} cells over {dimensions}, from {self.stats.rows:,} rows"

    def describe_filters(self) -> list[str]:
        return self.settings.filters

    def get_key_column_count(self) -> int:
        return len(self.dimensions)

    def to_display_columns(self, rows: pa.Table) -> DisplayColumns:
        columns = rows.to_pydict()
        grouping_ids = columns.pop(GROUPING_ID)
        for bit, name in enumerate(reversed(self.dimensions)):
            columns[name] = [
                ALL_LABEL if grouping_id >> bit & 1 else format_member(member)
                for member, grouping_id in zip(columns[name], grouping_ids, strict=True)
            ]
        return columns | {
            name: list(map(to_display_value, columns[name])) for name in self.measures
        }

    def get_sort_keys(self) -> list[tuple[str, str]]:
        keys = {GROUPING_ID: "descending"}
        if self.settings.rank_partition is not None:
            keys |= dict.fromkeys([*self.settings.rank_partition, RANK_COLUMN], "ascending")
        elif "count" in self.measures and pa.types.is_integer(self.schema.field("count").type):
            keys = {"count": "descending"} | keys
        return list((keys | dict.fromkeys(self.dimensions, "ascending")).items())

    def get_sort_column(self, name: str) -> pa.Array:
        column = super().get_sort_column(name)
        if name not in self.dimensions:
            return column
        return to_category_sort_column(column, self.settings.member_orders.get(name))


def to_category_sort_column(column: pa.Array, categories: Sequence[str] | None) -> pa.Array:
    """Replace ordered categories, months and weekdays by their ranks; leave other members."""
    if column.type != pa.string():
        return column
    encoded = dictionary_encode(column)
    if rank_categories(encoded.values, categories) is None:
        return column
    return encoded.map_to_arrow(to_arrow(np.argsort(argsort_members(encoded.values, categories))))


def to_display_value(value: Any) -> Any:
    """Join the list of a top-n or bottom-n measure, and leave other values as they are."""
    return ", ".join(map(str, value)) if isinstance(value, list) else value


def append_ranks(
    cells: pa.Table, measure_name: str, partition: Sequence[str], ascending: bool
) -> pa.Table:
    """Append SQL's RANK() by a measure, partitioned by `grouping_id` and `partition`."""
    values = combine_chunks(cells[measure_name])
    if RANK_COLUMN in cells.column_names:
        raise InputError(f"the cube has a column named {RANK_COLUMN} already; rename it with `as`")
    if pa.types.is_nested(values.type):
        raise InputError(f"cannot rank by {measure_name}, because its values are lists")
    key_columns = [encode_column(combine_chunks(cells[name])) for name in (GROUPING_ID, *partition)]
    _, _, [group_ids] = group_by_keys([key_columns], [len(cells)])
    sort_keys, is_valid = compute_sort_keys(values), to_numpy(values.is_valid())
    order = np.lexsort((sort_keys if ascending else ~sort_keys, ~is_valid, group_ids))
    starts_group = np.diff(group_ids[order], prepend=-1) != 0
    starts_tie = starts_group | (sort_keys[order] != np.roll(sort_keys[order], 1))
    tie_starts, group_starts = (
        np.maximum.accumulate(np.arange(len(order)) * is_start)
        for is_start in (starts_tie, starts_group)
    )
    ranks = np.empty(len(order), np.int64)
    ranks[order] = tie_starts - group_starts + 1
    return cells.append_column(RANK_COLUMN, to_nullable_arrow(ranks, is_valid))
