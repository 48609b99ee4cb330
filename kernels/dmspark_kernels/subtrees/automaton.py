"""The PD-Tree: the pushdown automata of all candidates, merged into one trie.

A pattern is a string of its labels in preorder, with a `-` wherever a node closes: A(B(C), D) is `A
B C - - D`. A *state* is a prefix of that string. A label leads along an *edge* to an *entry* state,
and a `-` from state s to state s + 1. States that lead to no candidate are omitted.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dmspark_kernels.arrays import Counts, Indices
from dmspark_kernels.bits import unsigned
from dmspark_kernels.block import Block
from dmspark_kernels.jit import inlined, kernel
from dmspark_kernels.trie import Trie, get_code, get_mark

NONE = -1
#: The state of the empty prefix.
START = 0
#: The outgoing edges are `edges[first:stop]`, by ascending code, and a `-` if `closes` is set. The
#: other fields change during a scan.
STATE_DTYPE = np.dtype(
    [("expiry", np.int64), ("scope", np.int64)]
    + [(name, np.int32) for name in ("first", "stop", "closes", "group", "members", "next")],
)
#: An edge represents trie node `node`. `count_stamp` is the end position of the last row that
#: counted it.
EDGE_DTYPE = np.dtype(
    [("count", np.int64), ("count_stamp", np.int64)]
    + [(name, np.int32) for name in ("code", "node", "source", "entry", "next")],
    align=True,
)


class TreeAutomaton(NamedTuple):
    """States and edges, and in `scanned_nodes[0]` the number of data nodes scanned so far.

    Positions continue across blocks, so the values that earlier trees left need no clearing.
    """

    states: NDArray[Any]
    edges: NDArray[Any]
    scanned_nodes: Indices


@kernel
def build_automaton(candidates: Trie, subtree_ends: Indices) -> TreeAutomaton:
    """Build the PD-Tree of `candidates`.

    Siblings must ascend by symbol, so that a node's first child closes the most pattern nodes.
    """
    symbols = candidates.symbols
    entries = np.full(len(symbols), NONE, np.int64)
    state_count = 1
    for node in range(len(symbols)):
        if subtree_ends[node] > node + 1:
            entries[node] = state_count
            state_count += get_mark(symbols[node]) - get_mark(symbols[node + 1]) + 2
    states, edges = np.zeros(state_count, STATE_DTYPE), np.zeros(len(symbols), EDGE_DTYPE)
    edge_count = 0
    for parent in range(-1, len(symbols)):
        entry, depth, end = START, -1, len(symbols)
        if parent >= 0:
            entry, depth, end = entries[parent], get_mark(symbols[parent]), subtree_ends[parent]
        node = parent + 1
        while node < end:
            source = entry + depth + 1 - get_mark(symbols[node])
            if node == parent + 1:
                for state in range(entry, source):
                    states[state]["closes"] = True
            if states[source]["stop"] == 0:
                states[source]["first"] = edge_count
            states[source]["stop"] = edge_count + 1
            edge = edges[edge_count]
            edge["code"], edge["node"] = get_code(symbols[node]), node
            edge["source"], edge["entry"] = source, entries[node]
            edge_count += 1
            node = subtree_ends[node]
    return TreeAutomaton(states, edges, np.zeros(1, np.int64))


@inlined
def find_edge(automaton: TreeAutomaton, state: int, code: int) -> int:
    """Return the edge that leaves `state` by `code`, or NONE."""
    low = automaton.states[unsigned(state)]["first"]
    stop = automaton.states[unsigned(state)]["stop"]
    size = stop - low
    while size > 1:
        half = size >> 1
        low += half * (automaton.edges[unsigned(low + half)]["code"] <= code)
        size -= half
    return low if size and automaton.edges[unsigned(low)]["code"] == code else NONE


@inlined
def count_edge(
    automaton: TreeAutomaton,
    edge_index: int,
    block: Block,
    row: int,
    matches: Indices,
    match_count: int,
) -> int:
    """Count an edge's candidate at most once for `row`, and return the new `match_count`.

    Unless `matches` is empty, `row * len(edges) + node` is appended to it.
    """
    edge = automaton.edges[unsigned(edge_index)]
    stamp = automaton.scanned_nodes[0] + block.offsets[unsigned(row + 1)]
    if edge["count_stamp"] == stamp:
        return match_count
    edge["count_stamp"] = stamp
    edge["count"] += block.weights[unsigned(row)]
    if len(matches) == 0:
        return match_count
    matches[match_count] = row * len(automaton.edges) + edge["node"]
    return match_count + 1


def get_node_counts(automaton: TreeAutomaton) -> Counts:
    """Return the counts so far, indexed by node of the candidate trie."""
    counts = np.empty(len(automaton.edges), np.int64)
    counts[automaton.edges["node"]] = automaton.edges["count"]
    return counts
