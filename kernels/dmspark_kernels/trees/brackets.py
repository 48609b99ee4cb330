"""Bracket notation: A(B(C), D)."""

from typing import NamedTuple

import numpy as np

from dmspark_kernels.arrays import Bytes, Indices, Marks, Offsets
from dmspark_kernels.jit import inlined, kernel

OK, NO_LABEL, NO_COMMA, UNMATCHED_CLOSE, UNCLOSED_NODE, SECOND_ROOT, UNCLOSED_QUOTE = range(7)
OPEN, CLOSE, COMMA, QUOTE, BACKSLASH, SPACE = b'(),"\\ '
#: The byte that each byte denotes after a backslash.
UNESCAPED = np.frombuffer(bytes.maketrans(b"nrt", b"\n\r\t"), np.uint8)


class ParsedTrees(NamedTuple):
    """Trees in CSR layout: tree i has the nodes `node_offsets[i]` to `node_offsets[i + 1]`.

    The label of node n is `label_data[label_offsets[n]:label_offsets[n + 1]]`.
    """

    node_offsets: Offsets
    line_indices: Indices
    label_offsets: Offsets
    label_data: Bytes
    depths: Marks


@inlined
def _skip_spaces(text: Bytes, i: int, end: int) -> int:
    while i < end and text[i] <= SPACE:
        i += 1
    return i


@inlined
def _copy_bare_label(text: Bytes, i: int, end: int, out: Bytes, size: int) -> tuple[int, int]:
    """Copy a label without trailing spaces, and return its end in `text` and in `out`."""
    trimmed_size = size
    while i < end and text[i] != OPEN and text[i] != CLOSE and text[i] != COMMA:
        out[size] = text[i]
        size += 1
        trimmed_size = size if text[i] > SPACE else trimmed_size
        i += 1
    return i, trimmed_size


@inlined
def _copy_quoted_label(text: Bytes, i: int, end: int, out: Bytes, size: int) -> tuple[int, int]:
    """Copy and unescape a label, and return the index of its closing quote and its end in `out`."""
    while i < end and text[i] != QUOTE:
        byte = text[i]
        if byte == BACKSLASH and i + 1 < end:
            i += 1
            byte = UNESCAPED[text[i]]
        out[size] = byte
        i, size = i + 1, size + 1
    return i, size


@inlined
def _parse_tree(text: Bytes, i: int, end: int, out: ParsedTrees, row: int) -> tuple[int, int]:
    """Append the tree in `text[i:end]`, and return a status and the index where parsing stopped."""
    node, depth = out.node_offsets[row], 0
    while True:
        i, size = _skip_spaces(text, i, end), out.label_offsets[node]
        if i < end and text[i] == QUOTE:
            i, size = _copy_quoted_label(text, i + 1, end, out.label_data, size)
            if i == end:
                return UNCLOSED_QUOTE, i
            i = _skip_spaces(text, i + 1, end)
        else:
            i, size = _copy_bare_label(text, i, end, out.label_data, size)
            if size == out.label_offsets[node]:
                return (UNCLOSED_NODE if i == end else NO_LABEL), i
        out.depths[node], out.label_offsets[node + 1] = depth, size
        node += 1
        if i < end and text[i] == OPEN:
            i, depth = _skip_spaces(text, i + 1, end), depth + 1
            if i == end or text[i] != CLOSE:
                continue
        while i < end and text[i] == CLOSE:
            if depth == 0:
                return UNMATCHED_CLOSE, i
            i, depth = _skip_spaces(text, i + 1, end), depth - 1
        out.node_offsets[row + 1] = node
        if i == end:
            return (UNCLOSED_NODE if depth else OK), i
        if depth == 0 or text[i] != COMMA:
            return (NO_COMMA if depth else SECOND_ROOT), i
        i += 1


@kernel
def parse_brackets(text: Bytes, line_offsets: Offsets) -> tuple[ParsedTrees, int, int]:
    """Parse one tree per non-blank line, and return `(trees, status, error_offset)`."""
    max_nodes = len(line_offsets)
    for i in range(line_offsets[0], line_offsets[-1]):
        max_nodes += (text[i] == OPEN) + (text[i] == COMMA)
    out = ParsedTrees(
        np.zeros(len(line_offsets), np.int64),
        np.empty(len(line_offsets), np.int64),
        np.zeros(max_nodes + 1, np.int64),
        np.empty(line_offsets[-1] - line_offsets[0], np.uint8),
        np.empty(max_nodes, np.int64),
    )
    tree_count = 0
    for line in range(len(line_offsets) - 1):
        start, end = line_offsets[line], line_offsets[line + 1]
        if _skip_spaces(text, start, end) < end:
            status, stop_offset = _parse_tree(text, start, end, out, tree_count)
            if status != OK:
                return out, status, min(stop_offset, end - 1)
            out.line_indices[tree_count] = line
            tree_count += 1
    node_count = out.node_offsets[tree_count]
    trees = ParsedTrees(
        out.node_offsets[: tree_count + 1],
        out.line_indices[:tree_count],
        out.label_offsets[: node_count + 1],
        out.label_data,
        out.depths[:node_count],
    )
    return trees, OK, 0
