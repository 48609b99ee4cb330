"""Depth-first search for frequent subgraphs."""

from typing import Any

import numpy as np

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
from dmspark_kernels.search import ALL, CLOSED, WORKSPACE_OVERFLOW, SearchTask
from dmspark_kernels.subgraphs.canonical import is_min_code
from dmspark_kernels.subgraphs.closure import (
    HAS_EXTENSION,
    NO_EXTENSION,
    TABLE_FULL,
    ClosureWorkspace,
    find_extension_with_count,
    has_permanent_extension,
)
from dmspark_kernels.subgraphs.codes import MAX_PATTERN_EDGES, make_arc_symbol, unpack_key
from dmspark_kernels.subgraphs.pattern import PatternGraph, allocate_pattern, pop_edge, push_edge
from dmspark_kernels.subgraphs.projection import (
    DISCARDED,
    FRAME_DTYPE,
    GraphIndex,
    ProjectionStacks,
    project_extension,
    project_root,
)
from dmspark_kernels.trie import OUTPUT_OVERFLOW, Trie, write_node

#: The approximate nanoseconds for an edge in a canonical test, for an embedding and for a site.
EDGE_STEPS, EMBEDDING_STEPS, SITE_STEPS = 15, 20, 3
#: The result of `_find_subsuming_extension` if no descendant of the pattern is closed either.
PRUNED = 3


@kernel
def _find_subsuming_extension(
    index: GraphIndex,
    stacks: ProjectionStacks,
    pattern: PatternGraph,
    workspace: ClosureWorkspace,
    span: tuple[int, int, int],
    counts: tuple[int, int, int],
) -> int:
    """Return NO_EXTENSION if the pattern is closed or maximal, or else another status.

    `counts` is the pattern's count, the count of a subsuming extension, and that of its most
    frequent child.
    """
    count, required_count, max_child_count = counts
    if has_permanent_extension(index.graphs, stacks, pattern, workspace, span):
        return PRUNED
    if max_child_count >= required_count:
        return HAS_EXTENSION
    return find_extension_with_count(
        index.graphs, stacks, pattern, workspace, span, (count, required_count)
    )


@inlined
def _get_max_child_count(stacks: ProjectionStacks, frame: Any) -> int:
    max_count = 0
    for child in range(frame["next_child"], frame["child_end"]):
        max_count = max(max_count, stacks.extensions[stacks.children[child]]["count"])
    return max_count


@inlined
def _weigh_children(stacks: ProjectionStacks, frame: Any, task: SearchTask) -> None:
    for child in range(frame["next_child"], frame["child_end"]):
        count = stacks.extensions[stacks.children[child]]["count"]
        set_branch_weight(task.cursor, frame["child_end"] - child - 1, count / task.min_count)


@kernel
def search_subgraphs(
    index: GraphIndex,
    stacks: ProjectionStacks,
    workspace: ClosureWorkspace,
    task: SearchTask,
    out: Trie,
) -> int:
    """Write the patterns of `task` to `out`. Return the node count or an overflow status.

    `frames[n + 1]` is the projection of the pattern with n edges.
    """
    cursor = task.cursor
    reset_cursor(cursor)
    max_edge_count = min(index.max_edge_count, task.max_length, MAX_PATTERN_EDGES)
    frames, pattern = np.empty(max_edge_count + 3, FRAME_DTYPE), allocate_pattern(max_edge_count)
    size = 0
    for label_index, code in enumerate(task.first_labels):
        action = visit_branch(cursor, 0, code, len(task.first_labels) - label_index - 1, size)
        if action == SKIP:
            continue
        extension_index = project_root(index, stacks, frames, code, task.min_count)
        if extension_index < 0:
            return WORKSPACE_OVERFLOW
        add_steps(cursor, EMBEDDING_STEPS * frames[1]["embedding_end"] + EDGE_STEPS)
        if extension_index == DISCARDED:
            continue
        length, symbol, limits = 0, code, (2 * code, task.min_count)
        while True:
            parent, frame = frames[length + 1], frames[length + 2]
            if length:
                if parent["next_child"] == parent["child_end"]:
                    size -= parent["trie_node"] == size - 1 and out.counts[size - 1] == 0
                    length -= 1
                    pop_edge(pattern, length)
                    if not length:
                        break
                    continue
                extension_index = stacks.children[parent["next_child"]]
                parent["next_child"] += 1
                key = stacks.extensions[extension_index]["key"]
                symbol = make_arc_symbol(*unpack_key(key, parent["node_count"] - 1))
                position = parent["child_end"] - parent["next_child"]
                action = visit_branch(cursor, length, symbol, position, size)
                if action == SKIP:
                    continue
                if length == MAX_PATTERN_EDGES:
                    return WORKSPACE_OVERFLOW
            node_count = push_edge(pattern, index.reverses, length, parent["node_count"], symbol)
            add_steps(cursor, EDGE_STEPS * (length + 1))
            if length and not is_min_code(pattern, length + 1):
                pop_edge(pattern, length)
                continue
            if size == len(out.counts):
                return OUTPUT_OVERFLOW
            length += 1
            count, status = stacks.extensions[extension_index]["count"], NO_EXTENSION
            frame["node_count"], frame["trie_node"] = node_count, size
            if length < task.max_length or task.kind != ALL:
                if not project_extension(
                    index, stacks, frames, length + 1, extension_index, limits
                ):
                    return WORKSPACE_OVERFLOW
                span = (parent["embedding_end"], frame["embedding_end"], node_count)
                steps = EMBEDDING_STEPS * (span[1] - span[0])
                add_steps(cursor, steps + SITE_STEPS * (frame["site_end"] - parent["site_end"]))
                if task.kind != ALL:
                    required_count = count if task.kind == CLOSED else task.min_count
                    counts = (count, required_count, _get_max_child_count(stacks, frame))
                    status = _find_subsuming_extension(
                        index, stacks, pattern, workspace, span, counts
                    )
                    add_steps(cursor, steps + EMBEDDING_STEPS * node_count)
            if status == TABLE_FULL:
                return WORKSPACE_OVERFLOW
            if length == task.max_length or status == PRUNED:
                frame["next_child"] = frame["child_end"] = 0
            elif is_probing(cursor):
                _weigh_children(stacks, frame, task)
            write_node(
                out, size, length, symbol, count * (action == SEARCH and status == NO_EXTENSION)
            )
            size += 1
    return size
