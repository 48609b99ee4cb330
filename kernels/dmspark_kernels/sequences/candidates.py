"""Sub-patterns and candidate extensions of sequential patterns."""

import numpy as np

from dmspark_kernels.arrays import Indices, Symbols
from dmspark_kernels.jit import inlined, kernel
from dmspark_kernels.trie import (
    ABSENT,
    NEXT_MARK,
    ROOT,
    SymbolStrings,
    TrieIndex,
    find_child,
    get_code,
    get_mark,
)


@inlined
def _is_singleton_event(pattern: Symbols, i: int) -> bool:
    """Return whether `pattern[i]` is the only label of its event."""
    event = get_mark(pattern[i])
    joins_previous = i > 0 and get_mark(pattern[i - 1]) == event
    return not joins_previous and not (i + 1 < len(pattern) and get_mark(pattern[i + 1]) == event)


@inlined
def _repeats_previous_event(pattern: Symbols, i: int) -> bool:
    """Return whether labels `i - 1` and `i` are equal singleton events, as in <(a)(a)>."""
    if i == 0 or get_code(pattern[i - 1]) != get_code(pattern[i]):
        return False
    return _is_singleton_event(pattern, i) and _is_singleton_event(pattern, i - 1)


@kernel
def delete_labels(patterns: SymbolStrings) -> tuple[SymbolStrings, Indices]:
    """Return the non-empty sub-patterns with one label deleted, and the source row of each."""
    count = size = 0
    for row in range(len(patterns.offsets) - 1):
        pattern = patterns.symbols[patterns.offsets[row] : patterns.offsets[row + 1]]
        for deleted in range(len(pattern)):
            if len(pattern) > 1 and not _repeats_previous_event(pattern, deleted):
                count, size = count + 1, size + len(pattern) - 1
    offsets, symbols = np.zeros(count + 1, np.int64), np.empty(size, np.int64)
    source_rows = np.empty(count, np.int64)
    count = size = 0
    for row in range(len(patterns.offsets) - 1):
        pattern = patterns.symbols[patterns.offsets[row] : patterns.offsets[row + 1]]
        for deleted in range(len(pattern)):
            if len(pattern) > 1 and not _repeats_previous_event(pattern, deleted):
                shift = NEXT_MARK * _is_singleton_event(pattern, deleted)
                for i in range(len(pattern) - 1):
                    symbols[size + i] = pattern[i] if i < deleted else pattern[i + 1] - shift
                size += len(pattern) - 1
                source_rows[count], offsets[count + 1] = row, size
                count += 1
    return SymbolStrings(offsets, symbols), source_rows


@inlined
def _find_without(index: TrieIndex, pattern: Symbols, deleted: int) -> int:
    """Return the node of `pattern` with label `deleted` removed, or ABSENT."""
    node, shift = ROOT, NEXT_MARK * _is_singleton_event(pattern, deleted)
    for i in range(len(pattern)):
        if i != deleted and node != ABSENT:
            node = find_child(index, node, pattern[i] - shift * (i > deleted))
    return node


@inlined
def _is_supported(
    index: TrieIndex, candidate: Symbols, subpattern_nodes: Indices, has_max_gap: bool
) -> bool:
    """Return whether every deletion of an inner label leaves `candidate` frequent.

    `subpattern_nodes[i]` is the node of `candidate[:-1]` without label i. Under a maximum gap,
    deleting an entire inner event may lower the count, so those deletions are not tested.
    """
    for deleted in range(len(candidate) - 2, 0, -1):
        is_singleton = _is_singleton_event(candidate, deleted)
        if (is_singleton and has_max_gap) or _repeats_previous_event(candidate, deleted):
            continue
        if (
            find_child(index, subpattern_nodes[deleted], candidate[-1] - NEXT_MARK * is_singleton)
            == ABSENT
        ):
            return False
    return True


@kernel
def join_candidates(
    index: TrieIndex, subtree_ends: Indices, patterns: SymbolStrings, has_max_gap: bool
) -> Indices:
    """Generate GSP's candidates, as a flat array of (pattern row, symbol) pairs.

    A pattern takes each extension that is frequent for the pattern without its first label.
    """
    row_count = len(patterns.offsets) - 1
    suffixes = np.empty(row_count, np.int64)
    max_candidates = max_length = 0
    for row in range(row_count):
        pattern = patterns.symbols[patterns.offsets[row] : patterns.offsets[row + 1]]
        suffix = suffixes[row] = _find_without(index, pattern, 0)
        max_length = max(max_length, len(pattern))
        node = suffix + 1
        while suffix != ABSENT and node < subtree_ends[suffix]:
            max_candidates, node = max_candidates + 1, subtree_ends[node]

    result, size = np.empty(2 * max_candidates, np.int64), 0
    candidate, subpattern_nodes = np.empty(max_length + 1, np.int64), np.empty(max_length, np.int64)
    for row in range(row_count):
        suffix = suffixes[row]
        if suffix == ABSENT or subtree_ends[suffix] == suffix + 1:
            continue
        pattern = patterns.symbols[patterns.offsets[row] : patterns.offsets[row + 1]]
        for i in range(len(pattern)):
            candidate[i] = pattern[i]
            is_repeat = _repeats_previous_event(pattern, i)
            subpattern_nodes[i] = (
                subpattern_nodes[i - 1] if is_repeat else _find_without(index, pattern, i)
            )
        node = suffix + 1
        while node < subtree_ends[suffix]:
            shift = NEXT_MARK * _is_singleton_event(pattern, 0)
            symbol = candidate[len(pattern)] = index.symbols[node] + shift
            if _is_supported(index, candidate[: len(pattern) + 1], subpattern_nodes, has_max_gap):
                result[size], result[size + 1] = row, symbol
                size += 2
            node = subtree_ends[node]
    return result[:size]
