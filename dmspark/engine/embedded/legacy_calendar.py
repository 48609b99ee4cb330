"""Parquet files in the hybrid Julian calendar, which Spark 2 and Spark's LEGACY mode write.

Arrow reads every day number in the proleptic Gregorian calendar, where 0001-01-01 of such a file
would be 0000-12-30. Before 1900, Spark's timestamps also depend on historical zone offsets.
"""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
lazy import pyarrow.parquet as pq

from dmspark.columns.arrays import to_numpy
from dmspark.columns.nulls import to_nullable_arrow
from dmspark.errors import InputError
from dmspark_kernels.arrays import Indices

#: 1582-10-15 and 1900-01-01, in days since 1970.
FIRST_GREGORIAN_DAY, FIRST_STANDARD_ZONE_DAY = -141_427, -25_567
#: The days from 0000-03-01 in the Julian calendar to 1970-01-01.
JULIAN_EPOCH_DAYS = 719_470
TICKS_PER_DAY = {"s": 86_400, "ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": 86_400 * 10**9}
DATE_KEY, INT96_KEY = b"org.apache.spark.legacyDateTime", b"org.apache.spark.legacyINT96"
UTC_NAMES = (b"UTC", b"Etc/UTC", b"GMT", b"Z")


def uses_legacy_calendar(metadata: pq.FileMetaData) -> bool:
    """Return whether any dates or timestamps of a file are in the hybrid calendar."""
    return _is_legacy(metadata, is_int96=False) or _is_legacy(metadata, is_int96=True)


def rebase_legacy_dates(
    batch: pa.RecordBatch, metadata: pq.FileMetaData, file_name: str
) -> pa.RecordBatch:
    """Convert the times in `batch` to those that Spark reads, or raise InputError."""
    leaves = map(metadata.schema.column, range(metadata.num_columns))
    int96_columns = {leaf.path.split(".")[0] for leaf in leaves if leaf.physical_type == "INT96"}
    is_utc = metadata.metadata.get(b"org.apache.spark.timeZone") in UTC_NAMES
    for index, (name, column) in enumerate(zip(batch.schema.names, batch.columns, strict=True)):
        is_int96, values = name in int96_columns, column
        while pa.types.is_list(values.type):
            values = pc.list_flatten(values)
        is_date = pa.types.is_date32(values.type)
        # Spark never rebases TIMESTAMP_NTZ, which is an INT64 without a zone.
        is_instant = pa.types.is_timestamp(values.type) and (is_int96 or values.type.tz)
        if not (is_date or is_instant) or not _is_legacy(metadata, is_int96):
            continue
        ticks_per_day = 1 if is_date else TICKS_PER_DAY[values.type.unit]
        ticks, is_valid = to_numpy(values), to_numpy(values.is_valid())
        days = ticks.astype(np.int64) // ticks_per_day
        first_safe_day = FIRST_GREGORIAN_DAY if is_date or is_utc else FIRST_STANDARD_ZONE_DAY
        if not (is_valid & (days < first_safe_day)).any():
            continue
        if values is not column or not (is_date or is_utc):
            raise InputError(
                f"{file_name}: column {name} has times before 1900 in Spark's legacy calendar; run "
                "on Spark, or rewrite the file with the rebase mode CORRECTED"
            )
        ticks = (ticks + _get_calendar_shifts(days) * ticks_per_day).astype(ticks.dtype)
        batch = batch.set_column(index, name, to_nullable_arrow(ticks, is_valid).cast(column.type))
    return batch


def _is_legacy(metadata: pq.FileMetaData, is_int96: bool) -> bool:
    entries = metadata.metadata or {}
    version = re.match(rb"(\d+)\.(\d+)", entries.get(b"org.apache.spark.version", b""))
    if version and tuple(map(int, version.groups())) < ((3, 1) if is_int96 else (3, 0)):
        return True
    return (INT96_KEY if is_int96 else DATE_KEY) in entries


def _get_calendar_shifts(days: Indices) -> Indices:
    """Return the days to add so that each Julian date keeps its year, month and day."""
    # Years start on 1 March, so the calendars' leap days differ only between years.
    years = (4 * (days + JULIAN_EPOCH_DAYS) + 3) // 1461
    return np.where(days < FIRST_GREGORIAN_DAY, 2 - years // 100 + years // 400, 0)
