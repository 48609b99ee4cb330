"""The search over a dense table, with a column of event masks for each of a few labels.

Counting an extension is a branch-free AND along one column, which vectorizes. Descendants use the
same table until so many of its chunks are dead that copying the live ones is cheaper.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from dmspark_kernels.arrays import Marks
from dmspark_kernels.bits import unsigned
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
)

#: The state that a pattern passes to its extensions. The stacks are in use below the three tops. If
#: `size` is not 0, the pattern has a table of `size` chunks: the first `standalone_count` are
#: STANDALONE, and the first `short_count` belong to rows of at most two chunks. All columns are in
#: the stack's `masks`: WEIGHT to FIRST_EVENT from `metadata_start`, ENDS to SCRATCH from
#: `state_start`, and each label's at the index given by one of the `width` entries from
#: `directory_start`.
LEVEL_DTYPE = np.dtype(
    [
        (name, np.int64)
        for name in (
            "chunk_top",
            "entry_top",
            "occurrence_top",
            "size",
            "standalone_count",
            "short_count",
        )
    ]
    + [(name, np.int64) for name in ("metadata_start", "state_start", "directory_start", "width")]
)
WEIGHT, ROW, SEGMENT, FIRST_EVENT = range(4)
ENDS, REACH, SUFFIX, SCRATCH = range(4)
#: The number of metadata columns, and of state columns.
COLUMNS_PER_GROUP = 4
#: Columns are aligned to cache lines.
CACHE_LINE_WORDS = 8
#: Copying a chunk costs about as much as skipping it in this many extensions.
COPY_COST = 6


@inlined
def _make_mask(condition: bool) -> int:
    """Return a word of ones if `condition` is true, else of zeros."""
    return -int(condition)


@inlined
def _align_words(word_count: int) -> int:
    """Round `word_count` up to full cache lines."""
    return (word_count + CACHE_LINE_WORDS - 1) & -CACHE_LINE_WORDS


@inlined
def slice_column(start: int, index: int, size: int) -> slice:
    first = start + index * _align_words(size)
    return slice(first, first + size)


@inlined
def compute_table_size(size: int, width: int) -> int:
    """Return an upper bound on the words in a table of `size` chunks and `width` labels."""
    return (width + 2 * COLUMNS_PER_GROUP) * (_align_words(size) + 1) + 2 * CACHE_LINE_WORDS


@inlined
def _list_columns(
    stack: SequenceProjection, extensions: ExtensionCounts, seen_count: int, level: Any
) -> None:
    """Write the column directory: an entry for each selected label, with its column's start."""
    level["directory_start"], level["width"] = level["entry_top"], 0
    for label in extensions.seen_labels[:seen_count]:
        i = unsigned(level["entry_top"] + level["width"])
        stack.labels[i], stack.masks[i] = label, extensions.positions[IN_SUFFIX, unsigned(label)]
        level["width"] += extensions.selected[IN_SUFFIX, unsigned(label)]
    level["entry_top"] = _align_words(level["entry_top"] + level["width"])


@inlined
def _reserve_table(level: Any, size: int, standalone_count: int) -> None:
    level["size"] = size
    level["standalone_count"] = standalone_count
    level["metadata_start"] = _align_words(level["entry_top"])
    level["state_start"] = level["metadata_start"] + COLUMNS_PER_GROUP * _align_words(size)
    level["entry_top"] = level["state_start"] + COLUMNS_PER_GROUP * _align_words(size)


@inlined
def _count_short_rows(words: Marks, level: Any) -> None:
    """Set `level["short_count"]` from the ROW column."""
    rows = words[slice_column(level["metadata_start"], ROW, level["size"])]
    i = level["standalone_count"]
    while i < len(rows) and (i + 2 >= len(rows) or rows[unsigned(i)] != rows[unsigned(i + 2)]):
        i += 1
    level["short_count"] = i


