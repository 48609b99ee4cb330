"""Conversion between Arrow validity bitmaps and NumPy masks."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dmspark.columns.arrays import to_arrow, to_numpy
from dmspark_kernels.arrays import Flags


def to_nullable_arrow(values: NDArray[Any], is_valid: Flags) -> pa.Array:
    """Convert `values` to an Arrow array that is null where `is_valid` is false."""
    array = to_arrow(values)
    if is_valid.all():
        return array
    buffers = [to_arrow(is_valid).buffers()[1], array.buffers()[1]]
    return pa.Array.from_buffers(array.type, len(array), buffers)


def to_mask(condition: pa.Array) -> Flags:
    """Convert a nullable boolean array to a mask in which null is false."""
    return to_numpy(pc.and_kleene(condition, condition.is_valid()))


def nullify_where(array: pa.Array, condition: pa.Array) -> pa.Array:
    """Replace the elements for which `condition` is true by null."""
    mask = to_mask(condition)
    return array.take(to_nullable_arrow(np.arange(len(array)), ~mask)) if mask.any() else array
