"""Conversion of a column to absolute time, to local time or to times of day.

Absolute time orders events and measures gaps. Local time is the wall-clock time in `time_zone`,
or else in the column's own zone or as written. Calendar levels and conditions use it.
"""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmspark.columns.arrays import to_arrow, to_numpy
from dmspark.columns.dictionary import dictionary_encode
from dmspark.columns.nulls import to_nullable_arrow
from dmspark.errors import InputError
from dmspark.sources.options import ReadOptions
from dmspark.sources.rows import RowBatch
from dmspark.sources.values.column_types import ColumnConverter, ColumnSource, ColumnType
from dmspark.sources.values.keys import format_keys
from dmspark.sources.values.number_formats import to_floats
from dmspark.sources.values.numbers import is_numeric_type, parse_number_column
from dmspark.sources.values.time_formats import TIME_OF_DAY, compile_time_format
from dmspark.sources.values.time_parsing import NO_OFFSET, ParsedTimes, parse_times
from dmspark.sources.values.time_zones import convert_to_absolute, convert_to_local
from dmspark_kernels.arrays import Indices

MICROSECONDS_PER_DAY = 86_400 * 10**6
#: The `time_format` values for numbers, with the nanoseconds in one unit.
NUMERIC_TIME_FORMATS = {
    "epoch": 10**9,
    "epoch_ms": 10**6,
    "epoch_us": 10**3,
    "epoch_ns": 1,
    "excel": 86_400 * 10**9,
}
#: Excel's serial number of 1970-01-01.
EXCEL_EPOCH_DAY = 25_569
#: The years 1 to 9999, in microseconds since 1970.
MIN_MICROSECONDS, MAX_MICROSECONDS = (
    -719_162 * MICROSECONDS_PER_DAY,
    2_932_897 * MICROSECONDS_PER_DAY,
)


