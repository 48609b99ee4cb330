"""Construction of the k-d tree that nearest neighbour searches use."""

from collections.abc import Sequence

import numpy as np

from dmspark.errors import LimitError
from dmspark.learn.data.attributes import Attribute
from dmspark.learn.data.training_data import TrainingData
from dmspark.learn.data.weights import take_weights
from dmspark_kernels.arrays import Counts, Indices
from dmspark_kernels.learn.nearest import KdTree
from dmspark_kernels.learn.rows import FloatArray

DEFAULT_NEIGHBOUR_COUNT = 5
MIN_LEAF_POINTS = 32
#: The peak memory of construction, as a multiple of the size of the points.
MEMORY_FACTOR = 3


def build_kd_tree(
    points: FloatArray, weights: Counts, attributes: Sequence[Attribute]
) -> tuple[KdTree, Indices]:
    """Halve each box along its most dispersed axis. Also return each point's original index."""
    axis_weights = np.array([1 / attribute.scale for attribute in attributes])
    axis_caps = np.array([np.inf if attribute.is_numeric else 1.0 for attribute in attributes])
    order, lower_bounds, upper_bounds = np.arange(len(points)), [], []
    for level in range(max(len(points) // MIN_LEAF_POINTS, 1).bit_length()):
        offsets = np.arange(2**level + 1) * len(points) >> level
        starts, sizes = offsets[:-1], np.diff(offsets)
        lower_bounds.append(np.minimum.reduceat(points, starts))
        upper_bounds.append(np.maximum.reduceat(points, starts))
        if sizes.min() < 2 * MIN_LEAF_POINTS:
            break
        gaps = np.abs(points - np.repeat(points[starts + sizes // 2], sizes, axis=0))
        axes = np.add.reduceat(np.minimum(gaps * axis_weights, axis_caps), starts).argmax(axis=1)
        boxes = np.repeat(np.arange(len(sizes)), sizes)
        permutation = np.lexsort((points[np.arange(len(points)), axes[boxes]], boxes))
        points, order = points[permutation], order[permutation]
    bounds = np.vstack(lower_bounds), np.vstack(upper_bounds)
    tree = KdTree(points, take_weights(weights, order), offsets, *bounds, axis_weights, axis_caps)
    return tree, order


def validate_search_size(training_data: TrainingData, k: int) -> None:
    """Raise LimitError unless all points, and a heap of `k` distances, fit a worker's memory."""
    point_count = training_data.statistics.physical_row_count
    required_bytes = 8 * (MEMORY_FACTOR * point_count * (len(training_data.feature_names) + 1) + k)
    if required_bytes > training_data.engine.memory:
        raise LimitError(
            f"a neighbour search among {point_count:,} rows needs {required_bytes >> 20:,} MB per "
            "worker; raise memory, or use fewer rows or columns"
        )
