"""Routes: the anchors of a block, each with a target that it is projected for.

An anchor is an item at which a prefix can start. A route packs a target and an item index into
64 bits. Routes are in row order, which reads a block eight times faster than target order does.
Within a row, the routes of one target are consecutive and ascend.
"""

import numpy as np

from dmspark_kernels.arrays import Indices
from dmspark_kernels.bits import unsigned
from dmspark_kernels.block import Block
from dmspark_kernels.jit import inlined, kernel

#: The target of a label that is not projected.
NO_TARGET = -1


@inlined
def get_target(route: int) -> int:
    return route >> 32


@inlined
def get_anchor(route: int) -> int:
    return route & 0xFFFFFFFF


@kernel
def route_labels(block: Block, label_targets: Indices, target_count: int) -> Indices:
    """Return a route for every item whose code has a target in `label_targets`."""
    routes = np.empty(len(block.codes), np.int64)
    # Each target's items in the current row form a linked list.
    next_items, first_items = np.empty(len(block.codes), np.int32), np.full(target_count, -1)
    row_targets = np.empty(target_count + 1, np.int64)
    route_count = 0
    for row in range(len(block.weights)):
        row_target_count = 0
        for i in range(block.offsets[row + 1] - 1, block.offsets[row] - 1, -1):
            code = block.codes[unsigned(i)]
            target = label_targets[unsigned(code)] if code >= 0 else NO_TARGET
            if target != NO_TARGET:
                row_targets[unsigned(row_target_count)] = target
                row_target_count += first_items[unsigned(target)] < 0
                next_items[unsigned(i)] = first_items[unsigned(target)]
                first_items[unsigned(target)] = i
        for target_index in range(row_target_count):
            target = row_targets[target_index]
            item = first_items[unsigned(target)]
            first_items[unsigned(target)] = -1
            while item >= 0:
                routes[unsigned(route_count)] = target << 32 | item
                route_count += 1
                item = next_items[unsigned(item)]
    return routes[:route_count]


@kernel
def route_matches(
    block: Block, matches: Indices, targets: Indices, anchor_codes: Indices, label_count: int
) -> Indices:
    """Return a route to `targets[node]` for each item with `anchor_codes[node]` in a matching row.

    `matches` are ascending values of `row << 32 | node`, and a target's nodes are consecutive.
    """
    routes = np.empty(2 * len(matches), np.int64)
    # Index `code + 1` has the first match of the last row and target for which it is an anchor.
    anchor_stamps = np.full(label_count + 1, -1, np.int64)
    route_count = start = 0
    while start < len(matches):
        row, target = matches[start] >> 32, targets[matches[start] & 0xFFFFFFFF]
        stop = start
        while stop < len(matches) and matches[stop] >> 32 == row:
            node = unsigned(matches[stop] & 0xFFFFFFFF)
            if targets[node] != target:
                break
            anchor_stamps[unsigned(anchor_codes[node] + 1)] = start
            stop += 1
        row_start, row_end = block.offsets[row], block.offsets[row + 1]
        if route_count + row_end - row_start > len(routes):
            routes = np.concatenate((routes, np.empty(len(routes) + row_end - row_start, np.int64)))
        for i in range(row_start, row_end):
            routes[unsigned(route_count)] = target << 32 | i
            route_count += anchor_stamps[unsigned(block.codes[unsigned(i)] + 1)] == start
        start = stop
    return routes[:route_count]
