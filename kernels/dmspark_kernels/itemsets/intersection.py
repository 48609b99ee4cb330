"""Extension of an itemset whose rows are a bitmap: Eclat's step, with LCM's closure test."""

from dmspark_kernels.itemsets.bitmaps_simd import (
    VECTOR_WORDS,
    count_intersection,
    has_bits_outside,
    intersect_bitmaps,
)
from dmspark_kernels.itemsets.taxonomy import are_related
from dmspark_kernels.itemsets.workspace import (
    ItemsetWorkspace,
    exceeds_doubling_limit,
    skips_perfect_extensions,
)
from dmspark_kernels.jit import inlined
from dmspark_kernels.search import ALL, SearchTask


@inlined
def is_covered(workspace: ItemsetWorkspace, depth: int, bitmap_start: int, count: int) -> bool:
    """Return whether an excluded item occurs in every row of the bitmap at `bitmap_start`.

    If so, neither the itemset nor any of its descendants is closed.
    """
    width = workspace.frames[depth].width
    while depth >= 0 and workspace.frames[depth].width:
        frame = workspace.frames[depth]
        for i in range(frame.next_entry - 2, frame.first_entry - 1, -1):
            excluded = workspace.entries[i]
            if excluded.count >= count:
                word = 0
                while not has_bits_outside(
                    workspace.bits, bitmap_start + word, excluded.start + word
                ):
                    word += VECTOR_WORDS
                    if word == width:
                        return True
        depth -= 1
    return False


@inlined
def is_extensible(
    workspace: ItemsetWorkspace, depth: int, bitmap_start: int, min_count: int
) -> bool:
    """Return whether an excluded item is frequent in the bitmap, so its itemset is not maximal."""
    width = workspace.frames[depth].width
    while depth >= 0 and workspace.frames[depth].width:
        frame = workspace.frames[depth]
        for i in range(frame.next_entry - 2, frame.first_entry - 1, -1):
            excluded_start = workspace.entries[i].start
            count = count_intersection(
                workspace.bits, workspace.shifts, width, bitmap_start, excluded_start
            )
            if count >= min_count:
                return True
        depth -= 1
    return False


@inlined
def intersect_extensions(workspace: ItemsetWorkspace, depth: int, task: SearchTask) -> None:
    """Fill `frames[depth + 1]` from the entries after the current one of `frames[depth]`."""
    entries, bits, shifts = workspace.entries, workspace.bits, workspace.shifts
    parent, frame = workspace.frames[depth], workspace.frames[depth + 1]
    current = entries[parent.next_entry - 1]
    bitmap_start, width = current.start, parent.width
    perfect_count = current.count if skips_perfect_extensions(workspace, task) else -1
    while True:
        end, bits_top, perfect_end = frame.end_entry, frame.bits_top, frame.perfect_end
        for i in range(parent.next_entry, parent.end_entry):
            code = entries[i].code
            if are_related(workspace.parents, current.code, code):
                continue
            count = intersect_bitmaps(bits, shifts, width, bitmap_start, entries[i].start, bits_top)
            entry = entries[end]
            entry.code, entry.count, entry.start = code, count, bits_top
            workspace.perfect_items[perfect_end] = code
            perfect_end += count == perfect_count
            is_retained = (count >= task.min_count) & (count != perfect_count)
            end += is_retained
            bits_top += is_retained * width
        if not exceeds_doubling_limit(perfect_end, task) or perfect_count < 0:
            break
        perfect_count = -1
    frame.end_entry, frame.bits_top, frame.perfect_end = end, bits_top, perfect_end
    if task.kind != ALL:
        _sort_entries_by_count(workspace, frame.first_entry, end)


@inlined
def _sort_entries_by_count(workspace: ItemsetWorkspace, first: int, end: int) -> None:
    """Sort `entries[first:end]` by ascending count.

    Rare items then have the most extensions, and frequent items are rarely excluded.
    """
    entries = workspace.entries
    for i in range(first + 1, end):
        code, count, start = entries[i].code, entries[i].count, entries[i].start
        while i > first and entries[i - 1].count > count:
            entries[i] = entries[i - 1]
            i -= 1
        entry = entries[i]
        entry.code, entry.count, entry.start = code, count, start


@inlined
def absorb_extensions(
    workspace: ItemsetWorkspace, depth: int, count: int, min_count: int
) -> tuple[int, int]:
    """Make all entries of `frames[depth]` perfect extensions, if they are frequent together.

    No smaller set of them can then be maximal. Return the bitmap start and the count of the frame's
    itemset.
    """
    frame = workspace.frames[depth]
    bitmap_start = joint_start = workspace.entries[workspace.frames[depth - 1].next_entry - 1].start
    joint_count = count
    for i in range(frame.first_entry, frame.end_entry):
        start = workspace.entries[i].start
        joint_count = intersect_bitmaps(
            workspace.bits, workspace.shifts, frame.width, joint_start, start, frame.bits_top
        )
        joint_start = frame.bits_top
        if joint_count < min_count:
            return bitmap_start, count
    for i in range(frame.first_entry, frame.end_entry):
        workspace.perfect_items[frame.perfect_end] = workspace.entries[i].code
        frame.perfect_end += 1
    frame.end_entry = frame.first_entry
    return joint_start, joint_count
