"""The backward checks of BIDE (Wang and Han, 2004), for events of several labels.

An *insertion* adds one label to a pattern, as a new event or to an existing one. In a row, it must
lie between the earliest match of the pattern's preceding events and the latest match of its
following ones. Rows are matched on demand, because the first few usually exclude every insertion.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dmspark_kernels.arrays import Codes, Counts, Flags, Indices, Offsets
from dmspark_kernels.bits import prefetch, unsigned
from dmspark_kernels.block import Block, count_labels
from dmspark_kernels.jit import inlined
from dmspark_kernels.sequences.dense_table import ENDS, FIRST_EVENT, REACH, slice_column
from dmspark_kernels.sequences.extension_counts import SAME_EVENT
from dmspark_kernels.sequences.layout import (
    CHUNK_EVENTS,
    STANDALONE,
    SequenceLayout,
    SequenceProjection,
    order_rows,
)
from dmspark_kernels.trie import get_code, get_mark

#: The count of a label that is already in the event, so that it never reaches a threshold.
EXCLUDED = -(1 << 62)
#: A label's count is valid if its `token`, that of the row counted last, belongs to the position.
COUNTER_DTYPE = np.dtype([("token", np.int64), ("count", np.int64)])
#: The check of one pattern. Its rows are those of the table rows or occurrences in `range(next,
#: stop)`; `column` is negative for occurrences. `matched_count` of them are in `bounds`.
CHECK_DTYPE = np.dtype(
    [
        (name, np.int64)
        for name in (
            *("event_count", "is_pruning", "next", "stop", "last_row", "matched_count"),
            *("column", "allowed_column", "event_column", "token", "steps", "has_overflowed"),
        )
    ]
)


class SequenceEvents(NamedTuple):
    """Rows as ranges of events, and events as ranges of `codes`.

    `chunk_rows[chunk["first_event"]]` is the row of a chunk of the layout. `is_unique[code]` is
    whether no row has that label twice.
    """

    row_offsets: Offsets
    event_offsets: Offsets
    codes: Codes
    weights: Counts
    chunk_rows: Indices
    is_unique: Flags
    has_itemsets: bool


class SequenceInsertionWorkspace(NamedTuple):
    """One thread's current pattern, in CSR layout by event, and the state of its check.

    For a pattern of k events, a matched row has 2k + 3 `bounds`: its weight; for each of the k + 1
    positions, the first event after the earliest match of the preceding events; and for each, the
    first event of the latest match of the following ones.
    """

    state: NDArray[Any]
    pattern_offsets: Offsets
    pattern_codes: Codes
    counters: NDArray[Any]
    bounds: Indices


def build_event_index(block: Block, layout: SequenceLayout) -> SequenceEvents:
    """Index the events of `block`, and give each chunk of `layout` a distinct `first_event`.

    `layout` must have no time constraints, so that a STANDALONE chunk has no event records.
    """
    starts_event = np.ones(len(block.codes) + 1, np.bool_)
    np.not_equal(block.marks[1:], block.marks[:-1], out=starts_event[1:-1])
    starts_event[block.offsets] = True
    event_offsets = np.flatnonzero(starts_event)
    row_offsets = event_offsets.searchsorted(block.offsets)
    event_counts, chunks = np.diff(row_offsets), layout.root.chunks
    order = order_rows(event_counts)
    standalone_chunks = np.flatnonzero(chunks["row"] == STANDALONE)
    chunks["first_event"][standalone_chunks] = len(layout.events) + standalone_chunks
    chunk_rows = np.empty(len(layout.events) + len(chunks), np.int64)
    chunk_rows[chunks["first_event"]] = np.repeat(order, -(-event_counts[order] // CHUNK_EVENTS))
    label_count, unweighted = len(layout.starts) - 1, block._replace(weights=np.ones_like(order))
    item_counts = np.bincount(block.codes, minlength=label_count)
    is_unique = item_counts == count_labels(unweighted, label_count)
    return SequenceEvents(
        row_offsets,
        event_offsets,
        block.codes,
        block.weights,
        chunk_rows,
        is_unique,
        layout.has_itemsets,
    )


def allocate_insertion_workspace(
    capacity: int, label_count: int, max_length: int
) -> SequenceInsertionWorkspace:
    """Allocate `capacity` bounds, for patterns of at most `max_length` labels."""
    return SequenceInsertionWorkspace(
        np.zeros(1, CHECK_DTYPE),
        np.zeros(max_length + 1, np.int64),
        np.empty(max_length, np.int32),
        np.zeros(label_count, COUNTER_DTYPE),
        np.empty(capacity, np.int64),
    )


@inlined
def append_symbol(
    workspace: SequenceInsertionWorkspace, length: int, symbol: int, kind: int
) -> None:
    """Make `symbol` the last of the `length` symbols of the current pattern."""
    event = get_mark(symbol)
    workspace.pattern_codes[length - 1] = get_code(symbol)
    if kind != SAME_EVENT:
        workspace.pattern_offsets[event] = length - 1
    workspace.pattern_offsets[event + 1] = length
    workspace.state[0]["event_count"] = event + 1


@inlined
def _start_check(state: Any, node: Any, parent_level: Any, is_pruning: bool) -> None:
    """Move before the first row of `node`, in the projection of its parent."""
    state["is_pruning"], state["last_row"], state["matched_count"] = is_pruning, -1, 0
    state["next"], state["stop"], state["column"] = node["start"], node["stop"], -1
    size = parent_level["size"]
    if size:
        allowed = ENDS if node["kind"] == SAME_EVENT else REACH
        state["next"], state["stop"], state["column"] = 0, size, node["start"]
        state["allowed_column"] = slice_column(parent_level["state_start"], allowed, size).start
        state["event_column"] = slice_column(
            parent_level["metadata_start"], FIRST_EVENT, size
        ).start


@inlined
def _find_next_row(index: SequenceEvents, source: SequenceProjection, state: Any) -> int:
    """Return the next row that contains the pattern. There must be one."""
    i, row, words = state["next"], state["last_row"], source.masks
    while row == state["last_row"]:
        if state["column"] < 0:
            chunk = source.chunks[unsigned(source.occurrences[unsigned(i)]["chunk"])]
            row = index.chunk_rows[unsigned(chunk["first_event"])]
        elif words[unsigned(state["column"] + i)] & words[unsigned(state["allowed_column"] + i)]:
            row = index.chunk_rows[unsigned(words[unsigned(state["event_column"] + i)])]
        i += 1
    state["next"], state["last_row"] = i, row
    return row


@inlined
def _contains_event(
    index: SequenceEvents, event: int, workspace: SequenceInsertionWorkspace, position: int
) -> bool:
    """Return whether a row's `event` contains the pattern's event at `position`."""
    i, stop = workspace.pattern_offsets[position], workspace.pattern_offsets[position + 1]
    for item in range(index.event_offsets[event], index.event_offsets[event + 1]):
        i += index.codes[unsigned(item)] == workspace.pattern_codes[unsigned(i)]
        if i == stop:
            return True
    return False


@inlined
def _find_event(
    index: SequenceEvents,
    event: int,
    step: int,
    workspace: SequenceInsertionWorkspace,
    position: int,
) -> int:
    """Return the nearest match of the pattern's event `position`, from `event` on by `step`."""
    if index.has_itemsets:
        while not _contains_event(index, event, workspace, position):
            event += step
    else:
        code = workspace.pattern_codes[unsigned(position)]
        while index.codes[unsigned(event)] != code:
            event += step
    return event


