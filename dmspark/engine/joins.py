"""Building blocks of joins between datasets."""

import hashlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dmspark.engine.protocol import Dataset, Engine
from dmspark_kernels.arrays import Indices

#: The fraction of a task's memory for one side of a join's bucket.
BUCKET_MEMORY_FRACTION = 0.25


def join_by_bucket[L, R](
    left: Dataset[tuple[int, L]], right: Dataset[tuple[int, R]]
) -> Dataset[tuple[int, list[L], list[R]]]:
    """Shuffle two datasets of `(bucket, value)` into `(bucket, left_values, right_values)`."""
    tagged_left = left.map_batches(lambda pair: (pair[0], (True, pair[1])))
    tagged_right = right.map_batches(lambda pair: (pair[0], (False, pair[1])))
    return tagged_left.union(tagged_right).shuffle_by_key().map_batches(_separate_sides)


def get_bucket_bytes(engine: Engine) -> int:
    """Return the size that one side of a bucket should not exceed."""
    return int(engine.memory * BUCKET_MEMORY_FRACTION)


def choose_bucket_count(engine: Engine, total_bytes: int) -> int:
    """Return a bucket count that loads every worker, and at which a bucket fits in memory."""
    return max(engine.min_shuffle_buckets, -(-total_bytes // get_bucket_bytes(engine)))


def hash_arrays(*arrays: NDArray[Any], salt: str = "") -> int:
    """Return a 62-bit key of a batch's content, which is the same in a retried task."""
    digest = hashlib.sha256(salt.encode())
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return int.from_bytes(digest.digest()[:8]) >> 2


def group_indices(buckets: NDArray[Any]) -> Iterator[tuple[int, Indices]]:
    """Yield each distinct value of the non-negative `buckets`, with its ascending indices."""
    if not len(buckets):
        return
    # NumPy uses a radix sort for integers of up to 16 bits.
    order = np.argsort(buckets.astype(np.min_scalar_type(buckets.max())), kind="stable")
    for indices in np.split(order, np.flatnonzero(np.diff(buckets[order])) + 1):
        yield int(buckets[indices[0]]), indices


def _separate_sides(
    bucket: tuple[int, list[tuple[bool, Any]]],
) -> tuple[int, list[Any], list[Any]]:
    key, values = bucket
    left_values = [value for is_left, value in values if is_left]
    return key, left_values, [value for is_left, value in values if not is_left]
