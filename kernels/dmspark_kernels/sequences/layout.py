"""The database layout of the depth-first search, with a row's events as the bits of a word.

A row is split into *chunks* of up to 63 events. A chunk has one *entry* for each of its labels,
with the mask of the events that contain the label: <(a)(b)(a c)> has the entries a: 0b101, c: 0b100
and b: 0b010. Entries descend by last event, so a suffix of the row is a prefix of its entries. An
entry with mask 0 terminates them.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dmspark_kernels.arrays import Codes, Indices, Marks, Offsets, lengths_to_offsets
from dmspark_kernels.bits import count_trailing_zeros, prefetch, unsigned
from dmspark_kernels.block import Block
from dmspark_kernels.jit import inlined, kernel
from dmspark_kernels.parallel import map_in_threads, plan_list_offsets, split_row_ranges
from dmspark_kernels.sequences.time_constraints import UNBOUNDED_TIME, TimeConstraints

#: Events per chunk. The sign bit stays clear, so event masks compare as signed integers.
CHUNK_EVENTS = 63
ALL_EVENTS = (1 << CHUNK_EVENTS) - 1
#: The `row` of a chunk that is the only one of its row, and so cannot be counted twice. The rows of
#: the other chunks ascend.
STANDALONE = -1
#: Up to this many time units per item, it is cheaper to give every time unit (tick) a bit.
TICKS_PER_ITEM = 4
#: Rows are read out of storage order, so they are prefetched this many iterations early.
PREFETCH_DISTANCE = 8

#: A chunk in one pattern's projection. The pattern's matches end at the events `ends`, its next
#: event must be in `reach`, and no descendant can use an event outside `suffix`. `remaining` more
#: chunks follow in the same *segment*: a row or, under a maximum span, the part of it that one
#: start event covers.
CHUNK_DTYPE = np.dtype(
    [
        (name, np.int64)
        for name in ("first_entry", "ends", "reach", "suffix", "weight", "first_event")
    ]
    + [("row", np.int32), ("remaining", np.int32)]
)
#: The events that may follow an event, relative to the start of its chunk: `range(low, high)`, of
#: which the mask `window` is inside the chunk. A match that starts at the event ends before
#: `limit`.
EVENT_DTYPE = np.dtype(
    [("window", np.int64), ("low", np.int32), ("high", np.int32), ("limit", np.int32)], align=True
)
#: A chunk in which a pattern ends, and the mask of the events at which it does.
OCCURRENCE_DTYPE = np.dtype([("chunk", np.int64), ("ends", np.int64)])


class SequenceProjection(NamedTuple):
    """Chunks, their entries (the parallel arrays `labels` and `masks`), and occurrence lists."""

    chunks: NDArray[Any]
    labels: Codes
    masks: Marks
    occurrences: NDArray[Any]


class SequenceLayout(NamedTuple):
    """The empty pattern's projection. Label c has `root.occurrences[starts[c]:starts[c + 1]]`."""

    root: SequenceProjection
    starts: Offsets
    events: NDArray[Any]
    #: Whether any event has more than one label.
    has_itemsets: bool
    #: Whether there is a minimum or maximum gap, a maximum gap, and a maximum span.
    has_gap: bool
    has_max_gap: bool
    has_max_span: bool
    #: If not 0, every tick is an event, possibly empty, and this is the maximum gap in events.
    gap_ticks: int


class RowOffsets(NamedTuple):
    """The rows in layout `order`, and the offsets reserved for their chunks, entries and events.

    Only a row of several chunks, or under time constraints, has event records.
    """

    order: Indices
    chunks: Offsets
    entries: Offsets
    events: Offsets


@inlined
def make_event_mask(low: int, high: int) -> int:
    """Return the mask of the events in `range(low, high)`, clipped to one chunk."""
    low, high = min(max(low, 0), CHUNK_EVENTS), min(max(high, 0), CHUNK_EVENTS)
    return (ALL_EVENTS >> (CHUNK_EVENTS - high)) >> low << low


@inlined
def compute_chunk_reach(layout: SequenceLayout, first_event: int, ends: int) -> int:
    """Return the mask of the events of a chunk that may follow the non-empty mask `ends`."""
    if not layout.has_gap:
        return ends ^ -ends
    reach = layout.events[unsigned(first_event + count_trailing_zeros(unsigned(ends)))]["window"]
    ends &= ends - 1
    while ends and layout.has_max_gap:
        event = first_event + count_trailing_zeros(unsigned(ends))
        reach |= layout.events[unsigned(event)]["window"]
        ends &= ends - 1
    return reach


