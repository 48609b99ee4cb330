"""Counting and matching of a trie of codes, by one backtracking search of each graph.

Candidates with a common prefix share its embeddings. A branch of the trie is abandoned once the
graph is known to contain all its candidates. The codes need not be minimal.
"""

from typing import NamedTuple

import numpy as np

from dmspark_kernels.arrays import Codes, Counts, Flags, Indices, Offsets
from dmspark_kernels.bits import unsigned
from dmspark_kernels.buffers import ensure_capacity
from dmspark_kernels.jit import inlined, kernel
from dmspark_kernels.subgraphs.codes import NEW_NODE, make_arc_symbol, unpack_symbol
from dmspark_kernels.subgraphs.rows import Adjacency, unpack_arc
from dmspark_kernels.trie import ABSENT, ROOT, Trie, TrieIndex, find_child, get_max_length

#: An embedding of `node`. The arcs in `range(next_arc, end_arc)` remain at `sources[source_index]`.
FRAME_DTYPE = np.dtype(
    [(name, np.int64) for name in ("node", "node_count", "source_index", "next_arc", "end_arc")]
)
#: The last row that contains a node, and the number of its children that are not complete there.
STATE_DTYPE = np.dtype([("row", np.int32), ("open_count", np.int32)])


class CodeMatcher(NamedTuple):
    """Indexed candidates.

    The children of node n start at `sources[source_offsets[n]:source_offsets[n + 1]]`.
    """

    trie_index: TrieIndex
    is_visible: Flags
    child_counts: Codes
    source_offsets: Offsets
    sources: Codes
    max_length: int


@kernel
def build_matcher(candidates: Trie, index: TrieIndex, subtree_ends: Indices) -> CodeMatcher:
    """Index a trie whose siblings ascend, so that those with one source are consecutive."""
    node_count = len(candidates.counts)
    child_counts, sources = np.zeros(node_count, np.int32), np.empty(node_count, np.int32)
    offsets = np.zeros(node_count + 1, np.int64)
    for node in range(node_count):
        child, size = node + 1, offsets[node]
        while child < subtree_ends[node]:
            source = unpack_symbol(candidates.symbols[child])[0]
            if size == offsets[node] or sources[size - 1] != source:
                sources[size] = source
                size += 1
            child_counts[node] += 1
            child = subtree_ends[child]
        offsets[node + 1] = size
    is_visible = candidates.counts != 0
    return CodeMatcher(
        index, is_visible, child_counts, offsets, sources, get_max_length(candidates)
    )


@inlined
def _complete_node(matcher: CodeMatcher, states: np.ndarray, node: int) -> None:
    """Record that the row contains the leaf `node`, and close each ancestor that is complete."""
    node = matcher.trie_index.parents[unsigned(node)]
    while node != ROOT:
        states[unsigned(node)]["open_count"] -= 1
        if states[unsigned(node)]["open_count"]:
            break
        node = matcher.trie_index.parents[unsigned(node)]


@kernel
def match_graphs(
    matcher: CodeMatcher, graphs: Adjacency, counts: Counts, report_matches: bool
) -> Indices:
    """Add each row's weight to `counts[node]` for every node that the row contains.

    With `report_matches`, return `row * len(counts) + node` for each such visible node.
    """
    states = np.empty(len(counts), STATE_DTYPE)
    for node in range(len(states)):
        states[node]["row"] = -1
    frames = np.empty(matcher.max_length + 1, FRAME_DTYPE)
    images, numbers = (
        np.empty(len(frames) + 1, np.int64),
        np.zeros(len(graphs.equivalent_nodes), np.int32),
    )
    matches, match_count = np.empty(0, np.int64), 0
    for row in range(len(graphs.weights)):
        if report_matches:
            matches = ensure_capacity(matches, match_count + len(counts))
        for root in range(graphs.node_offsets[row], graphs.node_offsets[row + 1]):
            if graphs.equivalent_nodes[root] >= 0:
                continue
            depth, frame, source = 0, frames[0], 0
            images[0], numbers[root], frame["node"], frame["node_count"] = root, 1, ROOT, 1
            frame["next_arc"], frame["end_arc"] = graphs.arc_offsets[root : root + 2]
            while True:
                frame = frames[unsigned(depth)]
                parent, node_count = frame["node"], frame["node_count"]
                is_open = depth == 0 or states[unsigned(parent)]["open_count"] > 0
                if frame["next_arc"] == frame["end_arc"] or not is_open:
                    if depth == 0:
                        break
                    frame["source_index"] += 1
                    if is_open and frame["source_index"] < matcher.source_offsets[parent + 1]:
                        image = images[unsigned(matcher.sources[unsigned(frame["source_index"])])]
                        frame["next_arc"] = graphs.arc_offsets[unsigned(image)]
                        frame["end_arc"] = graphs.arc_offsets[unsigned(image + 1)]
                    else:
                        depth -= 1
                        if node_count > frames[unsigned(depth)]["node_count"]:
                            numbers[unsigned(images[unsigned(node_count - 1)])] = 0
                    continue
                source = matcher.sources[unsigned(frame["source_index"])] if depth else 0
                arc_type, image = unpack_arc(graphs.arcs[unsigned(frame["next_arc"])])
                frame["next_arc"] += 1
                target, equivalent_node = (
                    numbers[unsigned(image)] - 1,
                    graphs.equivalent_nodes[unsigned(image)],
                )
                if (
                    target == NEW_NODE
                    and equivalent_node >= 0
                    and not numbers[unsigned(equivalent_node)]
                ):
                    continue
                node = find_child(
                    matcher.trie_index, parent, make_arc_symbol(source, target, arc_type)
                )
                if node == ABSENT:
                    continue
                state = states[unsigned(node)]
                if state["row"] != row:
                    state["row"], state["open_count"] = row, matcher.child_counts[unsigned(node)]
                    counts[unsigned(node)] += graphs.weights[row]
                    if report_matches and matcher.is_visible[node]:
                        matches[match_count] = row * len(counts) + node
                        match_count += 1
                    if not state["open_count"]:
                        _complete_node(matcher, states, node)
                if state["open_count"]:
                    if target == NEW_NODE:
                        images[unsigned(node_count)] = image
                        node_count += 1
                        numbers[unsigned(image)] = node_count
                    depth += 1
                    frame = frames[unsigned(depth)]
                    frame["node"], frame["node_count"] = node, node_count
                    frame["source_index"] = matcher.source_offsets[unsigned(node)] - 1
                    frame["next_arc"] = frame["end_arc"] = 0
            numbers[root] = 0
    return matches[:match_count].copy()
