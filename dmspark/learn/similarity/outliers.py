"""find_outliers: the rows that are far from their nearest neighbours."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from dmspark.engine import Engine, ExecutionOptions
from dmspark.errors import InputError
from dmspark.learn.data.annotated_rows import AnnotatedRows
from dmspark.learn.data.attributes import Attribute, to_points
from dmspark.learn.data.encoding import FeatureEncoder, read_full_rows
from dmspark.learn.data.training_data import open_training_data
from dmspark.learn.data.weights import get_weights, take_weights
from dmspark.learn.models.kd_tree import (
    DEFAULT_NEIGHBOUR_COUNT,
    build_kd_tree,
    validate_search_size,
)
from dmspark.learn.options import FeatureOptions, ScalingOptions, validate_non_negative
from dmspark.learn.similarity.selection import build_distance_result, select_smallest
from dmspark.options import declare_option, expand_option_groups, validate_integer
from dmspark.results.stats import log
from dmspark.sources.options import ReadOptions
from dmspark.sources.rows import RowBatch, concatenate_batches
from dmspark_kernels.arrays import Counts, Indices
from dmspark_kernels.learn.nearest import TIE_FACTOR, KdTree, search_neighbours
from dmspark_kernels.learn.rows import FloatArray

DEFAULT_OUTLIER_COUNT = 10
#: Several tasks per worker balance the load.
TASKS_PER_WORKER = 4


@dataclass(frozen=True)
class OutlierOptions:
    scaling: ScalingOptions = field(default_factory=ScalingOptions)
    k: int = declare_option(
        "Measure each row's distance to its k-th nearest other row.", DEFAULT_NEIGHBOUR_COUNT
    )
    radius: float | None = declare_option(
        "Return the rows with fewer than k other rows within this distance."
    )
    top: int | None = declare_option(
        "Return this many of the farthest rows, and ties. Default: 10, unless radius is set."
    )

    def __post_init__(self) -> None:
        validate_integer("k", self.k)
        validate_integer("top", self.top)
        validate_non_negative("radius", self.radius)


@expand_option_groups(OutlierOptions, FeatureOptions, ReadOptions, ExecutionOptions)
def find_outliers(
    data: Any,
    options: OutlierOptions,
    feature_options: FeatureOptions,
    read_options: ReadOptions,
    execution_options: ExecutionOptions,
) -> AnnotatedRows:
    """Find the rows that are far from their nearest neighbours.

    Args:
        data: A file, directory, glob or URI, or a pandas, Polars, Arrow or Spark table.

    Returns:
        The rows, farthest first, with a `distance` column.

    Example:
        >>> rows = dm.find_outliers({"x": [1, 2, 3, 50]}, k=1, top=1, scale="none")
        >>> rows.to_arrow().to_pylist()
        [{'x': 50, 'distance': 47.0}]
    """
    with open_training_data(
        data, feature_options, read_options, execution_options
    ) as training_data:
        k, table = int(options.k), training_data.table
        if k >= training_data.row_count:
            raise InputError(f"k={k} must be less than the row count, {training_data.row_count:,}")
        validate_search_size(training_data, k)
        attributes = training_data.fit_attributes(scale=options.scaling.scale)
        encoder = FeatureEncoder(table, {a.name: a.is_numeric for a in attributes})
        full_rows = read_full_rows(table, encoder).persist()
        parts = full_rows.map_batches(partial(_to_weighted_points, encoder, attributes)).collect()
        points, weights, positions = map(np.concatenate, zip(*parts, strict=True))
        tree, order = build_kd_tree(points, weights, attributes)
        squared_distances = _measure_all_points(training_data.engine, tree, k)
        outliers = _select_outliers(squared_distances, tree.point_weights, options)
        outliers = outliers[np.argsort(positions[order[outliers]])]
        outlier_positions = positions[order[outliers]]
        batches = full_rows.map_batches(partial(_filter_by_position, outlier_positions)).collect()
    rows = concatenate_batches(batches)
    outliers = outliers[np.searchsorted(outlier_positions, rows.positions)]
    distances = np.sqrt(squared_distances[outliers])
    return build_distance_result(table, rows, distances, training_data.stats, farthest_first=True)


def _to_weighted_points(
    encoder: FeatureEncoder, attributes: Sequence[Attribute], rows: RowBatch
) -> tuple[FloatArray, Counts, Indices]:
    batch = encoder.encode_rows(rows).batch
    return to_points(attributes, batch), get_weights(batch), rows.positions


def _measure_all_points(engine: Engine, tree: KdTree, k: int) -> FloatArray:
    """Return each point's squared distance to its k-th nearest other point."""
    log.info("finding neighbours")
    task_count = TASKS_PER_WORKER * engine.workers
    tasks = engine.broadcast_to_tasks(tree, task_count)
    outputs = dict(tasks.map_batches(partial(_measure_task_points, k, task_count)).collect())
    return np.concatenate([outputs[task_index] for task_index in range(task_count)])


def _measure_task_points(
    k: int, task_count: int, task: tuple[KdTree, int]
) -> tuple[int, FloatArray]:
    tree, task_index = task
    queries = np.array_split(tree.points, task_count)[task_index]
    squared_distances = np.empty(len(queries))
    # Each point is its own nearest neighbour.
    no_labels, no_votes = np.empty(0, np.int32), np.empty((0, 0))
    search_neighbours(tree, queries, k + 1, no_labels, squared_distances, no_votes)
    return task_index, squared_distances


def _select_outliers(
    squared_distances: FloatArray, weights: Counts, options: OutlierOptions
) -> Indices:
    if options.radius is None:
        return select_smallest(-squared_distances, weights, options.top or DEFAULT_OUTLIER_COUNT)
    indices = np.flatnonzero(squared_distances > options.radius**2 * TIE_FACTOR)
    weights = take_weights(weights, indices)
    return indices[select_smallest(-squared_distances[indices], weights, options.top)]


def _filter_by_position(positions: Indices, rows: RowBatch) -> RowBatch:
    return rows.take_rows(np.flatnonzero(np.isin(rows.positions, positions)))