@inlined
def _match_row(
    index: SequenceEvents,
    source: SequenceProjection,
    workspace: SequenceInsertionWorkspace,
    rank: int,
) -> int:
    """Return the index in `bounds` of the pattern's row `rank`, or -1 if they are full."""
    state, bounds = workspace.state[0], workspace.bounds
    event_count = state["event_count"]
    base = rank * (2 * event_count + 3)
    if rank < state["matched_count"]:
        return base
    if base + 2 * event_count + 3 > len(bounds):
        state["has_overflowed"] = True
        return -1
    row = _find_next_row(index, source, state)
    event, row_end = index.row_offsets[row], index.row_offsets[row + 1]
    prefetch(index.codes, row_end - 1)
    bounds[base], bounds[base + 1] = index.weights[row], event
    state["steps"] += 10 * event_count + row_end - event
    for position in range(event_count):
        event = _find_event(index, event, 1, workspace, position) + 1
        bounds[unsigned(base + 2 + position)] = event
    # Extensions follow the earliest match, so a pruning insertion must not displace its end.
    event = event if state["is_pruning"] else row_end
    bounds[base + 2 * event_count + 2] = row_end
    for position in range(event_count - 1, -1, -1):
        event = _find_event(index, event - 1, -1, workspace, position)
        bounds[unsigned(base + event_count + 2 + position)] = event
    state["matched_count"] += 1
    return base


