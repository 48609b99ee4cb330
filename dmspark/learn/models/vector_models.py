"""The models that MLlib fits, as tables of numbers. Their predictions need no Spark.

A table has one row for each unit, cluster or component. Its lists are parallel to `inputs`.
"""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from dmspark.columns.arrays import to_arrow, to_numpy
from dmspark.columns.strings import to_string_array
from dmspark.learn.data.design_matrix import get_means_and_scales, list_inputs, to_vectors
from dmspark.learn.evaluation.scoring import MetricAccumulator, accumulate_errors
from dmspark.learn.models.base import Classifier, Model, build_probability_columns
from dmspark.learn.models.matrices import compute_softmax, lists_to_matrix, matrix_to_lists
from dmspark.learn.models.settings import ClassifierSettings, ModelSettings
from dmspark.results.schema import stored_field
from dmspark_kernels.arrays import Indices
from dmspark_kernels.learn.rows import FloatArray

#: Weights by unit and input, and a bias for each unit.
type NetworkLayer = tuple[FloatArray, FloatArray]


@dataclass(frozen=True, kw_only=True)
class RegressionSettings(ModelSettings):
    target_mean: float = stored_field("target_mean")


@dataclass(frozen=True, kw_only=True)
class ComponentSettings(ModelSettings):
    #: The mean of the scaled inputs.
    input_means: list[float] = stored_field("centre")


def build_layer_table(layers: Sequence[NetworkLayer], output_names: Sequence[str]) -> pa.Table:
    """Return the table of a NetworkModel."""
    batches = []
    for layer_number, (weights, biases) in enumerate(layers, 1):
        is_output = layer_number == len(layers)
        columns = {
            "layer": to_arrow(np.full(len(biases), layer_number)),
            "unit": to_string_array(output_names if is_output else map(str, range(len(biases)))),
            "bias": to_arrow(biases),
            "weights": matrix_to_lists(weights),
        }
        batches.append(pa.record_batch(columns))
    return pa.Table.from_batches(batches)


class VectorModel[Settings: ModelSettings](Model[Settings]):
    """A model that reads a design matrix."""

    @property
    def inputs(self) -> list[str]:
        """The name of each element of the table's lists: a column, or `column=category`.

        Example:
            >>> table = {"x": [1, 2, 3], "kind": list("aab"), "y": [2, 4, 7]}
            >>> dm.train(table, target="y", model="linear").inputs  # doctest: +SKIP
            ['x', 'kind=a', 'kind=b']
        """
        return [vector_input.name for vector_input in list_inputs(self.attributes)]

    def format_headline(self) -> str:
        return f"{len(self):,} {self.name} from {self.stats.rows:,} rows"

    def _transpose_rows(self, rows: pa.Table, key: str, list_name: str) -> dict[str, list[Any]]:
        """Return a display column for each of `rows`, with one element for each input."""
        columns = {f"{key} {row[key]}": [row["share"], *row[list_name]] for row in rows.to_pylist()}
        return {"input": ["(share)", *self.inputs], **columns}


class DistanceModel[Settings: ModelSettings](VectorModel[Settings]):
    """A model that is evaluated by its distance from each row."""

    @abstractmethod
    def compute_squared_errors(self, batch: pa.RecordBatch) -> FloatArray:
        """Return the squared error of each encoded row."""

    def score_batch(self, target_centre: float, batch: pa.RecordBatch) -> MetricAccumulator:
        squared_errors = self.compute_squared_errors(batch)
        return accumulate_errors(batch, self.settings.target, target_centre, squared_errors)


class NetworkModel[Settings: ModelSettings](VectorModel[Settings]):
    """Layers of units with a logistic function between them. The first reads unscaled inputs."""

    def compute_activations(self, batch: pa.RecordBatch) -> FloatArray:
        """Return the outputs of the last layer, by row and unit."""
        means, scales = get_means_and_scales(self.attributes)
        values = to_vectors(self.attributes, batch)
        for layer_index, (weights, biases) in enumerate(self._iterate_layers()):
            if layer_index:
                values = (1 + np.tanh(values / 2)) / 2
            else:
                weights, biases = weights * scales, biases + weights @ means
            values = values @ weights.T + biases
        return values

    def _iterate_layers(self) -> Iterator[NetworkLayer]:
        layer_numbers = to_numpy(self._table["layer"])
        for layer_number in np.unique(layer_numbers):
            units = self._table.filter(to_arrow(layer_numbers == layer_number))
            yield lists_to_matrix(units["weights"]), to_numpy(units["bias"])

    def to_display_columns(self, rows: pa.Table) -> dict[str, list[Any]]:
        if to_numpy(self._table["layer"]).max() > 1:
            return rows.drop_columns("weights").to_pydict()
        units = {f"for {row['unit']}": [row["bias"], *row["weights"]] for row in rows.to_pylist()}
        return {"input": ["(bias)", *self.inputs], **units}


class NetworkClassifier(Classifier[ClassifierSettings], NetworkModel[ClassifierSettings]):
    """An SVM, a logistic regression or a perceptron: `layer`, `unit`, `bias` and `weights`."""

    name = "network classifier"

    @property
    def has_probabilities(self) -> bool:
        return self.settings.model_name != "svm"

    def compute_scores(self, batch: pa.RecordBatch) -> FloatArray:
        """Return the probabilities, or the margins of an SVM."""
        activations = self.compute_activations(batch)
        return compute_softmax(activations) if self.has_probabilities else activations

    def choose_classes(self, scores: FloatArray) -> Indices:
        return super().choose_classes(scores) if self.has_probabilities else scores.argmax(axis=1)

    def describe_model(self) -> str:
        return f"The model {self.settings.model_name}"


