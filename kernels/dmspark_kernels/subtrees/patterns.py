"""Sub-patterns, candidate extensions and decoding of tree patterns."""

import numpy as np

from dmspark_kernels.arrays import Codes, Indices, Lengths, Offsets, Symbols
from dmspark_kernels.bits import unsigned
from dmspark_kernels.jit import inlined, kernel
from dmspark_kernels.trie import (
    ABSENT,
    NEXT_MARK,
    ROOT,
    SymbolStrings,
    Trie,
    TrieIndex,
    find_child,
    get_code,
    get_mark,
    get_max_length,
)


@inlined
def _find_ends(pattern: Symbols, ends: Indices) -> None:
    """Write the position after each node's last descendant to `ends`."""
    for node in range(len(pattern) - 1, -1, -1):
        end = node + 1
        while end < len(pattern) and get_mark(pattern[unsigned(end)]) > get_mark(
            pattern[unsigned(node)]
        ):
            end = ends[unsigned(end)]
        ends[unsigned(node)] = end


@inlined
def _is_deletable(pattern: Symbols, ends: Indices, node: int, induced: bool) -> bool:
    """Return whether deleting `node` gives a sub-pattern that deleting `node - 1` does not."""
    if node == 0:
        return len(pattern) > 1 and ends[1] == len(pattern)
    is_leaf = ends[node] == node + 1
    if is_leaf and pattern[node - 1] == pattern[node]:
        return False
    if induced:
        return is_leaf
    return pattern[node - 1] + NEXT_MARK != pattern[node] or ends[node - 1] != ends[node]


@inlined
def _get_symbol_without(pattern: Symbols, node: int, end: int, position: int) -> int:
    """Return symbol `position` of `pattern` without `node`, whose subtree ends at `end`.

    The descendants of `node` move up one level.
    """
    if position < node:
        return pattern[unsigned(position)]
    return pattern[unsigned(position + 1)] - (NEXT_MARK if position + 1 < end else 0)


@kernel
def delete_nodes(patterns: SymbolStrings, induced: bool) -> tuple[SymbolStrings, Indices]:
    """Return the sub-patterns with one node deleted, and the source row of each."""
    starts, symbol_count = patterns.offsets, len(patterns.symbols)
    ends, source_rows = np.empty(symbol_count, np.int64), np.empty(symbol_count, np.int64)
    deleted_nodes, offsets = np.empty(symbol_count, np.int64), np.zeros(symbol_count + 1, np.int64)
    result_count = 0
    for row in range(len(starts) - 1):
        pattern = patterns.symbols[starts[row] : starts[row + 1]]
        _find_ends(pattern, ends[starts[row] :])
        for node in range(len(pattern)):
            if _is_deletable(pattern, ends[starts[row] :], node, induced):
                source_rows[result_count], deleted_nodes[result_count] = row, node
                offsets[result_count + 1] = offsets[result_count] + len(pattern) - 1
                result_count += 1
    symbols = np.empty(offsets[result_count], np.int64)
    for i in range(result_count):
        pattern = patterns.symbols[starts[source_rows[i]] : starts[source_rows[i] + 1]]
        node, end = deleted_nodes[i], ends[starts[source_rows[i]] + deleted_nodes[i]]
        for position in range(len(pattern) - 1):
            symbols[unsigned(offsets[i] + position)] = _get_symbol_without(
                pattern, node, end, position
            )
    return SymbolStrings(offsets[: result_count + 1], symbols), source_rows[:result_count]


@inlined
def _are_subpatterns_frequent(
    index: TrieIndex, pattern: Symbols, path: Indices, ends: Indices, induced: bool
) -> bool:
    """Return whether `index` has every sub-pattern. `path[n]` is the node of `pattern[:n]`."""
    _find_ends(pattern, ends)
    for node in range(len(pattern) - 2, -1, -1):
        if _is_deletable(pattern, ends, node, induced):
            trie_node = path[node]
            for position in range(node, len(pattern) - 1):
                trie_node = find_child(
                    index, trie_node, _get_symbol_without(pattern, node, ends[node], position)
                )
                if trie_node == ABSENT:
                    return False
    return True


@kernel
def extend_rightmost(
    frequent: Trie, index: TrieIndex, subtree_ends: Indices, nodes: Indices, induced: bool
) -> tuple[Indices, Symbols]:
    """Return `(parents, symbols)` of the rightmost extensions whose sub-patterns are all frequent.

    A new node that is not deeper than the last one also extends the pattern's prefix, so it is a
    sibling in the trie. A child of the last node comes from the children of that label's one-node
    pattern if `induced`, and from a sibling, one level deeper, otherwise.
    """
    pattern = np.empty(get_max_length(frequent) + 1, np.int64)
    path = np.full(len(pattern), ROOT, np.int64)
    pattern_ends = np.empty(len(pattern), np.int64)
    parents, symbols = [0][:0], [0][:0]
    for node in nodes:
        length, ancestor = frequent.lengths[node], node
        for i in range(length, 0, -1):
            path[i], pattern[i - 1] = ancestor, frequent.symbols[ancestor]
            ancestor = index.parents[ancestor]
        depth = get_mark(pattern[length - 1])
        for is_child in (False, True):
            source_node, shift = path[length - 1], 0
            if is_child and induced:
                source_node, shift = find_child(index, ROOT, get_code(pattern[length - 1])), depth
            elif is_child:
                shift = 1
            source_child = source_node + 1
            while source_node >= 0 and source_child < subtree_ends[source_node]:
                symbol = frequent.symbols[source_child] + shift * NEXT_MARK
                if get_mark(symbol) == depth + 1 if is_child else get_mark(symbol) <= depth:
                    pattern[length] = symbol
                    if _are_subpatterns_frequent(
                        index, pattern[: length + 1], path, pattern_ends, induced
                    ):
                        parents.append(node)
                        symbols.append(symbol)
                source_child = subtree_ends[source_child]
    return np.array(parents), np.array(symbols)


@kernel
def materialize_trees(patterns: Trie) -> tuple[Offsets, Codes, Lengths]:
    """Return the visible patterns in CSR layout, as `(offsets, codes, depths)`."""
    offsets = np.zeros(len(patterns.counts) + 1, np.int64)
    row_count = 0
    for node, count in enumerate(patterns.counts):
        if count:
            offsets[row_count + 1] = offsets[row_count] + patterns.lengths[node]
            row_count += 1
    codes, depths = np.empty(offsets[row_count], np.int32), np.empty(offsets[row_count], np.int32)
    path = np.empty(get_max_length(patterns), np.int64)
    start = 0
    for node, length in enumerate(patterns.lengths):
        path[length - 1] = patterns.symbols[node]
        if patterns.counts[node]:
            for i in range(unsigned(length)):
                codes[unsigned(start) + i] = get_code(path[i])
                depths[unsigned(start) + i] = get_mark(path[i])
            start += length
    return offsets[: row_count + 1], codes, depths
