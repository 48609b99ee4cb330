"""Encoding of input rows as sorted baskets, and decoding of itemsets as sorted lists."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from dmspark_kernels.arrays import Codes, Lengths, Offsets
from dmspark_kernels.bits import count_trailing_zeros, popcount, unsigned
from dmspark_kernels.block import Block
from dmspark_kernels.itemsets.lanes import (
    LANES,
    insert_lanes,
    mask_lanes_below,
    sort_two_vectors,
    sort_vector,
)
from dmspark_kernels.jit import inlined, kernel
from dmspark_kernels.sorting import sort_in_place
from dmspark_kernels.trie import Trie, get_max_length

#: Baskets up to this length are sorted without branches, by counting the smaller codes of each
#: code.
MAX_RANK_SORT_LENGTH = 8 * LANES
SENTINEL_CODE = 2**31 - 1


@inlined
def _sort_basket(basket: Codes, scratch: Codes) -> None:
    """Sort the distinct codes of `basket`, using MAX_RANK_SORT_LENGTH + LANES of `scratch`."""
    size = len(basket)
    if size > MAX_RANK_SORT_LENGTH:
        sort_in_place(basket)
        return
    for i in range(size):
        scratch[unsigned(i)] = basket[unsigned(i)]
    for i in range(LANES):
        scratch[unsigned(size + i)] = SENTINEL_CODE
    for i in range(size):
        code = scratch[unsigned(i)]
        rank = popcount(mask_lanes_below(scratch, 0, code))
        for vector_start in range(LANES, size, LANES):
            rank += popcount(mask_lanes_below(scratch, vector_start, code))
        basket[unsigned(rank)] = code


@inlined
def _encode_with_bitset(block: Block, row: int, code_map: Codes, items: Codes, size: int) -> int:
    """Append the new codes of `row`, all below 64, to `items[:size]` and return the new size.

    A 64-bit set sorts them and removes duplicates.
    """
    bitset = unsigned(0)
    for i in range(unsigned(block.offsets[row]), unsigned(block.offsets[row + 1])):
        code = code_map[unsigned(block.codes[i])] if block.codes[i] >= 0 else -1
        bitset |= unsigned(code >= 0) << unsigned(code & 63)
    while bitset:
        items[unsigned(size)] = count_trailing_zeros(bitset)
        size, bitset = size + 1, bitset & (bitset - unsigned(1))
    return size


@kernel
def encode_baskets(block: Block, code_map: Codes, offsets: Offsets, items: Codes) -> int:
    """Write the distinct recoded items of every row in ascending order, and return their total.

    `code_map[old_code]` is the new code, or negative to drop the label. The outputs are in CSR
    layout: `offsets` has shape (row_count + 1,) and `items` (len(block.codes),).
    """
    last_row = np.full(len(code_map), -1, np.int64)
    scratch = np.empty(MAX_RANK_SORT_LENGTH + LANES, np.int32)
    size = offsets[0] = max_code = 0
    for code in code_map:
        max_code = max(max_code, code)
    for row in range(len(block.weights)):
        out_start = size
        input_start = block.offsets[row]
        length = block.offsets[row + 1] - block.offsets[row]
        if (
            length <= 2 * LANES
            and input_start + 2 * LANES <= min(len(block.codes), len(items))
            and len(code_map)
        ):
            if length <= LANES:
                size += sort_vector(block.codes, input_start, length, code_map, items, size)
            else:
                size += sort_two_vectors(block.codes, input_start, length, code_map, items, size)
            offsets[row + 1] = size
            continue
        if max_code < 64:
            size = offsets[row + 1] = _encode_with_bitset(block, row, code_map, items, size)
            continue
        for i in range(unsigned(block.offsets[row]), unsigned(block.offsets[row + 1])):
            if block.codes[i] >= 0:
                old_code = unsigned(block.codes[i])
                items[unsigned(size)] = code_map[old_code]
                size += (code_map[old_code] >= 0) & (last_row[old_code] != row)
                last_row[old_code] = row
        _sort_basket(items[out_start:size], scratch)
        offsets[row + 1] = size
    return size


@kernel
def list_items(patterns: Trie, keys: NDArray[Any], offsets: Lengths, out: NDArray[Any]) -> None:
    """Write `keys[code]` for the items of every visible itemset, ascending, in CSR layout.

    An itemset's list is that of its nearest visible ancestor, with the remaining keys inserted.
    `offsets` has shape (visible_count + 1,), and `out` needs LANES elements of padding.
    """
    path = np.empty(get_max_length(patterns) + 1, keys.dtype)
    ancestor_lengths = np.zeros(len(path), np.int64)
    ancestor_starts = np.zeros(len(path), np.int64)
    row = out_start = offsets[0] = 0
    min_key = -1 << 8 * keys.itemsize - 1
    for node, length in enumerate(patterns.lengths):
        path[unsigned(length)] = keys[unsigned(patterns.symbols[node])]
        size = ancestor_lengths[unsigned(length - 1)]
        source_start = ancestor_starts[unsigned(length - 1)]
        if patterns.counts[node]:
            while size < length:
                key = path[unsigned(size + 1)]
                for i in range(size & -LANES, 0, -LANES):
                    insert_lanes(
                        out,
                        source_start + i,
                        out_start + i,
                        size - i,
                        key,
                        out[source_start + i - 1],
                    )
                insert_lanes(out, source_start, out_start, size, key, min_key)
                size, source_start = size + 1, out_start
            row, out_start = row + 1, out_start + length
            offsets[unsigned(row)] = out_start
        ancestor_lengths[unsigned(length)], ancestor_starts[unsigned(length)] = size, source_start
