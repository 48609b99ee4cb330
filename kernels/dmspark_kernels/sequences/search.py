"""Depth-first search for sequential patterns, over projections that shrink with depth."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dmspark_kernels.arrays import Counts
from dmspark_kernels.bits import unsigned
from dmspark_kernels.cursor import (
    SEARCH,
    SKIP,
    add_steps,
    is_probing,
    reset_cursor,
    set_branch_weight,
    visit_branch,
)
from dmspark_kernels.jit import inlined, kernel
from dmspark_kernels.search import WORKSPACE_OVERFLOW, SearchTask
from dmspark_kernels.sequences.dense_table import (
    CACHE_LINE_WORDS,
    LEVEL_DTYPE,
    build_table,
    compact_table,
    compute_table_size,
    count_columns,
    extend_table,
)
from dmspark_kernels.sequences.extension_counts import (
    IN_SUFFIX,
    NEW_EVENT,
    SAME_EVENT,
    ExtensionCounts,
    allocate_extension_counts,
    clear_extension_counts,
    get_new_event_kind,
)
from dmspark_kernels.sequences.label_constraints import (
    STARTS_WITH,
    LabelConstraintMasks,
    update_satisfied,
)
from dmspark_kernels.sequences.layout import (
    CHUNK_DTYPE,
    OCCURRENCE_DTYPE,
    SequenceLayout,
    SequenceProjection,
)
from dmspark_kernels.sequences.projection import (
    copy_selected_entries,
    count_extensions,
    find_row_boundary,
    get_max_count,
    project_occurrences,
)
from dmspark_kernels.trie import OUTPUT_OVERFLOW, Trie, get_code, get_mark, make_symbol, write_node

#: The minimum number of occurrences to project between two checks of the counts.
MIN_STRIDE = 4
#: A table is cheaper while its width is below this multiple of its filled fraction.
WIDTH_PER_DENSITY = 250
#: A table of more words than this must be at least one eighth filled.
SMALL_TABLE_WORDS = 1 << 18
#: The steps of each pattern, of each occurrence that it projects, and of each entry that it counts.
STEPS_PER_NODE, STEPS_PER_CHUNK, STEPS_PER_ENTRY = 60, 15, 3
#: The cells of a table that one step counts.
CELLS_PER_STEP = 3

#: A frequent pattern that awaits expansion. `kind` is NEW_EVENT or SAME_EVENT. It has either
#: `occurrences[start:stop]` or the table column at `start`. `satisfied` is its mask of satisfied
#: label constraints, and `position` the number of its siblings below it on the stack.
PENDING_DTYPE = np.dtype(
    [
        (name, np.int64)
        for name in ("symbol", "length", "count", "kind", "start", "stop", "satisfied", "position")
    ]
)


class SequenceWorkspace(NamedTuple):
    """Stacks of one search thread. `levels[length]` belongs to the ancestor of that length."""

    stack: SequenceProjection
    levels: NDArray[Any]
    pending: NDArray[Any]
    extensions: ExtensionCounts


def allocate_workspace(capacity: int, label_count: int) -> SequenceWorkspace:
    """Allocate stacks for `capacity` entries. Pages that are never written use no memory."""
    words = np.empty(capacity + CACHE_LINE_WORDS, np.int64)
    words = words[-words.ctypes.data // words.itemsize % CACHE_LINE_WORDS :][:capacity]
    chunks = np.empty(capacity // 4, CHUNK_DTYPE)
    occurrences = np.empty(capacity // 2 + 1, OCCURRENCE_DTYPE)
    stack = SequenceProjection(chunks, np.empty(capacity, np.int32), words, occurrences)
    levels = np.empty(capacity // 32 + 2, LEVEL_DTYPE)
    pending = np.empty(capacity // 32 + 2, PENDING_DTYPE)
    return SequenceWorkspace(stack, levels, pending, allocate_extension_counts(label_count))


@inlined
def _count_from_occurrences(
    layout: SequenceLayout,
    source: SequenceProjection,
    node: Any,
    out: Any,
    extensions: ExtensionCounts,
    min_count: int,
) -> tuple[int, int, int]:
    """Count the extensions of `node`, writing its chunks to `out`.

    Return `(chunk_count, seen_count, entry_count)`; `chunk_count` is -1 if `out` is full. It is 0
    as soon as the remaining rows cannot make any extension frequent. Most patterns are barely
    frequent and short rows come first, so this early exit saves most of the work.
    """
    occurrences = source.occurrences[node["start"] : node["stop"]]
    starts_span = layout.has_max_span and node["length"] == 1
    remaining_weight = node["count"]
    i = 0
    chunk_count = 0
    seen_count = 0
    entry_count = 0
    max_count = 0
    while i < len(occurrences) and max_count + remaining_weight >= min_count:
        stop = len(occurrences)
        if max_count < min_count:
            slack = (
                (max_count + remaining_weight - min_count)
                * (len(occurrences) - i)
                // remaining_weight
            )
            stop = find_row_boundary(
                source.chunks, occurrences, i + slack + seen_count + MIN_STRIDE
            )
        new_chunks, weight = project_occurrences(
            layout, starts_span, source.chunks, occurrences[i:stop], out[chunk_count:]
        )
        if new_chunks < 0:
            return -1, 0, 0
        seen_count, new_entries = count_extensions(
            layout, source, out[chunk_count : chunk_count + new_chunks], extensions, seen_count
        )
        i = stop
        chunk_count = chunk_count + new_chunks
        entry_count = entry_count + new_entries
        remaining_weight = remaining_weight - weight
        max_count = get_max_count(layout, extensions, seen_count, get_code(node["symbol"]))
    return chunk_count if max_count >= min_count else 0, seen_count, entry_count


@inlined
def _select_extensions(
    layout: SequenceLayout,
    constraints: LabelConstraintMasks,
    node: Any,
    extensions: ExtensionCounts,
    seen_count: int,
    min_count: int,
) -> int:
    """Select the frequent extensions of `node`, and the labels that its descendants can use.

    Return the number of those labels, or 0 to prune the branch. Under a maximum gap, a label that
    is too distant for the next event may still occur in a later one.
    """
    last_label = get_code(node["symbol"])
    satisfiable = node["satisfied"]
    width = 0
    is_extensible = False
    may_close_event = not constraints.required_mask & ~node["satisfied"] & STARTS_WITH
    for label in extensions.seen_labels[:seen_count]:
        if extensions.counts[IN_SUFFIX, unsigned(label)] < min_count:
            continue
        is_new_event = extensions.counts[get_new_event_kind(layout), label] >= min_count
        is_same_event = extensions.counts[SAME_EVENT, label] >= min_count and label > last_label
        if is_new_event or is_same_event or layout.has_max_gap:
            extensions.selected[IN_SUFFIX, label] = 1
            extensions.selected[NEW_EVENT, label] = is_new_event and may_close_event
            extensions.selected[SAME_EVENT, label] = is_same_event
            satisfiable |= constraints.label_masks[label]
            is_extensible |= is_same_event or (is_new_event and may_close_event)
            width += 1
    return width if is_extensible and not constraints.required_mask & ~satisfiable else 0


@inlined
def _push_extensions(
    layout: SequenceLayout,
    constraints: LabelConstraintMasks,
    node: Any,
    workspace: SequenceWorkspace,
    seen_count: int,
    top: int,
) -> int:
    """Push the selected extensions onto `pending`, with any table columns; return the new top."""
    extensions, first_child = workspace.extensions, top
    for label in extensions.seen_labels[:seen_count]:
        for kind in range(NEW_EVENT, SAME_EVENT + 1):
            if extensions.selected[kind, unsigned(label)]:
                child = workspace.pending[unsigned(top)]
                child["symbol"] = make_symbol(label, get_mark(node["symbol"]) + (kind == NEW_EVENT))
                child["length"], child["kind"] = node["length"] + 1, kind
                count_kind = SAME_EVENT if kind == SAME_EVENT else get_new_event_kind(layout)
                child["count"] = extensions.counts[count_kind, label]
                child["satisfied"] = update_satisfied(
                    constraints, node["satisfied"], child["symbol"], kind == NEW_EVENT
                )
                child["start"] = extensions.positions[IN_SUFFIX, label]
                child["position"] = top - first_child
                top += 1
    return top


@inlined
def _project_children(
    layout: SequenceLayout,
    source: SequenceProjection,
    workspace: SequenceWorkspace,
    level: Any,
    chunk_count: int,
    children: Any,
) -> bool:
    """Copy a pattern's entries and list the occurrences of `children`; return False on overflow."""
    extensions, first = workspace.extensions, level["chunk_top"]
    for child_index in range(len(children)):
        child = children[child_index]
        kind, label = child["kind"], get_code(child["symbol"])
        count_kind = SAME_EVENT if kind == SAME_EVENT else get_new_event_kind(layout)
        repeats = extensions.repeats[count_kind, label]
        child["start"] = extensions.positions[kind, label] = level["occurrence_top"]
        level["occurrence_top"] += min(child["count"] + repeats, chunk_count) + 1
    if level["occurrence_top"] > len(workspace.stack.occurrences):
        return False
    end = level["chunk_top"] = first + chunk_count
    level["entry_top"] = copy_selected_entries(
        layout, source, first, end, extensions, workspace.stack, level["entry_top"]
    )
    for child_index in range(len(children)):
        child = children[child_index]
        child["stop"] = extensions.positions[child["kind"], get_code(child["symbol"])]
    return True


