"""The nodes that a row allows to be inserted into a tree pattern.

An *insertion* adds one node: a new root, or a child of a pattern node. In an embedded pattern, the
new child may adopt a range of that node's children.

As in CMTreeMiner (Chi and others, 2005), a branch is pruned if every occurrence allows an insertion
that the growth of the pattern cannot invalidate. Growth depends only on the hosts of the rightmost
path, so the rest of the pattern may be matched anew for each of them.
"""

from dmspark_kernels.arrays import Flags
from dmspark_kernels.bits import unsigned
from dmspark_kernels.jit import inlined
from dmspark_kernels.subtrees.insertion_counts import (
    InsertionCounts,
    count_insertion,
    finish_unit,
    is_group_viable,
    is_label_viable,
)
from dmspark_kernels.subtrees.matching import (
    LinkedTrees,
    RowMatcher,
    find_earliest_end,
    find_first_match,
    is_attached,
    match_children_backward,
    match_children_forward,
)

#: The group of new roots when pruning, and of all insertions otherwise. Pruning has two more groups
#: for each edge of the rightmost path: the insertions to its left, and those into it.
ROOT_GROUP, GROUPS_PER_EDGE = 0, 2
#: The position of a new root.
ABOVE_ROOT = -1
#: Where later children of a path node are, relative to a node inserted above its last child.
OUTSIDE, INSIDE = range(2)


@inlined
def _count_new_roots(trees: LinkedTrees, counts: InsertionCounts, host: int) -> None:
    """Count the nodes that can be the parent of the root's `host`."""
    node = trees.parents[unsigned(host)]
    while node >= 0:
        if is_label_viable(counts, trees.codes[unsigned(node)]):
            count_insertion(counts, ROOT_GROUP, ABOVE_ROOT, trees.codes[unsigned(node)])
        node = -1 if trees.induced else trees.parents[unsigned(node)]


@inlined
def _count_new_children(
    trees: LinkedTrees,
    matcher: RowMatcher,
    counts: InsertionCounts,
    group: int,
    pattern_node: int,
    child_count: int,
    host: int,
) -> None:
    """Count the new children of `pattern_node` at `host`, whose slots are set.

    A new child adopts the children in `range(first, stop)`, which its position encodes.
    """
    slots, node, last_slot = matcher.slots, host + 1, 0
    limit = slots[unsigned(child_count)]["high"]
    counts.state[0]["steps"] += 20 * child_count + 2 * (limit - host)
    while node < limit:
        code, end = trees.codes[unsigned(node)], trees.ends[unsigned(node)]
        if is_label_viable(counts, code):
            while last_slot < child_count and slots[unsigned(last_slot + 1)]["low"] <= node:
                last_slot += 1
            for first in range(last_slot, -1, -1):
                stop, position, is_insertable = first, node + 1, False
                while position <= end:
                    if end <= slots[unsigned(stop)]["high"]:
                        key = (first * len(slots) + stop) * len(slots) + pattern_node
                        count_insertion(counts, group, key, code)
                        is_insertable = True
                    if trees.induced or stop == child_count or position == end:
                        break
                    child = slots[unsigned(stop)]["node"]
                    position = find_earliest_end(trees, matcher, child, node, position)
                    stop += 1
                # Adopting one more child on the left cannot make room.
                if not is_insertable:
                    break
        node = end if trees.induced else node + 1


@inlined
def _count_below_host(
    trees: LinkedTrees,
    matcher: RowMatcher,
    counts: InsertionCounts,
    group: int,
    pattern_range: tuple[int, int],
    host: int,
    limit: int,
) -> None:
    """Count the insertions into the subtree `pattern_range`, from `host` up to `limit`."""
    root, pattern_stop = pattern_range
    token = counts.state[0]["token"]
    for pattern_node in range(root, pattern_stop):
        record = matcher.pattern[unsigned(pattern_node)]
        for i in range(find_first_match(matcher, pattern_node, host), record["stop"]):
            match = matcher.matches[unsigned(i)]
            node, is_root = match["node"], pattern_node == root
            if node >= limit or (is_root and node != host):
                break
            if is_root or match["token"] == token:
                stop = min(record["end"], pattern_stop)
                child_count = match_children_forward(trees, matcher, pattern_node, stop, node)
                end = min(match["end"], limit)
                match_children_backward(trees, matcher, child_count, node, end, token)
                _count_new_children(trees, matcher, counts, group, pattern_node, child_count, node)
                # Under a later host of the root, it is counted again only if it is marked again.
                match["token"] = match["token"] if is_root else 0


