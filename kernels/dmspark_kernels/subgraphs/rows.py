"""The encoding of graphs, and their adjacency lists."""

from typing import NamedTuple

import numpy as np

from dmspark_kernels.arrays import Codes, Counts, Indices, Offsets
from dmspark_kernels.bits import unsigned
from dmspark_kernels.block import Block
from dmspark_kernels.jit import inlined, kernel
from dmspark_kernels.sorting import sort_by_key, sort_in_place
from dmspark_kernels.subgraphs.codes import ArcTypes


class Adjacency(NamedTuple):
    """All graphs of a block, with consecutive node numbers.

    Row r has the nodes in `range(node_offsets[r], node_offsets[r + 1])`. The arcs of node n are
    `arcs[arc_offsets[n]:arc_offsets[n + 1]]`, each `type << 32 | target`, in ascending order.

    `equivalent_nodes[n]` is a lower node with the same arcs as n, or -1. Exchanging them is an
    automorphism, so an embedding uses n only if it already uses that node. A star of k equal leaves
    then has one embedding in itself instead of k factorial.
    """

    node_offsets: Offsets
    arc_offsets: Offsets
    arcs: Indices
    equivalent_nodes: Codes
    weights: Counts


@inlined
def get_endpoints(mark: int) -> tuple[int, int]:
    """Return the source and the target of an edge."""
    return mark >> 32, mark & 0xFFFFFFFF


@inlined
def unpack_arc(arc: int) -> tuple[int, int]:
    """Return the type and the target of an element of `Adjacency.arcs`."""
    return arc >> 32, arc & 0xFFFFFFFF


@kernel
def encode_graphs(block: Block, code_map: Codes) -> Block:
    """Map the codes, drop unmapped and repeated edges, and number each row's nodes from 0."""
    row_count, max_node = len(block.weights), 0
    for mark in block.marks:
        max_node = max(max_node, *get_endpoints(mark))
    node_rows, numbers = np.full(max_node + 1, -1, np.int64), np.empty(max_node + 1, np.int64)
    offsets = np.zeros(row_count + 1, np.int64)
    codes, marks = np.empty(len(block.codes), np.int32), np.empty(len(block.codes), np.int64)
    edges = np.empty(len(block.codes), np.int64)
    size = 0
    for row in range(row_count):
        edge_count = node_count = 0
        for edge in range(block.offsets[row], block.offsets[row + 1]):
            edges[edge_count] = edge
            edge_count += block.codes[edge] >= 0 and code_map[block.codes[edge]] >= 0
        sort_by_key(edges[:edge_count], block.marks)
        for edge in edges[:edge_count]:
            code, mark = code_map[block.codes[edge]], 0
            for node in get_endpoints(block.marks[edge]):
                if node_rows[node] != row:
                    node_rows[node], numbers[node] = row, node_count
                    node_count += 1
                mark = mark << 32 | numbers[node]
            previous = size - 1
            while previous >= offsets[row] and marks[previous] == mark and codes[previous] != code:
                previous -= 1
            if previous < offsets[row] or marks[previous] != mark:
                codes[size], marks[size] = code, mark
                size += 1
        offsets[row + 1] = size
    return Block(offsets, codes[:size].copy(), marks[:size].copy(), block.weights)


@inlined
def _have_equal_arcs(graphs: Adjacency, node: int, other_node: int) -> bool:
    start, other_start = graphs.arc_offsets[node], graphs.arc_offsets[other_node]
    degree = graphs.arc_offsets[node + 1] - start
    index = 0
    if degree == graphs.arc_offsets[other_node + 1] - other_start:
        while index < degree and graphs.arcs[start + index] == graphs.arcs[other_start + index]:
            index += 1
    return index == degree


@inlined
def _link_equivalent_nodes(graphs: Adjacency, node: int) -> None:
    """Link the equivalent neighbours of `node`. Its leaves need not be consecutive."""
    last_leaf = last_inner = previous_type = -1
    for index in range(graphs.arc_offsets[node], graphs.arc_offsets[node + 1]):
        arc_type, target = unpack_arc(graphs.arcs[unsigned(index)])
        if arc_type != previous_type:
            last_leaf, last_inner, previous_type = -1, -1, arc_type
        if graphs.arc_offsets[target + 1] - graphs.arc_offsets[target] <= 1:
            graphs.equivalent_nodes[target], last_leaf = last_leaf, target
        else:
            if last_inner >= 0 and _have_equal_arcs(graphs, target, last_inner):
                graphs.equivalent_nodes[target] = last_inner
            last_inner = target


