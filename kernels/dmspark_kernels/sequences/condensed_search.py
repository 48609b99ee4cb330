"""Depth-first search for closed and maximal sequential patterns, without time constraints.

Each pattern is tested from its own rows: by the counts of its extensions, then by its insertions.
A pattern is *anchored* if its last label is in no row twice. All its matches in a row then end at
one event, so any insertion that keeps its count prunes its branch.
"""

import numpy as np

from dmspark_kernels.arrays import Counts
from dmspark_kernels.cursor import SEARCH, SKIP, add_steps, visit_branch
from dmspark_kernels.jit import kernel
from dmspark_kernels.search import CLOSED, WORKSPACE_OVERFLOW, SearchTask
from dmspark_kernels.sequences.insertions import (
    SequenceEvents,
    SequenceInsertionWorkspace,
    append_symbol,
    has_insertion,
)
from dmspark_kernels.sequences.label_constraints import LabelConstraintMasks
from dmspark_kernels.sequences.layout import SequenceLayout
from dmspark_kernels.sequences.search import (
    STEPS_PER_NODE,
    SequenceWorkspace,
    expand_pattern,
    push_first_label,
    start_search,
    weigh_extensions,
)
from dmspark_kernels.sequences.siblings import SiblingCounts, mark_siblings, sort_extensions
from dmspark_kernels.trie import OUTPUT_OVERFLOW, Trie, get_code, get_mark, write_node


@kernel
def search_condensed_sequences(
    layout: SequenceLayout,
    index: SequenceEvents,
    constraints: LabelConstraintMasks,
    label_counts: Counts,
    task: SearchTask,
    workspace: SequenceWorkspace,
    insertions: SequenceInsertionWorkspace,
    siblings: SiblingCounts,
    out: Trie,
) -> int:
    """Write the closed or maximal patterns of `task` that are shorter than its `max_length`.

    Return the node count or an overflow status. `constraints` must require nothing, since a pattern
    that violates them still subsumes others.
    """
    size, cursor, pending, state = 0, task.cursor, workspace.pending, insertions.state[0]
    # By length: the count of an ancestor that is anchored and allows no insertion, or 0.
    tested_counts = np.zeros(len(cursor.path) + 1, np.int64)
    start_search(label_counts, task, workspace)
    for label_index in range(len(task.first_labels)):
        top = push_first_label(layout, constraints, label_counts, task, workspace, label_index)
        siblings.super_counts[1] = 0
        while top > 1:
            first_child = top = top - 1
            node, super_count = pending[top], siblings.super_counts[top]
            length, symbol, count = node["length"], node["symbol"], node["count"]
            action = visit_branch(cursor, length - 1, symbol, node["position"], size)
            is_anchored = action == SEARCH and index.is_unique[get_code(symbol)]
            if action == SKIP or (is_anchored and super_count == count):
                continue
            append_symbol(insertions, length, symbol, node["kind"])
            source = layout.root if length == 1 else workspace.stack
            level, state["steps"] = workspace.levels[length - 1], STEPS_PER_NODE
            first_position = max(get_mark(symbol) - 1, 0) * (tested_counts[length - 1] == count)
            if is_anchored and has_insertion(
                index, source, insertions, node, level, count, True, first_position
            ):
                add_steps(cursor, state["steps"])
                continue
            tested_counts[length] = count * is_anchored

            top = expand_pattern(layout, constraints, task, workspace, top)
            if top == WORKSPACE_OVERFLOW or 2 * top - first_child > len(pending):
                return WORKSPACE_OVERFLOW
            node = pending[0]
            super_count = max(super_count, sort_extensions(pending, siblings, first_child, top))
            if length > 1 and top > first_child:
                mark_siblings(pending, siblings, node, first_child, top)
            top = top if length + 1 < task.max_length else first_child
            min_count = count if task.kind == CLOSED else task.min_count
            is_visible = action == SEARCH and length >= task.min_length and super_count < min_count
            if is_visible and not (is_anchored and min_count == count):
                is_visible = not has_insertion(
                    index, source, insertions, node, level, min_count, False, 0
                )
            # With a single extension, the test for pruning is left to that extension.
            may_prune = (
                action == SEARCH and top > first_child + 1 and not (is_visible or is_anchored)
            )
            if may_prune and has_insertion(index, source, insertions, node, level, count, True, 0):
                top = first_child
            if state["has_overflowed"]:
                return WORKSPACE_OVERFLOW
            add_steps(cursor, state["steps"])
            weigh_extensions(task, pending[first_child:top])

            while size and out.counts[size - 1] == 0 and out.lengths[size - 1] >= length:
                size -= 1
            if size == len(out.counts):
                return OUTPUT_OVERFLOW
            write_node(out, size, length, symbol, count * is_visible)
            size += 1
    return WORKSPACE_OVERFLOW if state["has_overflowed"] else size
