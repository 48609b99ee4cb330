from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from dmspark_kernels.buffers import GrowableBuffer, ensure_capacity
from dmspark_kernels.search import WORKSPACE_OVERFLOW
from dmspark_kernels.trie import OUTPUT_OVERFLOW


def make_buffer(capacity, max_capacity):
    """Return a buffer, and the list of the capacities that it allocates."""
    capacities = []

    def allocate(size):
        capacities.append(size)
        return np.empty(size)

    return GrowableBuffer(allocate, capacity, max_capacity, OverflowError), capacities


def require_size(size):
    return lambda storage: size if len(storage) >= size else WORKSPACE_OVERFLOW


def test_overflow_status_grows_the_storage_and_later_calls_reuse_it():
    buffer, capacities = make_buffer(2, 100)
    assert buffer.fill(require_size(20), WORKSPACE_OVERFLOW) == 20
    assert buffer.fill(require_size(30), WORKSPACE_OVERFLOW) == 30
    assert capacities == [2, 8, 32]


def test_another_status_is_returned_without_a_retry():
    buffer, capacities = make_buffer(2, 100)
    assert buffer.fill(lambda _: OUTPUT_OVERFLOW, WORKSPACE_OVERFLOW) == OUTPUT_OVERFLOW
    assert capacities == [2]


def test_reported_size_needs_one_retry():
    buffer, capacities = make_buffer(0, 100)
    assert buffer.fill(lambda _: 70) == 70
    assert capacities == [0, 70]


def test_max_capacity_is_tried_before_the_error():
    buffer, capacities = make_buffer(2, 20)
    with pytest.raises(OverflowError):
        buffer.fill(require_size(21), WORKSPACE_OVERFLOW)
    assert capacities == [2, 8, 20]
    assert buffer.fill(require_size(20), WORKSPACE_OVERFLOW) == 20
    assert capacities == [2, 8, 20, 20]


def test_reported_size_above_max_capacity_is_not_allocated():
    buffer, capacities = make_buffer(2, 20)
    with pytest.raises(OverflowError):
        buffer.fill(lambda _: 21)
    assert capacities == [2]


def test_each_thread_has_its_own_storage():
    buffer, _ = make_buffer(2, 20)
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(lambda: buffer.storage).result() is not buffer.storage


def test_ensure_capacity_preserves_the_elements():
    array = np.arange(3)
    assert len(ensure_capacity(array, 3)) == 3
    enlarged = ensure_capacity(array, 4)
    assert (len(enlarged), enlarged[:3].tolist()) == (8, [0, 1, 2])
