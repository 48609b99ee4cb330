"""Packed rows: baskets in one flat array, which a loop scans without a branch per row.

A row is its items, each as the value `code + ITEM_BASE`, and a terminator below ITEM_BASE. The
terminator is the row's bit plane: the row has weight `1 << plane`. A weighted basket is stored once
for each set bit of its weight. Planes ascend, so each bitmap word covers rows of one weight. [[0,
2], [1]] with weights [1, 3] is 64 66 0 65 0 65 1. The array is followed by LANES elements of
padding.
"""

import numpy as np

from dmspark_kernels.arrays import Codes, Counts, Indices, Words
from dmspark_kernels.bits import count_trailing_zeros, popcount, prefetch, unsigned
from dmspark_kernels.block import Block, slice_rows
from dmspark_kernels.itemsets.bitmaps_simd import VECTOR_WORDS
from dmspark_kernels.itemsets.lanes import (
    LANES,
    compress_lanes,
    copy_four_rows,
    copy_lanes,
    mask_lanes_below,
    recode_lanes,
)
from dmspark_kernels.jit import inlined, kernel
from dmspark_kernels.parallel import map_in_threads, plan_list_offsets, split_row_ranges

ITEM_BASE = 64
#: The number of rows by which prefetching leads.
PREFETCH_DISTANCE = 24


@kernel
def _measure_planes(block: Block) -> Counts:
    """Return the packed length of each plane, with shape (ITEM_BASE,)."""
    sizes = np.zeros(ITEM_BASE, np.int64)
    for row, weight in enumerate(block.weights):
        while weight:
            sizes[count_trailing_zeros(unsigned(weight))] += (
                block.offsets[row + 1] - block.offsets[row] + 1
            )
            weight &= weight - 1
    return sizes


@kernel
def _write_rows(block: Block, cursors: Indices, packed: Codes) -> None:
    """Write each row at `cursors[plane]` for every set bit of its weight, advancing the cursors."""
    for row, weight in enumerate(block.weights):
        start, length = block.offsets[row], block.offsets[row + 1] - block.offsets[row]
        while weight:
            plane = count_trailing_zeros(unsigned(weight))
            out_start = cursors[plane]
            for i in range(length):
                packed[unsigned(out_start + i)] = block.codes[unsigned(start + i)] + ITEM_BASE
            packed[unsigned(out_start + length)] = plane
            cursors[plane] = out_start + length + 1
            weight &= weight - 1


def pack_rows(block: Block, thread_count: int = 1) -> Codes:
    """Return the rows of `block` as packed rows. The view excludes the padding."""
    chunks = [
        slice_rows(block, *row_range) for row_range in split_row_ranges(block.offsets, thread_count)
    ]
    starts, cursors = plan_list_offsets(map_in_threads(_measure_planes, chunks))
    packed = np.empty(starts[-1] + LANES, np.int32)
    map_in_threads(
        lambda chunk, chunk_cursors: _write_rows(chunk, chunk_cursors, packed), chunks, cursors
    )
    return packed[:-LANES]


@inlined
def gather_rows(packed: Codes, positions: Codes, out: Codes) -> int:
    """Copy from each of `positions` to its row's end. Return the length, or -1 if `out` is full."""
    size = i = 0
    while i < len(positions):
        if size + 6 * LANES > len(out):
            return -1
        # Copy four rows at once, since a load may wait for the address of every earlier store.
        if i + 4 + PREFETCH_DISTANCE <= len(positions):
            for j in range(i + PREFETCH_DISTANCE, i + PREFETCH_DISTANCE + 4):
                prefetch(packed, positions[unsigned(j)])
                prefetch(packed, positions[unsigned(j)] + LANES - 1)
            copied_length = copy_four_rows(packed, positions, i, ITEM_BASE, out, size)
            if copied_length:
                size, i = size + copied_length, i + 4
                continue
        position, i = positions[unsigned(i)], i + 1
        while True:
            if size + 2 * LANES > len(out):
                return -1
            copy_lanes(packed, position, out, size)
            terminators = mask_lanes_below(packed, position, ITEM_BASE)
            if terminators:
                size += count_trailing_zeros(terminators) + 1
                break
            size, position = size + LANES, position + LANES
    return size


