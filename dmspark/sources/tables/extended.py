"""The base class of tables that add columns to another table."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

import pyarrow as pa

from dmspark.engine import Dataset
from dmspark.sources.rows import RowBatch
from dmspark.sources.tables.table import Table
from dmspark.sources.values.missing import MissingFilter
lazy from dmspark.sources.values.column_types import ColumnType


class ExtendedTable(Table):
    """A `base` table with added columns, which hide base columns of the same name."""

    def __init__(self, base: Table, added_types: Mapping[str, pa.DataType]) -> None:
        self.base = base
        self._added_types = added_types
        self.is_text, self.format, self.files = base.is_text, base.format, base.files
        self.hints_decimal_comma, self.index_columns = base.hints_decimal_comma, base.index_columns
        names = [name for name in base.names if name not in added_types] + list(added_types)
        super().__init__(base.engine, base.options, base.name, names, base.origin)

    @abstractmethod
    def _plan_extension(
        self, columns: list[str]
    ) -> tuple[list[str], Callable[[RowBatch], RowBatch]]:
        """Return the base columns that `columns` need, and the function that adds the others."""

    def _read_head(self, columns: list[str]) -> RowBatch:
        base_columns, add_columns = self._plan_extension(columns)
        return add_columns(self.base.read_sample(base_columns))

    def _scan_stored(self, columns: list[str]) -> Dataset[RowBatch]:
        base_columns, add_columns = self._plan_extension(columns)
        return self.base.scan_unfiltered(base_columns).map_batches(add_columns)

    def estimate_rows(self) -> int:
        return self.base.estimate_rows()

    def get_type(self, name: str) -> pa.DataType:
        column = self.resolve_column(name)
        return self._added_types.get(column) or self.base.get_type(column)

    def get_declared_categories(self, name: str) -> tuple[str, ...]:
        is_added = self.resolve_column(name) in self._added_types
        return () if is_added else self.base.get_declared_categories(name)

    def confirm_type(self, name: str) -> None:
        if self.resolve_column(name) not in self._added_types:
            self.base.confirm_type(name)

    def infer_type(self, name: str) -> ColumnType:
        is_added = self.resolve_column(name) in self._added_types
        return super().infer_type(name) if is_added else self.base.infer_type(name)

    def normalize_literal(self, name: str, literal: str, is_ordering: bool) -> str:
        if name in self._added_types:
            return super().normalize_literal(name, literal, is_ordering)
        return self.base.normalize_literal(name, literal, is_ordering)

    def get_used_joins(self) -> list[Any]:
        return self.base.get_used_joins()

    def _create_missing_filter(self, column: str) -> MissingFilter:
        """Return the identity, since the base table has applied `missing`."""
        return lambda values: values
