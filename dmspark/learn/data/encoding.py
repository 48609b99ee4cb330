"""Encoding of table rows for models: numbers as floats, and all other values as categories."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmspark.columns.arrays import to_arrow
from dmspark.columns.dictionary import deduplicate_dictionary, dictionary_encode
from dmspark.engine import Dataset
from dmspark.errors import InputError
from dmspark.learn.data.weights import WEIGHT_COLUMN
from dmspark.sources.rows import RowBatch
from dmspark.sources.tables import Table
from dmspark.sources.values.number_formats import to_floats
from dmspark.sources.values.numbers import create_number_converter, create_weight_converter


class FeatureEncoder:
    """Converts rows of `table` to the columns that models read.

    Args:
        table: The table whose rows are converted.
        is_numeric: Whether each output column is numeric, by name. A numeric column becomes float64
            with NaN for missing values, and any other becomes dictionary-encoded text.
    """

    def __init__(self, table: Table, is_numeric: Mapping[str, bool]) -> None:
        self.source_names = {name: table.resolve_column(name) for name in is_numeric}
        for source_name in self.source_names.values():
            if pa.types.is_nested(data_type := table.get_type(source_name)):
                raise InputError(f"column {source_name} has type {data_type}, which is not scalar")
        self._ignore_case = table.options.ignore_case
        self._number_converters = {
            name: create_number_converter(table, source_name)
            for name, source_name in self.source_names.items()
            if is_numeric[name]
        }
        self._weight_column = create_weight_converter(table)

    @property
    def input_names(self) -> list[str]:
        """The table's columns that the encoder reads."""
        weight_names = [self._weight_column.name] if self._weight_column else []
        return list(dict.fromkeys([*self.source_names.values(), *weight_names]))

    def drop_zero_weights(self, rows: RowBatch) -> RowBatch:
        """Remove the rows of weight 0, which would otherwise contribute values and categories."""
        if self._weight_column is None:
            return rows
        reason = f"rows whose {self._weight_column.name} is 0"
        return rows.filter_rows(self._weight_column.convert(rows) > 0, reason)

    def encode_rows(self, rows: RowBatch) -> RowBatch:
        """Return the encoded columns of `rows`, and their weights if the table has any."""
        columns = {name: self._encode_column(name, rows) for name in self.source_names}
        if self._weight_column is not None:
            columns[WEIGHT_COLUMN] = to_arrow(self._weight_column.convert(rows))
        return rows.with_columns(columns)

    def _encode_column(self, name: str, rows: RowBatch) -> pa.Array:
        source_name = self.source_names[name]
        if name not in self._number_converters:
            return _encode_categories(rows.batch[source_name], self._ignore_case)
        values = to_floats(self._number_converters[name](rows))
        rows.reject_invalid(source_name, np.isinf(values), "is not finite; add it to missing")
        return to_arrow(values)


def _encode_categories(column: pa.Array, ignore_case: bool) -> pa.Array:
    """Convert scalars to dictionary-encoded text, so that 7 in a frame equals "7" in a file."""
    if column.type == pa.dictionary(pa.int32(), pa.string()) and not ignore_case:
        return column
    values, codes = dictionary_encode(column)
    values = values.cast(pa.string())
    return deduplicate_dictionary(
        pc.utf8_lower(values) if ignore_case else values, codes
    ).to_arrow()


def read_encoded_rows(
    table: Table, is_numeric: Mapping[str, bool], target: str | None
) -> Dataset[RowBatch]:
    """Read and encode the rows that have a target and a positive weight."""
    encoder = FeatureEncoder(table, is_numeric)
    rows = table.read_rows(encoder.input_names, coded=True).map_batches(encoder.drop_zero_weights)
    if target is not None:
        rows = rows.map_batches(partial(RowBatch.drop_nulls, names=[encoder.source_names[target]]))
    return rows.map_batches(encoder.encode_rows)


def read_full_rows(table: Table, encoder: FeatureEncoder) -> Dataset[RowBatch]:
    """Read all columns of the rows that have a positive weight, without encoding them."""
    return table.read_rows(table.names, coded=True).map_batches(encoder.drop_zero_weights)