@inlined
def _count_labels(
    index: SequenceEvents,
    workspace: SequenceInsertionWorkspace,
    item_range: tuple[int, int],
    first_token: int,
    weight: int,
) -> int:
    """Count each label in `item_range` once for the current token; return the highest count."""
    state, max_count = workspace.state[0], 0
    token = state["token"]
    for item in range(unsigned(item_range[0]), unsigned(item_range[1])):
        counter = workspace.counters[unsigned(index.codes[item])]
        count = counter["count"] * (counter["token"] >= first_token)
        count += weight * (counter["token"] != token)
        counter["count"], counter["token"] = count, token
        max_count = max(max_count, count)
    state["steps"] += 5 + 2 * (item_range[1] - item_range[0])
    return max_count


@inlined
def _reset_counters(workspace: SequenceInsertionWorkspace, position: int, same_event: bool) -> int:
    """Invalidate all counts, and return the first token of `position`."""
    state, offsets = workspace.state[0], workspace.pattern_offsets
    state["token"] += 1
    if same_event:
        for i in range(offsets[position], offsets[position + 1]):
            counter = workspace.counters[workspace.pattern_codes[i]]
            counter["token"], counter["count"] = state["token"], EXCLUDED
    return state["token"]


@inlined
def _test_position(
    index: SequenceEvents,
    source: SequenceProjection,
    workspace: SequenceInsertionWorkspace,
    position: int,
    same_event: bool,
    count: int,
    min_count: int,
) -> bool:
    """Return whether `min_count` records allow one label before or in the event `position`."""
    state, bounds, offsets = workspace.state[0], workspace.bounds, index.event_offsets
    first_token = _reset_counters(workspace, position, same_event)
    remaining_weight, max_count, rank = count, 0, 0
    while max_count < min_count <= max_count + remaining_weight:
        base = _match_row(index, source, workspace, rank)
        if base < 0:
            return False
        weight, start = bounds[unsigned(base)], bounds[unsigned(base + 1 + position)]
        stop = bounds[unsigned(base + state["event_count"] + 2 + position + same_event)]
        state["token"] += 1
        if same_event:
            for event in range(start, stop):
                if _contains_event(index, event, workspace, position):
                    items = offsets[event], offsets[event + 1]
                    max_count = max(
                        max_count, _count_labels(index, workspace, items, first_token, weight)
                    )
        else:
            items = (offsets[start], offsets[stop]) if index.has_itemsets else (start, stop)
            max_count = max(max_count, _count_labels(index, workspace, items, first_token, weight))
        remaining_weight -= weight
        rank += 1
    return max_count >= min_count


@inlined
def _is_last_event_incomplete(
    index: SequenceEvents,
    source: SequenceProjection,
    workspace: SequenceInsertionWorkspace,
    count: int,
) -> bool:
    """Return whether every match of the last event has a label that the search has passed."""
    state, bounds = workspace.state[0], workspace.bounds
    position = state["event_count"] - 1
    first_token = _reset_counters(workspace, position, True)
    last_code = workspace.pattern_codes[workspace.pattern_offsets[position + 1] - 1]
    remaining_weight, match_count, rank = count, 0, 0
    while remaining_weight:
        base = _match_row(index, source, workspace, rank)
        if base < 0:
            return False
        for event in range(bounds[base + 1 + position], bounds[base + 2 * position + 4]):
            if _contains_event(index, event, workspace, position):
                start = stop = index.event_offsets[event]
                while index.codes[stop] != last_code:
                    stop += 1
                state["token"] += 1
                match_count += 1
                if _count_labels(index, workspace, (start, stop), first_token, 1) < match_count:
                    return False
        remaining_weight -= bounds[base]
        rank += 1
    return True


@inlined
def has_insertion(
    index: SequenceEvents,
    source: SequenceProjection,
    workspace: SequenceInsertionWorkspace,
    node: Any,
    parent_level: Any,
    min_count: int,
    is_pruning: bool,
    first_position: int,
) -> bool:
    """Return whether `min_count` records allow one insertion before the end of pattern `node`.

    With `is_pruning`, only an insertion that every descendant of the pattern allows is counted.
    Events before `first_position` are not tested. The result is undefined if the state's
    `has_overflowed` is set.
    """
    state = workspace.state[0]
    _start_check(state, node, parent_level, is_pruning)
    last_position = state["event_count"] - 1
    for position in range(last_position, first_position - 1, -1):
        has_fixed_event = index.has_itemsets and not (is_pruning and position == last_position)
        for kind in range(1 + has_fixed_event):
            if _test_position(
                index, source, workspace, position, kind == 1, node["count"], min_count
            ):
                return True
    return (
        is_pruning
        and index.has_itemsets
        and _is_last_event_incomplete(index, source, workspace, node["count"])
    )
