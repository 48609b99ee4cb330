"""Serialization of values for Spark's binary columns and the embedded engine's spill files.

A payload consists of a buffer count, the buffer sizes, and the buffers: a pickle, followed by the
array buffers that it references. Buffers are 8-byte aligned, so arrays are read without a copy.
"""

import pickle
from typing import Any

import numpy as np

from dmspark_kernels.arrays import Bytes


def serialize_to_buffers(value: Any) -> list[memoryview]:
    """Return the segments of the payload of `value`, without copying its arrays."""
    array_buffers: list[pickle.PickleBuffer] = []
    pickled = pickle.dumps(value, protocol=5, buffer_callback=array_buffers.append)
    buffers = [memoryview(pickled), *(buffer.raw() for buffer in array_buffers)]
    header = np.array([len(buffers), *(buffer.nbytes for buffer in buffers)], np.int64)
    segments = [header.data.cast("B")]
    for buffer in buffers:
        segments += [buffer, memoryview(bytes(-buffer.nbytes % 8))]
    return segments


def serialize_value(value: Any) -> bytes:
    """Return the payload of `value`."""
    return b"".join(serialize_to_buffers(value))


def deserialize_value(payload: Bytes) -> Any:
    """Return the value in `payload`. Its arrays are views of `payload`."""
    buffer_count = int(payload[:8].view(np.int64)[0])
    offset = 8 * (buffer_count + 1)
    buffers = []
    for size in payload[8:offset].view(np.int64).tolist():
        buffers.append(payload[offset : offset + size].data)
        offset += size + -size % 8
    return pickle.loads(buffers[0], buffers=buffers[1:])
