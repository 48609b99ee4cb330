"""Depth-first search for all, closed or maximal itemsets.

An itemset's rows start as packed rows, which each further item projects. Once bitmaps of the
remaining rows are cheaper, all its descendants are counted by intersecting those.
"""

import threading
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dmspark_kernels.arrays import Codes, Counts, Indices
from dmspark_kernels.block import Block
from dmspark_kernels.buffers import GrowableBuffer
from dmspark_kernels.cursor import (
    SEARCH,
    SKIP,
    add_steps,
    is_probing,
    reset_cursor,
    set_branch_weight,
    visit_branch,
)
from dmspark_kernels.itemsets.bitmaps_simd import VECTOR_WORDS, allocate_aligned_words
from dmspark_kernels.itemsets.intersection import (
    absorb_extensions,
    intersect_extensions,
    is_covered,
    is_extensible,
)
from dmspark_kernels.itemsets.occurrences import OccurrenceCounts
from dmspark_kernels.itemsets.packed_rows import (
    ITEM_BASE,
    compute_bitmap_width,
    count_values,
    gather_rows,
    pack_rows,
)
from dmspark_kernels.itemsets.projection import COVERED, project_rows, store_as_bitmaps
from dmspark_kernels.itemsets.taxonomy import NO_PARENTS
from dmspark_kernels.itemsets.workspace import (
    ENTRY_DTYPE,
    FRAME_DTYPE,
    ItemsetWorkspace,
    close_frame,
    count_copies,
    open_frame,
    write_itemset,
)
from dmspark_kernels.jit import inlined, kernel
from dmspark_kernels.parallel import map_in_threads
from dmspark_kernels.search import ALL, MAXIMAL, WORKSPACE_OVERFLOW, SearchTask
from dmspark_kernels.trie import Trie

#: A database with more than one in this many (row, item) pairs present is searched as bitmaps.
MAX_DENSE_SPARSITY = 8
#: A thread's bitmap storage: the initial size for an empty database, and the limit (32 GiB).
INITIAL_WORKSPACE_WORDS, MAX_WORKSPACE_WORDS = 1 << 18, 1 << 32
#: The steps of a projection, of each packed value in it, and of each output node.
PROJECTION_STEPS, STEPS_PER_VALUE, STEPS_PER_NODE = 200, 5, 8


class PackedDatabase(NamedTuple):
    """Packed rows, the weighted count of each code, and an occurrence index.

    The occurrences of code c are `positions[starts[c]:starts[c + 1]]`. Both arrays are empty for a
    dense database.
    """

    packed: Codes
    row_count: int
    counts: Counts
    starts: Indices
    positions: Codes


@kernel
def _initialize_root(database: PackedDatabase, workspace: ItemsetWorkspace) -> int:
    """Fill `frames[0]`, the frame of the empty itemset. Return 0 or WORKSPACE_OVERFLOW."""
    frame = workspace.frames[0]
    frame.end_entry = len(database.counts)
    for code, count in enumerate(database.counts):
        entry = workspace.entries[code]
        entry.code, entry.count = code, count
        if len(database.starts):
            entry.start, entry.end = database.starts[code], database.starts[code + 1]
    if not len(database.starts):
        width = compute_bitmap_width(database.packed, database.row_count)
        if store_as_bitmaps(workspace, 0, database.packed, width) == WORKSPACE_OVERFLOW:
            return WORKSPACE_OVERFLOW
    for i in range(frame.end_entry):
        workspace.root_entries[workspace.entries[i].code] = i
    return 0


