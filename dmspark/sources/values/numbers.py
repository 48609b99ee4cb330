"""Conversion of a column to numbers, in the format that type inference found."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmspark.columns.arrays import to_numpy
from dmspark.columns.dictionary import DictionaryColumn, dictionary_encode
from dmspark.columns.nulls import to_mask, to_nullable_arrow
from dmspark.columns.strings import match_regex
from dmspark.errors import InputError
from dmspark.sources.rows import RowBatch
from dmspark.sources.values.column_types import ColumnConverter, ColumnSource, ColumnType
from dmspark.sources.values.number_formats import (
    match_decimal_mark,
    normalize_numbers,
    strip_symbols,
    to_floats,
)
from dmspark_kernels.arrays import Counts

MAX_DECIMAL_DIGITS = 38
#: Every integer with this many digits fits int64.
INT64_DIGITS = 18
#: Leaves room in 64 bits for the sum of millions of such weights.
MAX_WEIGHT = 10**12
TRUE_PATTERN, FALSE_PATTERN = r"(?i)^(true|yes)$", r"(?i)^(false|no)$"


class TypeInferenceError(InputError):
    """A value does not fit the type inferred from the sample, so inference needs all rows."""


class WeightColumn(NamedTuple):
    """The column of the `weight` option, and the function that reads it from a batch."""

    name: str
    convert: Callable[[RowBatch], Counts]


def is_numeric_type(data_type: pa.DataType) -> bool:
    return (
        pa.types.is_integer(data_type)
        or pa.types.is_floating(data_type)
        or pa.types.is_decimal(data_type)
    )


def create_number_converter(
    table: ColumnSource, name: str, exact: bool = False, infer_from_sample: bool = False
) -> ColumnConverter:
    """Return a converter to numbers. Typed numbers keep their type, and booleans become 0 or 1.

    Text becomes float64 or, with `exact`, int64 or decimal, which takes one more pass to find the
    scale. With `infer_from_sample` the scale is that of the sample, and a later number that may
    not fit raises TypeInferenceError.
    """
    if not infer_from_sample:
        table.confirm_type(name)
    stored_type = table.get_type(name)
    if is_numeric_type(stored_type):
        return lambda rows: rows.batch[name]
    if pa.types.is_boolean(stored_type):
        return lambda rows: rows.batch[name].cast(pa.int64())
    if stored_type != pa.string():
        raise InputError(f"column {name} has type {stored_type}; expected numbers")
    column_type = table.infer_type(name)
    if column_type.kind == "boolean":
        return partial(_convert_booleans, name)
    count_digits = partial(_count_digits, name, column_type)
    if infer_from_sample:
        result_type = _choose_exact_type([count_digits(table.read_sample([name]))])
    elif exact:
        digit_counts = table.scan_unfiltered([name]).map_batches(count_digits).collect()
        result_type = _choose_exact_type(digit_counts)
    else:
        result_type = pa.float64()
    return partial(_convert_text, name, column_type, result_type, infer_from_sample)


def create_weight_converter(table: ColumnSource) -> WeightColumn | None:
    """Return the column that the `weight` option names, or None without that option."""
    if table.options.weight is None:
        return None
    name = table.resolve_column(table.options.weight)
    convert_numbers = create_number_converter(table, name)

    def convert_weights(rows: RowBatch) -> Counts:
        weights = to_floats(convert_numbers(rows))
        is_valid = (weights >= 0) & (weights <= MAX_WEIGHT) & (weights == np.floor(weights))
        problem = (
            f"is not a valid weight; expected an integer from 0 to {MAX_WEIGHT:,}. "
            f'To skip such rows, pass where="{name}>0"'
        )
        rows.reject_invalid(name, ~is_valid, problem)
        return weights.astype(np.int64)

    return WeightColumn(name, convert_weights)


def normalize_column(column_type: ColumnType, values: pa.Array) -> pa.Array:
    """Return the normalized numbers of text in the format of `column_type`, or null."""
    return normalize_numbers(values, column_type.decimal_mark, column_type.may_use_decimal_comma)


def parse_number_column(name: str, column_type: ColumnType, rows: RowBatch) -> DictionaryColumn:
    """Return a text column as normalized numbers. Raise InputError for any other value."""
    column = dictionary_encode(rows.batch[name])
    numbers = normalize_column(column_type, column.values)
    if numbers is column.values and not column_type.is_percentage:
        return column

    def reject_values(is_invalid: np.ndarray, problem: str) -> None:
        if is_invalid.any():
            rows.reject_invalid(name, column.map_to_numpy(is_invalid, False), problem)

    if numbers.null_count:
        is_null, stripped = to_numpy(numbers.is_null()), strip_symbols(column.values)
        is_number = match_decimal_mark(stripped, ".") | match_decimal_mark(stripped, ",")
        reject_values(~is_number, "is not a number; if it denotes null, add it to missing")
        problem = 'has an ambiguous decimal mark; pass decimal="." or decimal=","'
        if column_type.decimal_mark:
            problem = f'is not a number with the decimal mark "{column_type.decimal_mark}"'
        reject_values(is_null, problem)
    is_mismatch = to_mask(pc.ends_with(column.values, "%")) != column_type.is_percentage
    if is_mismatch.any():
        problem = "has an ambiguous scale, since only some values of the column end in %"
        reject_values(is_mismatch & (to_floats(numbers) != 0), problem)
    return DictionaryColumn(numbers, column.codes)


def _convert_booleans(name: str, rows: RowBatch) -> pa.Array:
    column = dictionary_encode(rows.batch[name])
    is_true = match_regex(column.values, TRUE_PATTERN)
    is_valid = is_true | match_regex(column.values, FALSE_PATTERN)
    problem = "is not a boolean; if it denotes null, add it to missing"
    rows.reject_invalid(name, column.map_to_numpy(~is_valid, False), problem)
    return to_nullable_arrow(column.map_to_numpy(is_true.astype(np.int64), 0), column.codes >= 0)


def _convert_text(
    name: str, column_type: ColumnType, result_type: pa.DataType, checks_fit: bool, rows: RowBatch
) -> pa.Array:
    column = parse_number_column(name, column_type, rows)
    numbers = column.values
    if checks_fit:
        scale = min(getattr(result_type, "scale", 0), INT64_DIGITS)
        if not match_regex(numbers, rf"^-?\d{{0,{INT64_DIGITS}}}(\.\d{{0,{scale}}})?$").all():
            raise TypeInferenceError(f"column {name} has numbers with more digits than its sample")
    if result_type == pa.int64():
        # Unlike the cast to int64, the cast to decimal accepts "5." and "1e3".
        numbers = numbers.cast(pa.decimal128(MAX_DECIMAL_DIGITS))
    return column.map_to_arrow(numbers.cast(result_type))


def _count_digits(name: str, column_type: ColumnType, rows: RowBatch) -> tuple[int, int]:
    """Return the maximum digit counts before and after the decimal mark, ignoring invalid text."""
    numbers = normalize_column(column_type, dictionary_encode(rows.batch[name]).values).drop_null()
    with suppress(pa.ArrowInvalid):
        numbers[:1].cast(pa.int64())  # A failed cast is slow, so try one value first.
        integers = to_numpy(numbers.cast(pa.int64()))
        magnitude = max(int(integers.max(initial=0)), -int(integers.min(initial=0)))
        return min(len(str(magnitude)), INT64_DIGITS), 0
    pattern = r"^-?0*(?P<integer>\d*)\.?(?P<fraction>\d*)(?:[eE]\+?(?P<exponent>.*))?$"
    integers, fractions, exponents = pc.extract_regex(numbers, pattern).flatten()
    shifts = to_numpy(pc.replace_substring_regex(exponents, "^$", "0").cast(pa.int64()))
    integer_digits = to_numpy(pc.binary_length(integers)) + shifts
    fraction_digits = to_numpy(pc.binary_length(fractions)) - shifts
    return int(integer_digits.max(initial=0)), int(fraction_digits.max(initial=0))


def _choose_exact_type(digit_counts: Iterable[tuple[int, int]]) -> pa.DataType:
    integer_digits, scale = np.max([(0, 0), *digit_counts], axis=0).tolist()
    if integer_digits + scale > MAX_DECIMAL_DIGITS:
        return pa.float64()
    if not scale and integer_digits <= INT64_DIGITS:
        return pa.int64()
    return pa.decimal128(MAX_DECIMAL_DIGITS, scale)
