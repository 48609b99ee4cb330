"""Buffers that grow: inside a kernel, or by running the kernel again on a larger one."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dmspark_kernels.jit import kernel


@kernel
def ensure_capacity(array: NDArray[Any], size: int) -> NDArray[Any]:
    """Return `array` if it has at least `size` elements, or else a copy of length `2 * size`."""
    if len(array) >= size:
        return array
    enlarged = np.empty(2 * size, array.dtype)
    for i in range(len(array)):
        enlarged[i] = array[i]
    return enlarged


class GrowableBuffer[T](threading.local):
    """Storage for a kernel's output or workspace, which is reallocated when the kernel overflows.

    Each thread has its own `storage` and `capacity`, allocated on first use and reused afterwards.

    Args:
        allocate: Returns new storage of a given capacity.
        capacity: The initial capacity. It is clipped to `max_capacity`.
        max_capacity: The largest capacity to allocate.
        make_error: Returns the exception to raise when `max_capacity` is not enough.
        growth_factor: The factor by which the capacity grows on overflow.
    """

    def __init__(
        self,
        allocate: Callable[[int], T],
        capacity: int,
        max_capacity: int,
        make_error: Callable[[], Exception],
        growth_factor: int = 4,
    ) -> None:
        self.capacity = min(capacity, max_capacity)
        self._allocate = allocate
        self._max_capacity = max_capacity
        self._make_error = make_error
        self._growth_factor = growth_factor
        self._storage: T | None = None

    @property
    def storage(self) -> T:
        """The calling thread's storage."""
        if self._storage is None:
            self._storage = self._allocate(self.capacity)
        return self._storage

    def fill(self, write: Callable[[T], int], overflow_status: int | None = None) -> int:
        """Call `write(storage)` until the storage is large enough, and return its last result.

        `write` reports an overflow by returning `overflow_status` or, if that is None, by
        returning a required size above `capacity`. Storage that overflowed is never reused.
        """
        while True:
            result = write(self.storage)
            if overflow_status is None:
                required = result
            else:
                required = self.capacity + (result == overflow_status)
            if required <= self.capacity:
                return result
            self._storage = None
            if required > self._max_capacity:
                raise self._make_error()
            grown = max(required, self._growth_factor * self.capacity)
            self.capacity = min(grown, self._max_capacity)
