"""The Cubic counter: counters are addressed by index, without hashing, one row at a time.

Pair counters form a triangle. Each first item has a cube over its partners, the items that occur
with it in a candidate. For partner indices i < j < k, a triple has the counter C(j, 2) + i, and a
quadruple C(k, 3) + C(j, 2) + i after the triples. Other candidates are counted in a trie.
"""

from typing import NamedTuple

import numpy as np

from dmspark_kernels.arrays import Codes, Counts, Indices, Offsets
from dmspark_kernels.bits import unsigned
from dmspark_kernels.block import Block
from dmspark_kernels.itemsets.packed_rows import ITEM_BASE
from dmspark_kernels.jit import inlined, kernel
from dmspark_kernels.sorting import sort_in_place
from dmspark_kernels.trie import Trie

#: A cube is used only if it has at most this many counters for each of its candidates.
MAX_COUNTERS_PER_CANDIDATE = 64


@kernel
def count_pairs(block: Block, starts: Offsets, low: int, high: int, out: Counts) -> None:
    """Add the weights of the pairs a < b with `low <= a < high` to `out`.

    The counter of (a, b) is `out[starts[a] - starts[low] + b - a - 1]`.
    """
    offsets, codes, _, weights = block
    for row, weight in enumerate(weights):
        end = offsets[row + 1]
        for i in range(offsets[row], end - 1):
            first_code = codes[unsigned(i)]
            if low <= first_code < high:
                base = starts[unsigned(first_code)] - starts[low] - first_code - 1
                for j in range(unsigned(i + 1), unsigned(end)):
                    out[unsigned(base + codes[j])] += weight


class CubicLayout(NamedTuple):
    """Cubes of a candidate trie, by first item.

    The partners of code c are `partners[starts[c]:starts[c + 1]]`, and its cube counts itemsets of
    up to `dimensions[c] + 1` items. `counter_indices[node]` is an index into that cube, or -1.
    """

    starts: Offsets
    partners: Codes
    dimensions: Codes
    counter_indices: Indices


@inlined
def _count_counters(partner_count: int, dimensions: int) -> int:
    """Return the size of a cube of 0, 2 or 3 `dimensions`."""
    pair_count = partner_count * (partner_count - 1) // 2
    return (pair_count if dimensions >= 2 else 0) + (
        pair_count * (partner_count - 2) // 3 if dimensions == 3 else 0
    )


@kernel
def plan_cubes(candidates: Trie, subtree_ends: Indices, max_counters: int, out: CubicLayout) -> int:
    """Choose the most dimensions within `max_counters` for each cube; return the largest size.

    `out.starts[code + 1]` receives the partner count of `code`; the caller takes the prefix sum.
    """
    lengths, symbols, counts = candidates
    partner_indices = np.full(len(out.dimensions), -1, np.int64)
    path = np.zeros(5, np.int64)
    root = size = max_cube_size = 0
    while root < len(lengths):
        start, triple_count, quadruple_count = size, 0, 0
        for node in range(root + 1, subtree_ends[root]):
            triple_count += lengths[node] == 3 and counts[node] > 0
            quadruple_count += lengths[node] == 4 and counts[node] > 0
            if lengths[node] <= 4 and partner_indices[symbols[node]] < 0:
                out.partners[size] = partner_indices[symbols[node]] = symbols[node]
                size += 1
        partners = out.partners[start:size]
        sort_in_place(partners)
        for i, partner in enumerate(partners):
            partner_indices[partner] = i
        dimensions = 0
        counter_limit = min(max_counters, MAX_COUNTERS_PER_CANDIDATE * triple_count)
        if triple_count and _count_counters(len(partners), 2) <= counter_limit:
            dimensions = 2
        counter_limit = min(
            max_counters, MAX_COUNTERS_PER_CANDIDATE * (triple_count + quadruple_count)
        )
        if (
            quadruple_count
            and len(partners) < 1 << 20
            and _count_counters(len(partners), 3) <= counter_limit
        ):
            dimensions = 3
        for node in range(root + 1, subtree_ends[root]):
            length = lengths[node]
            if length <= dimensions + 1:
                path[length] = partner_indices[symbols[node]]
                counter = _count_counters(path[3], 2) + path[2]
                if length == 4:
                    counter += (
                        _count_counters(len(partners), 2)
                        + _count_counters(path[4], 3)
                        - _count_counters(path[4], 2)
                    )
                out.counter_indices[node] = counter if length > 2 else -1
        for partner in partners:
            partner_indices[partner] = -1
        out.dimensions[symbols[root]], out.starts[symbols[root] + 1] = dimensions, len(partners)
        max_cube_size = max(max_cube_size, _count_counters(len(partners), dimensions))
        root = subtree_ends[root]
    return max_cube_size


