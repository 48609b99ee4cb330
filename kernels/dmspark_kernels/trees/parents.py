"""Trees stored as one row per node, with the id of the node's parent."""

import numpy as np

from dmspark_kernels.arrays import Codes, Indices, Marks, Offsets
from dmspark_kernels.jit import kernel

OK, DUPLICATE_ID, CYCLE = range(3)
NONE = -1


@kernel
def traverse_parent_links(
    offsets: Offsets, node_ids: Codes, parent_ids: Codes, id_count: int
) -> tuple[Indices, Marks, int, int]:
    """Return each record's rows in preorder, their depths, a status and the offending row.

    Ids are codes below `id_count`. A node is a root if its parent is NONE or is not a node of the
    same record. Siblings keep the order of their rows.
    """
    row_count = len(node_ids)
    order, depths = np.empty(row_count, np.int64), np.empty(row_count, np.int64)
    row_by_id = np.full(id_count, NONE, np.int64)
    first_child, next_sibling = np.full(row_count, NONE), np.full(row_count, NONE)
    is_visited = np.zeros(row_count, np.bool_)
    for record in range(len(offsets) - 1):
        start, end = offsets[record], offsets[record + 1]
        for row in range(start, end):
            if row_by_id[node_ids[row]] >= start:
                return order, depths, DUPLICATE_ID, row
            row_by_id[node_ids[row]] = row
        first_root = NONE
        for row in range(end - 1, start - 1, -1):
            parent_row = NONE if parent_ids[row] == NONE else row_by_id[parent_ids[row]]
            if parent_row < start:
                next_sibling[row], first_root = first_root, row
            else:
                next_sibling[row], first_child[parent_row] = first_child[parent_row], row

        row, depth, cursor = first_root, 0, start
        while row != NONE:
            order[cursor], depths[cursor], is_visited[row] = row, depth, True
            cursor += 1
            if first_child[row] != NONE:
                row, depth = first_child[row], depth + 1
                continue
            while depth and next_sibling[row] == NONE:
                row, depth = row_by_id[parent_ids[row]], depth - 1
            row = next_sibling[row]

        if cursor < end:
            # An unvisited row has no root above it, so its ancestors lead into a cycle.
            row = start
            while is_visited[row]:
                row += 1
            for _ in range(end - cursor):
                row = row_by_id[parent_ids[row]]
            return order, depths, CYCLE, row
    return order, depths, OK, 0
