"""The bitmap variant of the Cubic counter: AND and popcount along the trie, a tile at a time."""

from typing import NamedTuple

import numpy as np

from dmspark_kernels.arrays import Codes, Counts, Indices, Words
from dmspark_kernels.bits import unsigned
from dmspark_kernels.itemsets.bitmaps_simd import count_intersection, intersect_bitmaps
from dmspark_kernels.itemsets.lanes import LANES
from dmspark_kernels.itemsets.packed_rows import (
    ITEM_BASE,
    compute_bitmap_width,
    fill_bitmaps,
    filter_packed_rows,
    gather_rows,
)
from dmspark_kernels.jit import inlined, kernel
from dmspark_kernels.trie import Trie

#: Words in one bitmap of a tile. At 4,096 rows, the bitmaps of a thousand items stay in cache.
TILE_WORDS = 64


class BitmapTile(NamedTuple):
    """Storage for bitmaps of up to `len(shifts)` words: all rows, each item, each prefix length.

    The bitmap of a packed value starts at `bits[starts[value]]`, and that of the current prefix at
    `bits[path[length]]`. A row in word `w` has weight `1 << shifts[w]`.
    """

    bits: Words
    shifts: Counts
    starts: Indices
    path: Indices


@inlined
def _count_nodes(
    packed: Codes,
    trie: Trie,
    subtree_ends: Indices,
    nodes: range,
    tile: BitmapTile,
    width: int,
    prefix_base: int,
    out: Counts,
) -> None:
    """Add the counts of `nodes`, a range of complete subtrees of `trie`, to `out`.

    Item bitmaps occupy `tile.bits[:prefix_base]`, and prefix bitmaps the words after them.
    """
    bits, shifts, starts, path = tile
    remaining = len(packed)
    while remaining:
        for word in range(prefix_base):
            bits[unsigned(word)] = 0
        remaining = fill_bitmaps(packed[:remaining], starts, width, bits, shifts)
        node = nodes.start
        while node < nodes.stop:
            length, end = trie.lengths[unsigned(node)], subtree_ends[unsigned(node)]
            item_start = starts[unsigned(ITEM_BASE + trie.symbols[unsigned(node)])]
            prefix_start = path[unsigned(length - 1)] if length > 1 else item_start
            if end == node + 1:
                out[unsigned(node)] += count_intersection(
                    bits, shifts, width, prefix_start, item_start
                )
                node += 1
            else:
                path[unsigned(length)] = prefix_base + length * width
                count = intersect_bitmaps(
                    bits, shifts, width, prefix_start, item_start, path[unsigned(length)]
                )
                out[unsigned(node)] += count
                node = node + 1 if count else end


@kernel
def count_dense(
    packed: Codes,
    trie: Trie,
    subtree_ends: Indices,
    used_codes: Indices,
    tile: BitmapTile,
    out: Counts,
) -> None:
    """Add the count of every node to `out`, from bitmaps of all rows.

    `used_codes` lists the codes that occur in `trie`. `out` has shape (node_count,).
    """
    width = len(tile.shifts)
    for i, code in enumerate(used_codes):
        tile.starts[ITEM_BASE + code] = (i + 1) * width
    _count_nodes(
        packed,
        trie,
        subtree_ends,
        range(len(subtree_ends)),
        tile,
        width,
        (len(used_codes) + 1) * width,
        out,
    )


@kernel
def count_sparse(
    packed: Codes,
    occurrence_index: tuple[Indices, Codes],
    trie: Trie,
    subtree_ends: Indices,
    tile: BitmapTile,
    out: Counts,
) -> None:
    """Add the count of every visible node to `out`, from bitmaps of the rows of its first item.

    `occurrence_index` comes from `build_occurrence_index`. `out` has shape (node_count,).
    """
    starts, positions = occurrence_index
    projected = np.empty(len(packed) + 6 * LANES, np.int32)
    value_map = np.full(len(tile.starts), -1, np.int32)
    partners = np.empty(len(value_map), np.int64)
    for plane in range(ITEM_BASE):
        value_map[plane] = plane
    root = 0
    while root < len(subtree_ends):
        code, partner_count, min_length = trie.symbols[root], 0, len(tile.path)
        for node in range(root, subtree_ends[root]):
            value = ITEM_BASE + trie.symbols[unsigned(node)]
            partners[unsigned(partner_count)] = value
            partner_count += value_map[unsigned(value)] < 0
            value_map[unsigned(value)] = value
            min_length = min(
                min_length,
                trie.lengths[unsigned(node)] if trie.counts[unsigned(node)] else min_length,
            )
        length = gather_rows(packed, positions[starts[code] : starts[code + 1]], projected)
        length, row_count = filter_packed_rows(projected[:length], value_map, min_length - 1)
        width = min(len(tile.shifts), compute_bitmap_width(projected[:length], row_count))
        # The first item is partners[0], so its bitmap is the all-rows bitmap at bits[0].
        for i in range(partner_count):
            tile.starts[partners[i]], value_map[partners[i]] = i * width, -1
        nodes = range(root, subtree_ends[root])
        _count_nodes(
            projected[:length], trie, subtree_ends, nodes, tile, width, partner_count * width, out
        )
        root = subtree_ends[root]
