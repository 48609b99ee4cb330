"""Shell sorts, which work in place, compile quickly and suit short or nearly sorted arrays."""

from typing import Any

from numpy.typing import NDArray

from dmspark_kernels.bits import unsigned
from dmspark_kernels.jit import inlined


@inlined
def _get_initial_gap(size: int) -> int:
    gap = 1
    while 9 * gap < size:
        gap = 3 * gap + 1
    return gap


@inlined
def sort_in_place(values: NDArray[Any]) -> None:
    """Sort `values` in ascending order."""
    gap = _get_initial_gap(len(values))
    while gap:
        for i in range(gap, len(values)):
            value = values[unsigned(i)]
            while i >= gap and values[unsigned(i - gap)] > value:
                values[unsigned(i)] = values[unsigned(i - gap)]
                i -= gap
            values[unsigned(i)] = value
        gap //= 3


@inlined
def sort_by_key(indices: NDArray[Any], keys: NDArray[Any]) -> None:
    """Reorder `indices` so that `keys[indices]` ascends."""
    gap = _get_initial_gap(len(indices))
    while gap:
        for i in range(gap, len(indices)):
            index = indices[unsigned(i)]
            while i >= gap and keys[unsigned(indices[unsigned(i - gap)])] > keys[unsigned(index)]:
                indices[unsigned(i)] = indices[unsigned(i - gap)]
                i -= gap
            indices[unsigned(i)] = index
        gap //= 3
