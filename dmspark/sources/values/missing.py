"""The `missing` option: values that denote null, matched as text and by typed value."""

from collections.abc import Callable
from decimal import Decimal
from functools import partial

import numpy as np
import pyarrow as pa

from dmspark.columns.arrays import to_arrow
from dmspark.columns.dictionary import deduplicate_dictionary, dictionary_encode
from dmspark.columns.labels import nullify_missing
from dmspark.columns.nulls import nullify_where
from dmspark.columns.strings import to_string_array
from dmspark.options import ensure_list
from dmspark.sources.options import ReadOptions
lazy from dmspark.sources.values.column_types import ColumnType
lazy from dmspark.sources.values.number_formats import compare_numbers, parse_number_literal
lazy from dmspark.sources.values.numbers import normalize_column
lazy from dmspark.sources.values.time_formats import compile_time_format
lazy from dmspark.sources.values.time_parsing import parse_times

type MissingFilter = Callable[[pa.Array], pa.Array]

#: Common notations for null. They are not evidence for or against a type.
NULL_MARKER_PATTERN = (
    r"(?i)^(#?n/?a|nan|nat|null|none|nil|unknown|missing|<na>|\\n|[-?.–]+|#.*[!?])$"
)


def create_missing_filter(
    options: ReadOptions, stored_type: pa.DataType, infer_type: Callable[[], ColumnType]
) -> MissingFilter:
    """Return a function that replaces NaN and the `missing` values of a column with null.

    `infer_type` is called only if a `missing` value may be a number or a date.
    """
    markers = ensure_list(options.missing)
    literals = [text for text in map(str, markers) if any(map(str.isdigit, text))]
    if not literals:
        return partial(nullify_missing, missing=markers)
    column_type = infer_type()
    if column_type.is_numeric:
        parsed = (parse_number_literal(text, column_type.decimal_mark) for text in literals)
        numbers = [number for number in parsed if number is not None]
        if stored_type == pa.string():
            return partial(_nullify_matches, markers, partial(_match_numbers, column_type, numbers))
        markers = markers + [f"{number.normalize():f}" for number in numbers]
    elif column_type.is_temporal and stored_type == pa.string():
        # A literal may be in the column's format or in a built-in one.
        times = [
            _parse_valid_times(to_string_array(literals), literal_type)
            for literal_type in (column_type, ColumnType("date"))
        ]
        match_times = partial(_match_times, column_type, np.concatenate(times))
        return partial(_nullify_matches, markers, match_times)
    return partial(nullify_missing, missing=markers)


def _parse_valid_times(values: pa.Array, column_type: ColumnType) -> np.ndarray:
    parsed = parse_times(
        values, compile_time_format(column_type.time_format), column_type.day_first
    )
    return parsed.microseconds[parsed.is_valid]


def _match_numbers(column_type: ColumnType, numbers: list[Decimal], values: pa.Array) -> np.ndarray:
    normalized, is_match = normalize_column(column_type, values), np.zeros(len(values), np.bool_)
    for number in numbers:
        is_match |= compare_numbers(normalized, number) == 0
    return is_match


def _match_times(column_type: ColumnType, times: np.ndarray, values: pa.Array) -> np.ndarray:
    parsed = parse_times(
        values, compile_time_format(column_type.time_format), column_type.day_first
    )
    return parsed.is_valid & np.isin(parsed.microseconds, times)


def _nullify_matches(
    markers: list[object], match_values: Callable[[pa.Array], np.ndarray], column: pa.Array
) -> pa.Array:
    values, codes = dictionary_encode(nullify_missing(column, markers))
    result = deduplicate_dictionary(nullify_where(values, to_arrow(match_values(values))), codes)
    if pa.types.is_dictionary(column.type):
        return result.to_arrow()
    return result.map_to_arrow(result.values)
