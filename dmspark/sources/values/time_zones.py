"""Conversion between absolute time and the local time of a zone.

Arrow knows a zone's transitions only through 2037, so `zoneinfo` gives the offsets of later times.
"""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmspark.columns.arrays import to_numpy
from dmspark.columns.nulls import to_nullable_arrow

TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
#: A zone's offset changes only at multiples of this interval.
INTERVAL_SECONDS = 15 * 60
#: 2037-12-30 and 9999-12-30, in seconds since 1970. `datetime` overflows after the year 9999.
LAST_ARROW_SECOND, LAST_DATETIME_SECOND = 24_835 * 86_400, 2_932_895 * 86_400


def convert_to_local(times: pa.Array) -> pa.Array:
    """Return the wall-clock times of timestamps in their own zone."""
    zone = times.type.tz

    def get_offset(time: datetime) -> timedelta:
        return time.astimezone(ZoneInfo(zone)).utcoffset() or timedelta()

    return _correct_late_times(times, pc.local_timestamp(times), zone, get_offset)


def convert_to_absolute(times: pa.Array, zone: str) -> pa.Array:
    """Return the instants of wall-clock times in `zone`; of a repeated time, the earlier one."""

    def get_offset(time: datetime) -> timedelta:
        return -(ZoneInfo(zone).utcoffset(time) or timedelta())

    instants = pc.assume_timezone(times, zone, ambiguous="earliest", nonexistent="latest")
    return _correct_late_times(times, instants, zone, get_offset)


def _correct_late_times(
    times: pa.Array,
    converted: pa.Array,
    zone: str | None,
    get_offset: Callable[[datetime], timedelta],
) -> pa.Array:
    """Return `converted`, with `time + get_offset(time)` for each of `times` after 2037."""
    if not zone or zone == "UTC" or zone[0] in "+-":
        return converted
    ticks, ticks_per_second = to_numpy(times), TICKS_PER_SECOND[times.type.unit]
    is_valid = to_numpy(times.is_valid())
    is_late = is_valid & (ticks >= LAST_ARROW_SECOND * ticks_per_second)
    if not is_late.any():
        return converted
    seconds = np.minimum(ticks[is_late] // ticks_per_second, LAST_DATETIME_SECOND)
    starts, codes = np.unique(seconds - seconds % INTERVAL_SECONDS, return_inverse=True)
    offsets = [get_offset(datetime.fromtimestamp(start, UTC)) for start in starts.tolist()]
    offset_seconds = np.array(offsets, "timedelta64[s]").astype(np.int64)
    corrected = to_numpy(converted).copy()
    corrected[is_late] = ticks[is_late] + offset_seconds[codes] * ticks_per_second
    return to_nullable_arrow(corrected, is_valid).cast(converted.type)
