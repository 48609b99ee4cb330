"""The scopes of sequences, and the canonical rows of selected events and tree nodes."""

import numpy as np

from dmspark_kernels.arrays import Indices
from dmspark_kernels.bits import unsigned
from dmspark_kernels.block import Block
from dmspark_kernels.jit import kernel
from dmspark_kernels.shards.selection import ItemScopes, ItemSelection


@kernel
def find_window_ends(block: Block, max_distance: int) -> Indices:
    """Return for each item the end of the items of its row that are up to `max_distance` later."""
    ends = np.empty(len(block.codes), np.int64)
    for row in range(len(block.weights)):
        end, row_end = block.offsets[row], block.offsets[row + 1]
        for i in range(unsigned(end), unsigned(row_end)):
            while end < row_end and block.marks[unsigned(end)] - block.marks[i] <= max_distance:
                end += 1
            ends[i] = end
    return ends


@kernel
def gather_sequences(block: Block, selection: ItemSelection, use_times: bool) -> Block:
    """Copy the selected items, with times relative to the first, or else with event indices."""
    offsets, items = selection.offsets.copy(), selection.items
    codes, marks = np.empty(len(items), np.int32), np.empty(len(items), np.int64)
    weights = np.empty(len(selection.rows), np.int64)
    for row in range(len(weights)):
        weights[row] = block.weights[unsigned(selection.rows[row])]
        origin = previous_time = block.marks[unsigned(items[unsigned(offsets[row])])]
        event = 0
        for i in range(unsigned(offsets[row]), unsigned(offsets[row + 1])):
            time = block.marks[unsigned(items[i])]
            event += time != previous_time
            codes[i] = block.codes[unsigned(items[i])]
            marks[i], previous_time = time - origin if use_times else event, time
    return Block(offsets, codes, marks, weights)


@kernel
def gather_trees(
    block: Block, scopes: ItemScopes, selection: ItemSelection, placeholder_code: int
) -> Block:
    """Copy the selected nodes as forests, each node below its nearest selected ancestor.

    If the scopes are children, a placeholder separates a node from an ancestor that is not its
    parent, so that no false edge arises.
    """
    offsets = np.zeros(len(selection.offsets), np.int64)
    capacity = len(selection.items) * (1 + scopes.excludes_nested)
    codes, depths = np.empty(capacity, np.int32), np.empty(capacity, np.int64)
    weights = np.empty(len(selection.rows), np.int64)
    # The selected ancestors of the current node, and their new depths.
    path_nodes, path_depths = np.empty(capacity, np.int32), np.empty(capacity, np.int32)
    size = 0
    for row in range(len(weights)):
        weights[row] = block.weights[unsigned(selection.rows[row])]
        path_length = 0
        for i in range(unsigned(selection.offsets[row]), unsigned(selection.offsets[row + 1])):
            node, depth = unsigned(selection.items[i]), 0
            while path_length and unsigned(scopes.ends[path_nodes[path_length - 1]]) <= node:
                path_length -= 1
            if path_length:
                ancestor, depth = path_nodes[path_length - 1], path_depths[path_length - 1] + 1
                if scopes.excludes_nested and block.marks[node] > block.marks[ancestor] + 1:
                    codes[size], depths[size] = placeholder_code, depth
                    size, depth = size + 1, depth + 1
            codes[unsigned(size)], depths[unsigned(size)] = block.codes[node], depth
            path_nodes[unsigned(path_length)], path_depths[unsigned(path_length)] = node, depth
            size, path_length = size + 1, path_length + 1
        offsets[row + 1] = size
    return Block(offsets, codes[:size], depths[:size], weights)
