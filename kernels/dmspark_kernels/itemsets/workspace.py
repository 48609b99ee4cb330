"""State and output of the depth-first itemset search.

The search has a frame for each itemset on its path. A frame's entries are the items that are
frequent with that itemset. Entries before `next_entry` are excluded: itemsets that contain them
belong to another branch, and they serve only the closed and maximal tests. An item in all rows of
an itemset is a perfect extension: it changes no count, so it gets no entry and is not searched.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dmspark_kernels.arrays import Codes, Counts, Indices, Words
from dmspark_kernels.bits import unsigned
from dmspark_kernels.cursor import is_probing
from dmspark_kernels.jit import inlined
from dmspark_kernels.search import ALL, SearchTask
from dmspark_kernels.trie import OUTPUT_OVERFLOW, Trie, copy_nodes_deeper, write_node

#: The copies of one itemset may fill one in this many of a task's output nodes.
MIN_ITEMSETS_PER_TASK = 32
#: An item's rows are the bitmap at `bits[start]`, or the occurrence list `packed[start:end]`.
ENTRY_DTYPE = np.dtype([(name, np.int64) for name in ("code", "count", "start", "end")])
FRAME_DTYPE = np.dtype(
    [
        (name, np.int64)
        for name in (
            "first_entry",  # the entries are entries[first_entry:end_entry]
            "next_entry",
            "end_entry",
            "output_node",  # the itemset's first node in the output
            "count",  # the itemset's count, or 0 if another task outputs it
            "length",  # the itemset's length
            "perfect_end",  # it owns perfect_items[parent.perfect_end:perfect_end]
            "width",  # words per bitmap, or 0 if the rows are packed
            "bits_top",  # the first free index of `bits`
            "packed_top",  # the first free index of `packed`
        )
    ]
)


class ItemsetWorkspace(NamedTuple):
    """Memory of one search thread.

    `counts`, `value_map` and `starts` have shape (ITEM_BASE + label_count,) and are indexed by
    packed value. Between projections, `value_map` is -1 and `counts` 0 for every item. `parents` is
    the taxonomy, and `root_entries` has each code's entry in `frames[0]`.
    """

    frames: NDArray[Any]
    entries: NDArray[Any]
    perfect_items: Codes
    bits: Words
    shifts: Counts
    packed: Codes
    counts: Counts
    value_map: Codes
    starts: Indices
    selected: Codes
    parents: Codes
    root_entries: Indices


@inlined
def skips_perfect_extensions(workspace: ItemsetWorkspace, task: SearchTask) -> bool:
    """Return whether perfect extensions are enumerated on output, without being searched.

    With a `min_length` above 2, most enumerated itemsets could be too short. With a taxonomy, the
    enumeration would combine related items.
    """
    return task.kind != ALL or (task.min_length <= 2 and not len(workspace.parents))


@inlined
def exceeds_doubling_limit(perfect_count: int, task: SearchTask) -> bool:
    """Return whether enumerating this many perfect extensions could overrun the task's output.

    They are then searched like other items, so that the task can be suspended among them.
    """
    max_copies = task.cursor.state[0]["max_nodes"] // MIN_ITEMSETS_PER_TASK
    return task.kind == ALL and max_copies >> min(perfect_count, 63) == 0


@inlined
def count_copies(frame: Any, task: SearchTask) -> int:
    """Return the number of nodes that the perfect extensions on its path make of an itemset."""
    spare_length = task.max_length - frame.length
    if frame.perfect_end <= spare_length:
        return 1 << frame.perfect_end
    copy_count = subset_count = 1
    for size in range(1, spare_length + 1):
        subset_count = subset_count * (frame.perfect_end - size + 1) // size
        copy_count += subset_count
    return copy_count


@inlined
def open_frame(frames: NDArray[Any], depth: int, size: int) -> None:
    """Initialize `frames[depth + 1]` with no entries, for the itemset of output node `size`."""
    parent, frame = frames[depth], frames[depth + 1]
    frame.first_entry = frame.next_entry = frame.end_entry = parent.end_entry
    frame.output_node, frame.length = size, parent.length + 1
    frame.perfect_end, frame.width = parent.perfect_end, parent.width
    frame.bits_top, frame.packed_top = parent.bits_top, parent.packed_top


@inlined
def write_itemset(
    workspace: ItemsetWorkspace,
    depth: int,
    code: int,
    is_visible: bool,
    task: SearchTask,
    out: Trie,
) -> int:
    """Write the itemset of `frames[depth]`. Return the node count or OUTPUT_OVERFLOW.

    A closed or maximal itemset includes its perfect extensions.
    """
    frame = workspace.frames[depth]
    first_perfect = workspace.frames[depth - 1].perfect_end
    absorbed_count = 0 if task.kind == ALL else frame.perfect_end - first_perfect
    if frame.output_node + absorbed_count >= len(out.lengths):
        return OUTPUT_OVERFLOW
    write_node(out, frame.output_node, frame.length, code, 0)
    for i in range(absorbed_count):
        write_node(
            out,
            frame.output_node + 1 + i,
            frame.length + 1 + i,
            workspace.perfect_items[first_perfect + i],
            0,
        )
    frame.length += absorbed_count
    if is_visible and task.min_length <= frame.length <= task.max_length:
        out.counts[unsigned(frame.output_node + absorbed_count)] = frame.count
    reachable_length = frame.length + frame.end_entry - frame.next_entry
    if frame.length >= task.max_length or (
        reachable_length < task.min_length and not skips_perfect_extensions(workspace, task)
    ):
        frame.next_entry = frame.end_entry
    return frame.output_node + absorbed_count + 1


@inlined
def close_frame(
    workspace: ItemsetWorkspace, depth: int, size: int, task: SearchTask, out: Trie
) -> int:
    """Complete the subtree of `frames[depth]`. Return the node count or OUTPUT_OVERFLOW.

    In a search for all itemsets, each perfect extension doubles the subtree. Hidden nodes with no
    visible descendant are removed.
    """
    frame = workspace.frames[depth]
    if task.kind == ALL and not is_probing(task.cursor):
        for i in range(workspace.frames[depth - 1].perfect_end, frame.perfect_end):
            if frame.length >= task.max_length:
                break
            copy_start = size
            size = copy_nodes_deeper(out, frame.output_node, size, size, task.max_length)
            if size == OUTPUT_OVERFLOW:
                return OUTPUT_OVERFLOW
            out.symbols[copy_start] = workspace.perfect_items[i]
            out.counts[copy_start] = frame.count
    while size > frame.output_node and out.counts[unsigned(size - 1)] == 0:
        size -= 1
    return size
