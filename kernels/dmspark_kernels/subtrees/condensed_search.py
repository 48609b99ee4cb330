"""Depth-first search for closed and maximal subtrees.

Each pattern is tested from its own rows: by the counts of its extensions, then by its insertions.
Earlier nodes are searched first, because their extensions often subsume a later sibling, which then
needs no test.
"""

from typing import Any, NamedTuple

import numpy as np

from dmspark_kernels.arrays import Flags
from dmspark_kernels.bits import unsigned
from dmspark_kernels.cursor import SEARCH, SKIP, add_steps, is_probing, visit_branch
from dmspark_kernels.jit import inlined, kernel
from dmspark_kernels.search import CLOSED, WORKSPACE_OVERFLOW, SearchTask
from dmspark_kernels.subtrees.branch_weights import HISTOGRAM_BINS, weigh_extensions
from dmspark_kernels.subtrees.forest import ForestIndex
from dmspark_kernels.subtrees.insertion_counts import (
    InsertionCounts,
    allocate_insertion_counts,
    is_group_viable,
    reset_counts,
)
from dmspark_kernels.subtrees.insertions import GROUPS_PER_EDGE, ROOT_GROUP, count_row_insertions
from dmspark_kernels.subtrees.matching import (
    LinkedTrees,
    RowMatcher,
    allocate_row_matcher,
    link_pattern,
    match_row,
)
from dmspark_kernels.subtrees.projection import SubtreeWorkspace
from dmspark_kernels.subtrees.search import (
    STEPS_PER_NODE,
    project_extension,
    push_root,
    start_search,
)
from dmspark_kernels.trie import OUTPUT_OVERFLOW, Trie, get_code, get_mark, write_node

#: The steps of matching a row: for each of its nodes, and for each match.
STEPS_PER_ROW_NODE, STEPS_PER_MATCH = 3, 15
#: The `super_count` of a pattern that is subsumed together with all its descendants.
PRUNED = 1 << 62
#: A pattern on the search path. Its levels end before `levels`, and the extensions in `range(next,
#: stop)` remain to be searched.
FRAME_DTYPE = np.dtype([(name, np.int64) for name in ("levels", "next", "stop")])


class SubtreeInsertionWorkspace(NamedTuple):
    """One thread's state of the insertion tests. `can_grow` is indexed by depth."""

    matcher: RowMatcher
    counts: InsertionCounts
    can_grow: Flags


