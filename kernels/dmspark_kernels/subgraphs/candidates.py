"""Candidate generation for subgraphs, and the sub-patterns that are one edge shorter."""

import numpy as np

from dmspark_kernels.arrays import Codes, Indices, Symbols
from dmspark_kernels.buffers import ensure_capacity
from dmspark_kernels.jit import inlined, kernel
from dmspark_kernels.subgraphs.canonical import is_min_code, write_min_code
from dmspark_kernels.subgraphs.codes import (
    NEW_NODE,
    ArcTypes,
    get_target_label,
    make_arc_symbol,
    make_backward_key,
)
from dmspark_kernels.subgraphs.pattern import (
    PatternGraph,
    allocate_pattern,
    get_arc_source,
    has_arc,
    link_edge,
    list_min_types,
    load_pattern,
    pop_edge,
    push_edge,
    reset_node,
)
from dmspark_kernels.trie import ABSENT, ROOT, SymbolStrings, TrieIndex, find_child


@inlined
def _get_max_length(patterns: SymbolStrings) -> int:
    max_length = 0
    for row in range(len(patterns.offsets) - 1):
        max_length = max(max_length, patterns.offsets[row + 1] - patterns.offsets[row])
    return max_length


@kernel
def _write_subpattern(
    pattern: PatternGraph, reverses: Codes, deleted_edge: int, scratch: PatternGraph, out: Symbols
) -> bool:
    """Write the minimum code of `pattern` without one edge; False if that disconnects it.

    `pattern` has `len(out) + 1` edges.
    """
    for node in range(len(out) + 2):
        reset_node(scratch, node, -1)
    for edge in range(len(out)):
        arc = 2 * (edge + (edge >= deleted_edge))
        target, arc_type = pattern.arcs[arc]["target"], pattern.arcs[arc]["type"]
        link_edge(scratch, reverses, edge, get_arc_source(pattern, arc), target, arc_type)
    return write_min_code(scratch, len(out), out)


@kernel
def delete_edges(patterns: SymbolStrings, reverses: Codes) -> tuple[SymbolStrings, Indices]:
    """Return the connected sub-patterns that are one edge shorter, and the pattern of each."""
    max_length = _get_max_length(patterns)
    pattern, scratch = allocate_pattern(max_length), allocate_pattern(max_length)
    offsets = np.zeros(len(patterns.symbols) + 1, np.int64)
    symbols = np.empty(len(patterns.symbols), np.int64)
    rows = np.empty(len(patterns.symbols), np.int64)
    size = 0
    for row in range(len(patterns.offsets) - 1):
        code = patterns.symbols[patterns.offsets[row] : patterns.offsets[row + 1]]
        load_pattern(pattern, reverses, code)
        for edge in range(len(code) if len(code) > 1 else 0):
            end = offsets[size] + len(code) - 1
            symbols = ensure_capacity(symbols, end)
            if _write_subpattern(pattern, reverses, edge, scratch, symbols[offsets[size] : end]):
                offsets[size + 1], rows[size] = end, row
                size += 1
    return SymbolStrings(offsets[: size + 1], symbols[: offsets[size]]), rows[:size]


@inlined
def _is_in_trie(index: TrieIndex, code: Symbols) -> bool:
    node = ROOT
    for symbol in code:
        node = find_child(index, node, symbol)
    return node != ABSENT


@inlined
def _get_node_label(pattern: PatternGraph, types: ArcTypes, position: int) -> int:
    return types.source_labels[pattern.arcs[pattern.nodes[position]["first_arc"]]["type"]]


@kernel
def _list_rightmost_arcs(
    pattern: PatternGraph, types: ArcTypes, edge_count: int, node_count: int
) -> Symbols:
    """Return the arcs whose labels fit the rightmost path, and that follow the code's last edge."""
    min_types = np.empty(node_count, np.int32)
    list_min_types(pattern, node_count, min_types)
    last, symbols, size = node_count - 1, np.empty(64, np.int64), 0
    for position in range(node_count):
        label = _get_node_label(pattern, types, position)
        for arc_type in types.by_label[types.offsets[label] : types.offsets[label + 1]]:
            if arc_type < min_types[position]:
                continue
            symbols = ensure_capacity(symbols, size + 2)
            symbols[size] = make_arc_symbol(position, NEW_NODE, arc_type)
            size += 1
            reverse = types.reverses[arc_type]
            if (
                position != last
                and not types.is_loop[arc_type >> 1]
                and get_target_label(types, arc_type) == _get_node_label(pattern, types, last)
                and not has_arc(pattern, last, position, reverse)
                and (
                    pattern.nodes[last]["arc"] == 2 * (edge_count - 1)
                    or make_backward_key(position, reverse) > pattern.steps[edge_count - 1]["key"]
                )
            ):
                symbols[size] = make_arc_symbol(last, position, reverse)
                size += 1
    return symbols[:size]


@kernel
def extend_patterns(
    patterns: SymbolStrings, frequent: TrieIndex, types: ArcTypes
) -> tuple[Indices, Symbols]:
    """Return the `(pattern index, symbol)` of each minimum code whose sub-patterns are frequent."""
    max_length = _get_max_length(patterns) + 1
    pattern, scratch = allocate_pattern(max_length), allocate_pattern(max_length)
    subpattern = np.empty(max_length, np.int64)
    rows, symbols, size = np.empty(64, np.int64), np.empty(64, np.int64), 0
    for row in range(len(patterns.offsets) - 1):
        code = patterns.symbols[patterns.offsets[row] : patterns.offsets[row + 1]]
        length, node_count = len(code), load_pattern(pattern, types.reverses, code)
        for symbol in _list_rightmost_arcs(pattern, types, length, node_count):
            push_edge(pattern, types.reverses, length, node_count, symbol)
            is_candidate = is_min_code(pattern, length + 1)
            for edge in range(length - 1, -1, -1):
                if not is_candidate:
                    break
                if _write_subpattern(pattern, types.reverses, edge, scratch, subpattern[:length]):
                    is_candidate = _is_in_trie(frequent, subpattern[:length])
            pop_edge(pattern, length)
            if is_candidate:
                rows, symbols = ensure_capacity(rows, size + 1), ensure_capacity(symbols, size + 1)
                rows[size], symbols[size] = row, symbol
                size += 1
    return rows[:size].copy(), symbols[:size].copy()