@inlined
def compute_segment_reach(
    layout: SequenceLayout, first_event: int, ends: Marks, reach: Marks
) -> None:
    """Set `reach` to the events that may follow `ends`, for each chunk of a segment."""
    covered = 0
    for chunk in range(len(reach)):
        reach[chunk] = 0
    for chunk, remaining in enumerate(ends):
        while remaining and covered < CHUNK_EVENTS * len(reach):
            bit = count_trailing_zeros(unsigned(remaining))
            event = layout.events[unsigned(first_event + CHUNK_EVENTS * chunk + bit)]
            low = max(CHUNK_EVENTS * chunk + event["low"], covered)
            covered = CHUNK_EVENTS * chunk + event["high"]
            for other_chunk in range(
                low // CHUNK_EVENTS, min(covered // CHUNK_EVENTS + 1, len(reach))
            ):
                reach[other_chunk] |= make_event_mask(
                    low - CHUNK_EVENTS * other_chunk, covered - CHUNK_EVENTS * other_chunk
                )
            remaining &= remaining - 1


@inlined
def _split_events(block: Block, row: int, by_tick: bool, bounds: Indices, times: Marks) -> int:
    """Write the `times` and item offsets (`bounds`) of a row's events; return the event count."""
    event_count, time = 0, -1
    for i in range(block.offsets[row], block.offsets[row + 1]):
        while time < block.marks[unsigned(i)]:
            time = time + 1 if by_tick else block.marks[unsigned(i)]
            bounds[unsigned(event_count)], times[unsigned(event_count)] = i, time
            event_count += 1
    bounds[event_count] = block.offsets[row + 1]
    return event_count


@inlined
def _write_event_windows(
    times: Marks, time_constraints: TimeConstraints, out: NDArray[Any]
) -> None:
    """Fill the EVENT_DTYPE records `out` of one row, whose events have these `times`."""
    low = high = limit = 0
    for event in range(len(out)):
        while low < len(out) and times[unsigned(low)] - times[event] < time_constraints.min_gap:
            low += 1
        while high < len(out) and times[unsigned(high)] - times[event] <= time_constraints.max_gap:
            high += 1
        while (
            limit < len(out) and times[unsigned(limit)] - times[event] <= time_constraints.max_span
        ):
            limit += 1
        chunk_start = event - event % CHUNK_EVENTS
        record = out[event]
        record["low"] = low - chunk_start
        record["high"] = high - chunk_start
        record["limit"] = limit - chunk_start
        record["window"] = make_event_mask(low - chunk_start, high - chunk_start)


@inlined
def _write_entries(
    codes: Codes, bounds: Indices, entry_indices: Indices, out: SequenceProjection, entry: int
) -> int:
    """Write the entries of the events in `bounds` from index `entry`; return the end index."""
    first_entry = entry
    for event in range(len(bounds) - 2, -1, -1):
        for position in range(unsigned(bounds[event]), unsigned(bounds[event + 1])):
            label = unsigned(codes[position])
            if entry_indices[label] < first_entry:
                entry_indices[label] = entry
                out.labels[unsigned(entry)], out.masks[unsigned(entry)] = label, 0
                entry += 1
            out.masks[unsigned(entry_indices[label])] |= 1 << event
    out.masks[entry] = 0
    return entry + 1


@kernel
def _write_occurrences(
    layout: SequenceLayout, chunk_offsets: Offsets, row_range: tuple[int, int], cursors: Indices
) -> None:
    """Write each label's occurrences in the rows of `row_range`, advancing `cursors[label]`."""
    chunks, labels, masks, occurrences = layout.root
    for chunk_index in range(chunk_offsets[row_range[0]], chunk_offsets[row_range[1]]):
        chunk = chunks[chunk_index]
        entry = chunk["first_entry"]
        while masks[entry]:
            label, remaining = unsigned(labels[entry]), masks[entry]
            while remaining:
                ends = _get_first_occurrence(layout, chunk, remaining)
                occurrence = occurrences[unsigned(cursors[label])]
                occurrence["chunk"], occurrence["ends"] = chunk_index, ends
                cursors[label] += 1
                remaining ^= ends
            entry += 1


@inlined
def _get_first_occurrence(layout: SequenceLayout, chunk: Any, event_mask: int) -> int:
    """Return the events of `event_mask` that form one occurrence with its first.

    Under a maximum span, start events with different limits are separate occurrences.
    """
    if not layout.has_max_span:
        return event_mask
    events = layout.events[chunk["first_event"] :]
    limit, others = events[count_trailing_zeros(unsigned(event_mask))]["limit"], event_mask
    while others and events[count_trailing_zeros(unsigned(others))]["limit"] == limit:
        others &= others - 1
    return event_mask ^ others


def order_rows(event_counts: Indices) -> Indices:
    """Return the row indices in layout order, which is by ascending event count."""
    return np.argsort(np.minimum(event_counts, 0xFFFF).astype(np.uint16), kind="stable")


