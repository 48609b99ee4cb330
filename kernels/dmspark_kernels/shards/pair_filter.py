"""A filter that passes every frequent pair of labels, and few others (Park, Chen and Yu, 1995).

Each first label has a table of counters, in which several second labels may share a counter. A
counter is then an upper bound on the count of each of its pairs.
"""

from typing import NamedTuple

import numpy as np

from dmspark_kernels.arrays import Bytes, Counts, Indices, Offsets
from dmspark_kernels.bits import unsigned
from dmspark_kernels.block import Block
from dmspark_kernels.jit import inlined, kernel
from dmspark_kernels.shards.routes import get_anchor, get_target


class PairFilter(NamedTuple):
    """Pair (a, b) has counter `offsets[a] + b % (offsets[a + 1] - offsets[a])`.

    Table sizes are powers of two. `bits` has a little-endian bit for each counter, which is set if
    the counter reached the threshold.
    """

    offsets: Offsets
    bits: Bytes


@inlined
def _get_counter(offsets: Offsets, first_code: int, second_code: int) -> int:
    start, end = offsets[unsigned(first_code)], offsets[unsigned(first_code + 1)]
    return start + (second_code & (end - start - 1))


@inlined
def may_be_frequent(pair_filter: PairFilter, first_code: int, second_code: int) -> bool:
    """Return False if the filter excludes the pair, or if `second_code` is negative."""
    counter = _get_counter(pair_filter.offsets, first_code, second_code)
    return (pair_filter.bits[unsigned(counter >> 3)] >> (counter & 7)) & (second_code >= 0) != 0


@kernel
def count_scope_pairs(
    block: Block,
    scope_ends: Indices,
    excludes_nested: bool,
    routes: Indices,
    offsets: Offsets,
    out: Counts,
) -> None:
    """Add each row's weight to the counter of each anchor and each distinct label in its scopes.

    The targets of `routes` are the codes of their anchors. `offsets` are relative to `out`.
    """
    # Index `code + 1` has the first route of the last row and anchor label that counted it.
    stamps = np.full(len(offsets), -1, np.int64)
    row = row_end = stamp = weight = i = 0
    first_code = -1
    for route_index, route in enumerate(routes):
        anchor = get_anchor(route)
        if anchor >= row_end or get_target(route) != first_code:
            while block.offsets[unsigned(row + 1)] <= anchor:
                row += 1
            row_end, weight = block.offsets[unsigned(row + 1)], block.weights[unsigned(row)]
            first_code, stamp, i = get_target(route), route_index, 0
        i = anchor + 1 if excludes_nested else max(i, anchor + 1)
        start = offsets[unsigned(first_code)]
        mask, end = offsets[unsigned(first_code + 1)] - start - 1, scope_ends[unsigned(anchor)]
        while i < end:
            code = block.codes[unsigned(i)]
            is_new = (stamps[unsigned(code + 1)] != stamp) & (code >= 0)
            stamps[unsigned(code + 1)] = stamp
            out[unsigned(start + (code & mask))] += weight * is_new
            i = scope_ends[unsigned(i)] if excludes_nested else i + 1
