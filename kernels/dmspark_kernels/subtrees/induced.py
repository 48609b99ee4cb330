"""Counting of induced patterns on the PD-Tree.

Each open data node has a set of states. Opening a node follows its label from START and from its
parent's states. Closing it follows `-` from its own states into its parent's set.
"""

import numpy as np

from dmspark_kernels.arrays import Indices
from dmspark_kernels.bits import unsigned
from dmspark_kernels.block import Block
from dmspark_kernels.buffers import ensure_capacity
from dmspark_kernels.jit import inlined, kernel
from dmspark_kernels.subtrees.automaton import NONE, START, TreeAutomaton, count_edge, find_edge
from dmspark_kernels.subtrees.rows import get_max_row_length


@inlined
def _close_node(automaton: TreeAutomaton, stack: Indices, base: int, top: int, height: int) -> int:
    """Merge the set `stack[base:top]` into the set below it, at `height`; return the new top.

    A state's scope is the height of the highest set that it entered by a `-`. The stack stores
    pairs of a state and its previous scope.
    """
    states = automaton.states
    for i in range(base, top, 2):
        states[unsigned(stack[unsigned(i)])]["scope"] = stack[unsigned(i + 1)]
    for i in range(base, top, 2):
        state = stack[unsigned(i)]
        closed = state + 1
        if (
            height
            and states[unsigned(state)]["closes"]
            and states[unsigned(closed)]["scope"] != height
        ):
            stack[unsigned(base)] = closed
            stack[unsigned(base + 1)] = states[unsigned(closed)]["scope"]
            states[unsigned(closed)]["scope"] = height
            base += 2
    return base


@kernel
def count_induced(automaton: TreeAutomaton, block: Block, report_matches: bool) -> Indices:
    """Add the trees of `block` to the edge counts.

    With `report_matches`, return `row * len(edges) + node` for each match; otherwise an empty
    array.
    """
    edges = automaton.edges
    # The set of the open node at depth d starts at `bases[d + 1]`. A root's parent set is empty.
    bases = np.zeros(get_max_row_length(block) + 1, np.int64)
    stack, matches = np.empty(0, np.int64), np.empty(0, np.int64)
    match_count = top = 0
    for row in range(len(block.weights)):
        if report_matches:
            matches = ensure_capacity(matches, match_count + len(edges))
        end = block.offsets[row + 1]
        for node in range(block.offsets[row], end):
            depth, code = block.marks[node], block.codes[node]
            if len(stack) < top + 2 * len(edges):
                stack = ensure_capacity(stack, top + 2 * len(edges))
            bases[depth + 1] = top
            for i in range(bases[depth] - 2, bases[depth + 1], 2):
                edge_index = find_edge(
                    automaton, stack[unsigned(i)] if i >= bases[depth] else START, code
                )
                if edge_index != NONE:
                    match_count = count_edge(
                        automaton, edge_index, block, row, matches, match_count
                    )
                    if edges[unsigned(edge_index)]["entry"] != NONE:
                        stack[unsigned(top)] = edges[unsigned(edge_index)]["entry"]
                        stack[unsigned(top + 1)] = 0
                        top += 2
            next_depth = block.marks[node + 1] if node + 1 < end else 0
            for height in range(depth, next_depth - 1, -1):
                top = _close_node(automaton, stack, bases[height + 1], top, height)
    automaton.scanned_nodes[0] += len(block.codes)
    return matches[:match_count]
