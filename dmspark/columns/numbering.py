"""Dense codes for keys and strings, in order of first occurrence, and sorting rows by code."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from dmspark.columns.arrays import allocate_array, allocate_zeros
from dmspark_kernels.arrays import Bytes, Codes, Indices, Lengths, Offsets
from dmspark_kernels.groups.numbering import KeyTable, encode_dense_keys, encode_sparse_keys
from dmspark_kernels.groups.order import counting_sort_rows, sort_small_groups
from dmspark_kernels.text.spans import encode_spans

#: NumPy sorts a larger group faster than the kernel does.
MAX_KERNEL_SORT_ROWS = 256


class KeyEncoder:
    """Incremental encoder of at most `row_count` integer keys in `range(key_space)`."""

    def __init__(self, key_space: int, row_count: int) -> None:
        self.distinct_count = 0
        self._table: Codes | KeyTable
        if key_space <= 4 * row_count + 64:
            self._table = allocate_zeros(key_space, np.int32)
        else:
            slots = allocate_zeros(2 << (3 * row_count // 4).bit_length(), np.uint32)
            self._table = KeyTable(slots, allocate_array(row_count, np.int64))

    def __call__(self, keys: Indices) -> tuple[Codes, Codes]:
        """Return the code of each key, and the first row of each key not seen before."""
        codes, first_rows = allocate_array(len(keys), np.int32), allocate_array(len(keys), np.int32)
        table, known_count = self._table, self.distinct_count
        if isinstance(table, KeyTable):
            new_count = encode_sparse_keys(keys, table, known_count, codes, first_rows)
        else:
            new_count = encode_dense_keys(keys, table, known_count, codes, first_rows)
        self.distinct_count += new_count
        return codes, first_rows[:new_count]


def dictionary_encode_spans(text: Bytes, starts: Lengths, ends: Lengths) -> tuple[pa.Array, Codes]:
    """Return the distinct strings `text[starts[i]:ends[i]]` and the spans' codes; -1 if empty."""
    codes = allocate_array(len(starts), np.int32)
    offsets, data = encode_spans(text, starts, ends, codes)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.string(), len(offsets) - 1, buffers), codes


def argsort_by_group(group_codes: Codes, group_count: int) -> tuple[Offsets, Indices]:
    """Return the group offsets and the stable permutation that sorts rows by `group_codes`."""
    offsets, order = np.zeros(group_count + 2, np.int64), allocate_array(len(group_codes), np.int64)
    counting_sort_rows(group_codes, offsets, order)
    return offsets[:-1], order


def argsort_within_groups(offsets: Offsets, keys: Indices) -> Indices:
    """Return the permutation that sorts each group's rows by `keys`; the sort is not stable."""
    order = np.arange(len(keys))
    sort_small_groups(offsets, keys, MAX_KERNEL_SORT_ROWS, order)
    for group_index in np.flatnonzero(np.diff(offsets) > MAX_KERNEL_SORT_ROWS):
        start, end = offsets[group_index : group_index + 2]
        order[start:end] = start + np.argsort(keys[start:end])
    return order


def partition_by_group(group_codes: Codes, group_count: int) -> Iterator[tuple[int, Indices]]:
    """Yield `(group_code, row_indices)` for each non-empty group, and always for group 0."""
    offsets, order = argsort_by_group(group_codes, group_count)
    for code in np.union1d(0, np.flatnonzero(np.diff(offsets))).tolist():
        yield code, order[offsets[code] : offsets[code + 1]]
