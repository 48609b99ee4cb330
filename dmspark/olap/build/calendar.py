"""The calendar hierarchy of dates and timestamps."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmspark.columns.arrays import to_arrow, to_numpy
from dmspark.columns.dictionary import DictionaryColumn
from dmspark.columns.grouping import encode_column
from dmspark.columns.nulls import to_nullable_arrow
from dmspark.columns.strings import to_string_array
from dmspark.sources.options import ReadOptions
from dmspark.sources.values.inference import try_parse_local_times

CALENDAR_LEVELS = ["day", "month", "quarter", "year"]
MICROSECONDS_PER_DAY = 86_400 * 10**6


def encode_dates(local_times: pa.Array) -> DictionaryColumn:
    """Dictionary-encode the dates of wall-clock timestamps in microseconds."""
    days = (to_numpy(local_times) // MICROSECONDS_PER_DAY).astype(np.int32)
    values, codes = encode_column(to_nullable_arrow(days, to_numpy(local_times.is_valid())))
    return DictionaryColumn(values.cast(pa.date32()), codes)


def try_parse_dates(values: pa.Array, options: ReadOptions, column: str) -> pa.Array | None:
    """Return the local date of each value, or None if `values` are not dates or timestamps."""
    if (local_times := try_parse_local_times(values, options, column)) is None:
        return None
    dates = encode_dates(local_times)
    return dates.map_to_arrow(dates.values)


def compute_periods(dates: pa.Array, level_name: str) -> pa.Array:
    """Return each date's period at a calendar level, such as 2026-03, 2026-Q1 or 2026."""
    if level_name == "day":
        return dates
    if level_name == "year":
        return pc.year(dates)
    months, codes = np.unique(to_numpy(dates).astype("M8[D]").astype("M8[M]"), return_inverse=True)
    names = np.datetime_as_string(months).tolist()
    if level_name == "quarter":
        names = [f"{name[:-3]}-Q{(int(name[-2:]) + 2) // 3}" for name in names]
    return to_string_array(names).take(to_arrow(codes))