def build_layout(
    block: Block, label_count: int, time_constraints: TimeConstraints, thread_count: int
) -> SequenceLayout:
    """Build the layout of encoded rows, ordered by ascending event count."""
    lengths, max_ticks = np.diff(block.offsets), TICKS_PER_ITEM * len(block.codes)
    ticks = np.zeros_like(lengths)
    ticks[lengths > 0] = np.minimum(block.marks[block.offsets[1:][lengths > 0] - 1], max_ticks) + 1
    is_dense = ticks.sum() <= max_ticks
    by_tick = bool(
        is_dense and time_constraints.min_gap == 1 and 0 < time_constraints.max_gap <= CHUNK_EVENTS
    )
    has_max_gap = time_constraints.max_gap != UNBOUNDED_TIME
    has_max_span = time_constraints.max_span != UNBOUNDED_TIME
    has_gap = has_max_gap or time_constraints.min_gap > 1
    event_counts = _count_events(block)
    has_itemsets = bool(event_counts.sum() < len(block.codes))
    event_counts = ticks if by_tick else event_counts
    order = order_rows(event_counts)
    event_counts = event_counts[order]
    chunk_counts = (event_counts + CHUNK_EVENTS - 1) // CHUNK_EVENTS
    needs_times = has_gap or has_max_span or chunk_counts > 1
    rows = RowOffsets(
        order,
        *map(
            lengths_to_offsets,
            (chunk_counts, lengths[order] + chunk_counts, event_counts * needs_times),
        ),
    )
    entry_count = int(rows.entries[-1])
    root = SequenceProjection(
        np.empty(rows.chunks[-1], CHUNK_DTYPE),
        np.empty(entry_count, np.int32),
        np.empty(entry_count, np.int64),
        np.empty(len(block.codes), OCCURRENCE_DTYPE),
    )
    event_records = np.empty(rows.events[-1], EVENT_DTYPE)
    gap_ticks = time_constraints.max_gap if by_tick else 0
    layout = SequenceLayout(
        root, order[:0], event_records, has_itemsets, has_gap, has_max_gap, has_max_span, gap_ticks
    )
    row_ranges = split_row_ranges(rows.entries, thread_count)
    max_events = int(event_counts.max(initial=0))
    write_chunks = partial(
        _write_chunks, block, time_constraints, rows, layout, label_count, max_events
    )
    starts, cursors = plan_list_offsets(map_in_threads(write_chunks, row_ranges))
    map_in_threads(partial(_write_occurrences, layout, rows.chunks), row_ranges, cursors)
    return layout._replace(starts=starts)


@kernel
def _count_events(block: Block) -> Indices:
    """Return the number of events in each row."""
    event_counts = np.zeros(len(block.weights), np.int64)
    for row in range(len(event_counts)):
        start, end = block.offsets[row], block.offsets[row + 1]
        count = int(start < end)
        for i in range(unsigned(start + 1), unsigned(end)):
            count += block.marks[i] != block.marks[i - unsigned(1)]
        event_counts[row] = count
    return event_counts


@kernel
def _write_chunks(
    block: Block,
    time_constraints: TimeConstraints,
    rows: RowOffsets,
    layout: SequenceLayout,
    label_count: int,
    max_events: int,
    row_range: tuple[int, int],
) -> Indices:
    """Write the chunks, entries and events of `row_range`; return each label's occurrence count."""
    root, events = layout.root, layout.events
    bounds, times = np.empty(max_events + 1, np.int64), np.empty(max_events, np.int64)
    entry_indices = np.full(label_count, -1, np.int64)
    occurrence_counts = np.zeros(label_count, np.int64)
    entry_top = rows.entries[row_range[0]]
    for rank in range(row_range[0], row_range[1]):
        prefetch(block.offsets, rows.order[min(rank + 2 * PREFETCH_DISTANCE, row_range[1] - 1)])
        prefetch_index = block.offsets[rows.order[min(rank + PREFETCH_DISTANCE, row_range[1] - 1)]]
        prefetch(block.codes, prefetch_index)
        prefetch(block.marks, prefetch_index)
        prefetch(block.marks, prefetch_index + 8)
        row, event_start = rows.order[rank], rows.events[rank]
        length = limit = _split_events(block, row, layout.gap_ticks > 0, bounds, times)
        if event_start < rows.events[rank + 1]:
            _write_event_windows(
                times, time_constraints, events[event_start : event_start + length]
            )
            limit = events[event_start]["limit"]
        for chunk_start in range(0, length, CHUNK_EVENTS):
            chunk = root.chunks[rows.chunks[rank] + chunk_start // CHUNK_EVENTS]
            chunk["first_entry"], chunk["first_event"] = entry_top, event_start + chunk_start
            chunk["suffix"], chunk["weight"] = ALL_EVENTS, block.weights[row]
            chunk["row"] = STANDALONE if length <= min(CHUNK_EVENTS, limit) else rank
            chunk["remaining"] = (length - chunk_start - 1) // CHUNK_EVENTS
            chunk_end = min(chunk_start + CHUNK_EVENTS, length)
            entry_top = _write_entries(
                block.codes, bounds[chunk_start : chunk_end + 1], entry_indices, root, entry_top
            )
            for entry in range(unsigned(chunk["first_entry"]), unsigned(entry_top - 1)):
                remaining = root.masks[entry]
                while remaining:
                    occurrence_counts[unsigned(root.labels[entry])] += 1
                    remaining ^= _get_first_occurrence(layout, chunk, remaining)
    return occurrence_counts
