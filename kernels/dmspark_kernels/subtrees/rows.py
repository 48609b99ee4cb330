"""Trees as block rows: their canonical encoding, node links and two-node patterns."""

from typing import NamedTuple

import numpy as np

from dmspark_kernels.arrays import Codes, Counts, Indices
from dmspark_kernels.bits import unsigned
from dmspark_kernels.block import Block
from dmspark_kernels.jit import inlined, kernel

#: The code of a node that matches no label, retained so that no false edge arises.
PLACEHOLDER = -1
#: A position after every node.
NO_POSITION = 2**62


class NodeLinks(NamedTuple):
    """For each node of a block: its subtree's end, and the next node with its label in any row."""

    ends: Indices
    next_same_label: Indices


@inlined
def get_max_row_length(block: Block) -> int:
    """Return the largest number of nodes in one row."""
    max_length = 0
    for row in range(len(block.weights)):
        max_length = max(max_length, block.offsets[row + 1] - block.offsets[row])
    return max_length


@kernel
def encode_trees(block: Block, code_map: Codes, induced: bool) -> Block:
    """Recode rows through `code_map`. A dropped node's children move up, which can give a forest.

    For induced patterns that would create false edges, so a dropped child of a retained node
    becomes a PLACEHOLDER if any of its descendants is retained.
    """
    offsets = np.zeros(len(block.offsets), np.int64)
    new_codes = np.empty(len(block.codes), np.int32)
    depths = np.empty(len(block.codes), np.int64)
    # By input depth: the node's new depth, and whether its parent is retained.
    new_depths = np.zeros(get_max_row_length(block) + 1, np.int64)
    has_parent = np.zeros(len(new_depths), np.bool_)
    size = 0
    for row in range(len(block.weights)):
        for i in range(unsigned(block.offsets[row]), unsigned(block.offsets[row + 1])):
            old_depth = unsigned(block.marks[i])
            code = code_map[unsigned(block.codes[i])] if block.codes[i] >= 0 else PLACEHOLDER
            depth = new_depths[old_depth]
            is_retained = code >= 0
            if induced:
                has_parent[old_depth + unsigned(1)] = is_retained
                is_retained |= has_parent[old_depth]
                if size > offsets[row] and new_codes[size - 1] < 0 and depths[size - 1] >= depth:
                    size -= 1
            new_codes[unsigned(size)], depths[unsigned(size)] = max(code, PLACEHOLDER), depth
            size += is_retained
            new_depths[old_depth + unsigned(1)] = depth + is_retained
        if size > offsets[row] and new_codes[size - 1] < 0:
            size -= 1
        offsets[row + 1] = size
    return Block(offsets, new_codes[:size].copy(), depths[:size].copy(), block.weights.copy())


@kernel
def link_nodes(block: Block, label_count: int) -> NodeLinks:
    """Return the links of every node of `block`."""
    node_count = len(block.codes)
    ends = np.empty(node_count, np.int64)
    next_same_label = np.empty(node_count, np.int64)
    next_nodes = np.full(label_count + 1, NO_POSITION, np.int64)
    for node in range(node_count - 1, -1, -1):
        end = node + 1
        while end < node_count and block.marks[unsigned(end)] > block.marks[unsigned(node)]:
            end = ends[unsigned(end)]
        ends[unsigned(node)] = end
        label = unsigned(block.codes[unsigned(node)] + 1)
        next_same_label[unsigned(node)], next_nodes[label] = next_nodes[label], node
    return NodeLinks(ends, next_same_label)


@kernel
def count_pairs(
    block: Block,
    links: NodeLinks,
    induced: bool,
    label_count: int,
    low: int,
    high: int,
    out: Counts,
) -> None:
    """Add the count of a(b) to `out[(a - low) * label_count + b]`, for `low <= a < high`."""
    offsets, codes, _, weights = block
    ends, next_same_label = links
    last_row = np.full(label_count, -1, np.int64)
    counted_from = np.full(label_count, -1, np.int64)
    for row in range(len(weights)):
        for first_node in range(offsets[row], offsets[row + 1]):
            code = codes[first_node]
            if not low <= code < high or last_row[code] == row:
                continue
            last_row[code] = row
            node, descendant = first_node, 0
            while node < offsets[row + 1]:
                descendant = node + 1 if induced else max(descendant, node + 1)
                while descendant < ends[node]:
                    child_code = codes[descendant]
                    if child_code >= 0 and counted_from[child_code] != first_node:
                        counted_from[child_code] = first_node
                        out[(code - low) * label_count + child_code] += weights[row]
                    descendant = ends[descendant] if induced else descendant + 1
                node = next_same_label[node]
