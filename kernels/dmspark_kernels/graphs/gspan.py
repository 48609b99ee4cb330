"""The lines of gSpan text, as dictionary-encoded words."""

from typing import NamedTuple

import numpy as np

from dmspark_kernels.arrays import Codes, Indices, Offsets
from dmspark_kernels.jit import kernel

#: The kinds of line, by their first word.
OTHER_LINE, GRAPH_LINE, NODE_LINE, EDGE_LINE = range(4)
OK, UNKNOWN_LINE, NO_GRAPH, BAD_NODE, BAD_EDGE, DUPLICATE_NODE, UNDECLARED_NODE = range(7)


class GspanGraphs(NamedTuple):
    """Graph g starts at row `rows[g]`, and has the edges in `range(offsets[g], offsets[g + 1])`.

    Labels are word codes, or -1 if absent. `sources` and `targets` index `node_labels`.
    """

    rows: Indices
    offsets: Offsets
    node_labels: Codes
    sources: Indices
    targets: Indices
    edge_labels: Codes


@kernel
def parse_gspan_rows(
    offsets: Offsets, words: Codes, line_kinds: Codes, end_word: int
) -> tuple[GspanGraphs, int, int]:
    """Return the graphs, a status, and the row of an error.

    `line_kinds` is indexed by word code. A line `t # end_word` ends a graph and starts none.
    """
    row_count = len(offsets) - 1
    rows, edge_offsets = np.empty(row_count, np.int64), np.empty(row_count + 1, np.int64)
    sources, targets = np.empty(row_count, np.int64), np.empty(row_count, np.int64)
    node_labels, edge_labels = np.empty(row_count, np.int32), np.empty(row_count, np.int32)
    node_by_word = np.full(len(line_kinds), -1, np.int64)
    graph_count = node_count = edge_count = first_node = error_row = 0
    status, is_open = OK, False
    for row in range(row_count):
        start, size = offsets[row], offsets[row + 1] - offsets[row]
        kind = line_kinds[words[start]] if words[start] >= 0 else OTHER_LINE
        if kind == GRAPH_LINE:
            is_open = not (size == 3 and words[start + 2] == end_word)
            rows[graph_count], edge_offsets[graph_count], first_node = row, edge_count, node_count
            graph_count += is_open
        elif kind == OTHER_LINE:
            status = UNKNOWN_LINE
        elif not is_open:
            status = NO_GRAPH
        elif kind == NODE_LINE:
            if size != 3:
                status = BAD_NODE
            elif node_by_word[words[start + 1]] >= first_node:
                status = DUPLICATE_NODE
            else:
                node_by_word[words[start + 1]] = node_count
                node_labels[node_count] = words[start + 2]
                node_count += 1
        elif not 3 <= size <= 4:
            status = BAD_EDGE
        else:
            source, target = node_by_word[words[start + 1]], node_by_word[words[start + 2]]
            status = UNDECLARED_NODE if min(source, target) < first_node else OK
            sources[edge_count], targets[edge_count] = source, target
            edge_labels[edge_count] = words[start + 3] if size == 4 else -1
            edge_count += 1
        if status != OK:
            error_row = row
            break
    edge_offsets[graph_count] = edge_count
    graphs = GspanGraphs(
        rows[:graph_count],
        edge_offsets[: graph_count + 1].copy(),
        node_labels[:node_count],
        sources[:edge_count],
        targets[:edge_count],
        edge_labels[:edge_count],
    )
    return graphs, status, error_row
