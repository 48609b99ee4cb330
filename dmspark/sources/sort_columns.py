"""Columns that order the events of a sequence or the siblings of a tree."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmspark.columns.arrays import to_numpy
from dmspark.columns.dictionary import dictionary_decode, dictionary_encode
from dmspark.columns.strings import match_regex
from dmspark.errors import InputError
from dmspark.sources.rows import RowBatch
from dmspark.sources.tables import Table
from dmspark.sources.values.categories import create_rank_converter
from dmspark.sources.values.column_types import ColumnConverter
from dmspark.sources.values.numbers import create_number_converter
from dmspark.sources.values.times import create_time_of_day_converter, create_timestamp_converter
from dmspark_kernels.arrays import Indices


def create_sort_converter(table: Table, name: str, is_primary: bool) -> ColumnConverter:
    """Return a converter to values that sort in the order that column `name` denotes.

    The primary `time` column must contain numbers or times. A tie-breaker may also contain text.
    """
    column_type = table.infer_type(name)
    if column_type.kind == "time":
        return create_time_of_day_converter(table, name)
    if column_type.is_temporal or (is_primary and table.options.time_format):
        return create_timestamp_converter(table, name, exact=True)
    if column_type.is_numeric or _has_padded_numbers(table, name):
        return create_number_converter(table, name, exact=True)
    if column_type.kind == "ordered":
        return create_rank_converter(table, name)
    if column_type.kind == "list":
        raise InputError(f"time column {name} contains lists, which have no order")
    if is_primary and table.get_type(name) == pa.string():
        return create_timestamp_converter(table, name, exact=True)
    return partial(_get_decoded_column, name)


def _has_padded_numbers(table: Table, name: str) -> bool:
    """Test for text such as 007, which is a code elsewhere, but has a numeric order here."""
    if table.get_type(name) != pa.string():
        return False
    values = dictionary_encode(table.read_sample([name]).batch[name]).values
    return len(values) > 0 and bool(match_regex(values, r"^\d+$").all())


def _get_decoded_column(name: str, rows: RowBatch) -> pa.Array:
    return dictionary_decode(rows.batch[name])


def rank_rows(columns: Sequence[pa.Array]) -> Indices:
    """Return the dense rank of each row in the lexicographic order of `columns`, nulls last."""
    ranks = _rank_values(columns[0])
    for column in columns[1:]:
        # Both ranks are at most the row count, so the product fits in 64 bits.
        combined = ranks * (len(ranks) + 1) + _rank_values(column)
        ranks = np.unique(combined, return_inverse=True)[1]
    return ranks


def _rank_values(column: pa.Array) -> Indices:
    return to_numpy(pc.rank(column, tiebreaker="dense")).view(np.int64)
