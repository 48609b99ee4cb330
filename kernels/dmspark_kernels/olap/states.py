"""Merge fixed-size aggregate states: row `i` is accumulated into `out[group_ids[i]]`."""

import numpy as np
from numpy.typing import NDArray

from dmspark_kernels.arrays import Codes, Counts, Indices
from dmspark_kernels.bits import unsigned
from dmspark_kernels.jit import kernel


@kernel
def add_floats(group_ids: Codes, values: NDArray[np.float64], out: NDArray[np.float64]) -> None:
    """Add each value to the sum of its group."""
    for i in range(len(group_ids)):
        out[unsigned(group_ids[i])] += values[i]


@kernel
def add_int64(group_ids: Codes, values: Counts, out: Counts) -> bool:
    """Add each value to the sum of its group, and return whether any sum overflowed."""
    overflow_bits = unsigned(0)
    for i in range(len(group_ids)):
        previous, value = unsigned(out[unsigned(group_ids[i])]), unsigned(values[i])
        total = previous + value
        overflow_bits |= (previous ^ total) & (value ^ total)
        out[unsigned(group_ids[i])] = total
    return overflow_bits >> unsigned(63) != 0


@kernel
def add_int128(group_ids: Codes, values: NDArray[np.int64], out: NDArray[np.int64]) -> bool:
    """Add rows of (low word, high word) by group, and return whether any sum overflowed."""
    overflow_bits = unsigned(0)
    for i in range(len(group_ids)):
        group_id = unsigned(group_ids[i])
        low_word = unsigned(out[group_id, 0]) + unsigned(values[i, 0])
        previous, value = unsigned(out[group_id, 1]), unsigned(values[i, 1])
        high_word = previous + value + unsigned(low_word < unsigned(values[i, 0]))
        overflow_bits |= (previous ^ high_word) & (value ^ high_word)
        out[group_id, 0], out[group_id, 1] = low_word, high_word
    return overflow_bits >> unsigned(63) != 0


@kernel
def find_group_minima(
    group_ids: Codes, keys: Indices, min_keys: Indices, row_indices: Indices
) -> None:
    """Write each group's minimum key and the last row that has it, skipping group -1."""
    for i in range(len(group_ids)):
        group_id = group_ids[i]
        if group_id >= 0 and keys[i] <= min_keys[unsigned(group_id)]:
            min_keys[unsigned(group_id)], row_indices[unsigned(group_id)] = keys[i], i


@kernel
def add_moments(group_ids: Codes, moments: NDArray[np.float64], out: NDArray[np.float64]) -> None:
    """Merge rows of (count, mean, sum of squared deviations) after Chan, Golub and LeVeque."""
    for i in range(len(group_ids)):
        count, group_id = moments[i, 0], unsigned(group_ids[i])
        if count:
            previous_count, delta = out[group_id, 0], moments[i, 1] - out[group_id, 1]
            mean_shift = delta * (count / (previous_count + count))
            out[group_id, 0] += count
            out[group_id, 1] += mean_shift
            out[group_id, 2] += moments[i, 2] + previous_count * delta * mean_shift