@inlined
def _count_in_edge(
    trees: LinkedTrees,
    matcher: RowMatcher,
    counts: InsertionCounts,
    group: int,
    child_count: int,
    hosts: tuple[int, int],
    can_grow: bool,
) -> None:
    """Count the nodes between the `hosts` of an edge, which has `child_count` left siblings.

    If the upper pattern node `can_grow`, all its later children must be on one side of such a node.
    """
    upper, lower = hosts
    node = trees.parents[unsigned(lower)]
    while node != upper:
        code, end = trees.codes[unsigned(node)], trees.ends[unsigned(node)]
        for first in range(child_count, -1 if is_label_viable(counts, code) else child_count, -1):
            if matcher.slots[unsigned(first)]["low"] > node:
                continue
            position = node + 1
            for slot in range(first, child_count):
                child = matcher.slots[unsigned(slot)]["node"]
                position = find_earliest_end(trees, matcher, child, node, position)
            if position > lower:
                break
            for side in (OUTSIDE, INSIDE):
                if not can_grow or end == trees.ends[lower if side == OUTSIDE else upper]:
                    count_insertion(counts, group, 2 * first + side, code)
        node = trees.parents[unsigned(node)]


@inlined
def count_row_insertions(
    trees: LinkedTrees,
    matcher: RowMatcher,
    counts: InsertionCounts,
    length: int,
    can_grow: Flags,
    is_pruning: bool,
) -> None:
    """Count the insertions that the matched row allows in a pattern of `length` nodes.

    The unit is the row or, with `is_pruning`, each host on the rightmost path. `can_grow[depth]` is
    whether the path's node at that depth has a frequent new child.
    """
    pattern, matches, row_token = matcher.pattern, matcher.matches, counts.state[0]["row_token"]
    upper, depth = 0, 0
    while upper < length:
        lower = length
        if is_pruning and upper + 1 < length:
            lower = upper + 1
            while pattern[lower]["end"] < length:
                lower = pattern[lower]["end"]
        left_group = 1 + GROUPS_PER_EDGE * depth if is_pruning else ROOT_GROUP
        for i in range(pattern[upper]["first"], pattern[upper]["stop"]):
            if upper and matches[i]["token"] != row_token:
                continue
            host, limit = matches[i]["node"], matches[i]["end"]
            if upper == 0 and is_group_viable(counts, ROOT_GROUP):
                _count_new_roots(trees, counts, host)
                if is_pruning:
                    finish_unit(counts, ROOT_GROUP)
            if lower < length:
                child_count = match_children_forward(trees, matcher, upper, lower, host)
                start = matcher.slots[child_count]["low"]
                for j in range(find_first_match(matcher, lower, start), pattern[lower]["stop"]):
                    node = matches[j]["node"]
                    if node >= matches[i]["end"]:
                        break
                    if not is_attached(trees, node, host):
                        continue
                    matches[j]["token"], limit = row_token, min(limit, node)
                    if is_group_viable(counts, left_group + 1):
                        _count_in_edge(
                            trees,
                            matcher,
                            counts,
                            left_group + 1,
                            child_count,
                            (host, node),
                            can_grow[depth],
                        )
                        finish_unit(counts, left_group + 1)
            if (lower < length or not is_pruning) and is_group_viable(counts, left_group):
                _count_below_host(trees, matcher, counts, left_group, (upper, lower), host, limit)
                if is_pruning:
                    finish_unit(counts, left_group)
        upper, depth = lower, depth + 1
    if not is_pruning:
        finish_unit(counts, ROOT_GROUP)
