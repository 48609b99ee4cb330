"""Counting of embedded patterns on the PD-Tree, with one scan of each tree and one stack.

A state's *group* is the entry state of its innermost open pattern node. An active state has a
*scope*: the deepest data node that hosts that pattern node with the children matched so far. A
group expires when its outermost host closes, so a state's `expiry` is known on activation, and only
edges whose label occurs before it enter that label's waiting list.
"""

from typing import NamedTuple

import numpy as np

from dmspark_kernels.arrays import Codes, Indices
from dmspark_kernels.bits import unsigned
from dmspark_kernels.block import Block
from dmspark_kernels.buffers import ensure_capacity
from dmspark_kernels.jit import inlined, kernel
from dmspark_kernels.subtrees.automaton import NONE, START, TreeAutomaton, count_edge, find_edge
from dmspark_kernels.subtrees.rows import NO_POSITION, NodeLinks, get_max_row_length

#: A binary search for one edge costs about as much as testing this many in turn.
SEARCH_COST = 8


class TreeScanState(NamedTuple):
    """The block's codes and, by label, its next node and the head of its waiting list of edges."""

    codes: Codes
    next_nodes: Indices
    waiting: Indices


@inlined
def _enqueue_edge(automaton: TreeAutomaton, scan: TreeScanState, edge_index: int) -> None:
    edge = automaton.edges[unsigned(edge_index)]
    edge["next"] = scan.waiting[unsigned(edge["code"])]
    scan.waiting[unsigned(edge["code"])] = edge_index


@inlined
def _activate_state(
    automaton: TreeAutomaton, scan: TreeScanState, state_index: int, group: int, next_node: int
) -> None:
    """Activate a state from `next_node` on, until its `group` expires."""
    state, group_state = automaton.states[unsigned(state_index)], automaton.states[unsigned(group)]
    state["expiry"], state["group"] = group_state["expiry"], group
    if state["closes"]:
        state["next"], group_state["members"] = group_state["members"], state_index
    end = state["expiry"] - automaton.scanned_nodes[0]
    if state["stop"] - state["first"] <= SEARCH_COST * (end - next_node):
        for edge in range(state["first"], state["stop"]):
            if scan.next_nodes[unsigned(automaton.edges[unsigned(edge)]["code"])] < end:
                _enqueue_edge(automaton, scan, edge)
    else:
        for node in range(next_node, end):
            code = scan.codes[unsigned(node)]
            if scan.next_nodes[unsigned(code)] == node:
                edge = find_edge(automaton, state_index, code)
                if edge != NONE:
                    _enqueue_edge(automaton, scan, edge)


@inlined
def _open_host(
    automaton: TreeAutomaton, scan: TreeScanState, state_index: int, node: int, end: int
) -> None:
    """Make `node`, whose subtree ends at `end`, a host of an entry state's pattern node."""
    entry, scanned_nodes = automaton.states[unsigned(state_index)], automaton.scanned_nodes[0]
    entry["scope"] = scanned_nodes + node
    if entry["expiry"] <= scanned_nodes + node:
        entry["expiry"], entry["members"] = scanned_nodes + end, NONE
        _activate_state(automaton, scan, state_index, state_index, node + 1)


@inlined
def _close_host(
    automaton: TreeAutomaton,
    scan: TreeScanState,
    edge_index: int,
    saved_scope: int,
    node: int,
    next_node: int,
) -> None:
    """Close `node`, which followed an edge when the edge's source had `saved_scope`.

    The states that it hosts follow their `-` into the group of that source.
    """
    states, edge = automaton.states, automaton.edges[unsigned(edge_index)]
    group = states[unsigned(edge["source"])]["group"]
    member = states[unsigned(edge["entry"])]["members"]
    while member != NONE:
        if states[unsigned(member)]["scope"] >= automaton.scanned_nodes[0] + node:
            closed = states[unsigned(member + 1)]
            closed["scope"] = max(closed["scope"], saved_scope)
            if closed["expiry"] != states[unsigned(group)]["expiry"]:
                _activate_state(automaton, scan, member + 1, group, next_node)
        member = states[unsigned(member)]["next"]


@kernel
def count_embedded(
    automaton: TreeAutomaton, block: Block, links: NodeLinks, label_count: int, report_matches: bool
) -> Indices:
    """Add the trees of `block` to the edge counts.

    With `report_matches`, return `row * len(edges) + node` for each match; otherwise an empty
    array.
    """
    states, edges, scanned_nodes = automaton.states, automaton.edges, automaton.scanned_nodes[0]
    scan = TreeScanState(block.codes, np.full(label_count, NO_POSITION), np.full(label_count, NONE))
    for node in range(len(block.codes) - 1, -1, -1):
        scan.next_nodes[unsigned(block.codes[unsigned(node)])] = node
    # The open node `open_nodes[d]` owns `stack[bases[d]:bases[d + 1]]`, pairs of edge and scope.
    open_nodes = np.empty(get_max_row_length(block), np.int64)
    bases = np.zeros(get_max_row_length(block) + 1, np.int64)
    stack, matches = np.empty(0, np.int64), np.empty(0, np.int64)
    match_count = 0
    for row in range(len(block.weights)):
        if report_matches:
            matches = ensure_capacity(matches, match_count + len(edges))
        states[START]["expiry"] = scanned_nodes + block.offsets[row + 1]
        _activate_state(automaton, scan, START, START, block.offsets[row])
        height = 0
        for node in range(block.offsets[row], block.offsets[row + 1]):
            while height > block.marks[node]:
                height -= 1
                for i in range(bases[height], bases[height + 1], 2):
                    _close_host(
                        automaton,
                        scan,
                        stack[unsigned(i)],
                        stack[unsigned(i + 1)],
                        open_nodes[height],
                        node,
                    )
            top = bases[height]
            if len(stack) < top + 2 * len(edges):
                stack = ensure_capacity(stack, top + 2 * len(edges))
            code, next_same_label = unsigned(block.codes[node]), links.next_same_label[node]
            edge_index = scan.waiting[code]
            scan.waiting[code], scan.next_nodes[code] = NONE, next_same_label
            while edge_index != NONE:
                edge = edges[unsigned(edge_index)]
                next_edge = np.int64(edge["next"])
                match_count = count_edge(automaton, edge_index, block, row, matches, match_count)
                if edge["entry"] != NONE:
                    source = states[unsigned(edge["source"])]
                    stack[unsigned(top)], stack[unsigned(top + 1)] = edge_index, source["scope"]
                    top += 2
                    if scanned_nodes + next_same_label < source["expiry"]:
                        _enqueue_edge(automaton, scan, edge_index)
                edge_index = next_edge
            # All scopes are read before any is set: one node cannot host both a parent and its
            # child.
            for i in range(bases[height], top, 2):
                _open_host(
                    automaton,
                    scan,
                    edges[unsigned(stack[unsigned(i)])]["entry"],
                    node,
                    links.ends[node],
                )
            open_nodes[height], bases[height + 1] = node, top
            height += 1
    automaton.scanned_nodes[0] += len(block.codes)
    return matches[:match_count]