def allocate_insertion_workspace(
    capacity: int, label_count: int, max_row_length: int
) -> SubtreeInsertionWorkspace:
    """Allocate `capacity` matches, and a fraction of that many counters."""
    group_count = 1 + GROUPS_PER_EDGE * max_row_length
    return SubtreeInsertionWorkspace(
        allocate_row_matcher(capacity, label_count, max_row_length),
        allocate_insertion_counts(capacity // 16, label_count, group_count),
        np.empty(max_row_length + 1, np.bool_),
    )


@inlined
def _has_insertion(
    forest: ForestIndex,
    trees: LinkedTrees,
    workspace: SubtreeWorkspace,
    insertions: SubtreeInsertionWorkspace,
    extension: Any,
    length: int,
    min_count: int,
    is_pruning: bool,
) -> bool:
    """Return whether `min_count` records allow one insertion into the pattern `extension`.

    With `is_pruning`, only an insertion that every descendant of the pattern allows is counted.
    The result is undefined if the state's `has_overflowed` is set.
    """
    matcher, counts, can_grow = insertions
    state, last_row = counts.state[0], -1
    group_count = 1 + GROUPS_PER_EDGE * matcher.pattern[length - 1]["depth"] * is_pruning
    link_pattern(matcher, length)
    reset_counts(counts, group_count, extension["count"] - min_count)
    for i in range(unsigned(extension["first"]), unsigned(extension["stop"])):
        row = forest.nodes[unsigned(workspace.sites[unsigned(workspace.buckets[i])]["node"])]["row"]
        if row == last_row:
            continue
        last_row, state["weight"] = row, 1 if is_pruning else trees.weights[row]
        state["row_token"] = state["token"] + 1
        state["token"] += 2
        match_count = match_row(trees, matcher, length, row, state["row_token"])
        if match_count < 0:
            state["has_overflowed"] = True
            return False
        row_length = trees.offsets[row + 1] - trees.offsets[row]
        state["steps"] += STEPS_PER_ROW_NODE * row_length + STEPS_PER_MATCH * match_count
        count_row_insertions(trees, matcher, counts, length, can_grow, is_pruning)
        state["seen_weight"] += state["weight"]
        is_viable = False
        for group in range(group_count):
            is_viable |= is_group_viable(counts, group)
        if not is_viable or (
            not is_pruning and counts.groups[ROOT_GROUP]["max_count"] >= min_count
        ):
            return is_viable
    return True


@inlined
def _summarize_extensions(children: Any, depth: int, can_grow: Flags) -> int:
    """Set `can_grow` for a rightmost path down to `depth`; return the children's highest count."""
    max_count = 0
    for level in range(depth + 1):
        can_grow[level] = False
    for i in range(len(children)):
        max_count = max(max_count, children[i]["count"])
        can_grow[get_mark(children[i]["symbol"]) - 1] = True
    return max_count


@inlined
def _mark_sources(extensions: Any, first: int, stop: int) -> None:
    """Record each of `extensions[first:stop]` as a super-pattern of its source."""
    for i in range(first, stop):
        child = extensions[i]
        if child["source"] >= 0:
            source = extensions[child["source"]]
            count = PRUNED if child["equivalent"] >= 0 else child["count"]
            source["super_count"] = max(source["super_count"], count)


@kernel
def search_condensed_subtrees(
    forest: ForestIndex,
    trees: LinkedTrees,
    workspace: SubtreeWorkspace,
    insertions: SubtreeInsertionWorkspace,
    task: SearchTask,
    out: Trie,
) -> int:
    """Write the closed or maximal patterns of `task`; return the node count or an overflow."""
    extensions, cursor, state = workspace.extensions, task.cursor, insertions.counts.state[0]
    frames = np.empty(min(len(cursor.path), task.max_length) + 1, FRAME_DTYPE)
    histogram = np.empty(HISTOGRAM_BINS, np.int64)
    start_search(forest, task)
    size = 0
    for label_index, code in enumerate(task.first_labels):
        frames[0]["levels"], frames[0]["next"], frames[0]["stop"] = 1, 0, 1
        length = int(forest.counts[code] >= task.min_count)
        while length:
            frame = frames[length - 1]
            if frame["next"] == frame["stop"]:
                length -= 1
                continue
            extension = extensions[frame["next"]]
            frame["next"] += 1
            symbol, position = extension["symbol"], frame["stop"] - frame["next"]
            if length == 1:
                symbol, position = code, len(task.first_labels) - 1 - label_index
            action = visit_branch(cursor, length - 1, symbol, position, size)
            if action == SKIP:
                continue
            if length == 1:
                push_root(forest, workspace, code)
            if action == SEARCH and extension["super_count"] == PRUNED:
                continue
            levels_end = project_extension(
                forest, workspace, extension, frame["levels"], task, False
            )
            if levels_end == WORKSPACE_OVERFLOW:
                return WORKSPACE_OVERFLOW
            first = workspace.levels[frame["levels"] - 1]["extensions"]
            stop = workspace.levels[levels_end - 1]["extensions"]
            node = insertions.matcher.pattern[length - 1]
            node["code"], node["depth"] = get_code(symbol), get_mark(symbol)
            min_count = extension["count"] if task.kind == CLOSED else task.min_count
            max_count = _summarize_extensions(
                extensions[first:stop], node["depth"], insertions.can_grow
            )
            max_count = max(max_count, extension["super_count"])
            _mark_sources(extensions, first, stop)
            is_visible = action == SEARCH and length >= task.min_length and max_count < min_count
            stop = stop if length < task.max_length else first
            # With a single extension, the test for pruning is left to that extension.
            is_branching = action == SEARCH and stop > first + 1
            state["steps"] = STEPS_PER_NODE
            for is_pruning in (False, True):
                is_needed = is_branching and not is_visible if is_pruning else is_visible
                if is_needed and _has_insertion(
                    forest,
                    trees,
                    workspace,
                    insertions,
                    extension,
                    length,
                    extension["count"] if is_pruning else min_count,
                    is_pruning,
                ):
                    is_visible, stop = False, first if is_pruning else stop
            if state["has_overflowed"]:
                return WORKSPACE_OVERFLOW
            add_steps(cursor, state["steps"])
            if is_probing(cursor):
                children = extensions[first:stop][::-1]
                weigh_extensions(forest, workspace, task, children, levels_end, histogram)
            while size and out.counts[size - 1] == 0 and out.lengths[size - 1] >= length:
                size -= 1
            if size == len(out.counts):
                return OUTPUT_OVERFLOW
            write_node(out, size, length, symbol, extension["count"] * is_visible)
            size += 1
            frames[length]["levels"], frames[length]["next"] = levels_end, first
            frames[length]["stop"] = stop
            length += 1
    return size