@dataclass(frozen=True)
class TimestampConverter:
    """Converts column `name` to timestamps without a zone: local time, or else UTC."""

    name: str
    column_type: ColumnType
    options_time_format: str | None
    time_zone: str | None
    is_local: bool
    #: "us" truncates to microseconds. "ns" keeps every digit.
    unit: str = "us"
    #: Whether truncation is an error.
    is_exact: bool = False

    def __call__(self, rows: RowBatch) -> pa.Array:
        column = rows.batch[self.name]
        if is_temporal_type(column.type):
            zone = getattr(column.type, "tz", None)
            return self._apply_zone(column.cast(pa.timestamp(self.unit, zone), safe=False))
        if self.options_time_format in NUMERIC_TIME_FORMATS and not self.column_type.is_temporal:
            return self._convert_numbers(rows)
        return self._convert_text(rows)

    def _apply_zone(self, times: pa.Array) -> pa.Array:
        """Convert timestamps with or without a zone to the result type."""
        if times.type.tz and self.is_local:
            zoned_type = pa.timestamp(self.unit, self.time_zone or times.type.tz)
            return convert_to_local(times.cast(zoned_type))
        if not times.type.tz and self.time_zone and not self.is_local:
            times = convert_to_absolute(times, self.time_zone)
        return times.cast(pa.timestamp(self.unit))

    def _convert_text(self, rows: RowBatch) -> pa.Array:
        column = dictionary_encode(rows.batch[self.name])
        patterns = compile_time_format(self.column_type.time_format)
        parsed = parse_times(format_keys(column.values), patterns, self.column_type.day_first)
        if not parsed.is_valid.all():
            is_invalid = column.map_to_numpy(~parsed.is_valid & ~parsed.is_ambiguous, False)
            rows.reject_invalid(self.name, is_invalid, self._describe_invalid_date())
        if self.column_type.may_be_year_first:
            problem = "may start with the year or the day; set time_format to %y-%m-%d or %d-%m-%y"
            rows.reject_invalid(self.name, column.codes >= 0, problem)
        if parsed.is_ambiguous.any():
            problem = "is valid day first and month first; set time_format, such as %d/%m/%Y"
            rows.reject_invalid(self.name, column.map_to_numpy(parsed.is_ambiguous, False), problem)
        ticks, is_inexact = self._to_ticks(parsed.microseconds, parsed.nanoseconds)
        if is_inexact.any():
            self._reject_inexact(rows, column.map_to_numpy(is_inexact, False))
        return column.map_to_arrow(self._apply_offsets(ticks, parsed))

    def _describe_invalid_date(self) -> str:
        if self.column_type.time_format:
            expected = f" in the format {self.column_type.time_format}"
        elif self.column_type.day_first is not None:
            expected = f" with the {'day' if self.column_type.day_first else 'month'} first"
        elif self.column_type.is_numeric:
            return "is not a valid date; for numbers, set time_format to epoch, epoch_ms or excel"
        else:
            expected = ""
        return f"is not a valid date{expected}; set time_format, or add the value to missing"

    def _to_ticks(
        self, microseconds: Indices, nanoseconds: np.ndarray | None
    ) -> tuple[Indices, np.ndarray]:
        """Return integers in `unit`, and the mask of the times that those do not represent."""
        if self.unit == "ns":
            is_out_of_range = np.abs(microseconds) > 2**63 // 1000 - MICROSECONDS_PER_DAY
            return microseconds * 1000 + (
                0 if nanoseconds is None else nanoseconds
            ), is_out_of_range
        if self.is_exact and nanoseconds is not None:
            return microseconds, nanoseconds != 0
        return microseconds, np.zeros(len(microseconds), np.bool_)

    def _reject_inexact(self, rows: RowBatch, is_inexact: np.ndarray) -> None:
        problem = "has nanoseconds, unlike the first rows; set time_format to a format with %f"
        if self.unit == "ns":
            problem = "is outside the years 1678 to 2261 of nanosecond times; add it to missing"
        rows.reject_invalid(self.name, is_inexact, problem)

    def _apply_offsets(self, ticks: Indices, parsed: ParsedTimes) -> pa.Array:
        as_written = self._apply_zone(to_arrow(ticks).cast(pa.timestamp(self.unit)))
        if parsed.utc_offsets is None or (self.is_local and not self.time_zone):
            return as_written
        has_offset = parsed.utc_offsets != NO_OFFSET
        offset_seconds = np.where(has_offset, parsed.utc_offsets, 0)
        instants = to_arrow(ticks - offset_seconds * (10**9 if self.unit == "ns" else 10**6))
        converted = self._apply_zone(instants.cast(pa.timestamp(self.unit, "UTC")))
        return pc.if_else(to_arrow(has_offset), converted, as_written)

    def _convert_numbers(self, rows: RowBatch) -> pa.Array:
        assert self.options_time_format is not None
        numbers = rows.batch[self.name]
        if not is_numeric_type(numbers.type):
            column = parse_number_column(self.name, self.column_type, rows)
            numbers = column.map_to_arrow(column.values)
        is_valid, is_excel = to_numpy(numbers.is_valid()), self.options_time_format == "excel"
        unit_nanoseconds = NUMERIC_TIME_FORMATS[self.options_time_format]
        floats = np.where(is_valid, to_floats(numbers) - is_excel * EXCEL_EPOCH_DAY, 0)
        estimates = floats * (unit_nanoseconds / 1000)
        is_out_of_range = ~((estimates >= MIN_MICROSECONDS) & (estimates < MAX_MICROSECONDS))
        problem = (
            f"is outside the years 1 to 9999 with time_format={self.options_time_format!r}; "
            f"the numeric formats are {', '.join(NUMERIC_TIME_FORMATS)}"
        )
        rows.reject_invalid(self.name, is_out_of_range, problem)
        if is_excel:
            # Excel's resolution is a millisecond, and finer digits are rounding error.
            microseconds, nanoseconds = np.rint(estimates / 1000).astype(np.int64) * 1000, None
        else:
            microseconds, nanoseconds = _split_epoch_numbers(numbers, estimates, unit_nanoseconds)
        ticks, is_inexact = self._to_ticks(microseconds, nanoseconds)
        self._reject_inexact(rows, is_inexact & is_valid)
        zoned_type = pa.timestamp(self.unit, None if is_excel else "UTC")
        return self._apply_zone(to_nullable_arrow(ticks, is_valid).cast(zoned_type))


