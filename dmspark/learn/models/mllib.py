"""Fitting with Spark MLlib. The fitted parameters are copied out, so no Spark object is stored."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.ml import classification, clustering, feature, regression
from pyspark.sql import DataFrame

from dmspark.columns.arrays import to_arrow
from dmspark.errors import InputError, LimitError
from dmspark.learn.data.attributes import Attribute
from dmspark.learn.data.design_matrix import get_means_and_scales, list_inputs
from dmspark.learn.data.training_data import TrainingData
from dmspark.learn.models.matrices import matrix_to_lists
from dmspark.learn.models.mllib_input import get_weight_parameters, open_training_frame
from dmspark.learn.models.settings import ClassifierSettings, ModelSettings
from dmspark.learn.models.vector_models import (
    CentroidModel,
    ComponentSettings,
    GaussianMixtureModel,
    LinearRegression,
    NetworkClassifier,
    NetworkLayer,
    PrincipalComponents,
    RegressionSettings,
    build_layer_table,
)
from dmspark.learn.options import FitOptions
from dmspark.options import ensure_list
from dmspark_kernels.learn.rows import FloatArray

#: The total size of a mixture's covariance matrices.
MAX_COVARIANCE_VALUES = 1 << 23
#: A single run of k-means often ends in a poor local optimum.
KMEANS_RUN_COUNT = 3


class FittedClusters(NamedTuple):
    centres: FloatArray
    #: Proportional to the number of rows in each cluster.
    sizes: FloatArray
    covariances: FloatArray | None = None


def fit_classifier(training_data: TrainingData, options: FitOptions) -> NetworkClassifier:
    """Fit an SVM, a logistic regression or a multilayer perceptron."""
    attributes, classes = _fit_attributes(training_data, options), training_data.list_classes()
    model_name, input_count = options.task.model, len(list_inputs(attributes))
    layers = [(np.zeros((1, input_count)), np.zeros(1))]
    if len(classes) > 1:
        fit_layers = {"svm": _fit_svm, "logistic": _fit_logistic, "mlp": _fit_mlp}[model_name]
        supports_weights = model_name != "mlp"
        with open_training_frame(
            training_data, attributes, supports_weights=supports_weights
        ) as frame:
            layers = fit_layers(frame, options, input_count, len(classes))
    table = build_layer_table(_unscale_layers(layers, attributes), classes)
    settings = ClassifierSettings.from_training(training_data, attributes, options)
    return NetworkClassifier(table, training_data.stats, settings)


def fit_regression(training_data: TrainingData, options: FitOptions) -> LinearRegression:
    """Fit a linear regression."""
    attributes, target = _fit_attributes(training_data, options), training_data.fit_target()
    with open_training_frame(training_data, attributes) as frame:
        estimator = regression.LinearRegression(**_build_linear_parameters(frame, options, 0.0))
        layer = _stack_linear_models([estimator.fit(frame)])
    table = build_layer_table(_unscale_layers([layer], attributes), [target.name])
    settings = RegressionSettings.from_training(
        training_data, attributes, options, target_mean=target.mean
    )
    return LinearRegression(table, training_data.stats, settings)


def fit_clusters(training_data: TrainingData, options: FitOptions) -> CentroidModel:
    """Fit k-means, bisecting k-means or a Gaussian mixture, with the largest cluster first."""
    attributes, k = _fit_attributes(training_data, options), options.size.k or 0
    if not 2 <= k <= training_data.row_count:
        raise InputError(
            f"k, the number of clusters, must be from 2 to the row count, "
            f"{training_data.row_count:,}, not {options.size.k}"
        )
    means, scales = get_means_and_scales(attributes)
    is_mixture = options.task.model == "gaussian_mixture"
    if is_mixture and k * len(means) ** 2 > MAX_COVARIANCE_VALUES:
        raise LimitError(
            f"{len(means):,} inputs are too many for gaussian_mixture; use fewer columns, or kmeans"
        )
    # Bisecting perturbs a centre by a fraction of its norm, so it cannot split one at the origin.
    shift = 1.0 if options.task.model == "bisecting_kmeans" else 0.0
    with open_training_frame(training_data, attributes, shift=shift) as frame:
        parameters: dict[str, Any] = {"k": k, "seed": options.task.seed}
        parameters["maxIter"] = options.iteration.max_iterations
        parameters |= get_weight_parameters(frame)
        if is_mixture:
            centres, sizes, covariances = _fit_mixture(frame, parameters)
        else:
            centres, sizes, covariances = _fit_centroids(frame, options.task.model, parameters)
    if len(sizes) < k:
        training_data.stats.add_note(f"the rows form only {len(sizes)} clusters, fewer than k={k}")
    order = np.argsort(-sizes, kind="stable")
    columns = {
        "cluster": to_arrow(np.arange(len(order))),
        "share": to_arrow(sizes[order] / sizes.sum()),
        "centre": matrix_to_lists((centres[order] - shift) * scales + means),
    }
    if covariances is not None:
        columns["covariance"] = matrix_to_lists(covariances[order])
    model_type = GaussianMixtureModel if is_mixture else CentroidModel
    settings = ModelSettings.from_training(training_data, attributes, options)
    return model_type(pa.table(columns), training_data.stats, settings)


def fit_components(training_data: TrainingData, options: FitOptions) -> PrincipalComponents:
    """Fit principal components, each signed so that its largest coordinate is positive."""
    attributes, row_count = _fit_attributes(training_data, options), training_data.row_count
    input_means: list[float] = []
    for attribute in attributes:
        summary = training_data.statistics.summaries[attribute.name]
        if isinstance(summary, Counter):
            input_means += [summary[value] / row_count for value in sorted(summary)]
        else:
            input_means.append(0.0)
    k = options.size.k or min(2, len(input_means))
    if k > len(input_means) or row_count < 2:
        raise InputError(
            f"k={k} components need at least 2 rows and {k} inputs, and the data has "
            f"{row_count:,} and {len(input_means)}"
        )
    with open_training_frame(training_data, attributes, supports_weights=False) as frame:
        model = feature.PCA(k=k, inputCol="features", outputCol="components").fit(frame)
        directions, explained_variance = model.pc.toArray().T, model.explainedVariance.toArray()
    signs = np.sign(directions[np.arange(k), np.abs(directions).argmax(axis=1)])
    columns = {
        "component": to_arrow(np.arange(1, k + 1)),
        "share": to_arrow(explained_variance),
        "direction": matrix_to_lists(directions * signs[:, None]),
    }
    settings = ComponentSettings.from_training(
        training_data, attributes, options, input_means=input_means
    )
    return PrincipalComponents(pa.table(columns), training_data.stats, settings)


def _fit_attributes(training_data: TrainingData, options: FitOptions) -> list[Attribute]:
    attributes = training_data.fit_attributes(scale=options.scaling.scale)
    if not list_inputs(attributes):
        raise InputError("all values of the feature columns are missing")
    return attributes


def _build_linear_parameters(
    frame: DataFrame, options: FitOptions, default_penalty: float
) -> dict[str, Any]:
    penalty = options.penalty.regularization
    return {
        "regParam": default_penalty if penalty is None else penalty,
        "maxIter": options.iteration.max_iterations,
        "standardization": False,
        **get_weight_parameters(frame),
    }


def _stack_linear_models(models: Sequence[Any]) -> NetworkLayer:
    weights = np.array([model.coefficients.toArray() for model in models])
    return weights, np.array([model.intercept for model in models])


def _fit_svm(
    frame: DataFrame, options: FitOptions, input_count: int, class_count: int
) -> list[NetworkLayer]:
    """Fit each class against the rest. With two classes, one fit serves both."""
    estimator = classification.LinearSVC(**_build_linear_parameters(frame, options, 0.01))
    models = [
        estimator.fit(frame.withColumn("label", (frame["label"] == label).cast("double")))
        for label in range(class_count if class_count > 2 else 1)
    ]
    weights, biases = _stack_linear_models(models)
    if class_count == 2:
        return [(np.vstack([weights, -weights]), np.append(biases, -biases))]
    return [(weights, biases)]


def _fit_logistic(
    frame: DataFrame, options: FitOptions, input_count: int, class_count: int
) -> list[NetworkLayer]:
    parameters = _build_linear_parameters(frame, options, 0.0001)
    model = classification.LogisticRegression(**parameters).fit(frame)
    weights, biases = model.coefficientMatrix.toArray(), model.interceptVector.toArray()
    if class_count == 2:
        return [(np.vstack([np.zeros(input_count), weights]), np.append(0.0, biases))]
    return [(weights, biases)]


def _fit_mlp(
    frame: DataFrame, options: FitOptions, input_count: int, class_count: int
) -> list[NetworkLayer]:
    layer_sizes = [input_count, *ensure_list(options.layers.hidden), class_count]
    estimator = classification.MultilayerPerceptronClassifier(
        layers=layer_sizes, maxIter=options.iteration.max_iterations, seed=options.task.seed
    )
    remaining, layers = estimator.fit(frame).weights.toArray(), []
    for fan_in, unit_count in pairwise(layer_sizes):
        # MLlib stores a layer's weights by input, followed by its biases.
        ends = [fan_in * unit_count, (fan_in + 1) * unit_count]
        weights, biases, remaining = np.split(remaining, ends)
        layers.append((weights.reshape(fan_in, unit_count).T, biases))
    return layers


def _unscale_layers(
    layers: list[NetworkLayer], attributes: Sequence[Attribute]
) -> list[NetworkLayer]:
    """Return the equivalent network for inputs in the units of their columns."""
    means, scales = get_means_and_scales(attributes)
    weights = layers[0][0] / scales
    return [(weights, layers[0][1] - weights @ means), *layers[1:]]


def _fit_centroids(frame: DataFrame, model_name: str, parameters: dict[str, Any]) -> FittedClusters:
    models: list[Any]
    if model_name == "kmeans":
        first_seed = KMEANS_RUN_COUNT * parameters["seed"]
        seeds = range(first_seed, first_seed + KMEANS_RUN_COUNT)
        models = [clustering.KMeans(**parameters).setSeed(seed).fit(frame) for seed in seeds]
    else:
        models = [clustering.BisectingKMeans(**parameters).fit(frame)]
    best = min(models, key=lambda model: model.summary.trainingCost)
    centres = np.array(best.clusterCenters())
    if "weightCol" not in parameters:
        return FittedClusters(centres, np.array(best.summary.clusterSizes[: len(centres)]))
    # clusterSizes ignores weights.
    sizes = dict(best.transform(frame).groupBy("prediction").sum("weight").collect())
    return FittedClusters(centres, np.array([sizes.get(i, 0) for i in range(len(centres))]))


def _fit_mixture(frame: DataFrame, parameters: dict[str, Any]) -> FittedClusters:
    model = clustering.GaussianMixture(**parameters).fit(frame)
    centres = np.array([gaussian.mean.toArray() for gaussian in model.gaussians])
    covariances = np.array([gaussian.cov.toArray().ravel() for gaussian in model.gaussians])
    return FittedClusters(centres, np.array(model.weights), covariances)
