"""Zero-copy conversion between Arrow arrays and the NumPy arrays that kernels take.

pyarrow's own `to_numpy` and `array` import pandas, which adds 0.3 s to a command's start-up.
"""

from types import SimpleNamespace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

from dmspark_kernels.arrays import Lengths, Offsets

#: Arrays with at least this many elements are allocated from Arrow's memory pool.
MIN_POOLED_SIZE = 1 << 15


def view_buffer(buffer: pa.Buffer | None, dtype: DTypeLike) -> NDArray[Any]:
    """Return a view of `buffer`, which the caller must not modify.

    The view is flagged writable because Numba compiles a second signature for read-only arrays.
    """
    dtype = np.dtype(dtype)
    if buffer is None or buffer.size < dtype.itemsize:
        return np.empty(0, dtype)
    interface = {
        "data": (buffer.address, False),
        "shape": (buffer.size // dtype.itemsize,),
        "typestr": dtype.str,
        "version": 3,
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=buffer))


def allocate_array(size: int, dtype: DTypeLike) -> NDArray[Any]:
    """Allocate an uninitialized array; large ones use Arrow's pool, which reuses mapped pages."""
    if size < MIN_POOLED_SIZE:
        return np.empty(size, dtype)
    return view_buffer(pa.allocate_buffer(size * np.dtype(dtype).itemsize), dtype)


def allocate_zeros(size: int, dtype: DTypeLike) -> NDArray[Any]:
    """Allocate a zero-filled array; large ones use Arrow's pool."""
    if size < MIN_POOLED_SIZE:
        return np.zeros(size, dtype)
    array = allocate_array(size, dtype)
    array.fill(0)
    return array


def to_numpy(array: pa.Array | pa.ChunkedArray) -> NDArray[Any]:
    """Convert numbers, booleans or temporal values (as integers); null slots are undefined."""
    array = combine_chunks(array)
    if pa.types.is_boolean(array.type):
        bitmap = view_buffer(array.buffers()[1], np.uint8)[array.offset // 8 :]
        bits = np.unpackbits(bitmap, count=array.offset % 8 + len(array), bitorder="little")
        return bits[array.offset % 8 :].view(np.bool_)
    is_floating = pa.types.is_floating(array.type)
    type_code = "f" if is_floating else "u" if pa.types.is_unsigned_integer(array.type) else "i"
    values = view_buffer(array.buffers()[1], f"{type_code}{array.type.byte_width}")
    return values[array.offset : array.offset + len(array)]


def to_arrow(values: NDArray[Any]) -> pa.Array:
    """Convert a one-dimensional array of numbers or booleans."""
    data = np.packbits(values, bitorder="little") if values.dtype == np.bool_ else values
    buffers = [None, pa.py_buffer(np.ascontiguousarray(data))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def to_list_array(offsets: Offsets | Lengths, values: pa.Array) -> pa.ListArray:
    """Build the list array whose element i is `values[offsets[i]:offsets[i + 1]]`."""
    if len(values) >= 2**31:
        raise pa.ArrowInvalid(f"{len(values):,} values overflow the 32-bit offsets of a list array")
    return pa.ListArray.from_arrays(to_arrow(offsets.astype(np.int32, copy=False)), values)


def combine_chunks(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Return a column as one contiguous array, without copying a single chunk."""
    if not isinstance(array, pa.ChunkedArray):
        return array
    if array.num_chunks == 0:
        return pa.nulls(0, array.type)
    return array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
