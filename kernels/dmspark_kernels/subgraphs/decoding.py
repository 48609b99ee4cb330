"""Conversion between DFS codes and the node and edge lists of a result."""

from typing import NamedTuple

import numpy as np

from dmspark_kernels.arrays import Codes, Flags, Indices, Lengths, Offsets, Symbols
from dmspark_kernels.bits import unsigned
from dmspark_kernels.jit import kernel
from dmspark_kernels.subgraphs.codes import NEW_NODE, make_arc_symbol, unpack_symbol
from dmspark_kernels.trie import Trie, get_max_length


class GraphSteps(NamedTuple):
    """What each trie node adds to its parent's pattern: one edge, and up to two nodes.

    `sources` and `targets` index the pattern's nodes, of which there are then `node_counts`.
    `arc_types` is the type of the arc that the node's symbol has.
    """

    sources: Codes
    targets: Codes
    node_counts: Lengths
    arc_types: Codes


@kernel
def list_steps(patterns: Trie, is_loop: Flags, directed: bool) -> GraphSteps:
    """Resolve the positions of each symbol. An undirected edge starts at its lower index."""
    size, max_length = len(patterns.lengths), get_max_length(patterns)
    steps = GraphSteps(
        np.empty(size, np.int32),
        np.empty(size, np.int32),
        np.empty(size, np.int32),
        np.empty(size, np.int32),
    )
    # By length: the numbers of positions and of nodes. By position: the node's index.
    position_counts, node_counts = (
        np.ones(max_length + 1, np.int32),
        np.ones(max_length + 1, np.int32),
    )
    indices = np.zeros(max_length + 1, np.int32)
    for node, length in enumerate(patterns.lengths):
        source, target, arc_type = unpack_symbol(patterns.symbols[node])
        position_count, node_count = position_counts[length - 1], node_counts[length - 1]
        if target == NEW_NODE:
            target = position_count
            indices[target] = indices[source] if is_loop[arc_type >> 1] else node_count
            position_count, node_count = position_count + 1, node_count + 1 - is_loop[arc_type >> 1]
        position_counts[length], node_counts[length] = position_count, node_count
        source, target = indices[source], indices[target]
        if arc_type & 1 if directed else source > target:
            source, target = target, source
        steps.sources[node], steps.targets[node] = source, target
        steps.node_counts[node], steps.arc_types[node] = node_count, arc_type
    return steps


@kernel
def materialize_edges(patterns: Trie, values: Codes, out: Codes) -> None:
    """Write the `values` of the trie nodes on the path to each visible node."""
    path, size = np.empty(get_max_length(patterns), np.int32), 0
    for node, length in enumerate(patterns.lengths):
        path[unsigned(length - 1)] = values[node]
        if patterns.counts[node]:
            for index in range(unsigned(length)):
                out[unsigned(size) + index] = path[index]
            size += length


@kernel
def materialize_nodes(
    patterns: Trie, steps: GraphSteps, source_labels: Codes, target_labels: Codes, out: Codes
) -> None:
    """Write the node labels of each visible pattern, given those of each arc type's endpoints."""
    max_length = get_max_length(patterns)
    path, node_counts = np.empty(max_length + 2, np.int32), np.ones(max_length + 1, np.int32)
    size = 0
    for node, length in enumerate(patterns.lengths):
        if length == 1:
            path[0] = source_labels[steps.arc_types[node]]
        path[node_counts[length - 1]] = target_labels[steps.arc_types[node]]
        node_count = node_counts[length] = steps.node_counts[node]
        if patterns.counts[node]:
            for index in range(unsigned(node_count)):
                out[unsigned(size) + index] = path[index]
            size += node_count


@kernel
def encode_patterns(
    offsets: Offsets, sources: Indices, targets: Indices, codes: Codes, reverses: Codes
) -> Symbols:
    """Invert the decoding, given each edge's endpoints in the orientation of its edge type.

    Each edge of a pattern after the first must touch an earlier one.
    """
    symbols = np.empty(len(codes), np.int64)
    for row in range(len(offsets) - 1):
        positions = np.full(offsets[row + 1] - offsets[row] + 1, NEW_NODE, np.int64)
        positions[sources[offsets[row]]], position_count = 0, 1
        for edge in range(offsets[row], offsets[row + 1]):
            source, target, arc_type = sources[edge], targets[edge], 2 * codes[edge]
            if positions[source] == NEW_NODE or positions[target] > positions[source]:
                source, target, arc_type = target, source, reverses[arc_type]
            position = NEW_NODE if source == target else positions[target]
            symbols[edge] = make_arc_symbol(positions[source], position, arc_type)
            if positions[target] == NEW_NODE:
                positions[target] = position_count
            position_count += position == NEW_NODE
    return symbols
