"""Depth-first search for frequent subtrees."""

from typing import Any

import numpy as np

from dmspark_kernels.cursor import (
    SEARCH,
    SKIP,
    add_steps,
    is_probing,
    owns_descendants,
    reset_cursor,
    set_branch_weight,
    visit_branch,
)
from dmspark_kernels.jit import inlined, kernel
from dmspark_kernels.search import WORKSPACE_OVERFLOW, SearchTask
from dmspark_kernels.subtrees.branch_weights import HISTOGRAM_BINS, weigh_extensions
from dmspark_kernels.subtrees.forest import SITE_DTYPE, ForestIndex
from dmspark_kernels.subtrees.projection import (
    COUNTER_DTYPE,
    EXTENSION_DTYPE,
    HOST_DTYPE,
    LEVEL_DTYPE,
    SubtreeWorkspace,
    fill_buckets,
    gather_sites,
    list_extensions,
    push_ancestor_level,
    push_child_level,
)
from dmspark_kernels.trie import OUTPUT_OVERFLOW, Trie, copy_nodes_deeper, get_mark, write_node

#: The steps of each output node, and of each level, host and site of a projection.
STEPS_PER_NODE, STEPS_PER_LEVEL, STEPS_PER_HOST, STEPS_PER_SITE = 8, 30, 15, 8
#: The factor by which copying the descendants of a pattern is faster than searching them.
COPY_SPEEDUP = 12
#: A pattern on the search path. Its levels end before `levels`. The extensions in `range(first,
#: next)` remain to be searched, in descending order, so that an equivalent extension is complete
#: before it is needed. `is_complete` is set if the task outputs all descendants of the pattern,
#: and `is_copied` if a probe searches what a task would copy from an equivalent extension.
FRAME_DTYPE = np.dtype(
    [(name, np.int64) for name in ("levels", "first", "next", "is_complete", "is_copied")]
)


