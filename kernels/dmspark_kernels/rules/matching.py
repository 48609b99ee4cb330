"""Matching of baskets against a trie of itemsets, and selection of recommended items."""

import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dmspark_kernels.arrays import Codes, Counts, Indices, Offsets
from dmspark_kernels.bits import unsigned
from dmspark_kernels.block import Block
from dmspark_kernels.buffers import GrowableBuffer
from dmspark_kernels.jit import inlined, kernel
from dmspark_kernels.sorting import sort_in_place
from dmspark_kernels.trie import (
    ABSENT,
    ROOT,
    Trie,
    TrieIndex,
    build_trie_index,
    compute_parents,
    compute_subtree_ends,
    find_child,
)

#: A hash lookup costs about as much as testing this many children.
PROBE_COST = 4
INITIAL_VALUES_PER_ITEM = 16


class ItemsetTrieIndex(NamedTuple):
    """An index of a trie of itemsets, whose codes ascend and are below `label_count`."""

    edges: TrieIndex
    subtree_ends: Indices
    child_counts: Counts
    label_count: int


class RecommendationArrays(NamedTuple):
    """Candidate recommendations, identified by rank; rank 0 is the best.

    `item_codes[rank]` is the recommended item. The candidates whose antecedent is trie node n are
    `ranks[node_offsets[n]:node_offsets[n + 1]]`.
    """

    item_codes: Codes
    node_offsets: Offsets
    ranks: Indices


def build_itemset_index(itemsets: Trie, label_count: int) -> ItemsetTrieIndex:
    """Index a trie of itemsets for the kernels of this module."""
    parents = compute_parents(itemsets)
    child_counts = np.bincount(parents + 1, minlength=len(parents) + 1)[1:]
    edges = build_trie_index(parents, itemsets.symbols)
    return ItemsetTrieIndex(edges, compute_subtree_ends(itemsets), child_counts, label_count)


def collect_row_values(
    fill: Callable[[Block, Offsets, Indices], int], block: Block
) -> tuple[Indices, Indices]:
    """Call `fill`, and reallocate the output on overflow. Return `(row_indices, values)`."""
    offsets = np.zeros(len(block.offsets), np.int64)
    buffer = GrowableBuffer(
        lambda capacity: np.empty(capacity, np.int64),
        INITIAL_VALUES_PER_ITEM * len(block.codes),
        sys.maxsize,
        MemoryError,
        growth_factor=1,
    )
    value_count = buffer.fill(lambda out: fill(block, offsets, out))
    row_indices = np.repeat(np.arange(len(block.weights)), np.diff(offsets))
    return row_indices, buffer.storage[:value_count].copy()


@inlined
def _find_contained_nodes(
    index: ItemsetTrieIndex, block: Block, row_index: int, code_offsets: Indices, out: Indices
) -> int:
    """Write the trie nodes that a row contains to `out`, breadth first, and return their count.

    `code_offsets[code]` receives the offset in `block.codes` of each code of the row. Rows are
    visited in order, so an offset before the row's start means that the row lacks the code.
    """
    start, end = block.offsets[row_index], block.offsets[row_index + 1]
    symbols = index.edges.symbols
    node_count = 0
    for i in range(start, end):
        code_offsets[unsigned(block.codes[unsigned(i)])] = i
        out[unsigned(node_count)] = find_child(index.edges, ROOT, int(block.codes[unsigned(i)]))
        node_count += out[unsigned(node_count)] != ABSENT
    expanded_count = 0
    while expanded_count < node_count:
        node = out[unsigned(expanded_count)]
        expanded_count += 1
        suffix_start = code_offsets[unsigned(symbols[unsigned(node)])] + 1
        if index.child_counts[unsigned(node)] <= PROBE_COST * (end - suffix_start):
            child = node + 1
            while child < index.subtree_ends[unsigned(node)]:
                out[unsigned(node_count)] = child
                node_count += code_offsets[unsigned(symbols[unsigned(child)])] >= start
                child = index.subtree_ends[unsigned(child)]
        else:
            for i in range(suffix_start, end):
                child = find_child(index.edges, node, int(block.codes[unsigned(i)]))
                out[unsigned(node_count)] = child
                node_count += child != ABSENT
    return node_count


@kernel
def list_contained_itemsets(
    index: ItemsetTrieIndex, node_flags: Counts, block: Block, offsets: Offsets, out: Indices
) -> int:
    """Write the flagged nodes that each row contains, and return the required length of `out`."""
    code_offsets = np.full(index.label_count, -1, np.int64)
    nodes = np.empty(len(index.subtree_ends) + 1, np.int64)
    size = 0
    for row_index in range(len(block.weights)):
        for node in nodes[: _find_contained_nodes(index, block, row_index, code_offsets, nodes)]:
            if size < len(out):
                out[size] = node
            size += node_flags[node] != 0
        offsets[row_index + 1] = size
    return size


@kernel
def select_recommendations(
    index: ItemsetTrieIndex,
    candidates: RecommendationArrays,
    top: int,
    block: Block,
    offsets: Offsets,
    out: Indices,
) -> int:
    """Write each row's `top` best ranks, and return the required length of `out`.

    A row gets at most one rank per item, and none for the items that it contains.
    """
    code_offsets = np.full(index.label_count, -1, np.int64)
    nodes = np.empty(len(index.subtree_ends) + 1, np.int64)
    best_ranks = np.full(index.label_count, -1, np.int64)
    selected = np.empty(index.label_count, np.int64)
    item_codes, node_offsets, ranks = candidates
    size = 0
    for row_index in range(len(block.weights)):
        selected_count = 0
        for node in nodes[: _find_contained_nodes(index, block, row_index, code_offsets, nodes)]:
            start, end = node_offsets[unsigned(node)], node_offsets[unsigned(node + 1)]
            for i in range(unsigned(start), unsigned(end)):
                rank = ranks[i]
                item = unsigned(item_codes[unsigned(rank)])
                if code_offsets[item] >= block.offsets[row_index]:
                    continue
                if best_ranks[item] < 0:
                    selected[selected_count], best_ranks[item] = item, rank
                    selected_count += 1
                best_ranks[item] = min(best_ranks[item], rank)
        # Replace each selected item with its best rank, and reset best_ranks for the next row.
        for j in range(selected_count):
            code = selected[j]
            selected[j], best_ranks[code] = best_ranks[code], -1
        sort_in_place(selected[:selected_count])
        for rank in selected[: min(selected_count, top)]:
            if size < len(out):
                out[size] = rank
            size += 1
        offsets[row_index + 1] = size
    return size