@kernel
def build_adjacency(block: Block, types: ArcTypes) -> Adjacency:
    """Index an encoded block. The leaves of a row's self-loops are its last nodes."""
    row_count = len(block.weights)
    node_offsets = np.zeros(row_count + 1, np.int64)
    for row in range(row_count):
        max_node, loop_count = -1, 0
        for edge in range(block.offsets[row], block.offsets[row + 1]):
            source, target = get_endpoints(block.marks[edge])
            max_node, loop_count = max(max_node, source, target), loop_count + (source == target)
        node_offsets[row + 1] = node_offsets[row] + max_node + 1 + loop_count
    node_count = node_offsets[-1]
    arc_offsets = np.zeros(node_count + 1, np.int64)
    for row in range(row_count):
        for edge in range(block.offsets[row], block.offsets[row + 1]):
            source, target = get_endpoints(block.marks[edge])
            arc_offsets[node_offsets[row] + source] += 1
            arc_offsets[node_offsets[row] + target] += source != target
    for node in range(node_count):
        arc_offsets[node + 1] += arc_offsets[node]
    arcs = np.empty(arc_offsets[-1], np.int64)
    for row in range(row_count):
        first_node, leaf = node_offsets[row], node_offsets[row + 1]
        for edge in range(block.offsets[row], block.offsets[row + 1]):
            source, target = get_endpoints(block.marks[edge])
            source, target = first_node + source, first_node + target
            arc_type = 2 * np.int64(block.codes[edge])
            if source == target:
                target = leaf = leaf - 1
            else:
                arc_offsets[target] -= 1
                arcs[arc_offsets[target]] = np.int64(types.reverses[arc_type]) << 32 | source
            arc_offsets[source] -= 1
            arcs[arc_offsets[source]] = arc_type << 32 | target
    equivalent_nodes = np.full(node_count, -1, np.int32)
    graphs = Adjacency(node_offsets, arc_offsets, arcs, equivalent_nodes, block.weights)
    for node in range(node_count):
        sort_in_place(arcs[arc_offsets[node] : arc_offsets[node + 1]])
    for node in range(node_count):
        _link_equivalent_nodes(graphs, node)
    return graphs


@kernel
def list_roots(graphs: Adjacency, label_count: int) -> tuple[Offsets, Indices]:
    """Return the sources of each code's edges in CSR layout, as ascending `row << 32 | node`."""
    offsets = np.zeros(label_count + 2, np.int64)
    roots = np.empty(0, np.int64)
    for is_writing in (False, True):
        for row in range(len(graphs.weights)):
            for node in range(graphs.node_offsets[row], graphs.node_offsets[row + 1]):
                previous_type = -1
                for index in range(graphs.arc_offsets[node], graphs.arc_offsets[node + 1]):
                    arc_type = unpack_arc(graphs.arcs[index])[0]
                    if (
                        arc_type != previous_type
                        and arc_type % 2 == 0
                        and graphs.equivalent_nodes[node] < 0
                    ):
                        if is_writing:
                            roots[offsets[arc_type // 2 + 1]] = row << 32 | node
                        offsets[arc_type // 2 + 2 - is_writing] += 1
                    previous_type = arc_type
        if not is_writing:
            for code in range(label_count):
                offsets[code + 2] += offsets[code + 1]
            roots = np.empty(offsets[-1], np.int64)
    return offsets[:-1].copy(), roots


@kernel
def find_bridges(graphs: Adjacency) -> Codes:
    """Return each node's parent in a DFS forest if their edge is on no cycle, or else -1."""
    node_count = len(graphs.equivalent_nodes)
    parents, entry_times = np.full(node_count, -1, np.int32), np.zeros(node_count, np.int32)
    low_times, next_arcs = np.empty(node_count, np.int32), graphs.arc_offsets.copy()
    has_passed_parent = np.zeros(node_count, np.bool_)
    time = 0
    for root in range(node_count):
        node = -1 if entry_times[root] else root
        while node >= 0:
            if not entry_times[node]:
                time += 1
                entry_times[node] = low_times[node] = time
            parent = parents[node]
            if next_arcs[node] == graphs.arc_offsets[node + 1]:
                if parent >= 0 and low_times[node] < entry_times[node]:
                    low_times[parent], parents[node] = min(low_times[parent], low_times[node]), -1
                node = parent
                continue
            target = unpack_arc(graphs.arcs[next_arcs[node]])[1]
            next_arcs[node] += 1
            if not entry_times[target]:
                parents[target], node = node, target
            elif target == parent and not has_passed_parent[node]:
                has_passed_parent[node] = True
            else:
                low_times[node] = min(low_times[node], entry_times[target])
    return parents
