"""The SM-Tree: the automata of all candidates merged into one trie, so each row is scanned once.

A *token* records that a state's pattern has a match that ends in some event, and the start time of
the latest such match. While that event is scanned the token is *temporary*, and follows the edges
that add a label to the event. After `min_gap` it becomes the *fixed* token of the state after the
event separator. That state's edges then enter the waiting lists of their labels, so an item visits
only the edges with its label.

A state needs only its newest fixed token: of two matches, the one that ends later cannot start
earlier, so it leaves at least as much of `max_gap` and `max_span`.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dmspark_kernels.arrays import Codes, Counts, Indices
from dmspark_kernels.bits import unsigned
from dmspark_kernels.block import Block
from dmspark_kernels.buffers import ensure_capacity
from dmspark_kernels.jit import inlined, kernel
from dmspark_kernels.sequences.time_constraints import UNBOUNDED_TIME, TimeConstraints
from dmspark_kernels.trie import ROOT, Trie, compute_parents

NONE = -1

#: The children in `range(first_child, first_new_event)` add a label to the state's last event, and
#: those in `range(first_new_event, stop)` start a new event. `end` and `start` are the times of the
#: fixed token. `link` is the next state in a label's waiting list. `matched_stamp` identifies the
#: row in which the state was last counted, and `waiting_stamp` the row in which it is on a waiting
#: list.
STATE_DTYPE = np.dtype(
    [(name, np.int64) for name in ("count", "end", "start", "matched_stamp", "waiting_stamp")]
    + [
        (name, np.int32)
        for name in ("node", "parent", "first_child", "first_new_event", "stop", "link")
    ]
)
TOKEN_DTYPE = np.dtype([(name, np.int64) for name in ("state", "end", "start")])


class SequenceAutomaton(NamedTuple):
    """States with siblings adjacent, and the label of the edge into each state."""

    states: NDArray[Any]
    labels: Codes
    #: The state of each one-label pattern, or NONE.
    root_states: Codes


class SequenceScanState(NamedTuple):
    """By label: its last position in the row, its latest scanned one, and its waiting list head."""

    last_positions: Indices
    latest_positions: Indices
    heads: Codes


def build_automaton(candidates: Trie, label_count: int) -> SequenceAutomaton:
    """Build the SM-Tree of `candidates`."""
    parents = compute_parents(candidates)
    marks = candidates.symbols >> 32
    keys = 2 * parents + (marks != marks[parents]) * (parents != ROOT)
    nodes = np.argsort(keys, kind="stable")
    node_states = np.empty_like(nodes)
    node_states[nodes] = np.arange(len(nodes))
    bounds = np.cumsum(np.bincount(keys + 2, minlength=2 * len(nodes) + 2))
    states = np.zeros(len(nodes), STATE_DTYPE)
    states["node"], states["parent"] = nodes, node_states[parents[nodes]]
    for shift, name in enumerate(("first_child", "first_new_event", "stop"), 1):
        states[name] = bounds[2 * nodes + shift]
    codes = candidates.symbols[nodes].astype(np.int32)
    root_states = np.full(label_count, NONE, np.int32)
    root_states[codes[: bounds[0]]] = np.arange(bounds[0])
    return SequenceAutomaton(states, codes, root_states)


def get_node_counts(automaton: SequenceAutomaton) -> Counts:
    """Return the counts so far, indexed by node of the candidate trie."""
    counts = np.empty(len(automaton.states), np.int64)
    counts[automaton.states["node"]] = automaton.states["count"]
    return counts


@inlined
def _fix_token(
    automaton: SequenceAutomaton, scan: SequenceScanState, token: Any, row_stamp: int, position: int
) -> None:
    """Fix `token`, and enqueue its state's edges whose label occurs at or after `position`."""
    state = automaton.states[unsigned(token["state"])]
    state["end"], state["start"] = token["end"], token["start"]
    for state_index in range(state["first_new_event"], state["stop"]):
        label = unsigned(automaton.labels[unsigned(state_index)])
        if scan.last_positions[label] >= position:
            child = automaton.states[unsigned(state_index)]
            if child["waiting_stamp"] != row_stamp:
                child["waiting_stamp"], child["link"] = row_stamp, scan.heads[label]
                scan.heads[label] = state_index


@inlined
def _push_token(tokens: NDArray[Any], top: int, state: int, end: int, start: int) -> int:
    token = tokens[unsigned(top)]
    token["state"], token["end"], token["start"] = state, end, start
    return top + 1


