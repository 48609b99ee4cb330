"""The counts from which a sequential rule's expected count under independence follows.

An event is *eligible* for a pattern if it can follow a match of that pattern within the time
constraints. In the record a, b, a, c, c with max_gap=1, the second and fourth events are eligible
for the pattern a.
"""

from typing import NamedTuple

import numpy as np

from dmspark_kernels.arrays import Counts, Indices, Marks
from dmspark_kernels.bits import unsigned
from dmspark_kernels.block import Block
from dmspark_kernels.buffers import ensure_capacity
from dmspark_kernels.jit import inlined, kernel
from dmspark_kernels.sequences.time_constraints import TimeConstraints
from dmspark_kernels.trie import Trie, get_code, get_mark, get_max_length

NO_INDEX = -1

#: The counters of a pattern, all weighted: the records that contain it; the events in which a match
#: ends; its eligible events; and the eligible events of its antecedent that follow its first match.
RECORDS, END_EVENTS, ELIGIBLE_EVENTS, EVENTS_AFTER_MATCH = range(4)
COUNTERS_PER_NODE = 4


class EventIndex(NamedTuple):
    """One record's event times, and a linked list of the items with each code."""

    event_times: Marks
    item_events: Indices
    next_items: Indices
    first_items: Indices


class MatchStack(NamedTuple):
    """The matches of a trie path: those of the prefix of length n are offsets[n - 1]:offsets[n].

    A match is an end event, with the latest start time of the pattern among the ways to end there.
    Both ascend within a prefix.
    """

    offsets: Indices
    #: By prefix length: the number of its last event, and its length up to the previous event.
    event_numbers: Indices
    antecedent_lengths: Indices
    end_events: Indices
    start_times: Marks


@inlined
def _index_events(block: Block, row: int, index: EventIndex) -> int:
    """Fill `index` for one row, and return the number of its events."""
    start, stop = block.offsets[row], block.offsets[row + 1]
    event_count = 0
    for i in range(start, stop):
        if i == start or block.marks[i] != block.marks[i - 1]:
            index.event_times[event_count] = block.marks[i]
            event_count += 1
        index.item_events[i - start] = event_count - 1
    for i in range(stop - 1, start - 1, -1):
        index.next_items[i - start] = index.first_items[block.codes[i]]
        index.first_items[block.codes[i]] = i - start
    return event_count


@inlined
def _get_max_delay(
    index: EventIndex, stack: MatchStack, match: int, constraints: TimeConstraints
) -> int:
    """Return the longest time from the end of a match to an event that continues it."""
    span = (
        index.event_times[unsigned(stack.end_events[unsigned(match)])]
        - stack.start_times[unsigned(match)]
    )
    return min(constraints.max_gap, constraints.max_span - span)


@inlined
def _push_matches(
    index: EventIndex,
    stack: MatchStack,
    length: int,
    code: int,
    opens_event: bool,
    constraints: TimeConstraints,
) -> int:
    """Write the matches of the prefix of `length` that ends in `code`; return their end offset."""
    top = parent_stop = stack.offsets[length - 1]
    parent_start = cursor = stack.offsets[max(length - 2, 0)]
    item = index.first_items[unsigned(code)]
    while item != NO_INDEX:
        event = index.item_events[unsigned(item)]
        time = start_time = index.event_times[unsigned(event)]
        is_match = length == 1
        if not is_match:
            # Only the latest parent match matters, since it also has the latest start.
            min_delay = constraints.min_gap if opens_event else 0
            while (
                cursor < parent_stop
                and time - index.event_times[unsigned(stack.end_events[unsigned(cursor)])]
                >= min_delay
            ):
                cursor += 1
            if cursor > parent_start:
                delay = time - index.event_times[unsigned(stack.end_events[unsigned(cursor - 1)])]
                start_time = stack.start_times[unsigned(cursor - 1)]
                is_match = delay <= (
                    _get_max_delay(index, stack, cursor - 1, constraints) if opens_event else 0
                )
        if is_match:
            stack.end_events[unsigned(top)], stack.start_times[unsigned(top)] = event, start_time
            top += 1
        item = index.next_items[unsigned(item)]
    return top


@inlined
def _find_event_after(event_times: Marks, low: int, high: int, origin: int, delay: int) -> int:
    """Return the first event in `range(low, high)` more than `delay` after `origin`, or `high`."""
    # Without gap constraints, the answer is always at one end of the range.
    if low == high or event_times[unsigned(low)] - origin > delay:
        return low
    if event_times[unsigned(high - 1)] - origin <= delay:
        return high
    while low < high:
        middle = (low + high) // 2
        if event_times[unsigned(middle)] - origin > delay:
            high = middle
        else:
            low = middle + 1
    return low


