"""The type inference step: one `ColumnType` for each column, shared by every use of it.

A declared type wins. Text is classified from a sample, and the whole column is scanned only if
the sample is empty or does not determine the decimal mark or the order of day and month.
Converters then check every value, so a sample that misleads causes an error, never a wrong value.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmspark.columns.arrays import to_arrow
from dmspark.columns.dictionary import DictionaryColumn, dictionary_decode, dictionary_encode
from dmspark.columns.strings import match_regex
from dmspark.sources.options import ReadOptions
from dmspark.sources.rows import RowBatch, RowOrigin, build_record_batch
from dmspark.sources.values.categories import infer_calendar_categories
from dmspark.sources.values.column_types import ColumnKind, ColumnType
from dmspark.sources.values.missing import NULL_MARKER_PATTERN
from dmspark.sources.values.number_formats import ZERO_PADDED, match_decimal_mark, strip_symbols
from dmspark.sources.values.numbers import FALSE_PATTERN, TRUE_PATTERN, is_numeric_type
from dmspark.sources.values.time_formats import (
    DAY_MONTH_PATTERNS,
    TIME_OF_DAY,
    YEAR_FIRST_PATTERNS,
    compile_time_format,
)
from dmspark.sources.values.time_parsing import validate_both_orders
from dmspark.sources.values.times import NUMERIC_TIME_FORMATS, build_local_time_converter
from dmspark_kernels.arrays import Flags

#: Applies a function to the distinct values of each batch of a column, in input order.
type ColumnScanner = Callable[[Callable[[pa.Array], Any]], list[Any]]

ALPHANUMERIC_CODE = r"^(\d+[A-Z]|[A-Z]+\d)[A-Z\d]*$"
MIN_CODE_COUNT = 3
#: Values that each batch contributes when the first rows have none.
LATE_SAMPLE_SIZE = 500
DECLARED_KINDS: list[tuple[Callable[[pa.DataType], bool], ColumnKind]] = [
    (pa.types.is_integer, "integer"),
    (pa.types.is_decimal, "decimal"),
    (pa.types.is_floating, "float"),
    (pa.types.is_boolean, "boolean"),
    (pa.types.is_date, "date"),
    (pa.types.is_timestamp, "timestamp"),
    (pa.types.is_time, "time"),
    (pa.types.is_duration, "time"),
    (pa.types.is_list, "list"),
]


def get_declared_type(stored_type: pa.DataType, options: ReadOptions) -> ColumnType:
    """Return the type of a column that is not text."""
    kinds = [kind for matches, kind in DECLARED_KINDS if matches(stored_type)]
    kind: ColumnKind = kinds[0] if kinds else "other"
    return ColumnType(kind, is_numeric_type(stored_type), time_format=_get_text_format(options))


def infer_text_type(
    sample: pa.Array,
    scan: ColumnScanner | None,
    options: ReadOptions,
    saved_type: Mapping[str, Any],
    may_use_decimal_comma: bool = False,
) -> ColumnType:
    """Infer the type of a text column.

    Args:
        sample: The first values.
        scan: Access to the whole column, or None if `sample` is the whole column.
        options: `decimal` and `time_format` override the inference.
        saved_type: The entry of an earlier read. It resolves what the values leave ambiguous.
        may_use_decimal_comma: Whether the file suggests decimal commas.
    """
    column = dictionary_encode(sample)
    if not len(column.values) and scan:
        late_values = scan(lambda values: pa.concat_arrays([values[:LATE_SAMPLE_SIZE]]))
        column = dictionary_encode(pa.concat_arrays([column.values, *late_values]))
    column_type = ColumnType(
        "string",
        decimal_mark=options.decimal,
        may_use_decimal_comma=may_use_decimal_comma,
        time_format=_get_text_format(options),
    )
    if not match_regex(column.values, r"\d").any():
        return _infer_word_type(column, column_type)
    column_type = _infer_number_type(column, scan, column_type, saved_type)
    return _infer_time_type(column, scan, column_type, saved_type)


def try_parse_local_times(
    values: pa.Array, options: ReadOptions, name: str | None = None
) -> pa.Array | None:
    """Return the local times of a small array, or None if it does not contain dates.

    `name` is that of the values' column in `options.inferred_types`.
    """
    values, name = dictionary_decode(values), name or "date"
    if values.type == pa.string():
        column_type = infer_text_type(values, None, options, options.get_saved_type(name))
    else:
        column_type = get_declared_type(values.type, options)
    is_number_of_units = column_type.is_numeric and options.time_format in NUMERIC_TIME_FORMATS
    if not column_type.is_temporal and not is_number_of_units:
        return None
    batch, positions = build_record_batch({name: values}, len(values)), np.arange(len(values)) + 1
    rows = RowBatch(batch, positions, RowOrigin(unit="distinct value"))
    return build_local_time_converter(name, values.type, column_type, options)(rows)


def _get_text_format(options: ReadOptions) -> str | None:
    return None if options.time_format in NUMERIC_TIME_FORMATS else options.time_format


def _is_majority(column: DictionaryColumn, is_valid: Flags) -> bool:
    """Return whether at least half of the rows that are not null markers have a valid value."""
    if is_valid.all() or not is_valid.any():
        return bool(is_valid.any())
    is_invalid = ~is_valid & ~match_regex(column.values, NULL_MARKER_PATTERN)
    valid_count = column.map_to_numpy(is_valid, False).sum()
    return bool(valid_count >= column.map_to_numpy(is_invalid, False).sum())


def _infer_word_type(column: DictionaryColumn, column_type: ColumnType) -> ColumnType:
    if categories := infer_calendar_categories(column.values):
        return column_type._replace(kind="ordered", categories=categories)
    is_boolean = match_regex(column.values, f"{TRUE_PATTERN}|{FALSE_PATTERN}")
    if is_boolean.any() and (is_boolean | match_regex(column.values, NULL_MARKER_PATTERN)).all():
        return column_type._replace(kind="boolean", invalid_fraction=float((~is_boolean).mean()))
    return column_type


def _infer_number_type(
    column: DictionaryColumn,
    scan: ColumnScanner | None,
    column_type: ColumnType,
    saved_type: Mapping[str, Any],
) -> ColumnType:
    saved_mark = saved_type.get("decimal_mark")
    if match_regex(column.values, r"^-?(0|[1-9]\d*)$").all():
        mark = column_type.decimal_mark or saved_mark
        return column_type._replace(kind="integer", is_numeric=True, decimal_mark=mark)
    stripped = strip_symbols(column.values)
    is_number = match_decimal_mark(stripped, ".") | match_decimal_mark(stripped, ",")
    if not is_number.any():
        return column_type
    # One value such as 85123A may be a typing error, but several make a column of codes.
    code_count = np.count_nonzero(~is_number & match_regex(column.values, ALPHANUMERIC_CODE))
    is_numeric = code_count < MIN_CODE_COUNT and _is_majority(column, is_number)
    mark = column_type.decimal_mark or _infer_decimal_mark(
        column.values, scan if is_numeric else None, column_type.may_use_decimal_comma, saved_mark
    )
    is_percentage = bool((is_number & match_regex(column.values, "%$")).any())
    column_type = column_type._replace(decimal_mark=mark, is_percentage=is_percentage)
    if not is_numeric or match_regex(column.values, ZERO_PADDED).any():
        return column_type
    numbers = stripped.filter(to_arrow(is_number))
    kind: ColumnKind = "integer"
    if not is_percentage and match_regex(numbers, "[eE]").any():
        kind = "float"
    elif is_percentage or match_regex(numbers, f"[{mark or '.,'}]").any():
        kind = "decimal"
    symbols = pc.extract_regex(column.values, r"(?P<symbol>\p{Sc})").flatten()[0]
    currencies = sorted(symbols.drop_null().unique().to_pylist())
    return column_type._replace(
        kind=kind,
        is_numeric=True,
        invalid_fraction=float((~is_number).mean()),
        mixed_currencies=" ".join(currencies) if len(currencies) > 1 else None,
    )


def _count_mark_evidence(values: pa.Array) -> np.ndarray:
    """Count values that need a point, need a comma, have an ambiguous comma, or such a point."""
    stripped = strip_symbols(values)
    fits_point, fits_comma = match_decimal_mark(stripped, "."), match_decimal_mark(stripped, ",")
    ambiguous = [fits_point & fits_comma & match_regex(stripped, f"[{mark}]") for mark in ",."]
    return np.count_nonzero([fits_point & ~fits_comma, fits_comma & ~fits_point, *ambiguous], 1)


def _infer_decimal_mark(
    values: pa.Array, scan: ColumnScanner | None, may_use_comma: bool, saved_mark: str | None
) -> str | None:
    point_count, comma_count, ambiguous_commas, ambiguous_points = _count_mark_evidence(values)
    is_ambiguous = ambiguous_commas or (ambiguous_points and (may_use_comma or saved_mark == ","))
    if not point_count and not comma_count and is_ambiguous and scan:
        point_count, comma_count, *_ = np.sum(scan(_count_mark_evidence), axis=0)
    return "," if comma_count > point_count else "." if point_count else saved_mark


def _infer_time_type(
    column: DictionaryColumn,
    scan: ColumnScanner | None,
    column_type: ColumnType,
    saved_type: Mapping[str, Any],
) -> ColumnType:
    values, time_format = column.values, column_type.time_format
    if column_type.is_numeric and not time_format and not match_regex(values, r"^\d{8}$").all():
        return column_type
    is_valid = validate_both_orders(values, compile_time_format(time_format)).any(axis=0)
    if time_format and not is_valid.any():
        # `time_format` describes another column, if this one has unambiguous dates.
        is_valid = validate_both_orders(values, YEAR_FIRST_PATTERNS)[0]
        time_format = None if is_valid.any() else time_format
    # Numbers are dates only if all of them are.
    if not (is_valid.all() if column_type.is_numeric else _is_majority(column, is_valid)):
        is_time = validate_both_orders(values, [TIME_OF_DAY])[0]
        if column_type.is_numeric or not _is_majority(column, is_time):
            return column_type
        return column_type._replace(kind="time", invalid_fraction=float((~is_time).mean()))
    dates = values.filter(to_arrow(is_valid))
    has_time = match_regex(dates, r"\d:\d").any() or "%H" in (time_format or "")
    column_type = column_type._replace(
        kind="timestamp" if has_time else "date",
        invalid_fraction=float((~is_valid).mean()),
        time_format=time_format,
        has_nanoseconds=bool(match_regex(dates, r":\d\d[.,]\d{7}").any()),
    )
    if time_format:
        return column_type
    if saved_type.get("day_first") is None and _may_be_year_first(dates):
        return column_type._replace(may_be_year_first=True)
    day_count, month_count, ambiguous_count = _count_order_evidence(dates)
    if ambiguous_count and not day_count and not month_count and scan:
        day_count, month_count, _ = np.sum(scan(_count_order_evidence), axis=0)
    day_first = bool(day_count >= month_count) if day_count or month_count else None
    return column_type._replace(
        day_first=saved_type.get("day_first") if day_first is None else day_first,
        has_ambiguous_dates=bool(ambiguous_count),
    )


def _count_order_evidence(values: pa.Array) -> np.ndarray:
    """Count dates that are valid only day first, only month first, and in both orders."""
    day_first, month_first = validate_both_orders(values, DAY_MONTH_PATTERNS)
    masks = [day_first & ~month_first, month_first & ~day_first, day_first & month_first]
    return np.count_nonzero(masks, axis=1)


def _may_be_year_first(dates: pa.Array) -> bool:
    """Return whether dates such as 24-01-28 are as likely to start with the year as to end in it.

    The year is the component that varies least. On a tie, only hyphens suggest the ISO order.
    """
    pattern = r"^(?P<first>\d\d)(?P<separator>[-/.])\d\d[-/.](?P<last>\d\d)(?:\D|$)"
    components = pc.extract_regex(dates, pattern)
    if components.null_count:
        return False
    if not validate_both_orders(dates, compile_time_format("%y-%m-%d"))[0].all():
        return False
    firsts, separators, lasts = components.flatten()
    has_hyphens = separators[0].as_py() == "-"
    return len(firsts.unique()) < len(lasts.unique()) + has_hyphens
