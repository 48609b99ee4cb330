"""Baskets from a matrix with one column per item, such as one-hot flags or quantities."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from dmspark.columns.arrays import combine_chunks, to_arrow, to_list_array, to_numpy
from dmspark.columns.dictionary import DictionaryColumn, dictionary_encode, get_value_type
from dmspark.columns.lists import flatten_lists
from dmspark.columns.nulls import to_mask
from dmspark.columns.strings import match_regex, to_string_array
from dmspark.engine import Dataset
from dmspark.errors import InputError
from dmspark.options import deduplicate_names
from dmspark.sources.baskets.attributes import select_item_columns
from dmspark.sources.baskets.item_column import convert_rows_to_baskets, group_into_baskets
from dmspark.sources.baskets.options import BasketOptions
from dmspark.sources.records import Records
from dmspark.sources.rows import RowBatch
from dmspark.sources.tables import Table
from dmspark.sources.values.numbers import is_numeric_type
from dmspark.sources.weights import WEIGHT_COLUMN, read_weighted_rows
from dmspark_kernels.arrays import Flags, lengths_to_offsets

#: The column that carries each row's list of items, under a name that no input can have.
ITEMS_COLUMN = "\0items"
ABSENT_TEXT = r"(?i)^\s*([-+]?0*([.,]0*)?(e[-+]?\d+)?|false|f|no|n|nan|#?n/?a|null|none|\?)\s*$"
PRESENT_TEXT = r"(?i)^\s*([-+]?[\d.,]*\d[\d.,]*(e[-+]?\d+)?|true|t|yes|y|x|✓|✔)\s*$"
#: A numeric first column is taken for a key if at least this many sampled values are all distinct.
MIN_KEY_EVIDENCE_ROWS = 10
#: With such a name, three distinct values suffice.
KEY_NAME = r"(?i)(\b|_)(t?id|no|number|order|basket|transaction|invoice)$"


def read_matrix_baskets(table: Table, options: BasketOptions, keys: bool) -> Dataset[Records]:
    """Read the columns other than `by` as items; rows with equal `by` values are one basket."""
    by = deduplicate_names(options.by)
    list_columns = [] if options.columns else table.find_list_columns()
    if list_columns == table.names and len(list_columns) == 1:
        names, list_items = list_columns, partial(_list_nonzero_indices, list_columns[0])
    else:
        names = select_item_columns(table, options.columns or ["all"], excluded=by)
        list_items = partial(_list_nonzero_columns, names)
        if not by and deduplicate_names(options.columns) in ([], ["all"]):
            _reject_key_column(table, names[0])

    def replace_by_items(rows: RowBatch) -> RowBatch:
        columns = {n: c for n, c in rows.get_columns().items() if n in by or n == WEIGHT_COLUMN}
        return rows.with_columns(columns | {ITEMS_COLUMN: list_items(rows)})

    rows = read_weighted_rows(table, [*by, *names], coded=True).map_batches(replace_by_items)
    if by:
        return group_into_baskets(table, rows, by, ITEMS_COLUMN, combine_chunks, keys)
    return convert_rows_to_baskets(table, rows, ITEMS_COLUMN, combine_chunks, keys)


def reject_indicator_array(data: Any) -> None:
    """Raise an InputError for a NumPy matrix of zeros and ones, whose rows are not item lists."""
    is_matrix = isinstance(data, np.ndarray) and data.ndim == 2 and data.dtype.kind in "biuf"
    if (
        is_matrix
        and (data.dtype == bool or data.shape[1] > 2)
        and np.isin(data[:1000], (0, 1)).all()
    ):
        raise InputError("the array contains only 0 and 1; for one column per item, set matrix")


def _reject_key_column(table: Table, name: str) -> None:
    if not table.infer_type(name).is_numeric:
        return
    column = table.read_sample([name]).batch[name]
    min_row_count = 3 if re.search(KEY_NAME, name) else MIN_KEY_EVIDENCE_ROWS
    if len(dictionary_encode(column).values) == len(column) >= min_row_count:
        raise InputError(
            f"{table.name}: column {name} has a different value in each row, so it may be a key; "
            f'set by="{name}", or list the item columns in columns'
        )


def _find_present(name: str, rows: RowBatch, column: pa.Array) -> Flags:
    """Return a mask of the values that are not zero, false or null."""
    value_type = get_value_type(column.type)
    if pa.types.is_boolean(value_type) or is_numeric_type(value_type):
        numbers = column.cast(pa.float64(), safe=False)
        return (np.abs(to_numpy(numbers)) > 0) & to_mask(numbers.is_valid())
    encoded = dictionary_encode(column)
    strings = encoded.values.cast(pa.string())
    is_absent = match_regex(strings, ABSENT_TEXT)
    is_invalid = ~is_absent & ~match_regex(strings, PRESENT_TEXT)
    rows.reject_invalid(
        name,
        encoded.map_to_numpy(is_invalid, False),
        "is not a number or a boolean, as matrix requires; if the column identifies the basket, "
        "name it in by, or else list the item columns in columns",
    )
    return encoded.map_to_numpy(~is_absent, False)


def _list_nonzero_columns(names: Sequence[str], rows: RowBatch) -> pa.Array:
    columns = rows.get_columns()
    is_present = np.array([_find_present(name, rows, columns[name]) for name in names]).T
    codes = np.nonzero(is_present)[1].astype(np.int32)
    items = DictionaryColumn(to_string_array(names), codes).to_arrow()
    return to_list_array(lengths_to_offsets(is_present.sum(axis=1)), items)


def _list_nonzero_indices(name: str, rows: RowBatch) -> pa.Array:
    """Convert rows that are lists of numbers; the items are the column indices, from 0, as text."""
    offsets, values = flatten_lists(rows.batch[name])
    if not (pa.types.is_boolean(values.type) or is_numeric_type(values.type)):
        raise InputError(f"matrix needs lists of numbers or booleans, not of {values.type}")
    is_present = _find_present(name, rows, values)
    column_indices = np.arange(len(values)) - np.repeat(offsets[:-1], np.diff(offsets))
    items = to_arrow(column_indices[is_present]).cast(pa.string())
    return to_list_array(lengths_to_offsets(is_present)[offsets], items)
