"""A growable trie with nodes in insertion order, each after its parent."""

import numpy as np

from dmspark_kernels.arrays import Flags, Indices, Lengths, Symbols
from dmspark_kernels.jit import inlined, kernel
from dmspark_kernels.sorting import sort_by_key
from dmspark_kernels.trie import ABSENT, ROOT, SymbolStrings, TrieIndex, find_child, find_slot


@inlined
def _find_or_insert(index: TrieIndex, lengths: Lengths, size: int, parent: int, symbol: int) -> int:
    """Return the node for `parent` and `symbol`, inserting it as node `size` if it is absent."""
    slot = find_slot(index, parent, symbol)
    if index.slots[slot] == ABSENT:
        index.slots[slot] = size
        index.parents[size], index.symbols[size] = parent, symbol
        lengths[size] = 1 if parent == ROOT else lengths[parent] + 1
    return index.slots[slot]


@kernel
def insert_nodes(
    index: TrieIndex, lengths: Lengths, size: int, parents: Indices, symbols: Symbols
) -> int:
    """Insert the absent nodes after the first `size`, and return the new size.

    `index` and `lengths` must have capacity for all of them.
    """
    for i in range(len(parents)):
        size += _find_or_insert(index, lengths, size, parents[i], symbols[i]) == size
    return size


@kernel
def insert_patterns(
    index: TrieIndex,
    lengths: Lengths,
    size: int,
    patterns: SymbolStrings,
    frozen_length: int,
    nodes: Indices,
) -> int:
    """Insert complete patterns, adding no node of `frozen_length` or less; return the new size.

    `nodes[row]` receives the node of each pattern, or ABSENT.
    """
    offsets, symbols = patterns
    path = np.empty(len(symbols) + 1, np.int64)
    path[0] = ROOT
    path_length = 0
    for row in range(len(nodes)):
        start, length = offsets[row], offsets[row + 1] - offsets[row]
        common_length = 0
        while (
            common_length < min(path_length, length)
            and index.symbols[path[common_length + 1]] == symbols[start + common_length]
        ):
            common_length += 1
        node, path_length = path[common_length], common_length
        while path_length < length and node != ABSENT:
            if path_length < frozen_length:
                node = find_child(index, node, symbols[start + path_length])
            else:
                node = _find_or_insert(index, lengths, size, node, symbols[start + path_length])
                size += node == size
            path[path_length + 1] = node
            path_length += node != ABSENT
        nodes[row] = node
    return size


@kernel
def propagate_cleared_flags(parents: Indices, flags: Flags) -> None:
    """Clear the flag of every node that has an ancestor whose flag is clear."""
    for node in range(len(flags)):
        if parents[node] != ROOT and not flags[parents[node]]:
            flags[node] = False


@kernel
def list_preorder(parents: Indices, symbols: Symbols, selected: Flags) -> Indices:
    """Return the `selected` nodes and their ancestors in preorder, with siblings ascending."""
    size = len(selected)
    is_included = selected.copy()
    starts = np.zeros(size + 2, np.int64)
    for node in range(size - 1, -1, -1):
        if is_included[node]:
            starts[parents[node] + 1] += 1
            if parents[node] != ROOT:
                is_included[parents[node]] = True
    for i in range(size + 1):
        starts[i + 1] += starts[i]
    # After this loop, the children of node n are `children[starts[n + 1]:starts[n + 2]]`.
    children = np.empty(starts[-1], np.int64)
    for node in range(size - 1, -1, -1):
        if is_included[node]:
            starts[parents[node] + 1] -= 1
            children[starts[parents[node] + 1]] = node
    order = np.empty(len(children), np.int64)
    stack = np.empty(len(children), np.int64)
    node, top = ROOT, 0
    for rank in range(len(order)):
        sort_by_key(children[starts[node + 1] : starts[node + 2]], symbols)
        for i in range(starts[node + 2] - 1, starts[node + 1] - 1, -1):
            stack[top] = children[i]
            top += 1
        top -= 1
        node = order[rank] = stack[top]
    return order
