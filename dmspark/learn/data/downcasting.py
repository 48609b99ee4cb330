"""Lossless downcasting of the arrays that Spark persists.

Persisted data passes through the JVM on every read, at a cost proportional to its size.
"""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dmspark.columns.arrays import to_arrow, to_numpy
from dmspark.learn.data.weights import WEIGHT_COLUMN
from dmspark.sources.rows import RowBatch

#: A dtype is tried on this many values first, which rejects most dtypes without a full pass.
PROBE_SIZE = 64


class DowncastRows(NamedTuple):
    """Encoded rows. `rows.positions` has only the first position, and the others are deltas."""

    rows: RowBatch
    position_deltas: NDArray[Any]


def downcast_array(values: NDArray[Any]) -> NDArray[Any]:
    """Return `values` in the narrowest dtype that represents them exactly."""
    with np.errstate(invalid="ignore", over="ignore"):
        for dtype in (np.uint8, np.int16, np.int32, np.float32):
            is_narrower = dtype().itemsize < values.itemsize
            if is_narrower and _is_exact(values[:PROBE_SIZE], dtype) and _is_exact(values, dtype):
                return values.astype(dtype)
    return values


def _is_exact(values: NDArray[Any], dtype: type) -> bool:
    return np.array_equal(values.astype(dtype), values, equal_nan=dtype is np.float32)


def downcast_rows(rows: RowBatch) -> DowncastRows:
    """Downcast the numeric columns and the positions of encoded rows."""
    columns = {
        name: column
        if pa.types.is_dictionary(column.type)
        else to_arrow(downcast_array(to_numpy(column)))
        for name, column in rows.get_columns().items()
    }
    downcast = rows.with_columns(columns)._replace(positions=rows.positions[:1].copy())
    return DowncastRows(downcast, downcast_array(np.diff(rows.positions)))


def upcast_rows(downcast: DowncastRows) -> RowBatch:
    """Invert `downcast_rows`."""
    rows, deltas = downcast
    columns = {
        name: column
        if pa.types.is_dictionary(column.type)
        else column.cast(pa.int64() if name == WEIGHT_COLUMN else pa.float64())
        for name, column in rows.get_columns().items()
    }
    positions = np.cumsum(np.concatenate([rows.positions, deltas.astype(np.int64)]))
    return rows._replace(positions=positions).with_columns(columns)
