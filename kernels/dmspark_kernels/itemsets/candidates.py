"""Candidate generation and subset enumeration for the count plan."""

import numpy as np

from dmspark_kernels.arrays import Indices, Symbols
from dmspark_kernels.jit import kernel
from dmspark_kernels.trie import (
    ABSENT,
    ROOT,
    SymbolStrings,
    Trie,
    TrieIndex,
    find_child,
    get_max_length,
)


@kernel
def join_siblings(
    frequent: Trie,
    index: TrieIndex,
    subtree_ends: Indices,
    nodes: Indices,
    parents: Indices,
    symbols: Symbols,
) -> int:
    """Generate Apriori's candidates from `nodes`, and return their number.

    A candidate extends a node by the item of a later sibling, if `frequent` contains all its
    subsets. Only the first `len(parents)` are written to `parents` and `symbols`.
    """
    path = np.empty(get_max_length(frequent), np.int64)
    subset_nodes = np.empty(len(path), np.int64)
    candidate_count = 0
    for node in nodes:
        length, end = frequent.lengths[node], subtree_ends[index.parents[node]]
        if subtree_ends[node] == end:
            continue
        ancestor = node
        for i in range(length - 1, -1, -1):
            path[i], ancestor = ancestor, index.parents[ancestor]
        for omitted in range(length - 1):
            subset = path[omitted - 1] if omitted else ROOT
            for i in range(omitted + 1, length):
                subset = find_child(index, subset, frequent.symbols[path[i]])
            subset_nodes[omitted] = subset
        sibling = subtree_ends[node]
        while sibling < end:
            item, verified_count = frequent.symbols[sibling], 0
            while (
                verified_count < length - 1
                and find_child(index, subset_nodes[verified_count], item) != ABSENT
            ):
                verified_count += 1
            if verified_count == length - 1:
                if candidate_count < len(parents):
                    parents[candidate_count], symbols[candidate_count] = node, item
                candidate_count += 1
            sibling = subtree_ends[sibling]
    return candidate_count


@kernel
def leave_one_out(itemsets: SymbolStrings, out: Symbols) -> None:
    """Write, for each itemset of k items, its k subsets of k - 1 items consecutively to `out`."""
    size = 0
    for row in range(len(itemsets.offsets) - 1):
        start, end = itemsets.offsets[row], itemsets.offsets[row + 1]
        for omitted in range(start, end):
            for i in range(start, end - 1):
                out[size] = itemsets.symbols[i + (i >= omitted)]
                size += 1
