"""Deduplication of generated items."""

import numpy as np

from dmspark_kernels.jit import kernel
from dmspark_kernels.sorting import sort_in_place


@kernel
def sort_distinct(values: np.ndarray) -> int:
    """Move the distinct `values` to the front in ascending order, and return their number."""
    sort_in_place(values)
    distinct_count = 0
    for value in values:
        if not distinct_count or values[distinct_count - 1] != value:
            values[distinct_count] = value
            distinct_count += 1
    return distinct_count