@inlined
def _find_row_end(packed: Codes, position: int) -> int:
    """Return the position of the first row terminator at or after `position`."""
    while packed[unsigned(position)] >= ITEM_BASE:
        position += 1
    return position


@inlined
def _add_row(
    row: Indices, weight: int, dimensions: int, triple_counters: int, cube: Counts
) -> None:
    """Add `weight` to the counters of the triples and quadruples of partner indices in `row`."""
    for k in range(1, len(row)):
        triple_base = _count_counters(row[k], 2)
        quadruple_base = triple_counters + _count_counters(row[k], 3) - triple_base
        for j in range(k):
            cube[unsigned(triple_base + row[j])] += weight
            if dimensions == 3:
                for i in range(j):
                    cube[unsigned(quadruple_base + _count_counters(row[j], 2) + row[i])] += weight


@kernel
def count_with_cubes(
    packed: Codes,
    occurrence_index: tuple[Indices, Codes],
    candidates: Trie,
    subtree_ends: Indices,
    layout: CubicLayout,
    cube: Counts,
    out: Counts,
) -> None:
    """Add the count of every candidate that has a counter in `layout` to `out`.

    First items are processed in turn, so `cube` needs only the size that `plan_cubes` returned.
    """
    starts, positions = occurrence_index
    partner_indices = np.full(ITEM_BASE + len(starts), -1, np.int64)
    row = np.empty(len(starts), np.int64)
    root = 0
    while root < len(subtree_ends):
        code = candidates.symbols[root]
        dimensions = layout.dimensions[code]
        if dimensions and starts[code] < starts[code + 1]:
            partners = layout.partners[layout.starts[code] : layout.starts[code + 1]]
            for i, partner in enumerate(partners):
                partner_indices[ITEM_BASE + partner] = i
            for counter in range(_count_counters(len(partners), dimensions)):
                cube[unsigned(counter)] = 0
            for position in positions[starts[code] : starts[code + 1]]:
                stop = _find_row_end(packed, position)
                values, weight = packed[position:stop], 1 << packed[stop]
                size = 0
                for value in values:
                    row[unsigned(size)] = partner_indices[unsigned(value)]
                    size += partner_indices[unsigned(value)] >= 0
                _add_row(row[:size], weight, dimensions, _count_counters(len(partners), 2), cube)
            for node in range(root, subtree_ends[root]):
                if layout.counter_indices[node] >= 0:
                    out[node] += cube[layout.counter_indices[node]]
            for partner in partners:
                partner_indices[ITEM_BASE + partner] = -1
        root = subtree_ends[root]


@kernel
def count_with_trie(
    packed: Codes,
    occurrence_index: tuple[Indices, Codes],
    trie: Trie,
    subtree_ends: Indices,
    out: Counts,
) -> None:
    """Add the count of every node of `trie` to `out`, by traversing the trie for each row."""
    starts, positions = occurrence_index
    pair_nodes = np.full(ITEM_BASE + len(starts), -1, np.int64)
    last_positions = np.full(ITEM_BASE + len(starts), -1, np.int64)
    root = 0
    while root < len(subtree_ends):
        node = root + 1
        while node < subtree_ends[root]:
            pair_nodes[ITEM_BASE + trie.symbols[node]] = node
            node = subtree_ends[node]
        code = trie.symbols[root]
        for position in positions[starts[code] : starts[code + 1]]:
            stop = _find_row_end(packed, position)
            values, weight = packed[position:stop], 1 << packed[stop]
            out[root] += weight
            for value in values:
                last_positions[unsigned(value)] = position
            for value in values:
                node = pair_nodes[unsigned(value)]
                end = subtree_ends[node] if node > root else node
                while node < end:
                    is_present = (
                        last_positions[unsigned(ITEM_BASE + trie.symbols[unsigned(node)])]
                        == position
                    )
                    out[unsigned(node)] += weight * is_present
                    node = node + 1 if is_present else subtree_ends[unsigned(node)]
        root = subtree_ends[root]
