"""Extension of an itemset whose rows are packed: copy the rows and drop infrequent items."""

from dmspark_kernels.arrays import Codes
from dmspark_kernels.bits import unsigned
from dmspark_kernels.itemsets.bitmaps_simd import VECTOR_WORDS
from dmspark_kernels.itemsets.lanes import LANES
from dmspark_kernels.itemsets.packed_rows import (
    ITEM_BASE,
    add_weighted_counts,
    compute_bitmap_width,
    fill_bitmaps,
    filter_packed_rows,
    list_occurrences,
)
from dmspark_kernels.itemsets.taxonomy import are_related
from dmspark_kernels.itemsets.workspace import (
    ItemsetWorkspace,
    exceeds_doubling_limit,
    skips_perfect_extensions,
)
from dmspark_kernels.jit import inlined
from dmspark_kernels.search import ALL, WORKSPACE_OVERFLOW, SearchTask
from dmspark_kernels.sorting import sort_by_key, sort_in_place

#: The status of an itemset that an excluded item covers.
COVERED = -3
#: The cost of one more projection per packed value, in intersections of one vector.
PROJECTION_COST = 12


@inlined
def _select_frequent(
    workspace: ItemsetWorkspace, packed: Codes, low: int, high: int, min_count: int
) -> int:
    """List the frequent values of `range(low, high)` in `selected`, and return their number.

    Their counts move to `workspace.starts`, and `workspace.counts` is cleared.
    """
    counts, selected = workspace.counts, workspace.selected
    selected_count = 0
    scan_range = high - low < len(packed)
    for i in range(high - low if scan_range else len(packed)):
        value = low + i if scan_range else packed[unsigned(i)]
        if (counts[unsigned(value)] >= min_count) & (value >= ITEM_BASE):
            selected[selected_count] = value
            workspace.starts[value] = counts[unsigned(value)]
            selected_count += 1
        counts[unsigned(value)] = 0
    sort_in_place(selected[:selected_count])
    return selected_count


@inlined
def project_rows(workspace: ItemsetWorkspace, depth: int, packed: Codes, task: SearchTask) -> int:
    """Fill `frames[depth + 1]` from `packed`, the rows of the current entry of `frames[depth]`.

    `packed` must start at the parent's `packed_top`. Return 0, COVERED or WORKSPACE_OVERFLOW.
    """
    parent, frame = workspace.frames[depth], workspace.frames[depth + 1]
    entries, counts, value_map = workspace.entries, workspace.starts, workspace.value_map
    current_value = ITEM_BASE + parent.next_entry - 1 - parent.first_entry
    code, count = entries[parent.next_entry - 1].code, entries[parent.next_entry - 1].count
    add_weighted_counts(packed, workspace.counts)
    low = current_value if task.kind == ALL else ITEM_BASE
    high = ITEM_BASE + parent.end_entry - parent.first_entry
    frequent_count = _select_frequent(workspace, packed, low, high, task.min_count)

    retained_count = 0
    for value in workspace.selected[:frequent_count]:
        if counts[value] == count and value < current_value:
            return COVERED
        if are_related(
            workspace.parents, code, entries[parent.first_entry + value - ITEM_BASE].code
        ):
            continue
        if counts[value] < count or (
            value > current_value
            and (
                not skips_perfect_extensions(workspace, task)
                or exceeds_doubling_limit(frame.perfect_end + 1, task)
            )
        ):
            workspace.selected[retained_count] = value
            retained_count += 1
            frame.next_entry += value < current_value
        elif value > current_value:
            parent_entry = entries[parent.first_entry + value - ITEM_BASE]
            workspace.perfect_items[frame.perfect_end] = parent_entry.code
            frame.perfect_end += 1
    selected = workspace.selected[:retained_count]
    frame.end_entry += retained_count

    # In a search for all itemsets, a row of one item adds only to a count that is already known.
    length = row_count = 0
    extension_count = frame.end_entry - frame.next_entry
    if extension_count > (task.kind == ALL) and frame.length < task.max_length:
        for i, value in enumerate(selected):
            value_map[value] = ITEM_BASE + i
        length, row_count = filter_packed_rows(packed, value_map, 2 if task.kind == ALL else 1)
        for value in selected:
            value_map[value] = -1
    packed = packed[:length]
    width = compute_bitmap_width(packed, row_count)
    bitmap_cost = extension_count * retained_count * (width // VECTOR_WORDS + 4)
    is_sparse = bitmap_cost > PROJECTION_COST * length * (1 + length // (4 * row_count + 1))
    for i, value in enumerate(selected):
        entry = entries[frame.first_entry + i]
        entry.code = entries[parent.first_entry + value - ITEM_BASE].code
        entry.count = counts[value]
    if is_sparse:
        return _store_as_packed(workspace, depth + 1, packed, task.kind != ALL)
    return store_as_bitmaps(workspace, depth + 1, packed, width)


@inlined
def _store_as_packed(
    workspace: ItemsetWorkspace, depth: int, packed: Codes, from_row_start: bool
) -> int:
    """Retain `packed` on the stack, followed by the occurrence list of each entry."""
    frame, cursors = workspace.frames[depth], workspace.starts
    start = frame.packed_top
    top = start + len(packed)
    if top + len(packed) + 2 * LANES > len(workspace.packed):
        return WORKSPACE_OVERFLOW
    for value in range(ITEM_BASE + frame.end_entry - frame.first_entry):
        cursors[value] = 0
    for value in packed:
        cursors[unsigned(value)] += 1
    for i in range(frame.end_entry - frame.first_entry):
        entry = workspace.entries[frame.first_entry + i]
        entry.start, entry.end = top, top + cursors[ITEM_BASE + i]
        cursors[ITEM_BASE + i], top = top, entry.end
    for plane in range(ITEM_BASE):
        cursors[plane] = top
    list_occurrences(packed, start, from_row_start, cursors, workspace.packed)
    frame.packed_top = top
    return 0


@inlined
def store_as_bitmaps(workspace: ItemsetWorkspace, depth: int, packed: Codes, width: int) -> int:
    """Build a bitmap of `width` words for each entry of `frames[depth]`.

    The extensions are then sorted by ascending count. Return 0 or WORKSPACE_OVERFLOW.
    """
    frame, entries, starts = workspace.frames[depth], workspace.entries, workspace.starts
    entry_count = frame.end_entry - frame.first_entry
    frame.width, frame.bits_top = width, (entry_count + 1) * width
    if frame.bits_top > len(workspace.bits):
        return WORKSPACE_OVERFLOW
    for word in range(frame.bits_top):
        workspace.bits[unsigned(word)] = 0
    for plane in range(ITEM_BASE):
        starts[plane] = entry_count * width
    for i in range(entry_count):
        entries[frame.first_entry + i].start = starts[ITEM_BASE + i] = i * width
    fill_bitmaps(packed, starts, width, workspace.bits, workspace.shifts)

    order = workspace.selected[: frame.end_entry - frame.next_entry]
    for i in range(len(order)):
        entries[frame.end_entry + i] = entries[frame.next_entry + i]
        order[i], starts[i] = i, entries[frame.end_entry + i].count
    sort_by_key(order, starts)
    for i in range(len(order)):
        entries[frame.next_entry + i] = entries[frame.end_entry + order[i]]
    return 0
