"""A pattern as a graph that grows and shrinks by its last edge."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dmspark_kernels.arrays import Codes, Symbols
from dmspark_kernels.bits import unsigned
from dmspark_kernels.jit import inlined, kernel
from dmspark_kernels.subgraphs.codes import (
    NEW_NODE,
    make_backward_key,
    make_forward_key,
    unpack_symbol,
)

#: `first_arc` heads a linked list, or is -1. `arc` is the forward arc that discovered the node.
#: `position` is the node's position in the current traversal, or -1.
NODE_DTYPE = np.dtype([(name, np.int32) for name in ("first_arc", "arc", "position", "degree")])
#: Edge e has the arcs 2e and 2e + 1.
ARC_DTYPE = np.dtype([(name, np.int32) for name in ("next", "target", "type", "is_used")])
#: One edge of a code. `arc` is the arc that the current traversal takes for it.
STEP_DTYPE = np.dtype([("key", np.int64), ("arc", np.int64)])
#: The node at a position of the current traversal, and the position from which it was discovered.
VISIT_DTYPE = np.dtype([("node", np.int32), ("parent", np.int32)])


class PatternGraph(NamedTuple):
    """Adjacency lists, the code in `steps`, and the state of a traversal."""

    nodes: NDArray[Any]
    arcs: NDArray[Any]
    steps: NDArray[Any]
    visits: NDArray[Any]


@kernel
def allocate_pattern(max_edge_count: int) -> PatternGraph:
    """Allocate a pattern that has only the node 0."""
    size = max_edge_count + 2
    pattern = PatternGraph(
        np.empty(size, NODE_DTYPE),
        np.empty(2 * size, ARC_DTYPE),
        np.empty(size, STEP_DTYPE),
        np.empty(size, VISIT_DTYPE),
    )
    reset_node(pattern, 0, -1)
    return pattern


@inlined
def reset_node(pattern: PatternGraph, node: int, discovering_arc: int) -> None:
    """Make `node` isolated and unvisited."""
    entry = pattern.nodes[unsigned(node)]
    entry["first_arc"], entry["arc"], entry["position"] = -1, discovering_arc, -1
    entry["degree"] = 0


@inlined
def _link_arc(pattern: PatternGraph, index: int, source: int, target: int, arc_type: int) -> None:
    arc, node = pattern.arcs[unsigned(index)], pattern.nodes[unsigned(source)]
    arc["next"], arc["target"], arc["type"] = node["first_arc"], target, arc_type
    arc["is_used"], node["first_arc"] = 0, index
    node["degree"] += 1


@inlined
def link_edge(
    pattern: PatternGraph, reverses: Codes, edge: int, source: int, target: int, arc_type: int
) -> None:
    """Add the edge with index `edge` between two existing nodes."""
    _link_arc(pattern, 2 * edge, source, target, arc_type)
    _link_arc(pattern, 2 * edge + 1, target, source, reverses[unsigned(arc_type)])


@inlined
def push_edge(
    pattern: PatternGraph, reverses: Codes, edge: int, node_count: int, symbol: int
) -> int:
    """Append `symbol` to a pattern of `edge` edges, and return the new node count."""
    source, target, arc_type = unpack_symbol(symbol)
    if target == NEW_NODE:
        pattern.steps[unsigned(edge)]["key"] = make_forward_key(source, arc_type)
        reset_node(pattern, node_count, 2 * edge)
        target, node_count = node_count, node_count + 1
    else:
        pattern.steps[unsigned(edge)]["key"] = make_backward_key(target, arc_type)
    link_edge(pattern, reverses, edge, source, target, arc_type)
    return node_count


@inlined
def pop_edge(pattern: PatternGraph, edge: int) -> None:
    """Remove the last edge, whose index is `edge`."""
    for arc in range(2 * edge, 2 * edge + 2):
        node = pattern.nodes[unsigned(get_arc_source(pattern, arc))]
        node["first_arc"] = pattern.arcs[unsigned(arc)]["next"]
        node["degree"] -= 1


@inlined
def load_pattern(pattern: PatternGraph, reverses: Codes, symbols: Symbols) -> int:
    """Replace the pattern by that of `symbols`, and return its node count."""
    reset_node(pattern, 0, -1)
    node_count = 1
    for edge in range(len(symbols)):
        node_count = push_edge(pattern, reverses, edge, node_count, symbols[edge])
    return node_count


@inlined
def get_arc_source(pattern: PatternGraph, arc: int) -> int:
    return pattern.arcs[unsigned(arc ^ 1)]["target"]


@inlined
def has_arc(pattern: PatternGraph, source: int, target: int, arc_type: int) -> bool:
    index = pattern.nodes[unsigned(source)]["first_arc"]
    while index >= 0:
        arc = pattern.arcs[unsigned(index)]
        if arc["target"] == target and arc["type"] == arc_type:
            return True
        index = arc["next"]
    return False


@inlined
def list_min_types(pattern: PatternGraph, node_count: int, min_types: Codes) -> None:
    """Write the smallest type of a forward arc that a minimum code can add at each position.

    A position that is not on the rightmost path gets the largest integer.
    """
    for position in range(node_count):
        min_types[position] = 0x7FFFFFFF
    position = node_count - 1
    min_types[position] = pattern.arcs[0]["type"]
    while position:
        arc = pattern.nodes[position]["arc"]
        position = get_arc_source(pattern, arc)
        min_types[position] = pattern.arcs[arc]["type"]
