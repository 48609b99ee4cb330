"""Patterns of any family, as a trie in flat arrays.

A pattern is a string of symbols. A symbol is a label code and a mark: 0 in an itemset, the event
index in a sequence, the depth in a tree. Every prefix of a pattern is a pattern.
"""

from typing import NamedTuple

import numpy as np

from dmspark_kernels.arrays import Counts, Indices, Lengths, Offsets, Symbols
from dmspark_kernels.bits import choose_table_size, mix_bits, unsigned
from dmspark_kernels.jit import inlined, kernel

#: The `max_length` of a search without a length limit.
UNLIMITED = 2**31 - 2
#: The parent of one-symbol patterns: the empty pattern.
ROOT = -1
#: The result of a lookup of a pattern that is not in the trie.
ABSENT = -2
#: Returned by a search kernel instead of a node count when its output is too small.
OUTPUT_OVERFLOW = -1
#: Added to a symbol, increments its mark: the next event, or the next depth.
NEXT_MARK = 1 << 32


class Trie(NamedTuple):
    """Nodes in preorder: a, ab, ac, b is lengths [1, 2, 2, 1] and symbols [a, b, c, b].

    A node's parent is the last preceding node whose length is one less, so tries can be
    concatenated. A node with count 0 is hidden: it exists only as a prefix. The other nodes are
    visible.
    """

    lengths: Lengths
    symbols: Symbols
    counts: Counts


class SymbolStrings(NamedTuple):
    """Complete patterns in CSR layout: pattern i is `symbols[offsets[i]:offsets[i + 1]]`."""

    offsets: Offsets
    symbols: Symbols


class TrieIndex(NamedTuple):
    """A map from (parent, symbol) to node. `slots` is an open-addressing table of nodes."""

    parents: Indices
    symbols: Symbols
    slots: Indices


@inlined
def make_symbol(code: int, mark: int) -> int:
    """Pack a symbol. Symbols sort by mark, then by code; with mark 0, a symbol equals its code."""
    return (mark << 32) | code


@inlined
def get_code(symbol: int) -> int:
    return symbol & 0xFFFFFFFF


@inlined
def get_mark(symbol: int) -> int:
    return symbol >> 32


@inlined
def write_node(out: Trie, node: int, length: int, symbol: int, count: int) -> None:
    """Write one node. The caller must have checked the capacity of `out`."""
    out.lengths[unsigned(node)] = length
    out.symbols[unsigned(node)] = symbol
    out.counts[unsigned(node)] = count


@inlined
def copy_nodes_deeper(out: Trie, start: int, end: int, size: int, max_length: int) -> int:
    """Append the nodes in `range(start, end)` at `size`, with their lengths incremented.

    Nodes that would exceed `max_length` are skipped. Return the new size or OUTPUT_OVERFLOW.
    """
    if max_length == UNLIMITED and size + end - start <= len(out.counts):
        for i in range(unsigned(end - start)):
            out.lengths[unsigned(size) + i] = out.lengths[unsigned(start) + i] + 1
        for column in (out.symbols, out.counts):
            for i in range(unsigned(end - start)):
                column[unsigned(size) + i] = column[unsigned(start) + i]
        return size + end - start
    for node in range(unsigned(start), unsigned(end)):
        if out.lengths[node] < max_length:
            if size == len(out.counts):
                return OUTPUT_OVERFLOW
            write_node(out, size, out.lengths[node] + 1, out.symbols[node], out.counts[node])
            size += 1
    return size


@inlined
def get_max_length(trie: Trie) -> int:
    """Return the length of the longest pattern, hidden or visible."""
    max_length = 0
    for length in trie.lengths:
        max_length = max(max_length, length)
    return max_length


@inlined
def find_slot(index: TrieIndex, parent: int, symbol: int) -> int:
    """Return the slot of the node with `parent` and `symbol`, or the empty slot for it."""
    mask = unsigned(len(index.slots) - 1)
    slot = mix_bits(unsigned(parent) * unsigned(0x9E3779B97F4A7C15) + unsigned(symbol)) & mask
    while index.slots[slot] != ABSENT:
        node = unsigned(index.slots[slot])
        if index.parents[node] == parent and index.symbols[node] == symbol:
            break
        slot = (slot + unsigned(1)) & mask
    return slot


@inlined
def find_child(index: TrieIndex, parent: int, symbol: int) -> int:
    """Return the child of `parent` (a node, ROOT or ABSENT) with `symbol`, or ABSENT."""
    return index.slots[find_slot(index, parent, symbol)]


@kernel
def count_visible(trie: Trie) -> tuple[int, int]:
    """Return the number of visible patterns, and their total length."""
    pattern_count = symbol_count = 0
    for node in range(len(trie.lengths)):
        pattern_count += trie.counts[node] != 0
        symbol_count += trie.lengths[node] * (trie.counts[node] != 0)
    return pattern_count, symbol_count


@kernel
def compute_parents(trie: Trie) -> Indices:
    """Return each node's parent, or ROOT."""
    parents = np.empty(len(trie.lengths), np.int64)
    path = np.full(get_max_length(trie) + 1, ROOT, np.int64)
    for node, length in enumerate(trie.lengths):
        parents[node] = path[length - 1]
        path[length] = node
    return parents


@kernel
def compute_subtree_ends(trie: Trie) -> Indices:
    """Return the index after each node's last descendant.

    The children of node n are `n + 1`, `ends[n + 1]` and so on, below `ends[n]`.
    """
    node_count = len(trie.lengths)
    ends = np.empty(node_count, np.int64)
    for node in range(node_count - 1, -1, -1):
        end = node + 1
        while end < node_count and trie.lengths[end] > trie.lengths[node]:
            end = ends[end]
        ends[node] = end
    return ends


@kernel
def build_trie_index(parents: Indices, symbols: Symbols) -> TrieIndex:
    """Index nodes whose (parent, symbol) pairs are distinct."""
    index = TrieIndex(parents, symbols, np.full(choose_table_size(len(parents)), ABSENT, np.int64))
    for node in range(len(parents)):
        index.slots[find_slot(index, parents[node], symbols[node])] = node
    return index


@kernel
def materialize_strings(parents: Indices, trie: Trie, nodes: Indices) -> SymbolStrings:
    """Return the complete patterns of `nodes`, given `parents` from `compute_parents`."""
    offsets = np.zeros(len(nodes) + 1, np.int64)
    for row, node in enumerate(nodes):
        offsets[row + 1] = offsets[row] + trie.lengths[node]
    symbols = np.empty(offsets[-1], np.int64)
    for row, node in enumerate(nodes):
        for i in range(offsets[row + 1] - 1, offsets[row] - 1, -1):
            symbols[unsigned(i)] = trie.symbols[unsigned(node)]
            node = parents[unsigned(node)]
    return SymbolStrings(offsets, symbols)


@kernel
def find_nodes(index: TrieIndex, patterns: SymbolStrings) -> Indices:
    """Return the node of each pattern, or ABSENT."""
    nodes = np.empty(len(patterns.offsets) - 1, np.int64)
    for row in range(len(nodes)):
        node = ROOT
        for i in range(patterns.offsets[row], patterns.offsets[row + 1]):
            node = find_child(index, node, patterns.symbols[i])
            if node == ABSENT:
                break
        nodes[row] = node
    return nodes