@inlined
def build_table(
    source: SequenceProjection,
    chunks: NDArray[Any],
    extensions: ExtensionCounts,
    seen_count: int,
    stack: SequenceProjection,
    level: Any,
) -> None:
    """Build a table of the selected labels for `level`, from `chunks` and their entries."""
    words, standalone_count, stride = stack.masks, 0, _align_words(len(chunks))
    for index in range(len(chunks)):
        standalone_count += chunks[index]["row"] == STANDALONE
    _reserve_table(level, len(chunks), standalone_count)
    metadata_start = level["metadata_start"]
    state_start = level["state_start"]
    labels_start = level["entry_top"]
    for label in extensions.seen_labels[:seen_count]:
        if extensions.selected[IN_SUFFIX, label]:
            extensions.positions[IN_SUFFIX, label] = level["entry_top"]
            level["entry_top"] += stride
        else:
            extensions.positions[IN_SUFFIX, label] = state_start + SCRATCH * stride
    for i in range(unsigned(labels_start), unsigned(level["entry_top"])):
        words[i] = 0
    next_standalone, next_shared = 0, standalone_count
    for index in range(len(chunks)):
        chunk = chunks[index]
        is_standalone = chunk["row"] == STANDALONE
        table_row = next_standalone if is_standalone else next_shared
        next_standalone = next_standalone + is_standalone
        next_shared = next_shared + (not is_standalone)
        words[unsigned(metadata_start + WEIGHT * stride + table_row)] = chunk["weight"]
        words[unsigned(metadata_start + ROW * stride + table_row)] = chunk["row"]
        words[unsigned(metadata_start + SEGMENT * stride + table_row)] = index + chunk["remaining"]
        words[unsigned(metadata_start + FIRST_EVENT * stride + table_row)] = chunk["first_event"]
        words[unsigned(state_start + ENDS * stride + table_row)] = chunk["ends"]
        words[unsigned(state_start + REACH * stride + table_row)] = chunk["reach"]
        entry, suffix = chunk["first_entry"], chunk["suffix"]
        while suffix and source.masks[unsigned(entry)] >= suffix & -suffix:
            events = source.masks[unsigned(entry)] & suffix
            if events:
                column = extensions.positions[IN_SUFFIX, unsigned(source.labels[unsigned(entry)])]
                words[unsigned(column + table_row)] = events
            entry += 1
    _count_short_rows(words, level)
    _list_columns(stack, extensions, seen_count, level)


@inlined
def _compute_tick_reach(
    max_gap: int, ends: Marks, segments: Marks, standalone_count: int, reach: Marks
) -> None:
    """Set `reach` to the 1 to `max_gap` ticks after `ends`, which span at most two chunks."""
    for i in range(unsigned(len(ends))):
        events = ends[i] << 1
        for doubling in range(6):
            events |= events << min(max(max_gap - (1 << doubling), 0), 1 << doubling)
        reach[i] = events
    for i in range(unsigned(standalone_count + 1), unsigned(len(ends))):
        same_segment = _make_mask(segments[i] == segments[i - unsigned(1)])
        events = ends[i - unsigned(1)] >> (CHUNK_EVENTS - max_gap) & same_segment
        for doubling in range(6):
            events |= events >> (1 << doubling)
        reach[i] |= events


@inlined
def _compute_event_reach(
    layout: SequenceLayout, words: Marks, level: Any, ends: Marks, reach: Marks
) -> None:
    """Set `reach` to the events that may follow `ends`, from the windows in `layout.events`."""
    size = level["size"]
    first_events = words[slice_column(level["metadata_start"], FIRST_EVENT, size)]
    segments = words[slice_column(level["metadata_start"], SEGMENT, size)]
    i = 0
    while i < size:
        stop = i + 1
        if i < level["standalone_count"]:
            reach[unsigned(i)] = (
                compute_chunk_reach(layout, first_events[unsigned(i)], ends[unsigned(i)])
                if ends[unsigned(i)]
                else 0
            )
        else:
            while stop < size and segments[unsigned(stop)] == segments[unsigned(i)]:
                stop += 1
            compute_segment_reach(layout, first_events[i], ends[i:stop], reach[i:stop])
        i = stop


@inlined
def extend_table(
    layout: SequenceLayout, words: Marks, level: Any, column: int, same_event: bool
) -> None:
    """Turn `level`, a copy of the parent's, into that of its extension by the label of `column`."""
    size = level["size"]
    standalone_count = unsigned(level["standalone_count"])
    short_count = unsigned(level["short_count"])
    allowed = words[slice_column(level["state_start"], ENDS if same_event else REACH, size)]
    state_start = level["state_start"] = level["entry_top"]
    level["entry_top"] += COLUMNS_PER_GROUP * _align_words(size)
    ends = words[slice_column(state_start, ENDS, size)]
    reach = words[slice_column(state_start, REACH, size)]
    suffix = words[slice_column(state_start, SUFFIX if layout.has_gap else REACH, size)]
    events = words[slice_column(column, 0, size)]
    segments = words[slice_column(level["metadata_start"], SEGMENT, size)]
    for i in range(unsigned(size)):
        matched = ends[i] = events[i] & allowed[i]
        suffix[i] = matched ^ -matched
    for i in range(standalone_count + unsigned(1), short_count):
        suffix[i] |= _make_mask(
            (segments[i] == segments[i - unsigned(1)]) & (ends[i - unsigned(1)] != 0)
        )
    for i in range(short_count + unsigned(1), unsigned(size)):
        suffix[i] |= _make_mask(
            (segments[i] == segments[i - unsigned(1)]) & (suffix[i - unsigned(1)] != 0)
        )
    if layout.gap_ticks:
        _compute_tick_reach(layout.gap_ticks, ends, segments, level["standalone_count"], reach)
    elif layout.has_gap:
        _compute_event_reach(layout, words, level, ends, reach)


