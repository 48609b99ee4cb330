"""Conversion of an event log's time column to exact integer ticks."""

import math
from collections.abc import Callable
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmspark.columns.arrays import to_numpy
from dmspark.errors import InputError
from dmspark.sources.rows import RowBatch
from dmspark.sources.sequences.time_scale import SECONDS_PER_UNIT, TimeScale
from dmspark.sources.sort_columns import create_sort_converter
from dmspark.sources.tables import Table
from dmspark.sources.values.column_types import ColumnConverter
from dmspark.sources.values.number_formats import to_floats
from dmspark.sources.values.numbers import is_numeric_type
from dmspark.sources.values.time_zones import convert_to_absolute
from dmspark.sources.values.times import (
    create_local_time_converter,
    create_time_of_day_converter,
    create_timestamp_converter,
)
from dmspark_kernels.arrays import Marks

#: Below this, a float times a power of ten rounds to the integer that its decimal digits denote.
MAX_EXACT_FLOAT = 2**51

#: Returns the ticks of rows whose time is not null.
type TickConverter = Callable[[RowBatch], Marks]


def count_time_columns(table: Table, names: list[str]) -> int:
    """Return 2 if `names` starts with a date and a time of day, else 1; the rest break ties."""
    if len(names) < 2:
        return len(names)
    is_duration = pa.types.is_duration(table.get_type(names[1]))
    is_time_of_day = is_duration or table.infer_type(names[1]).kind == "time"
    return 2 if is_time_of_day and table.infer_type(names[0]).kind != "time" else 1


def create_tick_converter(table: Table, names: list[str]) -> tuple[TimeScale, TickConverter]:
    """Return the scale and the converter for one time column, or a date and a time of day."""
    name, stored_type = names[0], table.get_type(names[0])
    if len(names) == 2:
        return _get_temporal_scale(name, pa.timestamp("us")), _combine_date_and_time(table, *names)
    if pa.types.is_temporal(stored_type) and not pa.types.is_interval(stored_type):
        return _get_temporal_scale(name, stored_type), lambda rows: _to_int64(rows.batch[name])
    if stored_type != pa.string() and not is_numeric_type(stored_type):
        raise InputError(f"time column {name} has type {stored_type}, not numbers, dates or times")
    convert = create_sort_converter(table, name, is_primary=True)
    value_type = convert(table.read_sample([name]).take_rows(np.arange(0))).type
    if pa.types.is_temporal(value_type):
        return _get_temporal_scale(name, value_type), lambda rows: _to_int64(convert(rows))
    scale = TimeScale(
        description=f'column {name} contains plain numbers (for Unix time, set time_format="epoch")'
    )
    if pa.types.is_integer(value_type):
        return scale, lambda rows: _to_int64(convert(rows))
    ticks_per_unit = _choose_decimal_scale(table, name, convert)
    factor = float(ticks_per_unit)
    return (
        scale._replace(ticks_per_unit=ticks_per_unit),
        lambda rows: np.rint(to_floats(convert(rows)) * factor).astype(np.int64),
    )


def _combine_date_and_time(table: Table, date_name: str, time_name: str) -> TickConverter:
    """Add the time of day in local time, since a day with a clock change lacks 24 hours."""
    zone = table.options.time_zone or getattr(table.get_type(date_name), "tz", None)
    create_converter = create_local_time_converter if zone else create_timestamp_converter
    get_dates = create_converter(table, date_name)
    get_times = create_time_of_day_converter(table, time_name)

    def convert_to_ticks(rows: RowBatch) -> Marks:
        times = pc.add(get_dates(rows), get_times(rows))
        return to_numpy(convert_to_absolute(times, zone) if zone else times)

    return convert_to_ticks


def _get_temporal_scale(name: str, data_type: pa.DataType) -> TimeScale:
    unit = "d" if data_type == pa.date32() else getattr(data_type, "unit", "ms")
    return TimeScale(1 / SECONDS_PER_UNIT[unit], True, f"column {name} contains dates or times")


def _to_int64(values: pa.Array) -> Marks:
    return to_numpy(values).astype(np.int64, copy=False)


def _choose_decimal_scale(table: Table, name: str, convert: ColumnConverter) -> Fraction:
    """Return the largest power of ten by which every value scales to an exact integer."""

    def find_max_magnitude(rows: RowBatch) -> float:
        rows = rows.drop_nulls([name])
        magnitudes = np.abs(to_floats(convert(rows)))
        rows.reject_invalid(name, magnitudes == np.inf, "is not a finite number")
        return float(magnitudes.max(initial=0))

    maxima = table.read_rows([name], coded=True).map_batches(find_max_magnitude).collect()
    max_magnitude = max(max(maxima, default=0), 1e-290)
    return Fraction(10) ** math.floor(math.log10(MAX_EXACT_FLOAT / max_magnitude))