@inlined
def add_weighted_counts(packed: Codes, counts: Counts) -> None:
    """Add each row's weight to `counts[value]` for every value in it."""
    if len(packed) and packed[-1] == 0:
        for value in packed:
            counts[unsigned(value)] += 1
        return
    plane = 0
    for i in range(len(packed) - 1, -1, -1):
        value = packed[unsigned(i)]
        plane = value if value < ITEM_BASE else plane
        counts[unsigned(value)] += 1 << plane


@inlined
def filter_packed_rows(packed: Codes, value_map: Codes, min_items: int) -> tuple[int, int]:
    """Recode `packed` in place through `value_map`, and return `(length, row_count)`.

    Values that map to a negative number are dropped, and so are rows of fewer than `min(min_items,
    2)` items.
    """
    length, vector_end = 0, len(packed) & -LANES
    for i in range(0, vector_end, LANES):
        length += recode_lanes(packed, i, value_map, length)
    for value in packed[vector_end:]:
        packed[unsigned(length)] = new_value = value_map[unsigned(value)]
        length += new_value >= 0
    size = row_count = item_mask = 0
    for i in range(0, length, LANES):
        # `item_mask` has a bit for each item of the vector, two preceding values and one following
        # value.
        in_range = (1 << min(length - i, LANES)) - 1
        terminators = np.int64(mask_lanes_below(packed, i, ITEM_BASE)) & in_range
        vector_items = ~terminators & in_range
        next_is_item = packed[unsigned(min(i + LANES, length - 1))] >= ITEM_BASE
        item_mask = item_mask >> LANES & 3 | vector_items << 2 | next_is_item << LANES + 2
        terminators &= (item_mask >> 1 if min_items else -1) & (item_mask if min_items > 1 else -1)
        vector_items &= item_mask >> 1 | item_mask >> 3 if min_items > 1 else -1
        size += compress_lanes(packed, i, vector_items | terminators, size)
        row_count += popcount(unsigned(terminators))
    return size, row_count


@inlined
def compute_bitmap_width(packed: Codes, row_count: int) -> int:
    """Return a bitmap width in words that suffices for `packed`; each plane starts a new word."""
    max_plane = packed[-1] if len(packed) else 0
    return (row_count // 64 + max_plane + VECTOR_WORDS) // VECTOR_WORDS * VECTOR_WORDS


@inlined
def fill_bitmaps(packed: Codes, starts: Indices, width: int, bits: Words, shifts: Counts) -> int:
    """Set the bits of the last rows of `packed` in zeroed bitmaps; return the unprocessed length.

    The bitmap of `value` starts at `bits[starts[value]]`. Terminators set bits too, which avoids a
    branch. `shifts[word]` receives the plane of each word.
    """
    i = len(packed) - 1
    for word in range(width):
        shifts[word] = plane = packed[unsigned(i)] if i >= 0 else 0
        # Read backwards, a row starts with its terminator, which advances to the next bit.
        bit = unsigned(1)
        while i >= 0:
            bits[unsigned(starts[unsigned(packed[unsigned(i)])] + word)] |= bit
            i -= 1
            value = packed[unsigned(max(i, 0))]
            bit <<= unsigned(value == plane)
            if bit == 0 or value < plane:
                break
    return i + 1


@inlined
def list_occurrences(
    packed: Codes, start: int, from_row_start: bool, cursors: Indices, positions: Codes
) -> None:
    """Append one position for each item occurrence at `positions[cursors[value]]`.

    The position is that of the next value, or of the row's first if `from_row_start`, plus `start`.
    Item cursors advance. Terminator cursors do not, and must point to an unused slot.
    """
    row_start = 0
    for i, value in enumerate(packed):
        cursor = cursors[unsigned(value)]
        positions[unsigned(cursor)] = start + (row_start if from_row_start else i + 1)
        cursors[unsigned(value)] = cursor + (value >= ITEM_BASE)
        row_start += (i + 1 - row_start) & -int(value < ITEM_BASE)


@kernel
def count_values(packed: Codes, label_count: int, weighted: bool) -> Counts:
    """Return the occurrences of each value, or if `weighted` the total weight of its rows.

    The result has shape (ITEM_BASE + label_count,).
    """
    counts = np.zeros(ITEM_BASE + label_count, np.int64)
    if weighted:
        add_weighted_counts(packed, counts)
    else:
        for value in packed:
            counts[unsigned(value)] += 1
    return counts
