"""The search over sparse projections, used while many labels remain.

It projects a pattern's occurrences, counts the entries in its suffix, and copies those that its
descendants can use.
"""

from typing import Any

from numpy.typing import NDArray

from dmspark_kernels.bits import count_trailing_zeros, prefetch, unsigned
from dmspark_kernels.jit import inlined
from dmspark_kernels.sequences.extension_counts import (
    IN_SUFFIX,
    NEW_EVENT,
    SAME_EVENT,
    ExtensionCounts,
    get_new_event_kind,
)
from dmspark_kernels.sequences.layout import (
    CHUNK_EVENTS,
    STANDALONE,
    SequenceLayout,
    SequenceProjection,
    compute_chunk_reach,
    compute_segment_reach,
    make_event_mask,
)

#: The entries of a large database are not in cache, so they are prefetched this many chunks early.
PREFETCH_DISTANCE = 8


@inlined
def _project_segment(
    layout: SequenceLayout, occurrences: NDArray[Any], segment: NDArray[Any]
) -> None:
    """Set `ends`, `reach` and `suffix` in a segment that starts at its first occurrence's chunk."""
    for i in range(len(occurrences)):
        segment[occurrences[i]["chunk"] - occurrences[0]["chunk"]]["ends"] = occurrences[i]["ends"]
    compute_segment_reach(layout, segment[0]["first_event"], segment["ends"], segment["reach"])
    has_started = False
    for chunk_index in range(len(segment)):
        chunk = segment[chunk_index]
        chunk["reach"] &= chunk["suffix"]
        useful = chunk["reach"] | (chunk["ends"] if layout.has_itemsets else 0)
        if not has_started:
            chunk["suffix"] &= useful | -useful
        has_started |= useful != 0


@inlined
def project_occurrences(
    layout: SequenceLayout,
    starts_span: bool,
    source: NDArray[Any],
    occurrences: NDArray[Any],
    out: NDArray[Any],
) -> tuple[int, int]:
    """Write a pattern's chunks to `out`, from its `occurrences` in its parent's chunks `source`.

    The new chunks still refer to the parent's entries. Return their number (-1 if `out` is full)
    and the weight of their rows. With `starts_span`, each occurrence starts a separate segment.
    """
    size = i = weight = 0
    row = STANDALONE
    while i < len(occurrences):
        lookahead = unsigned(min(i + 2 * PREFETCH_DISTANCE, len(occurrences) - 1))
        prefetch_index = occurrences[lookahead]["chunk"]
        prefetch(source, prefetch_index)
        prefetch(source, prefetch_index + 1)
        chunk_index, ends = occurrences[unsigned(i)]["chunk"], occurrences[unsigned(i)]["ends"]
        parent = source[unsigned(chunk_index)]
        if size + parent["remaining"] >= len(out):
            return -1, 0
        if parent["row"] == STANDALONE:
            reach = compute_chunk_reach(layout, parent["first_event"], ends) & parent["suffix"]
            useful = reach | ends if layout.has_itemsets else reach
            out[unsigned(size)] = parent
            chunk = out[unsigned(size)]
            chunk["ends"], chunk["reach"] = ends, reach
            chunk["suffix"] = parent["suffix"] & (useful | -useful)
            size += useful != 0
            weight += parent["weight"]
            i += 1
            continue
        weight += parent["weight"] * (parent["row"] != row)
        row, limit, stop = parent["row"], CHUNK_EVENTS * (parent["remaining"] + 1), i + 1
        if starts_span:
            start_event = parent["first_event"] + count_trailing_zeros(unsigned(ends))
            limit = layout.events[start_event]["limit"]
        while (
            not starts_span
            and stop < len(occurrences)
            and occurrences[stop]["chunk"] <= chunk_index + parent["remaining"]
        ):
            stop += 1
        length = (limit + CHUNK_EVENTS - 1) // CHUNK_EVENTS
        for offset in range(length):
            out[size + offset] = source[chunk_index + offset]
            chunk = out[size + offset]
            chunk["ends"], chunk["remaining"] = 0, length - offset - 1
            chunk["suffix"] &= make_event_mask(0, limit - CHUNK_EVENTS * offset)
        _project_segment(layout, occurrences[i:stop], out[size : size + length])
        if length == 1 and not layout.has_max_span:
            out[size]["row"] = STANDALONE
        size += length
        i = stop
    return size, weight


@inlined
def find_row_boundary(source: NDArray[Any], occurrences: NDArray[Any], i: int) -> int:
    """Return the first index from `i` on that does not split the occurrences of one row."""
    i = min(i, len(occurrences))
    row = source[occurrences[i - 1]["chunk"]]["row"]
    while (
        row != STANDALONE and i < len(occurrences) and source[occurrences[i]["chunk"]]["row"] == row
    ):
        i += 1
    return i


@inlined
def _count_once(extensions: ExtensionCounts, kind: int, label: int, chunk: Any) -> None:
    """Add the chunk's weight to a counter, unless its row has already been counted."""
    is_repeat = extensions.last_rows[kind, label] == chunk["row"] + 1
    extensions.last_rows[kind, label] = chunk["row"] + 1
    extensions.repeats[kind, label] += is_repeat
    extensions.counts[kind, label] += 0 if is_repeat else chunk["weight"]