@inlined
def _count_eligible_events(
    index: EventIndex,
    stack: MatchStack,
    length: int,
    start_event: int,
    event_count: int,
    constraints: TimeConstraints,
) -> int:
    """Count the events from `start_event` on that are eligible for the prefix of `length`."""
    times, eligible_count = index.event_times, 0
    for match in range(stack.offsets[length - 1], stack.offsets[length]):
        end_time = times[unsigned(stack.end_events[unsigned(match)])]
        max_delay = _get_max_delay(index, stack, match, constraints)
        low = _find_event_after(times, start_event, event_count, end_time, constraints.min_gap - 1)
        start_event = _find_event_after(times, low, event_count, end_time, max_delay)
        eligible_count += start_event - low
        if start_event == event_count:
            break
    return eligible_count


@inlined
def _count_subtree(
    index: EventIndex,
    stack: MatchStack,
    patterns: Trie,
    subtree_ends: Indices,
    node: int,
    stop_node: int,
    event_count: int,
    weight: int,
    constraints: TimeConstraints,
    out: Counts,
) -> int:
    """Count one record from `node` on; return `stop_node`, or the node that overflows `stack`."""
    while node < stop_node:
        symbol = patterns.symbols[unsigned(node)]
        if index.first_items[unsigned(get_code(symbol))] == NO_INDEX:
            node = subtree_ends[unsigned(node)]
            continue
        length = patterns.lengths[unsigned(node)]
        first_match = stack.offsets[unsigned(length - 1)]
        if first_match + event_count > len(stack.end_events):
            break
        opens_event = get_mark(symbol) != stack.event_numbers[unsigned(length - 1)]
        top = _push_matches(index, stack, length, get_code(symbol), opens_event, constraints)
        if top == first_match:
            node = subtree_ends[unsigned(node)]
            continue
        antecedent_length = (
            length - 1 if opens_event else stack.antecedent_lengths[unsigned(length - 1)]
        )
        stack.offsets[unsigned(length)] = top
        stack.event_numbers[unsigned(length)] = get_mark(symbol)
        stack.antecedent_lengths[unsigned(length)] = antecedent_length
        if patterns.counts[unsigned(node)]:
            counters = node * COUNTERS_PER_NODE
            out[unsigned(counters + RECORDS)] += weight
            out[unsigned(counters + END_EVENTS)] += weight * (top - first_match)
            next_event = stack.end_events[unsigned(first_match)] + 1
            out[unsigned(counters + ELIGIBLE_EVENTS)] += weight * _count_eligible_events(
                index, stack, length, next_event, event_count, constraints
            )
            if antecedent_length:
                out[unsigned(counters + EVENTS_AFTER_MATCH)] += weight * _count_eligible_events(
                    index, stack, antecedent_length, next_event, event_count, constraints
                )
        node += 1
    return node


@kernel
def count_exposure(
    block: Block,
    patterns: Trie,
    subtree_ends: Indices,
    root_nodes: Indices,
    constraints: TimeConstraints,
    out: Counts,
) -> int:
    """Add to the COUNTERS_PER_NODE counters of each visible node; return the weighted event count.

    `root_nodes[code]` is the node of a one-label pattern, or NO_INDEX.
    """
    max_items = 0
    for row in range(len(block.weights)):
        max_items = max(max_items, block.offsets[row + 1] - block.offsets[row])
    index = EventIndex(
        np.empty(max_items, np.int64),
        np.empty(max_items, np.int64),
        np.empty(max_items, np.int64),
        np.full(len(root_nodes), NO_INDEX, np.int64),
    )
    depth = get_max_length(patterns) + 1
    stack = MatchStack(
        np.zeros(depth, np.int64),
        np.zeros(depth, np.int64),
        np.zeros(depth, np.int64),
        np.empty(max_items, np.int64),
        np.empty(max_items, np.int64),
    )
    total_event_count = 0
    for row, weight in enumerate(block.weights):
        start, stop = block.offsets[row], block.offsets[row + 1]
        event_count = _index_events(block, row, index)
        total_event_count += weight * event_count
        for i in range(start, stop):
            node = root_nodes[block.codes[i]]
            if node == NO_INDEX or index.first_items[block.codes[i]] != i - start:
                continue
            stop_node = subtree_ends[node]
            while True:
                node = _count_subtree(
                    index, stack, patterns, subtree_ends, node, stop_node, event_count, weight,
                    constraints, out,
                )  # fmt: skip
                if node == stop_node:
                    break
                stack = MatchStack(
                    stack.offsets,
                    stack.event_numbers,
                    stack.antecedent_lengths,
                    ensure_capacity(stack.end_events, len(stack.end_events) + 1),
                    ensure_capacity(stack.start_times, len(stack.start_times) + 1),
                )
        for i in range(start, stop):
            index.first_items[block.codes[i]] = NO_INDEX
    return total_event_count
