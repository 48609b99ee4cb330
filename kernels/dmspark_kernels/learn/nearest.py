"""Exact nearest neighbour search in a k-d tree."""

from typing import NamedTuple

import numpy as np

from dmspark_kernels.arrays import Codes, Counts, Offsets
from dmspark_kernels.bits import unsigned
from dmspark_kernels.jit import inlined, kernel
from dmspark_kernels.learn.rows import FloatArray

#: Squared distances within this factor are tied: 0.3 − 0.2 and 0.2 − 0.1 differ as floats.
TIE_FACTOR = 1 + 1e-9
#: The search stack has at most one entry for each level of the tree, plus one.
STACK_CAPACITY = 128


class KdTree(NamedTuple):
    """A complete binary tree of bounding boxes: box b has the children 2b + 1 and 2b + 2.

    Leaf i contains `points[leaf_offsets[i]:leaf_offsets[i + 1]]`. `point_weights` has each point's
    multiplicity, or is empty. A difference along an axis is multiplied by `axis_weights` and
    limited to `axis_caps`, so two categories, with a cap of 1, differ by 0 or 1.
    """

    points: FloatArray
    point_weights: Counts
    leaf_offsets: Offsets
    lower_bounds: FloatArray
    upper_bounds: FloatArray
    axis_weights: FloatArray
    axis_caps: FloatArray


@inlined
def _measure_to_box(tree: KdTree, box: int, queries: FloatArray, query: int) -> float:
    """Return the squared distance from a query to a bounding box."""
    total = 0.0
    for axis in range(len(tree.axis_weights)):
        value = queries[query, axis]
        below = tree.lower_bounds[unsigned(box), axis] - value
        gap = max(below, value - tree.upper_bounds[unsigned(box), axis], 0.0)
        total += min(gap * tree.axis_weights[axis], tree.axis_caps[axis]) ** 2
    return total


@inlined
def _measure_to_point(tree: KdTree, point: int, queries: FloatArray, query: int) -> float:
    """Return the squared distance from a query to a point."""
    total = 0.0
    for axis in range(len(tree.axis_weights)):
        gap = abs(tree.points[unsigned(point), axis] - queries[query, axis])
        total += min(gap * tree.axis_weights[axis], tree.axis_caps[axis]) ** 2
    return total


@inlined
def _replace_maximum(heap: FloatArray, value: float) -> None:
    """Replace the root of a max-heap with `value`, and sift it down."""
    index = 0
    while 2 * index + 1 < len(heap):
        child = 2 * index + 1
        if child + 1 < len(heap) and heap[child + 1] > heap[child]:
            child += 1
        if heap[child] <= value:
            break
        heap[index] = heap[child]
        index = child
    heap[index] = value


@kernel
def search_neighbours(
    tree: KdTree,
    queries: FloatArray,
    k: int,
    labels: Codes,
    squared_distances: FloatArray,
    votes: FloatArray,
) -> None:
    """Write each query's squared distance to its k-th nearest point to `squared_distances`.

    Unless `labels` is empty, a second traversal adds the weight of every point within that
    distance to `votes[query, label]`.
    """
    heap = np.empty(k, np.float64)
    stack, stack_distances = np.empty(STACK_CAPACITY, np.int64), np.empty(STACK_CAPACITY)
    inner_count = len(tree.leaf_offsets) - 2
    for query in range(len(queries)):
        for i in range(k):
            heap[i] = np.inf
        for is_voting in range(2 if len(labels) else 1):
            bound = np.nextafter(heap[0] * TIE_FACTOR, np.inf)
            stack[0], stack_distances[0], stack_size = 0, 0.0, 1
            while stack_size:
                stack_size -= 1
                box = stack[stack_size]
                if stack_distances[stack_size] >= bound:
                    continue
                if box < inner_count:
                    to_left = _measure_to_box(tree, 2 * box + 1, queries, query)
                    to_right = _measure_to_box(tree, 2 * box + 2, queries, query)
                    nearer_child = 2 * box + 1 + (to_right < to_left)
                    stack[stack_size] = 4 * box + 3 - nearer_child
                    stack[stack_size + 1] = nearer_child
                    stack_distances[stack_size] = max(to_left, to_right)
                    stack_distances[stack_size + 1] = min(to_left, to_right)
                    stack_size += 2
                    continue
                leaf = box - inner_count
                for point in range(tree.leaf_offsets[leaf], tree.leaf_offsets[leaf + 1]):
                    distance = _measure_to_point(tree, point, queries, query)
                    if distance >= bound:
                        continue
                    weight = tree.point_weights[point] if len(tree.point_weights) else 1
                    if is_voting:
                        votes[query, labels[point]] += weight
                        continue
                    while weight and distance < bound:
                        _replace_maximum(heap, distance)
                        bound = heap[0]
                        weight -= 1
        squared_distances[query] = heap[0]
