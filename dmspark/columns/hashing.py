"""Hashes of Arrow values that depend on neither the process nor the physical layout.

Saved cubes and seeded folds depend on the values of `hash_values`, `mix_hashes` and `hash_rows`.
"""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from dmspark.columns.arrays import combine_chunks, to_numpy, view_buffer
from dmspark.columns.numbering import partition_by_group
from dmspark.errors import InputError
from dmspark_kernels.arrays import Hashes, Indices
from dmspark_kernels.groups.order import assign_buckets, mix_words
from dmspark_kernels.text.spans import hash_spans

NULL_HASH = 0


def hash_values(array: pa.Array | pa.ChunkedArray) -> Hashes:
    """Return a 64-bit hash of each value; equal integers of any width have equal hashes."""
    array = combine_chunks(array)
    data_type = array.type
    if array.null_count == len(array):
        return np.full(len(array), NULL_HASH, np.uint64)
    if pa.types.is_dictionary(data_type):
        hashes = hash_values(array.dictionary).take(to_numpy(array.indices), mode="clip")
    elif pa.types.is_nested(data_type):
        raise InputError(f"a label or key must be a scalar, not {data_type}")
    elif pa.types.is_floating(data_type):
        # Adding 0.0 maps -0.0 to 0.0.
        hashes = mix_hashes((to_numpy(array).astype(np.float64) + 0.0).view(np.uint64))
    elif pa.types.is_primitive(data_type):
        hashes = mix_hashes(to_numpy(array).astype(np.int64, copy=False).view(np.uint64))
    else:
        hashes = _hash_bytes(array.cast(pa.string()) if pa.types.is_decimal(data_type) else array)
    if array.null_count:
        hashes[to_numpy(array.is_null())] = NULL_HASH
    return hashes


def hash_rows(column_hashes: Iterable[Hashes], row_count: int, seed: int = 0) -> Hashes:
    """Combine column hashes into row hashes by `h = mix(h + column)`, starting from `seed`."""
    hashes = np.full(row_count, seed, np.uint64)
    for column in column_hashes:
        hashes += column
        mix_words(hashes, hashes)
    return hashes


def mix_hashes(hashes: Hashes) -> Hashes:
    """Apply a 64-bit bijection in which every input bit affects every output bit."""
    mixed = np.empty(len(hashes), np.uint64)
    mix_words(np.ascontiguousarray(hashes), mixed)
    return mixed


def partition_by_hash(hashes: Hashes, bucket_count: int) -> Iterator[tuple[int, Indices]]:
    """Yield `(bucket_index, row_indices)` for each non-empty bucket, and always for bucket 0."""
    bucket_indices = np.empty(len(hashes), np.int32)
    assign_buckets(hashes, bucket_count, bucket_indices)
    return partition_by_group(bucket_indices, bucket_count)


def _hash_bytes(array: pa.Array) -> Hashes:
    array = array.cast(pa.large_binary())
    _, offsets, data = array.buffers()
    hashes = np.empty(len(array), np.uint64)
    hash_spans(view_buffer(data, np.uint8), view_buffer(offsets, np.int64)[array.offset :], hashes)
    return hashes
