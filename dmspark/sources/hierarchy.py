"""Concept hierarchies: values or ranges in the first column, a coarser level in each later one."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmspark.columns.arrays import to_arrow, to_numpy
from dmspark.columns.dictionary import dictionary_encode
from dmspark.columns.strings import match_regex
from dmspark.engine import Engine
from dmspark.errors import InputError
from dmspark.sources.options import ReadOptions
from dmspark.sources.rows import RowBatch
from dmspark.sources.tables import Table, read_small_table
from dmspark.sources.values.number_formats import normalize_numbers, to_floats
from dmspark.sources.values.numbers import create_number_converter
from dmspark_kernels.arrays import Codes, Indices
lazy from dmspark.sources.values.keys import KeyIndex, format_keys

RANGE_PATTERN = r"^(?P<low>[-+−]?\d[\d.,eE+-]*?)?\s*\.\.\s*(?P<high>[-+−]?\d[\d.,eE+-]*)?$"


class Hierarchy:
    """Each row is a path from a value, or a half-open range low..high, to its coarsest level.

    Every name is text. A null takes the name of the level before it, as for an item in no group.
    """

    def __init__(self, name: str, rows: RowBatch) -> None:
        self.name = name
        self.levels: list[str] = rows.batch.schema.names
        if len(self.levels) < 2:
            raise InputError(f"{name} needs a column of values and at least one column of groups")
        rows = rows.drop_nulls(self.levels[:1])
        self._level_names = [format_keys(rows.batch[0])]
        for column in rows.batch.columns[1:]:
            self._level_names.append(pc.coalesce(format_keys(column), self._level_names[-1]))
        first_rows = np.sort(np.unique(self.get_member_codes(0), return_index=True)[1])
        rows = rows.take_rows(first_rows)
        self._level_names = [names.take(to_arrow(first_rows)) for names in self._level_names]
        codes = dictionary_encode(self._level_names[0]).codes
        problem = "has two different paths in the hierarchy; remove one"
        rows.reject_invalid(self.levels[0], codes != np.arange(len(codes)), problem)
        is_range = match_regex(self._level_names[0], RANGE_PATTERN)
        self.is_ranges = bool(2 * is_range.sum() > len(is_range))
        if self.is_ranges:
            problem = "is not a range low..high, as the other values are"
            rows.reject_invalid(self.levels[0], ~is_range, problem)
            self._parse_ranges(rows)

    def _parse_ranges(self, rows: RowBatch) -> None:
        ranges, bounds = self._level_names[0], []
        has_commas = pc.any(pc.match_substring(ranges, ",")).as_py()
        for texts, open_bound in zip(
            pc.extract_regex(ranges, RANGE_PATTERN).flatten(), (-np.inf, np.inf), strict=True
        ):
            numbers = to_floats(normalize_numbers(texts, None, has_commas))
            bounds.append(np.where(to_numpy(pc.binary_length(texts)) > 0, numbers, open_bound))
        lows, highs = bounds
        rows.reject_invalid(self.levels[0], ~(lows < highs), "is not a range from low to high")
        self._range_order = np.argsort(lows, kind="stable")
        self._lows, self._highs = lows[self._range_order], highs[self._range_order]
        overlaps = np.append(False, self._lows[1:] < self._highs[:-1])
        sorted_rows = rows.take_rows(self._range_order)
        sorted_rows.reject_invalid(self.levels[0], overlaps, "overlaps another range")

    def __len__(self) -> int:
        return len(self._level_names[0])

    @cached_property
    def _key_index(self) -> KeyIndex:
        return KeyIndex(self._level_names[0])

    def get_level_names(self, level: int) -> pa.Array:
        """Return each row's name at a level. Level 0 is the finest."""
        return self._level_names[level]

    def get_member_codes(self, level: int) -> Codes:
        """Return each row's member at a level. Members are equal only if all coarser names are."""
        members = np.zeros(len(self), np.int32)
        for names in self._level_names[level:]:
            pairs = members.astype(np.int64) << 32 | dictionary_encode(names).codes
            members = dictionary_encode(to_arrow(pairs)).codes
        return members

    def find_rows(self, values: pa.Array) -> Indices:
        """Return the row of each value, or -1. A hierarchy of ranges needs numbers."""
        if not self.is_ranges:
            return self._key_index.find_rows(values).astype(np.int64)
        numbers = to_floats(values)
        indices = np.searchsorted(self._lows, numbers, "right") - 1
        is_inside = (indices >= 0) & (numbers < self._highs[indices])
        return np.where(is_inside, self._range_order[indices], -1)

    def create_row_finder(self, table: Table, name: str) -> Callable[[RowBatch], Indices]:
        """Return `find_rows` for a column. It gives -1 for null, and rejects an unknown value."""
        convert = create_number_converter(table, name) if self.is_ranges else None

        def find_column_rows(rows: RowBatch) -> Indices:
            matches = self.find_rows(convert(rows) if convert else rows.batch[name])
            is_unknown = (matches < 0) & to_numpy(rows.batch[name].is_valid())
            rows.reject_invalid(name, is_unknown, f"is not in {self.name}; add it there")
            return matches

        return find_column_rows


def read_hierarchy(engine: Engine, source: Any, options: ReadOptions | None = None) -> Hierarchy:
    """Read a hierarchy from any table. Of `options`, only the encoding applies."""
    if isinstance(source, Hierarchy):
        return source
    table, rows = read_small_table(engine, source, options)
    return Hierarchy(table.name if table.files else "the hierarchy", rows)