@inlined
def _estimate_bitmap_steps(parent: Any, kind: int) -> int:
    """Return the steps of intersecting the current entry of `parent` with the later ones."""
    intersection_count = parent.end_entry - parent.next_entry
    return (20 if kind == ALL else 100) + intersection_count * (4 + parent.width // 5)


@inlined
def _weigh_extensions(workspace: ItemsetWorkspace, depth: int, task: SearchTask) -> None:
    """Weigh each entry of `frames[depth]` by its count and the number of entries after it."""
    frame = workspace.frames[depth]
    for position in range(frame.end_entry - frame.next_entry):
        count = workspace.entries[frame.end_entry - 1 - position].count
        set_branch_weight(task.cursor, position, (count / task.min_count * (position + 1)) ** 0.5)


@kernel
def _search_itemsets(
    database: PackedDatabase, workspace: ItemsetWorkspace, task: SearchTask, out: Trie
) -> int:
    """Write the itemsets of `task` to `out`. Return the node count or an overflow status."""
    frames, entries, cursor = workspace.frames, workspace.entries, task.cursor
    reset_cursor(cursor)
    # `final_size` bounds the size that the output will have after doubling.
    size = final_size = depth = root_index = 0
    while size >= 0:
        parent = frames[depth]
        if depth == 0:
            if root_index == len(task.first_labels):
                break
            parent.next_entry = workspace.root_entries[task.first_labels[root_index]]
            root_index += 1
            position = len(task.first_labels) - root_index
        elif parent.next_entry == parent.end_entry:
            size = close_frame(workspace, depth, size, task, out)
            depth -= 1
            continue
        else:
            position = parent.end_entry - parent.next_entry - 1
        entry = entries[parent.next_entry]
        parent.next_entry += 1
        count = entry.count
        if count < task.min_count:
            continue
        action = visit_branch(cursor, depth, entry.code, position, final_size)
        if action == SKIP:
            continue
        entry_count = parent.end_entry - parent.first_entry
        if parent.end_entry + 2 * entry_count >= len(entries):
            return WORKSPACE_OVERFLOW
        open_frame(frames, depth, size)
        frame = frames[depth + 1]
        is_visible = True
        if parent.width:
            add_steps(cursor, _estimate_bitmap_steps(parent, task.kind))
            if parent.bits_top + (entry_count + 1) * parent.width > len(workspace.bits):
                return WORKSPACE_OVERFLOW
            if task.kind != ALL and is_covered(workspace, depth, entry.start, count):
                continue
            if frame.length < task.max_length or task.kind != ALL:
                intersect_extensions(workspace, depth, task)
            if task.kind == MAXIMAL:
                bitmap_start, count = absorb_extensions(workspace, depth + 1, count, task.min_count)
                is_visible = frame.first_entry == frame.end_entry and not is_extensible(
                    workspace, depth, bitmap_start, task.min_count
                )
        else:
            positions = (workspace.packed if depth else database.positions)[entry.start : entry.end]
            projected = workspace.packed[parent.packed_top :]
            length = gather_rows(
                workspace.packed if depth else database.packed, positions, projected
            )
            add_steps(cursor, PROJECTION_STEPS + STEPS_PER_VALUE * length)
            status = (
                WORKSPACE_OVERFLOW
                if length < 0
                else project_rows(workspace, depth, projected[:length], task)
            )
            if status == COVERED:
                continue
            if status == WORKSPACE_OVERFLOW:
                return WORKSPACE_OVERFLOW
            is_visible = task.kind != MAXIMAL or frame.first_entry == frame.end_entry
        depth += 1
        frame.count = count if action == SEARCH else 0
        size = write_itemset(workspace, depth, entry.code, is_visible, task, out)
        copy_count = count_copies(frame, task) if task.kind == ALL else size - frame.output_node
        final_size += copy_count
        add_steps(cursor, STEPS_PER_NODE * copy_count)
        if is_probing(cursor):
            _weigh_extensions(workspace, depth, task)
    return size


class ItemsetSearcher:
    """The search of one block of baskets, callable from any number of threads.

    If `is_shard`, the items before an itemset's first item are ignored. With a taxonomy in
    `parents`, which requires a search for all itemsets, no item is combined with its ancestor.
    A search that needs more than MAX_WORKSPACE_WORDS raises `make_error()`.
    """

    def __init__(
        self,
        block: Block,
        label_count: int,
        thread_count: int,
        is_shard: bool,
        parents: Codes = NO_PARENTS,
        make_error: Callable[[], Exception] = MemoryError,
    ) -> None:
        self._is_shard = is_shard
        self._packed = pack_rows(block, thread_count)
        self._occurrence_counts = OccurrenceCounts(self._packed, label_count, thread_count)
        counts = self._occurrence_counts.occurrences
        self._row_count = int(counts[:ITEM_BASE].sum())
        has_weights = self._row_count > counts[0]
        if has_weights:
            chunk_counts = map_in_threads(
                lambda chunk: count_values(chunk, label_count, True), self._occurrence_counts.chunks
            )
            counts = np.sum(chunk_counts, axis=0)
        self._counts = counts[ITEM_BASE:]
        self._database: PackedDatabase | None = None
        self._index_lock = threading.Lock()
        self._workspaces = GrowableBuffer(
            partial(_allocate_workspace, label_count, self._row_count, parents),
            INITIAL_WORKSPACE_WORDS + len(self._packed) // 2,
            MAX_WORKSPACE_WORDS,
            make_error,
        )

    def __call__(self, task: SearchTask, out: Trie) -> int:
        """Write the itemsets of `task` to `out`. Return the node count or OUTPUT_OVERFLOW."""
        database = self._get_database(from_row_start=task.kind != ALL and not self._is_shard)

        def search_workspace(workspace: ItemsetWorkspace) -> int:
            # The root frame is filled once for each workspace, and serves all later tasks.
            is_new = workspace.frames[0]["end_entry"] == 0
            if is_new and _initialize_root(database, workspace) == WORKSPACE_OVERFLOW:
                return WORKSPACE_OVERFLOW
            return _search_itemsets(database, workspace, task, out)

        return self._workspaces.fill(search_workspace, WORKSPACE_OVERFLOW)

    def _get_database(self, from_row_start: bool) -> PackedDatabase:
        with self._index_lock:
            if self._database is None:
                matrix_size = self._row_count * len(self._counts)
                if MAX_DENSE_SPARSITY * len(self._packed) > matrix_size and not self._is_shard:
                    index = np.empty(0, np.int64), np.empty(0, np.int32)
                else:
                    index = self._occurrence_counts.build_index(from_row_start)
                self._database = PackedDatabase(self._packed, self._row_count, self._counts, *index)
            return self._database


def _allocate_workspace(
    label_count: int, row_count: int, parents: Codes, word_count: int
) -> ItemsetWorkspace:
    """Allocate `word_count` words for bitmaps, and the other stacks in proportion."""
    value_map = np.full(ITEM_BASE + label_count, -1, np.int32)
    value_map[:ITEM_BASE] = np.arange(ITEM_BASE)
    return ItemsetWorkspace(
        frames=np.zeros(label_count + 2, FRAME_DTYPE),
        entries=np.empty(4 * label_count + word_count // 16, ENTRY_DTYPE),
        perfect_items=np.empty(label_count + 1, np.int32),
        bits=allocate_aligned_words(word_count),
        shifts=np.empty(row_count // 64 + ITEM_BASE + 2 * VECTOR_WORDS, np.int64),
        packed=np.empty(min(2 * word_count, 2**31 - 1), np.int32),
        counts=np.zeros(ITEM_BASE + label_count, np.int64),
        value_map=value_map,
        starts=np.empty(ITEM_BASE + label_count, np.int64),
        selected=np.empty(label_count + 1, np.int32),
        parents=parents,
        root_entries=np.empty(label_count, np.int64),
    )