@inlined
def _is_table_cheaper(chunk_count: int, width: int, entry_count: int) -> bool:
    word_count = chunk_count * width
    max_words = max(8 * entry_count, SMALL_TABLE_WORDS)
    return word_count * width <= WIDTH_PER_DENSITY * entry_count and word_count <= max_words


@inlined
def expand_pattern(
    layout: SequenceLayout,
    constraints: LabelConstraintMasks,
    task: SearchTask,
    workspace: SequenceWorkspace,
    pending_index: int,
) -> int:
    """Replace `pending[pending_index]` by its extensions. Return the top or WORKSPACE_OVERFLOW."""
    stack, levels, pending, extensions = workspace
    pending[0] = pending[pending_index]
    node = pending[0]
    levels[node["length"]] = levels[node["length"] - 1]
    level, min_count = levels[node["length"]], task.min_count
    source = layout.root if node["length"] == 1 else stack
    free_words = len(stack.masks) - level["entry_top"]
    in_table, new_chunks = level["size"] > 0, stack.chunks[level["chunk_top"] :]
    if in_table:
        if 2 * compute_table_size(level["size"], level["width"]) > free_words:
            return WORKSPACE_OVERFLOW
        extend_table(layout, stack.masks, level, node["start"], node["kind"] == SAME_EVENT)
        seen_count = count_columns(
            layout, stack, level, get_code(node["symbol"]), min_count, extensions
        )
        chunk_count, entry_count = level["size"], 0
        column_count = (level["width"] + 2) * (1 + layout.has_itemsets + layout.has_max_gap)
        add_steps(task.cursor, column_count * (chunk_count + 32) // CELLS_PER_STEP)
    else:
        chunk_count, seen_count, entry_count = _count_from_occurrences(
            layout, source, node, new_chunks, extensions, min_count
        )
        if chunk_count < 0:
            return WORKSPACE_OVERFLOW
        # A pattern with extensions reads its entries a second time, to copy them.
        entry_steps = STEPS_PER_ENTRY * entry_count * (2 if chunk_count else 1)
        add_steps(task.cursor, STEPS_PER_CHUNK * (node["stop"] - node["start"]) + entry_steps)
    if max(pending_index + 2 * seen_count, node["length"] + 1) >= len(pending):
        return WORKSPACE_OVERFLOW

    top = pending_index
    if width := chunk_count and _select_extensions(
        layout, constraints, node, extensions, seen_count, min_count
    ):
        # Extensions of `max_length` are output but not expanded, so they need no projection.
        needs_projection = node["length"] + 1 < task.max_length
        if needs_projection and in_table:
            compact_table(layout, stack, extensions, seen_count, level)
        elif needs_projection and _is_table_cheaper(chunk_count, width, entry_count):
            if compute_table_size(chunk_count, width) > free_words:
                return WORKSPACE_OVERFLOW
            build_table(source, new_chunks[:chunk_count], extensions, seen_count, stack, level)
        top = _push_extensions(layout, constraints, node, workspace, seen_count, pending_index)
        if needs_projection and not level["size"]:
            fits = entry_count + chunk_count < free_words
            if not (
                fits
                and _project_children(
                    layout, source, workspace, level, chunk_count, pending[pending_index:top]
                )
            ):
                return WORKSPACE_OVERFLOW
    clear_extension_counts(extensions, seen_count)
    return top


@inlined
def weigh_extensions(task: SearchTask, children: Any) -> None:
    """In a probe, weigh the extensions `children` by their counts."""
    for position in range(len(children) if is_probing(task.cursor) else 0):
        set_branch_weight(task.cursor, position, children[position]["count"] / task.min_count)


@inlined
def start_search(label_counts: Counts, task: SearchTask, workspace: SequenceWorkspace) -> None:
    """Empty the stacks, reset the cursor, and weigh the first labels for a probe."""
    # pending[0] is the pattern being expanded, and occurrences[0] absorbs unselected writes.
    root_level = workspace.levels[0]
    root_level["chunk_top"] = 0
    root_level["entry_top"] = 0
    root_level["occurrence_top"] = 1
    root_level["size"] = 0
    reset_cursor(task.cursor)
    if is_probing(task.cursor):
        for position in range(len(task.first_labels)):
            count = label_counts[task.first_labels[-1 - position]]
            set_branch_weight(task.cursor, position, count / task.min_count)


@inlined
def push_first_label(
    layout: SequenceLayout,
    constraints: LabelConstraintMasks,
    label_counts: Counts,
    task: SearchTask,
    workspace: SequenceWorkspace,
    label_index: int,
) -> int:
    """Make a first label of `task` the only pending pattern if it is frequent; return the top."""
    node, label = workspace.pending[1], task.first_labels[label_index]
    node["symbol"], node["length"], node["count"] = label, 1, label_counts[label]
    node["start"], node["stop"] = layout.starts[label], layout.starts[label + 1]
    node["satisfied"] = update_satisfied(constraints, 0, label, True)
    node["kind"], node["position"] = NEW_EVENT, len(task.first_labels) - 1 - label_index
    return 2 if node["count"] >= task.min_count else 1


@kernel
def search_sequences(
    layout: SequenceLayout,
    constraints: LabelConstraintMasks,
    label_counts: Counts,
    task: SearchTask,
    workspace: SequenceWorkspace,
    out: Trie,
) -> int:
    """Write the patterns of `task` to `out`. Return the node count or an overflow status.

    After WORKSPACE_OVERFLOW, `workspace` is inconsistent and must be replaced.
    """
    size, cursor = 0, task.cursor
    start_search(label_counts, task, workspace)
    for label_index in range(len(task.first_labels)):
        top = push_first_label(layout, constraints, label_counts, task, workspace, label_index)
        while top > 1:
            top -= 1
            node = workspace.pending[top]
            length, symbol = node["length"], node["symbol"]
            action = visit_branch(cursor, length - 1, symbol, node["position"], size)
            if action == SKIP:
                continue
            if size == len(out.counts):
                return OUTPUT_OVERFLOW
            write_node(out, size, length, symbol, node["count"] if action == SEARCH else 0)
            add_steps(cursor, STEPS_PER_NODE)
            size += 1
            if length < task.max_length:
                first_child = top
                top = expand_pattern(layout, constraints, task, workspace, top)
                if top == WORKSPACE_OVERFLOW:
                    return WORKSPACE_OVERFLOW
                weigh_extensions(task, workspace.pending[first_child:top])
    return size
