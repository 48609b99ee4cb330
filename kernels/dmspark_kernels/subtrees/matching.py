"""The current pattern of a search, and the data nodes of one row that match each of its subtrees.

Embeddings are never enumerated. The children of a pattern node are matched greedily instead: from
the left at their earliest ends, and from the right at their latest starts.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dmspark_kernels.arrays import Codes, Counts, Indices, Offsets
from dmspark_kernels.bits import unsigned
from dmspark_kernels.block import Block
from dmspark_kernels.jit import inlined, kernel
from dmspark_kernels.subtrees.rows import NO_POSITION

#: A pattern node, whose descendants end before `end`, and whose matches are `matches[first:stop]`.
PATTERN_NODE_DTYPE = np.dtype(
    [(name, np.int64) for name in ("code", "depth", "end", "first", "stop")]
)
#: A data node to which a pattern node's subtree can be mapped. `min_end` is the least `end` of this
#: match and the later ones. `token` marks it as part of an embedding of a larger part.
MATCH_DTYPE = np.dtype([(name, np.int64) for name in ("node", "end", "min_end", "token")])
#: The first node with a label in the row that was matched with `token`.
LABEL_HEAD_DTYPE = np.dtype([("token", np.int64), ("node", np.int64)])
#: The slot before a child of one pattern node, or after the last. The preceding children end at
#: `low` at the earliest, and the child `node` starts at `high` at the latest.
SLOT_DTYPE = np.dtype([(name, np.int64) for name in ("node", "low", "high")])


class LinkedTrees(NamedTuple):
    """A block's rows, with the end of each node's subtree and its parent, or -1."""

    offsets: Offsets
    codes: Codes
    ends: Codes
    parents: Codes
    weights: Counts
    induced: bool


class RowMatcher(NamedTuple):
    """One thread's pattern and its matches. `next_nodes` links a row's nodes with equal labels."""

    pattern: NDArray[Any]
    matches: NDArray[Any]
    slots: NDArray[Any]
    label_heads: NDArray[Any]
    next_nodes: Indices


@kernel
def link_trees(block: Block, induced: bool) -> LinkedTrees:
    """Compute the subtree ends and the parents of the nodes of `block`."""
    ends, parents = np.empty(len(block.codes), np.int32), np.empty(len(block.codes), np.int32)
    for node in range(len(ends) - 1, -1, -1):
        end = node + 1
        while end < len(ends) and block.marks[unsigned(end)] > block.marks[unsigned(node)]:
            parents[unsigned(end)] = node
            end = ends[unsigned(end)]
        ends[unsigned(node)], parents[unsigned(node)] = end, -1
    return LinkedTrees(block.offsets, block.codes, ends, parents, block.weights, induced)


def allocate_row_matcher(capacity: int, label_count: int, max_row_length: int) -> RowMatcher:
    """Allocate `capacity` matches, for rows of at most `max_row_length` nodes."""
    return RowMatcher(
        np.empty(max_row_length, PATTERN_NODE_DTYPE),
        np.empty(capacity, MATCH_DTYPE),
        np.empty(max_row_length + 1, SLOT_DTYPE),
        np.zeros(label_count, LABEL_HEAD_DTYPE),
        np.empty(max_row_length, np.int64),
    )


@inlined
def link_pattern(matcher: RowMatcher, length: int) -> None:
    """Set the `end` of each of the `length` pattern nodes from their depths."""
    pattern = matcher.pattern
    for node in range(length - 1, -1, -1):
        end = node + 1
        while end < length and pattern[unsigned(end)]["depth"] > pattern[unsigned(node)]["depth"]:
            end = pattern[unsigned(end)]["end"]
        pattern[unsigned(node)]["end"] = end


@inlined
def find_first_match(matcher: RowMatcher, pattern_node: int, start: int) -> int:
    """Return the index of the first match of `pattern_node` at the position `start` or later."""
    record = matcher.pattern[unsigned(pattern_node)]
    low, high = record["first"], record["stop"]
    while low < high:
        middle = (low + high) >> 1
        if matcher.matches[unsigned(middle)]["node"] < start:
            low = middle + 1
        else:
            high = middle
    return low


@inlined
def is_attached(trees: LinkedTrees, node: int, host: int) -> bool:
    """Return whether a descendant `node` of `host` can be its child in a pattern."""
    return not trees.induced or trees.parents[unsigned(node)] == host


@inlined
def find_earliest_end(
    trees: LinkedTrees, matcher: RowMatcher, pattern_node: int, host: int, start: int
) -> int:
    """Return the least end of a match from `start` on; it exceeds that of `host` if none fits."""
    stop = matcher.pattern[unsigned(pattern_node)]["stop"]
    for i in range(find_first_match(matcher, pattern_node, start), stop):
        match = matcher.matches[unsigned(i)]
        if not trees.induced:
            return match["min_end"]
        if trees.parents[unsigned(match["node"])] == host:
            return match["end"]
        if match["node"] >= trees.ends[unsigned(host)]:
            break
    return NO_POSITION


@inlined
def match_row(trees: LinkedTrees, matcher: RowMatcher, length: int, row: int, token: int) -> int:
    """List the matches of every pattern node in `row`; return their number, or -1 on overflow."""
    pattern, matches, row_start = matcher.pattern, matcher.matches, trees.offsets[row]
    for node in range(trees.offsets[row + 1] - 1, row_start - 1, -1):
        if trees.codes[unsigned(node)] >= 0:
            head = matcher.label_heads[unsigned(trees.codes[unsigned(node)])]
            matcher.next_nodes[unsigned(node - row_start)] = (
                head["node"] if head["token"] == token else -1
            )
            head["node"], head["token"] = node, token
    top = 0
    for pattern_node in range(length - 1, -1, -1):
        record = pattern[unsigned(pattern_node)]
        record["first"], host = top, matcher.label_heads[unsigned(record["code"])]["node"]
        while host >= 0:
            child, position, end = pattern_node + 1, host + 1, trees.ends[unsigned(host)]
            while child < record["end"] and position <= end:
                position = find_earliest_end(trees, matcher, child, host, position)
                child = pattern[unsigned(child)]["end"]
            if position <= end:
                if top == len(matches):
                    return -1
                match = matches[unsigned(top)]
                match["node"], match["end"], match["token"] = host, end, 0
                top += 1
            host = matcher.next_nodes[unsigned(host - row_start)]
        record["stop"], min_end = top, NO_POSITION
        for i in range(top - 1, record["first"] - 1, -1):
            min_end = min(min_end, matches[unsigned(i)]["end"])
            matches[unsigned(i)]["min_end"] = min_end
    return top


@inlined
def match_children_forward(
    trees: LinkedTrees, matcher: RowMatcher, pattern_node: int, pattern_stop: int, host: int
) -> int:
    """Set `node` and `low` in the slots of the children before `pattern_stop`; count those."""
    child, child_count, position = pattern_node + 1, 0, host + 1
    while child < pattern_stop:
        slot = matcher.slots[unsigned(child_count)]
        slot["node"], slot["low"] = child, position
        position = find_earliest_end(trees, matcher, child, host, position)
        child, child_count = matcher.pattern[unsigned(child)]["end"], child_count + 1
    matcher.slots[unsigned(child_count)]["low"] = position
    return child_count


@inlined
def match_children_backward(
    trees: LinkedTrees, matcher: RowMatcher, child_count: int, host: int, limit: int, token: int
) -> None:
    """Set `high` in the slots for children that end by `limit`, and mark their usable matches."""
    matcher.slots[unsigned(child_count)]["high"] = limit
    for child_index in range(child_count - 1, -1, -1):
        slot = matcher.slots[unsigned(child_index)]
        stop = matcher.pattern[unsigned(slot["node"])]["stop"]
        for i in range(find_first_match(matcher, slot["node"], slot["low"]), stop):
            match = matcher.matches[unsigned(i)]
            if match["node"] >= limit:
                break
            if match["end"] <= limit and is_attached(trees, match["node"], host):
                slot["high"], match["token"] = match["node"], token
        limit = slot["high"]
