"""The key columns of a base cuboid, and how they are read from a table."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dmspark.columns.dictionary import DictionaryColumn
from dmspark.columns.grouping import encode_column
from dmspark.errors import InputError
from dmspark.olap.build.calendar import encode_dates
from dmspark.olap.measures.measure import create_label_converter
from dmspark.sources.hierarchy import Hierarchy
from dmspark.sources.rows import RowBatch
from dmspark.sources.tables import Table
from dmspark.sources.values.times import create_local_time_converter

type KeyReader = Callable[[RowBatch], DictionaryColumn]


class KeyColumn(NamedTuple):
    """A key derived from an input column."""

    column: str
    #: "value" for the column itself, "day" for its date, or "range" for its hierarchy's range.
    form: str = "value"

    @property
    def stored_name(self) -> str:
        """The name of the key's table in a saved cube."""
        return f"key {self.form} of {self.column}"


def encode_keys(keys: Iterable[KeyColumn]) -> list[list[str]]:
    """Convert keys to their stored form, `[column, form]`."""
    return [[key.column, key.form] for key in keys]


def decode_keys(stored_keys: Iterable[list[str]]) -> list[KeyColumn]:
    """Restore the keys that `encode_keys` converted."""
    return [KeyColumn(column, form) for column, form in stored_keys]


def create_key_reader(table: Table, key: KeyColumn, hierarchy: Hierarchy | None) -> KeyReader:
    """Create the function that encodes a key for each batch, and validates it by `hierarchy`."""
    column = key.column
    if pa.types.is_nested(data_type := table.get_type(column)):
        raise InputError(
            f'column "{column}" has the nested type {data_type}; a dimension requires scalar values'
        )
    if key.form == "day":
        convert_times = create_local_time_converter(table, column)
        return lambda rows: encode_dates(convert_times(rows))
    if hierarchy is None or hierarchy.is_ranges != (key.form == "range"):
        convert_labels = create_label_converter(table, column)
        return lambda rows: encode_column(convert_labels(rows))
    find_hierarchy_rows = hierarchy.create_row_finder(table, column)
    if key.form == "range":
        ranges = hierarchy.get_level_names(0)
        return lambda rows: DictionaryColumn(ranges, find_hierarchy_rows(rows).astype(np.int32))

    validated_values = None

    def read_validated_key(rows: RowBatch) -> DictionaryColumn:
        nonlocal validated_values
        encoded = encode_column(rows.batch[column])
        if encoded.values != validated_values and (hierarchy.find_rows(encoded.values) < 0).any():
            # The dictionary may have unused values. This raises only if a row has an unknown one.
            find_hierarchy_rows(rows)
        else:
            validated_values = encoded.values
        return encoded

    return read_validated_key