@inlined
def _scan_item(
    automaton: SequenceAutomaton,
    scan: SequenceScanState,
    time_constraints: TimeConstraints,
    label: int,
    time: int,
    tokens: Any,
    top: int,
) -> int:
    """Push a temporary token for each state that the root or a fixed token reaches by `label`."""
    can_expire = (
        time_constraints.max_gap != UNBOUNDED_TIME or time_constraints.max_span != UNBOUNDED_TIME
    )
    if automaton.root_states[label] != NONE:
        top = _push_token(tokens, top, automaton.root_states[label], time, time)
    state_index, scan.heads[label] = scan.heads[label], NONE
    occurs_again = scan.last_positions[label] > scan.latest_positions[label]
    while state_index != NONE:
        state = automaton.states[unsigned(state_index)]
        next_index, start, is_live = state["link"], time, True
        if can_expire:
            parent = automaton.states[unsigned(state["parent"])]
            start = parent["start"]
            is_live = (
                time - parent["end"] <= time_constraints.max_gap
                and time - start <= time_constraints.max_span
            )
        if is_live:
            top = _push_token(tokens, top, state_index, time, start)
        if (
            is_live
            and occurs_again
            and (can_expire or state["first_child"] < state["first_new_event"])
        ):
            state["link"], scan.heads[label] = scan.heads[label], state_index
        else:
            state["waiting_stamp"] = 0
        state_index = next_index
    return top


@kernel
def scan_rows(
    block: Block,
    automaton: SequenceAutomaton,
    time_constraints: TimeConstraints,
    previous_rows: int,
    report_matches: bool,
) -> Indices:
    """Add each row's weight to the states that it reaches.

    `previous_rows` is the number of rows that `automaton` has already scanned. With
    `report_matches`, return a flat array of (row, node) pairs; otherwise an empty array.
    """
    offsets, codes, marks, weights = block
    states, labels, root_states = automaton
    scan = SequenceScanState(
        np.full(len(root_states), -1, np.int64),
        np.full(len(root_states), -1, np.int64),
        np.full(len(root_states), NONE, np.int32),
    )
    can_expire = (
        time_constraints.max_gap != UNBOUNDED_TIME or time_constraints.max_span != UNBOUNDED_TIME
    )
    tokens = np.empty(2 * len(states), TOKEN_DTYPE)
    matches, match_size = np.empty(0, np.int64), 0
    for row in range(len(weights)):
        row_stamp, cursor, stop = previous_rows + row + 1, offsets[row], offsets[row + 1]
        if report_matches and match_size + 2 * len(states) > len(matches):
            matches = ensure_capacity(matches, match_size + 2 * len(states))
        for position in range(cursor, stop):
            scan.last_positions[unsigned(codes[unsigned(position)])] = position
        # tokens[oldest:top] wait for `min_gap` to elapse, in event order.
        oldest = top = 0
        while cursor < stop:
            time, event_start = marks[unsigned(cursor)], cursor
            while (
                oldest < top and time - tokens[unsigned(oldest)]["end"] >= time_constraints.min_gap
            ):
                _fix_token(automaton, scan, tokens[unsigned(oldest)], row_stamp, cursor)
                oldest += 1
            if oldest == top:
                oldest = top = 0
            elif top + len(states) > len(tokens):
                tokens = ensure_capacity(tokens[oldest:top], top - oldest + len(states))
                oldest, top = 0, top - oldest
            next_token = retained_top = top
            while cursor < stop and marks[unsigned(cursor)] == time:
                scan.latest_positions[unsigned(codes[unsigned(cursor)])] = cursor
                top = _scan_item(
                    automaton,
                    scan,
                    time_constraints,
                    unsigned(codes[unsigned(cursor)]),
                    time,
                    tokens,
                    top,
                )
                cursor += 1
            while next_token < top:
                state_index = tokens[unsigned(next_token)]["state"]
                start = tokens[unsigned(next_token)]["start"]
                state = states[unsigned(state_index)]
                next_token += 1
                is_new = state["matched_stamp"] != row_stamp
                state["matched_stamp"] = row_stamp
                state["count"] += weights[row] * is_new
                if report_matches and is_new:
                    matches[match_size], matches[match_size + 1] = row, state["node"]
                    match_size += 2
                for child in range(state["first_child"], state["first_new_event"]):
                    if scan.latest_positions[unsigned(labels[unsigned(child)])] >= event_start:
                        top = _push_token(tokens, top, child, time, start)
                if state["first_new_event"] < state["stop"] and (is_new or can_expire):
                    retained_top = _push_token(tokens, retained_top, state_index, time, start)
            top = retained_top
    return matches[:match_size]