@inlined
def count_extensions(
    layout: SequenceLayout,
    source: SequenceProjection,
    chunks: NDArray[Any],
    extensions: ExtensionCounts,
    seen_count: int,
) -> tuple[int, int]:
    """Count the entries in the suffixes of `chunks`; return `(seen_count, entry_count)`."""
    suffix_counts = extensions.counts[IN_SUFFIX]
    new_event_counts = extensions.counts[NEW_EVENT]
    same_event_counts = extensions.counts[SAME_EVENT]
    entry_count = 0
    for chunk_index in range(len(chunks)):
        chunk = chunks[chunk_index]
        ends = chunk["ends"]
        reach = chunk["reach"]
        suffix = chunk["suffix"]
        weight = chunk["weight"]
        lookahead = unsigned(min(chunk_index + PREFETCH_DISTANCE, len(chunks) - 1))
        prefetch_index = chunks[lookahead]["first_entry"]
        prefetch(source.masks, prefetch_index)
        prefetch(source.masks, prefetch_index + 8)
        prefetch(source.labels, prefetch_index)
        if not suffix:
            continue
        entry = chunk["first_entry"]
        first_event_bit = suffix & -suffix
        is_standalone = chunk["row"] == STANDALONE
        while source.masks[unsigned(entry)] >= first_event_bit:
            label, mask = unsigned(source.labels[unsigned(entry)]), source.masks[unsigned(entry)]
            entry += 1
            if is_standalone:
                extensions.seen_labels[unsigned(seen_count)] = label
                seen_count += suffix_counts[label] == 0
                suffix_counts[label] += weight
                if get_new_event_kind(layout) == NEW_EVENT:
                    new_event_counts[label] += weight * (mask & reach != 0)
                if layout.has_itemsets:
                    same_event_counts[label] += weight * (mask & ends != 0)
            elif mask & suffix:
                extensions.seen_labels[unsigned(seen_count)] = label
                seen_count += suffix_counts[label] == 0
                _count_once(extensions, IN_SUFFIX, label, chunk)
                if get_new_event_kind(layout) == NEW_EVENT and mask & reach:
                    _count_once(extensions, NEW_EVENT, label, chunk)
                if layout.has_itemsets and mask & ends:
                    _count_once(extensions, SAME_EVENT, label, chunk)
        entry_count += entry - chunk["first_entry"]
    return seen_count, entry_count


@inlined
def get_max_count(
    layout: SequenceLayout, extensions: ExtensionCounts, seen_count: int, last_label: int
) -> int:
    """Return the highest count so far of an extension of a pattern that ends with `last_label`."""
    max_count, kind = 0, get_new_event_kind(layout)
    for label in extensions.seen_labels[:seen_count]:
        max_count = max(max_count, extensions.counts[kind, unsigned(label)])
        if layout.has_itemsets:
            max_count = max(
                max_count, extensions.counts[SAME_EVENT, unsigned(label)] * (label > last_label)
            )
    return max_count


@inlined
def _append_occurrence(
    extensions: ExtensionCounts,
    kind: int,
    label: int,
    chunk_index: int,
    ends: int,
    occurrences: Any,
) -> None:
    """Append an occurrence without a branch: an unselected one is overwritten by the next."""
    cursor = extensions.positions[kind, label]
    occurrence = occurrences[unsigned(cursor)]
    occurrence["chunk"], occurrence["ends"] = chunk_index, ends
    extensions.positions[kind, label] = cursor + (extensions.selected[kind, label] & (ends != 0))


@inlined
def copy_selected_entries(
    layout: SequenceLayout,
    source: SequenceProjection,
    first_chunk: int,
    end_chunk: int,
    extensions: ExtensionCounts,
    out: SequenceProjection,
    entry_top: int,
) -> int:
    """Copy the selected entries of `out.chunks[first_chunk:end_chunk]` to `entry_top` onward.

    Also append the occurrences of the selected extensions. Return the new entry top.
    """
    for chunk_index in range(first_chunk, end_chunk):
        chunk = out.chunks[unsigned(chunk_index)]
        entry = chunk["first_entry"]
        ends = chunk["ends"]
        reach = chunk["reach"]
        suffix = chunk["suffix"]
        first_event_bit = suffix & -suffix
        chunk["first_entry"], occupied = entry_top, 0
        while suffix and source.masks[unsigned(entry)] >= first_event_bit:
            label, mask = unsigned(source.labels[unsigned(entry)]), source.masks[unsigned(entry)]
            entry += 1
            out.labels[unsigned(entry_top)], out.masks[unsigned(entry_top)] = label, mask
            is_retained = extensions.selected[IN_SUFFIX, label] & (mask & suffix != 0)
            entry_top, occupied = entry_top + is_retained, occupied | mask * is_retained
            _append_occurrence(
                extensions, NEW_EVENT, label, chunk_index, mask & reach, out.occurrences
            )
            if layout.has_itemsets:
                _append_occurrence(
                    extensions, SAME_EVENT, label, chunk_index, mask & ends, out.occurrences
                )
        out.masks[unsigned(entry_top)], chunk["suffix"] = 0, suffix & occupied
        entry_top += 1
    return entry_top
