"""Tests for closed and maximal subgraphs, from a pattern's own embeddings.

They consider every arc of an embedding that is not in the pattern, at any position.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dmspark_kernels.arrays import Codes, Indices
from dmspark_kernels.bits import mix_bits, unsigned
from dmspark_kernels.jit import inlined
from dmspark_kernels.subgraphs.codes import NEW_NODE, make_arc_symbol, unpack_symbol
from dmspark_kernels.subgraphs.pattern import PatternGraph, has_arc, list_min_types
from dmspark_kernels.subgraphs.projection import ProjectionStacks
from dmspark_kernels.subgraphs.rows import Adjacency, unpack_arc

#: A slot of a hash table of extensions. It is empty if `count` is 0.
COUNTER_DTYPE = np.dtype([(name, np.int64) for name in ("symbol", "count", "row")])
#: The results of the tests.
NO_EXTENSION, HAS_EXTENSION, TABLE_FULL = range(3)


class ClosureWorkspace(NamedTuple):
    """Scratch arrays. Between tests, `counters` is empty and `numbers` is zero.

    `images[p]` is the node at position p of the loaded embedding, and `numbers[n]` is the position
    of node n plus 1. `bridge_parents` is from `find_bridges`.
    """

    images: Codes
    numbers: Codes
    min_types: Codes
    counters: NDArray[Any]
    entries: Indices
    bridge_parents: Codes


def allocate_closure_workspace(
    capacity: int, max_edge_count: int, bridge_parents: Codes
) -> ClosureWorkspace:
    """Allocate a workspace for at least `capacity` distinct extensions of one pattern."""
    slot_count = 2 << capacity.bit_length()
    return ClosureWorkspace(
        np.empty(max_edge_count + 2, np.int32),
        np.zeros(len(bridge_parents), np.int32),
        np.empty(max_edge_count + 2, np.int32),
        np.zeros(slot_count, COUNTER_DTYPE),
        np.empty(slot_count // 2, np.int64),
        bridge_parents,
    )


@inlined
def _load_embedding(
    stacks: ProjectionStacks, workspace: ClosureWorkspace, embedding: int, node_count: int
) -> None:
    for position in range(node_count - 1, -1, -1):
        entry = stacks.embeddings[unsigned(embedding)]
        workspace.images[unsigned(position)], embedding = entry["node"], entry["parent"]
        workspace.numbers[unsigned(entry["node"])] = position + 1


@inlined
def _unload_embedding(workspace: ClosureWorkspace, node_count: int) -> None:
    for position in range(node_count):
        workspace.numbers[unsigned(workspace.images[unsigned(position)])] = 0


@inlined
def _get_extension_symbol(
    pattern: PatternGraph, workspace: ClosureWorkspace, source: int, arc: int
) -> int:
    """Return the symbol of an arc at `source`; -1 if it is in the pattern or has a later target."""
    arc_type, node = unpack_arc(arc)
    target = workspace.numbers[unsigned(node)] - 1
    if target != NEW_NODE and (target > source or has_arc(pattern, source, target, arc_type)):
        return -1
    return make_arc_symbol(source, target, arc_type)


@inlined
def _has_protected_arc(graphs: Adjacency, workspace: ClosureWorkspace, symbol: int) -> bool:
    """Test whether the loaded embedding has `symbol` as a backward arc or across a bridge."""
    source, target, expected_type = unpack_symbol(symbol)
    node, parents = workspace.images[source], workspace.bridge_parents
    for index in range(graphs.arc_offsets[node], graphs.arc_offsets[node + 1]):
        arc_type, neighbour = unpack_arc(graphs.arcs[unsigned(index)])
        if (
            arc_type == expected_type
            and workspace.numbers[neighbour] - 1 == target
            and (target != NEW_NODE or parents[neighbour] == node or parents[node] == neighbour)
        ):
            return True
    return False


@inlined
def has_permanent_extension(
    graphs: Adjacency,
    stacks: ProjectionStacks,
    pattern: PatternGraph,
    workspace: ClosureWorkspace,
    span: tuple[int, int, int],
) -> bool:
    """Test whether every embedding has one extension that no descendant of the pattern can use.

    Neither the pattern nor a descendant is then closed. A forward arc must be a bridge: otherwise a
    descendant could reach its target by another path, in only some of the graphs. `span` is the
    first embedding, the end of the embeddings and the pattern's node count.
    """
    start, end, node_count = span
    list_min_types(pattern, node_count, workspace.min_types)
    _load_embedding(stacks, workspace, start, node_count)
    symbols, size = workspace.entries, 0
    for source in range(node_count):
        node = workspace.images[source]
        for index in range(graphs.arc_offsets[node], graphs.arc_offsets[node + 1]):
            symbol = _get_extension_symbol(pattern, workspace, source, graphs.arcs[index])
            if symbol < 0 or size == len(symbols) or (size and symbols[size - 1] == symbol):
                continue
            _, target, arc_type = unpack_symbol(symbol)
            symbols[size] = symbol
            if target == NEW_NODE:
                size += arc_type < workspace.min_types[source]
            else:
                size += source < node_count - 1 or arc_type < pattern.arcs[0]["type"]
    _unload_embedding(workspace, node_count)
    for embedding in range(start, end):
        if not size:
            break
        _load_embedding(stacks, workspace, embedding, node_count)
        retained_count = 0
        for index in range(size):
            symbols[retained_count] = symbols[index]
            retained_count += _has_protected_arc(graphs, workspace, symbols[index])
        size = retained_count
        _unload_embedding(workspace, node_count)
    return size > 0


@inlined
def _find_counter(workspace: ClosureWorkspace, symbol: int) -> Any:
    mask = unsigned(len(workspace.counters) - 1)
    slot = mix_bits(symbol) & mask
    while workspace.counters[slot]["count"] and workspace.counters[slot]["symbol"] != symbol:
        slot = (slot + unsigned(1)) & mask
    return slot


@inlined
def find_extension_with_count(
    graphs: Adjacency,
    stacks: ProjectionStacks,
    pattern: PatternGraph,
    workspace: ClosureWorkspace,
    span: tuple[int, int, int],
    counts: tuple[int, int],
) -> int:
    """Return HAS_EXTENSION if an extension reaches a count, or else NO_EXTENSION or TABLE_FULL.

    `counts` is the pattern's count and the count to reach.
    """
    (start, end, node_count), (remaining_count, required_count) = span, counts
    status, size, max_count, last_row = NO_EXTENSION, 0, 0, -1
    for embedding in range(start, end):
        row = stacks.embeddings[embedding]["row"]
        if row != last_row:
            if max_count + remaining_count < required_count:
                break
            remaining_count, last_row = remaining_count - graphs.weights[row], row
        _load_embedding(stacks, workspace, embedding, node_count)
        for source in range(node_count):
            node = workspace.images[source]
            for index in range(graphs.arc_offsets[node], graphs.arc_offsets[node + 1]):
                arc = graphs.arcs[unsigned(index)]
                symbol = _get_extension_symbol(pattern, workspace, source, arc)
                if symbol < 0:
                    continue
                slot = _find_counter(workspace, symbol)
                counter = workspace.counters[slot]
                if not counter["count"]:
                    if size == len(workspace.entries):
                        return TABLE_FULL
                    workspace.entries[size], counter["symbol"], counter["row"] = slot, symbol, -1
                    size += 1
                counter["count"] += graphs.weights[row] * (counter["row"] != row)
                counter["row"], max_count = row, max(max_count, counter["count"])
        _unload_embedding(workspace, node_count)
        if max_count >= required_count:
            status = HAS_EXTENSION
            break
    for index in range(size):
        workspace.counters[workspace.entries[index]]["count"] = 0
    return status
