"""Classification by the nearest training rows, which the model stores."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa

from dmspark.columns.arrays import to_arrow, to_numpy
from dmspark.errors import InputError
from dmspark.learn.data.attributes import Attribute, to_class_labels, to_points
from dmspark.learn.data.training_data import TrainingData
from dmspark.learn.data.weights import NO_WEIGHTS, get_weights
from dmspark.learn.models.base import Classifier
from dmspark.learn.models.kd_tree import (
    DEFAULT_NEIGHBOUR_COUNT,
    build_kd_tree,
    validate_search_size,
)
from dmspark.learn.models.matrices import lists_to_matrix, matrix_to_lists, normalize_rows
from dmspark.learn.models.settings import ClassifierSettings
from dmspark.learn.options import FitOptions
from dmspark.results.schema import stored_field
from dmspark.sources.rows import RowBatch
from dmspark_kernels.arrays import Codes, Counts, Indices
from dmspark_kernels.learn.nearest import KdTree, search_neighbours
from dmspark_kernels.learn.rows import FloatArray


@dataclass(frozen=True, kw_only=True)
class NeighbourSettings(ClassifierSettings):
    k: int = stored_field("k")


class NearestNeighbours(Classifier[NeighbourSettings]):
    """The training rows: `point`, with categories as bins, the class `label`, and any `weight`.

    Example:
        >>> model = dm.train({"x": [1, 2, 9], "y": list("ppq")}, target="y", model="knn", k=1)
        >>> model.to_arrow().to_pylist()[-1]
        {'point': [9.0], 'label': 1}
    """

    name = "nearest neighbours"

    @cached_property
    def _search_index(self) -> tuple[KdTree, Codes]:
        table = self._table
        weights = to_numpy(table["weight"]) if "weight" in table.column_names else NO_WEIGHTS
        tree, order = build_kd_tree(lists_to_matrix(table["point"]), weights, self.attributes)
        return tree, to_numpy(table["label"])[order]

    def compute_scores(self, batch: pa.RecordBatch) -> FloatArray:
        tree, labels = self._search_index
        queries = to_points(self.attributes, batch)
        votes = np.zeros((len(batch), len(self.classes)))
        search_neighbours(tree, queries, self.settings.k, labels, np.empty(len(batch)), votes)
        return normalize_rows(votes)

    def describe_model(self) -> str:
        return f"The {self.settings.k} nearest neighbours"

    def to_display_columns(self, rows: pa.Table) -> dict[str, list[Any]]:
        points, columns = rows["point"].to_pylist(), {}
        for axis, attribute in enumerate(self.attributes):
            values = [point[axis] for point in points]
            if attribute.categories is not None:
                bin_values = [None, *attribute.categories]
                values = [bin_values[int(value)] for value in values]
            columns[attribute.name] = values
        labels = rows["label"].to_pylist()
        return columns | {self.settings.target or "": [self.classes[label] for label in labels]}


def fit_nearest_neighbours(training_data: TrainingData, options: FitOptions) -> NearestNeighbours:
    """Collect the training rows as points, in input order."""
    row_count = training_data.row_count
    k = int(options.size.k or min(DEFAULT_NEIGHBOUR_COUNT, row_count))
    if k > row_count:
        raise InputError(f"k={k} exceeds the number of training rows, {row_count:,}")
    validate_search_size(training_data, k)
    attributes = training_data.fit_attributes(scale=options.scaling.scale)
    convert = partial(_to_labelled_points, attributes, training_data.fit_target())
    parts = training_data.rows.map_batches(convert).collect()
    points, labels, weights, positions = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(positions)
    columns = {"point": matrix_to_lists(points[order]), "label": to_arrow(labels[order])}
    if len(weights):
        columns["weight"] = to_arrow(weights[order])
    settings = NeighbourSettings.from_training(training_data, attributes, options, k=k)
    return NearestNeighbours(pa.table(columns), training_data.stats, settings)


def _to_labelled_points(
    attributes: Sequence[Attribute], target: Attribute, rows: RowBatch
) -> tuple[FloatArray, Codes, Counts, Indices]:
    batch = rows.batch
    points, labels = to_points(attributes, batch), to_class_labels(target, batch)
    return points, labels, get_weights(batch), rows.positions