def is_temporal_type(data_type: pa.DataType) -> bool:
    return pa.types.is_timestamp(data_type) or pa.types.is_date(data_type)


def get_timestamp_type(table: ColumnSource, name: str, exact: bool = False) -> pa.DataType:
    """Return the result type of `create_timestamp_converter` with the same arguments."""
    stored_type, time_format = table.get_type(name), table.options.time_format or ""
    if is_temporal_type(stored_type):
        has_nanoseconds = getattr(stored_type, "unit", "") == "ns"
    else:
        has_nanoseconds = time_format == "epoch_ns" or "%f" in time_format
        has_nanoseconds = has_nanoseconds or table.infer_type(name).has_nanoseconds
    return pa.timestamp("ns" if exact and has_nanoseconds else "us")


def create_timestamp_converter(
    table: ColumnSource, name: str, exact: bool = False
) -> TimestampConverter:
    """Return a converter to absolute time: microseconds or, if `exact` needs them, nanoseconds."""
    converter = create_local_time_converter(table, name)
    unit = get_timestamp_type(table, name, exact).unit
    return replace(converter, is_local=False, unit=unit, is_exact=exact)


def create_local_time_converter(table: ColumnSource, name: str) -> TimestampConverter:
    """Return a converter to local time in microseconds."""
    table.confirm_type(name)
    return build_local_time_converter(
        name, table.get_type(name), table.infer_type(name), table.options
    )


def build_local_time_converter(
    name: str, stored_type: pa.DataType, column_type: ColumnType, options: ReadOptions
) -> TimestampConverter:
    """Return `create_local_time_converter` for a column whose types are known."""
    if is_numeric_type(stored_type) and not options.time_format:
        raise InputError(
            f"column {name} has type {stored_type}, not dates or timestamps; set time_format to "
            f"{', '.join(NUMERIC_TIME_FORMATS)} or a format such as %Y%m%d"
        )
    if not (
        stored_type == pa.string() or is_temporal_type(stored_type) or is_numeric_type(stored_type)
    ):
        raise InputError(f"column {name} has type {stored_type}, not dates or timestamps")
    return TimestampConverter(name, column_type, options.time_format, options.time_zone, True)


def create_time_of_day_converter(table: ColumnSource, name: str) -> ColumnConverter:
    """Return a converter to durations since midnight, in microseconds."""
    stored_type, duration = table.get_type(name), pa.duration("us")
    if pa.types.is_duration(stored_type):
        return lambda rows: rows.batch[name].cast(duration, safe=False)
    if stored_type != pa.string() and not pa.types.is_time(stored_type):
        raise InputError(f"column {name} has type {stored_type}, not times of day")

    def convert_times(rows: RowBatch) -> pa.Array:
        column = dictionary_encode(rows.batch[name])
        parsed = parse_times(column.values.cast(pa.string()), [TIME_OF_DAY])
        is_invalid = column.map_to_numpy(~parsed.is_valid, False)
        rows.reject_invalid(name, is_invalid, "is not a time of day such as 14:30")
        return column.map_to_arrow(to_arrow(parsed.microseconds).cast(duration))

    return convert_times


def _split_epoch_numbers(
    numbers: pa.Array, estimates: np.ndarray, unit_nanoseconds: int
) -> tuple[Indices, np.ndarray | None]:
    """Return microseconds and remaining nanoseconds. `estimates` are the former as floats."""
    if unit_nanoseconds > 1000:
        return np.rint(estimates).astype(np.int64), None
    try:
        integers = to_numpy(numbers.cast(pa.int64()))
    except pa.ArrowInvalid:
        return np.rint(estimates).astype(np.int64), None
    return (integers, None) if unit_nanoseconds == 1000 else np.divmod(integers, 1000)