@inlined
def _count_column(words: Marks, level: Any, column: int, state_column: int) -> int:
    """Return the weight of the rows in which a label's `column` intersects `state_column`."""
    size = level["size"]
    standalone_count = unsigned(level["standalone_count"])
    short_count = unsigned(level["short_count"])
    events = words[slice_column(column, 0, size)]
    allowed = words[slice_column(level["state_start"], state_column, size)]
    weights = words[slice_column(level["metadata_start"], WEIGHT, size)]
    rows = words[slice_column(level["metadata_start"], ROW, size)]
    total, last_row = 0, STANDALONE
    for i in range(max(standalone_count, min(short_count, unsigned(1)))):
        total += weights[i] & _make_mask(events[i] & allowed[i] != 0)
    for i in range(max(standalone_count, unsigned(1)), short_count):
        is_duplicate = (rows[i] == rows[i - unsigned(1)]) & (
            events[i - unsigned(1)] & allowed[i - unsigned(1)] != 0
        )
        total += weights[i] & _make_mask((events[i] & allowed[i] != 0) > is_duplicate)
    for i in range(short_count, unsigned(size)):
        match_mask = _make_mask(events[i] & allowed[i] != 0)
        total += weights[i] & match_mask & _make_mask(rows[i] != last_row)
        last_row = max(last_row, rows[i] | ~match_mask)
    return total


@inlined
def count_columns(
    layout: SequenceLayout,
    stack: SequenceProjection,
    level: Any,
    last_label: int,
    min_count: int,
    extensions: ExtensionCounts,
) -> int:
    """Count the extensions of a pattern that ends with `last_label`; return the labels recorded.

    Only labels with a count of at least `min_count` are recorded in `extensions`.
    """
    seen_count = 0
    for entry in range(
        unsigned(level["directory_start"]), unsigned(level["directory_start"] + level["width"])
    ):
        label, column = stack.labels[entry], stack.masks[entry]
        new_event_count = same_event_count = suffix_count = 0
        for state_column in range(SUFFIX, ENDS - 1, -1):
            if state_column == SUFFIX:
                is_needed = layout.has_max_gap
            elif state_column == REACH:
                is_needed = suffix_count >= min_count or not layout.has_max_gap
            else:
                is_needed = layout.has_itemsets and label > last_label
            count = _count_column(stack.masks, level, column, state_column) if is_needed else 0
            new_event_count = count if state_column == REACH else new_event_count
            same_event_count = count if state_column == ENDS else same_event_count
            suffix_count = max(suffix_count, count)
        if suffix_count >= min_count:
            extensions.seen_labels[seen_count] = label
            extensions.positions[IN_SUFFIX, label] = column
            extensions.counts[get_new_event_kind(layout), label] = new_event_count
            extensions.counts[SAME_EVENT, label] = same_event_count
            extensions.counts[IN_SUFFIX, label] = suffix_count
            seen_count += 1
    return seen_count


@inlined
def _gather_words(words: Marks, source: int, indices: Marks, target: int) -> None:
    for i in range(unsigned(len(indices))):
        words[unsigned(target) + i] = words[unsigned(source + indices[i])]


@inlined
def compact_table(
    layout: SequenceLayout,
    stack: SequenceProjection,
    extensions: ExtensionCounts,
    seen_count: int,
    level: Any,
) -> None:
    """Restrict the table to the selected labels and, if that is cheaper, to its live chunks."""
    words = stack.masks
    size = level["size"]
    metadata_start = level["metadata_start"]
    state_start = level["state_start"]
    suffix = words[slice_column(state_start, SUFFIX if layout.has_gap else REACH, size)]
    live_count = extension_count = 0
    for i in range(unsigned(size)):
        live_count += suffix[i] != 0
    for label in extensions.seen_labels[:seen_count]:
        extension_count += (
            extensions.selected[NEW_EVENT, unsigned(label)]
            + extensions.selected[SAME_EVENT, unsigned(label)]
        )
    if extension_count * (size - live_count) > COPY_COST * live_count:
        live_indices = words[slice_column(state_start, SCRATCH, size)]
        live_count = 0
        standalone_count = 0
        for chunk_index in range(size):
            live_indices[unsigned(live_count)] = chunk_index
            live_count += suffix[unsigned(chunk_index)] != 0
            standalone_count = (
                live_count if chunk_index < level["standalone_count"] else standalone_count
            )
        _reserve_table(level, live_count, standalone_count)
        old_stride, new_stride = _align_words(size), _align_words(live_count)
        for index in range(COLUMNS_PER_GROUP):
            _gather_words(
                words,
                metadata_start + index * old_stride,
                live_indices[:live_count],
                level["metadata_start"] + index * new_stride,
            )
        for index in range(REACH + 1):
            _gather_words(
                words,
                state_start + index * old_stride,
                live_indices[:live_count],
                level["state_start"] + index * new_stride,
            )
        for label in extensions.seen_labels[:seen_count]:
            if extensions.selected[IN_SUFFIX, label]:
                _gather_words(
                    words,
                    extensions.positions[IN_SUFFIX, label],
                    live_indices[:live_count],
                    level["entry_top"],
                )
                extensions.positions[IN_SUFFIX, label] = level["entry_top"]
                level["entry_top"] += new_stride
        _count_short_rows(words, level)
    _list_columns(stack, extensions, seen_count, level)