def allocate_workspace(capacity: int, label_count: int) -> SubtreeWorkspace:
    """Allocate stacks for `capacity` hosts and sites. Unwritten pages use no memory."""
    return SubtreeWorkspace(
        np.empty(capacity, HOST_DTYPE),
        np.empty(capacity, SITE_DTYPE),
        np.empty(capacity, np.int32),
        np.empty(capacity // 16 + label_count, EXTENSION_DTYPE),
        np.empty(capacity // 16, LEVEL_DTYPE),
        np.zeros(label_count, COUNTER_DTYPE),
        np.empty(label_count, np.int32),
    )


@inlined
def push_root(forest: ForestIndex, workspace: SubtreeWorkspace, code: int) -> None:
    """Make the one-label pattern `code` the only extension on the stacks."""
    size = forest.starts[code + 1] - forest.starts[code]
    for i in range(size):
        workspace.sites[i]["node"] = forest.label_nodes[forest.starts[code] + i]
        workspace.sites[i]["host"], workspace.buckets[i] = -1, i
    root, base = workspace.extensions[0], workspace.levels[0]
    root["symbol"], root["count"], root["first"], root["stop"] = code, forest.counts[code], 0, size
    root["level"], root["equivalent"], root["super_count"] = 1, -1, 0
    base["hosts"], base["sites"], base["extensions"] = 0, size, 1


@inlined
def _is_copied(frame: Any, extension: Any, task: SearchTask) -> bool:
    """Return whether this is a probe, and a task would copy the descendants of `extension`."""
    return is_probing(task.cursor) and bool(frame["is_copied"] or extension["equivalent"] >= 0)


@inlined
def project_extension(
    forest: ForestIndex,
    workspace: SubtreeWorkspace,
    extension: Any,
    base: int,
    task: SearchTask,
    is_discounted: bool,
) -> int:
    """Push the levels of `extension` onto its parent's, which end before `base`.

    Return their end index or WORKSPACE_OVERFLOW. Levels above the highest one that has an extension
    are omitted. If `is_discounted`, the steps are those of copying the result.
    """
    useful_end, depth = base, get_mark(extension["symbol"])
    for height in range(base - extension["level"] + 1):
        level = base + height
        tops = workspace.levels[level - 1]
        if (
            max(tops["hosts"], tops["sites"]) + len(forest.nodes) > len(workspace.sites)
            or tops["extensions"] + len(workspace.counters) > len(workspace.extensions)
            or level == len(workspace.levels)
        ):
            return WORKSPACE_OVERFLOW
        from_forest = height == 0 and (forest.induced or depth == 0)
        if height == 0:
            push_child_level(forest, workspace, extension, from_forest, level)
        else:
            push_ancestor_level(
                forest, workspace, extension["level"] + height - 1, height == 1, level
            )
        seen_count = gather_sites(
            forest, workspace, forest.child_sites if from_forest else workspace.sites, level
        )
        list_extensions(workspace, seen_count, task.min_count, level, depth + 1 - height)
        steps = _estimate_projection_steps(workspace, level)
        add_steps(task.cursor, steps // COPY_SPEEDUP if is_discounted else steps)
        fill_buckets(workspace, level)
        if workspace.levels[level]["extensions"] > tops["extensions"]:
            useful_end = level + 1
    return useful_end


@inlined
def _estimate_projection_steps(workspace: SubtreeWorkspace, level: int) -> int:
    """Return the steps of pushing `level`, whose sites have just been gathered."""
    tops, bases = workspace.levels[level], workspace.levels[level - 1]
    host_count, site_count = tops["hosts"] - bases["hosts"], tops["sites"] - bases["sites"]
    return STEPS_PER_LEVEL + STEPS_PER_HOST * host_count + STEPS_PER_SITE * site_count


@inlined
def start_search(forest: ForestIndex, task: SearchTask) -> None:
    """Reset the cursor, and weigh the first labels for a probe."""
    reset_cursor(task.cursor)
    if is_probing(task.cursor):
        for position in range(len(task.first_labels)):
            count = forest.counts[task.first_labels[-1 - position]]
            set_branch_weight(task.cursor, position, count / task.min_count)


@kernel
def search_subtrees(
    forest: ForestIndex, workspace: SubtreeWorkspace, task: SearchTask, out: Trie
) -> int:
    """Write the patterns of `task` to `out`. Return the node count or an overflow status."""
    extensions, cursor = workspace.extensions, task.cursor
    frames = np.empty(min(len(cursor.path), task.max_length) + 1, FRAME_DTYPE)
    histogram = np.empty(HISTOGRAM_BINS, np.int64)
    start_search(forest, task)
    size = 0
    for label_index, code in enumerate(task.first_labels):
        if forest.counts[code] < task.min_count:
            continue
        frames[0]["levels"], frames[0]["first"], frames[0]["next"] = 1, 0, 1
        frames[0]["is_copied"], length = False, 1
        while True:
            frame = frames[length - 1]
            if frame["next"] == frame["first"]:
                length -= 1
                if length == 0:
                    break
                if frames[length]["is_complete"]:
                    extensions[frames[length - 1]["next"]]["end"] = size
                continue
            frame["next"] -= 1
            extension = extensions[frame["next"]]
            symbol, position = extension["symbol"], frame["next"] - frame["first"]
            if length == 1:
                symbol, position = code, len(task.first_labels) - 1 - label_index
            action = visit_branch(cursor, length - 1, symbol, position, size)
            if action == SKIP:
                continue
            if length == 1:
                push_root(forest, workspace, code)
            if size == len(out.counts):
                return OUTPUT_OVERFLOW
            write_node(out, size, length, symbol, extension["count"] if action == SEARCH else 0)
            add_steps(cursor, STEPS_PER_NODE)
            size += 1
            extension["begin"], is_owned = size, owns_descendants(cursor, length - 1)
            equivalent = extensions[max(extension["equivalent"], 0)]
            copy_count = equivalent["end"] - equivalent["begin"]
            if (
                is_owned
                and extension["equivalent"] >= 0
                and equivalent["end"] >= 0
                and size + copy_count <= cursor.state[0]["max_nodes"]
            ):
                add_steps(cursor, STEPS_PER_NODE * copy_count)
                size = copy_nodes_deeper(
                    out, equivalent["begin"], equivalent["end"], size, task.max_length
                )
                if size == OUTPUT_OVERFLOW:
                    return OUTPUT_OVERFLOW
            elif length < task.max_length:
                is_copied = _is_copied(frame, extension, task)
                levels_end = project_extension(
                    forest, workspace, extension, frame["levels"], task, is_copied
                )
                if levels_end == WORKSPACE_OVERFLOW:
                    return WORKSPACE_OVERFLOW
                child_frame = frames[length]
                child_frame["levels"], child_frame["is_complete"] = levels_end, is_owned
                child_frame["first"] = workspace.levels[frame["levels"] - 1]["extensions"]
                child_frame["next"] = workspace.levels[levels_end - 1]["extensions"]
                child_frame["is_copied"] = is_copied
                if is_probing(cursor):
                    children = extensions[child_frame["first"] : child_frame["next"]]
                    weigh_extensions(forest, workspace, task, children, levels_end, histogram)
                length += 1
                continue
            extension["end"] = size
    return size
