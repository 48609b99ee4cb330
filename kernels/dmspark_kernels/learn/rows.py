"""Kernels on binned rows: binning, tree descent, class histograms and rule matching.

`bins[row, attribute]` is 0 for a missing value. An item is one bin of one attribute, and its code
is `item_offsets[attribute] + bin`. An empty `row_weights` array gives every row weight 1.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dmspark_kernels.arrays import Codes, Counts, Offsets
from dmspark_kernels.bits import count_trailing_zeros, unsigned
from dmspark_kernels.jit import inlined, kernel

type BinMatrix = NDArray[np.uint16]
type FloatArray = NDArray[np.float64]

#: Rows that are searched or routed together, so that the processor overlaps their memory loads.
TILE_ROWS = 256


class TreeArrays(NamedTuple):
    """A decision tree, with one element for each node in every array but `routes`.

    A leaf has attribute -1. The children of an inner node are consecutive from `first_child`. For
    a numeric attribute, bins up to `cut` take branch 0. For a categorical one, `cut` is negative
    and the branch is `routes[~cut + bin]`. A missing value, or a route of -1, takes
    `default_branch`. `routes` is never empty.
    """

    attribute: Codes
    first_child: Codes
    child_count: Codes
    cut: Codes
    default_branch: Codes
    routes: Codes


@kernel
def bin_numbers(values: FloatArray, cuts: FloatArray, bins: BinMatrix, attribute: int) -> None:
    """Set `bins[:, attribute]` to 1 + the count of `cuts` below each value, or 0 for NaN.

    `cuts` ascends and ends with infinity.
    """
    lower_bounds = np.empty(TILE_ROWS, np.int64)
    for start in range(0, len(values), TILE_ROWS):
        row_count, range_length = min(TILE_ROWS, len(values) - start), len(cuts)
        for i in range(row_count):
            lower_bounds[i] = 0
        while range_length > 1:
            half = range_length >> 1
            for i in range(row_count):
                pivot = cuts[unsigned(lower_bounds[i] + half - 1)]
                lower_bounds[i] += half * (pivot < values[unsigned(start + i)])
            range_length -= half
        for i in range(row_count):
            row = unsigned(start + i)
            bins[row, unsigned(attribute)] = (lower_bounds[i] + 1) * (values[row] == values[row])


@inlined
def _select_child(tree: TreeArrays, node: int, bin_index: int) -> int:
    """Return the child of `node` for `bin_index`, with bit masks instead of conditional jumps."""
    cut = np.int64(tree.cut[unsigned(node)])
    categorical_mask, value = cut >> 63, np.int64(bin_index)
    branch = tree.routes[unsigned((~cut + value) & categorical_mask)] & categorical_mask
    branch |= ((cut - value) >> 63) & ~categorical_mask & 1
    default_mask = (branch | (value - 1)) >> 63
    branch = (branch & ~default_mask) | (tree.default_branch[unsigned(node)] & default_mask)
    return tree.first_child[unsigned(node)] + branch


@kernel
def descend_to_leaves(tree: TreeArrays, bins: BinMatrix, nodes: Codes) -> None:
    """Replace `nodes[row]` with the leaf that the row reaches from that node."""
    active_rows = np.empty(TILE_ROWS, np.int64)
    for start in range(0, len(nodes), TILE_ROWS):
        active_count = 0
        for row in range(start, min(start + TILE_ROWS, len(nodes))):
            active_rows[unsigned(active_count)] = row
            active_count += tree.attribute[unsigned(nodes[unsigned(row)])] >= 0
        while active_count:
            remaining_count = 0
            for i in range(active_count):
                row = active_rows[i]
                node = nodes[unsigned(row)]
                attribute = tree.attribute[unsigned(node)]
                node = _select_child(tree, node, bins[unsigned(row), unsigned(attribute)])
                nodes[unsigned(row)] = node
                active_rows[unsigned(remaining_count)] = row
                remaining_count += tree.attribute[unsigned(node)] >= 0
            active_count = remaining_count


@kernel
def accumulate_histograms(
    bins: BinMatrix,
    labels: Codes,
    row_weights: Counts,
    slots: Codes,
    item_offsets: Offsets,
    histograms: Counts,
) -> None:
    """Add each row's weight to `histograms[slot, item, label]` for its items; skip slot -1."""
    for row in range(len(labels)):
        slot, label = slots[row], labels[row]
        if slot >= 0:
            weight = row_weights[row] if len(row_weights) else 1
            for attribute in range(bins.shape[1]):
                item = item_offsets[attribute] + bins[row, attribute]
                histograms[unsigned(slot), unsigned(item), unsigned(label)] += weight


@kernel
def find_first_rules(
    bins: BinMatrix, item_offsets: Offsets, rule_offsets: Offsets, rule_items: Codes, out: Codes
) -> None:
    """Set `out[row]` to the first rule whose items the row contains, testing 64 rows at a time.

    The element of a row that matches no rule is unchanged.
    """
    item_bitmaps = np.empty(item_offsets[-1], np.uint64)
    for start in range(0, len(out), 64):
        for item in range(len(item_bitmaps)):
            item_bitmaps[item] = 0
        unmatched = unsigned(0)
        for row in range(start, min(start + 64, len(out))):
            row_bit = unsigned(1) << unsigned(row - start)
            unmatched |= row_bit
            for attribute in range(bins.shape[1]):
                item_bitmaps[unsigned(item_offsets[attribute] + bins[row, attribute])] |= row_bit
        for rule in range(len(rule_offsets) - 1):
            matched = unmatched
            for i in range(rule_offsets[rule], rule_offsets[rule + 1]):
                matched &= item_bitmaps[unsigned(rule_items[unsigned(i)])]
            unmatched ^= matched
            while matched:
                out[start + count_trailing_zeros(matched)] = rule
                matched &= matched - unsigned(1)
            if not unmatched:
                break
