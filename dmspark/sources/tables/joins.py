"""Left joins of a table with small tables, as in a star or snowflake schema."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dmspark.columns.arrays import combine_chunks
from dmspark.columns.dictionary import DictionaryColumn, dictionary_encode
from dmspark.columns.grouping import encode_column
from dmspark.columns.labels import nullify_missing
from dmspark.columns.nulls import to_nullable_arrow
from dmspark.engine import Dataset
from dmspark.errors import InputError
from dmspark.sources.rows import NOTE_PREFIX, RowBatch, sum_counts
from dmspark.sources.tables.extended import ExtendedTable
from dmspark.sources.tables.table import Table
from dmspark.sources.values.missing import MissingFilter, create_missing_filter
from dmspark_kernels.arrays import Codes
lazy from dmspark.sources.values.column_types import ColumnType
lazy from dmspark.sources.values.inference import infer_text_type
lazy from dmspark.sources.values.keys import KeyIndex


class Join(NamedTuple):
    """A table to join. Its first column is its unique key, to which column `on` refers."""

    name: str
    on: str
    table: pa.Table
    hints_decimal_comma: bool = False

    @property
    def columns(self) -> list[str]:
        return self.table.column_names[1:]

    def select_columns(self, columns: Collection[str]) -> Join:
        """Return the join with its key and those of `columns` that it has."""
        indices = [index for index, name in enumerate(self.columns, 1) if name in columns]
        return self._replace(table=self.table.select([0, *indices]))

    def find_rows(self, keys: pa.Array | pa.ChunkedArray) -> Codes:
        """Return the row of each key, or -1."""
        return KeyIndex(self.table[0]).find_rows(keys)


class JoinStep(NamedTuple):
    """A join as the workers apply it. Text columns are dictionary-encoded."""

    on: str
    key_index: KeyIndex
    columns: Mapping[str, pa.Array | DictionaryColumn]
    unmatched_note: str


def parse_join_option(join: Any) -> list[tuple[Any, str, str]]:
    """Return the source, the referring column and the key column of each join."""
    pairs = list(join.items() if isinstance(join, Mapping) else join or ())
    if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
        raise InputError('join must be a dict such as {"product.csv": "product_id"}, or its pairs')
    parsed = [(source, *str(keys).partition("=")) for source, keys in pairs]
    return [(source, on.strip(), (key or on).strip()) for source, on, _, key in parsed]


class JoinedTable(ExtendedTable):
    """A left join: a row without a match is retained, with nulls."""

    def __init__(self, base: Table, joins: Sequence[Join]) -> None:
        self._joins = joins
        self._owners = {name: join for join in joins for name in join.columns}
        self._scanned_columns: set[str] = set()
        super().__init__(base, {name: join.table[name].type for name, join in self._owners.items()})
        # Joined tables are usually text files, whatever the format of the base.
        self.is_text = True

    def get_used_joins(self) -> list[Join]:
        return self._select_joins(list(self._scanned_columns))[1]

    def _infer_type(self, column: str) -> ColumnType:
        """Infer from the whole joined column, since the first rows may match few of its values."""
        if self.get_type(column) != pa.string():
            return super()._infer_type(column)
        join, options = self._owners[column], self.options
        values = nullify_missing(combine_chunks(join.table[column]), options.missing)
        saved_type = options.get_saved_type(column)
        column_type = infer_text_type(values, None, options, saved_type, join.hints_decimal_comma)
        if column_type.kind != "string":
            options.save_type(column, column_type.to_json())
        return column_type

    def _create_missing_filter(self, column: str) -> MissingFilter:
        if column not in self._owners:
            return super()._create_missing_filter(column)
        infer_type = partial(self.infer_type, column)
        return create_missing_filter(self.options, self.get_type(column), infer_type)

    def _scan_stored(self, columns: list[str]) -> Dataset[RowBatch]:
        self._scanned_columns.update(columns)
        return super()._scan_stored(columns)

    def _select_joins(self, columns: list[str]) -> tuple[list[str], list[Join]]:
        """Return the base columns and the joins that provide `columns`."""
        required, joins = dict.fromkeys(columns), []
        for join in reversed(self._joins):
            if (reduced := join.select_columns(required)).columns:
                joins.append(reduced)
                required[join.on] = None
        return [name for name in required if name not in self._owners], joins[::-1]

    def _plan_extension(
        self, columns: list[str]
    ) -> tuple[list[str], Callable[[RowBatch], RowBatch]]:
        base_columns, joins = self._select_joins(columns)
        return base_columns, partial(_apply_joins, list(map(self._build_step, joins)))

    def _build_step(self, join: Join) -> JoinStep:
        key_index = KeyIndex(join.table[0])
        if key_index.key_form == "time":
            key_index = KeyIndex(join.table[0], self.infer_type(join.on).day_first)
        arrays = {name: combine_chunks(join.table[name]) for name in join.columns}
        columns = {
            name: dictionary_encode(array) if array.type == pa.string() else array
            for name, array in arrays.items()
        }
        note = f"rows have no match in {join.name} by {join.on}; its columns are null for them"
        return JoinStep(join.on, key_index, columns, NOTE_PREFIX + note)


def _apply_joins(steps: list[JoinStep], rows: RowBatch) -> RowBatch:
    arrays, unmatched_counts = rows.get_columns(), {}
    for step in steps:
        keys = encode_column(arrays[step.on])
        matches = keys.map_to_numpy(step.key_index.find_rows(keys.values), -1)
        unmatched_counts[step.unmatched_note] = int(np.count_nonzero(matches < 0))
        for name, column in step.columns.items():
            if isinstance(column, DictionaryColumn):
                codes = DictionaryColumn(column.values, matches).map_to_numpy(column.codes, -1)
                encoded = DictionaryColumn(column.values, codes).to_arrow()
                arrays[name] = dictionary_encode(encoded).to_arrow()
            else:
                arrays[name] = column.take(to_nullable_arrow(matches, matches >= 0))
    return rows.with_columns(arrays)._replace(dropped=sum_counts([rows.dropped, unmatched_counts]))