class LinearRegression(NetworkModel[RegressionSettings], DistanceModel[RegressionSettings]):
    """A network of one unit, whose `weights` are in the units of the columns."""

    name = "linear regression"

    @property
    def target_centre(self) -> float:
        return self.settings.target_mean

    def compute_outputs(
        self, batch: pa.RecordBatch, with_probabilities: bool
    ) -> dict[str, pa.Array]:
        return {"prediction": to_arrow(self.compute_activations(batch)[:, 0])}

    def compute_squared_errors(self, batch: pa.RecordBatch) -> FloatArray:
        return (self.compute_activations(batch)[:, 0] - to_numpy(batch[self.settings.target])) ** 2

    def format_headline(self) -> str:
        return f"A linear regression of {self.settings.target}, from {self.stats.rows:,} rows"


class CentroidModel(DistanceModel[ModelSettings]):
    """Columns: `cluster`, its `share` of the rows, and its `centre` in the units of the columns."""

    name = "clusters"

    def assign_clusters(self, batch: pa.RecordBatch) -> Indices:
        """Return the cluster of each encoded row."""
        return self._compute_squared_distances(batch).argmin(axis=1)

    def compute_outputs(
        self, batch: pa.RecordBatch, with_probabilities: bool
    ) -> dict[str, pa.Array]:
        return {"cluster": to_arrow(self.assign_clusters(batch))}

    def compute_squared_errors(self, batch: pa.RecordBatch) -> FloatArray:
        squared_distances = self._compute_squared_distances(batch)
        return squared_distances[np.arange(len(batch)), self.assign_clusters(batch)]

    def to_display_columns(self, rows: pa.Table) -> dict[str, list[Any]]:
        return self._transpose_rows(rows, "cluster", "centre")

    def _iterate_deviations(self, batch: pa.RecordBatch) -> Iterator[FloatArray]:
        """Yield the scaled vectors of the rows relative to each cluster's centre."""
        means, scales = get_means_and_scales(self.attributes)
        vectors = to_vectors(self.attributes, batch)
        for centre in lists_to_matrix(self._table["centre"]):
            yield vectors - (centre - means) / scales

    def _compute_squared_distances(self, batch: pa.RecordBatch) -> FloatArray:
        deviations = self._iterate_deviations(batch)
        return np.column_stack([(deviation**2).sum(axis=1) for deviation in deviations])


class GaussianMixtureModel(CentroidModel):
    """Clusters that also have a `covariance` matrix of the scaled inputs, in row-major order."""

    name = "Gaussians"

    @property
    def has_probabilities(self) -> bool:
        return True

    def assign_clusters(self, batch: pa.RecordBatch) -> Indices:
        return self._compute_posteriors(batch).argmax(axis=1)

    def compute_outputs(
        self, batch: pa.RecordBatch, with_probabilities: bool
    ) -> dict[str, pa.Array]:
        posteriors = self._compute_posteriors(batch)
        columns = {"cluster": to_arrow(posteriors.argmax(axis=1))}
        if with_probabilities:
            columns |= build_probability_columns(range(len(self)), posteriors)
        return columns

    def _compute_posteriors(self, batch: pa.RecordBatch) -> FloatArray:
        log_densities = []
        for deviations, prior, covariance in zip(
            self._iterate_deviations(batch),
            to_numpy(self._table["share"]),
            lists_to_matrix(self._table["covariance"]),
            strict=True,
        ):
            variances, axes = np.linalg.eigh(covariance.reshape(-1, deviations.shape[1]))
            # One-hot inputs make a covariance singular. As in MLlib, its null space is ignored.
            mask = variances > np.finfo(float).eps * variances.max() * len(variances)
            mahalanobis = ((deviations @ axes[:, mask]) ** 2 / variances[mask]).sum(axis=1)
            log_densities.append(np.log(prior) - (mahalanobis + np.log(variances[mask]).sum()) / 2)
        return compute_softmax(np.column_stack(log_densities))


class PrincipalComponents(DistanceModel[ComponentSettings]):
    """Columns: `component`, its `share` of the variance, and its `direction` in scaled inputs."""

    name = "principal components"

    def compute_outputs(
        self, batch: pa.RecordBatch, with_probabilities: bool
    ) -> dict[str, pa.Array]:
        _, projections = self._project_rows(batch)
        return {f"component_{n}": to_arrow(values) for n, values in enumerate(projections.T, 1)}

    def compute_squared_errors(self, batch: pa.RecordBatch) -> FloatArray:
        vectors, projections = self._project_rows(batch)
        return np.maximum((vectors**2).sum(axis=1) - (projections**2).sum(axis=1), 0)

    def to_display_columns(self, rows: pa.Table) -> dict[str, list[Any]]:
        return self._transpose_rows(rows, "component", "direction")

    def _project_rows(self, batch: pa.RecordBatch) -> tuple[FloatArray, FloatArray]:
        """Return the centred vectors, and their coordinates along the components."""
        vectors = to_vectors(self.attributes, batch) - self.settings.input_means
        return vectors, vectors @ lists_to_matrix(self._table["direction"]).T
