"""The jobs train, evaluate and cluster."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from dmspark.engine import ExecutionOptions
from dmspark.engine.spark.session import start_session
from dmspark.errors import InputError
from dmspark.learn.data.annotated_rows import AnnotatedRows
from dmspark.learn.data.filtered_result import get_filters
from dmspark.learn.data.training_data import TrainingData, open_training_data
from dmspark.learn.evaluation.costs import parse_entries
from dmspark.learn.evaluation.result import Evaluation, EvaluationSettings
from dmspark.learn.evaluation.scoring import BatchScorer
from dmspark.learn.evaluation.summary import build_evaluation
from dmspark.learn.evaluation.validation import ValidationOptions, cross_validate
from dmspark.learn.models.base import Model
from dmspark.learn.models.kinds import resolve_model_kind
from dmspark.learn.options import (
    SEED_HELP,
    FeatureOptions,
    FitOptions,
    IterationOptions,
    MetricOptions,
    ModelSizeOptions,
    PredictionOptions,
    ScalingOptions,
    TaskOptions,
)
from dmspark.options import declare_option, expand_option_groups
from dmspark.results.output import detect_output_format, validate_output_path
from dmspark.sources.options import ReadOptions


@dataclass(frozen=True)
class ClusteringOptions:
    size: ModelSizeOptions = field(default_factory=ModelSizeOptions)
    scaling: ScalingOptions = field(default_factory=ScalingOptions)
    iteration: IterationOptions = field(default_factory=IterationOptions)
    model: Literal["kmeans", "bisecting_kmeans", "gaussian_mixture", "pca"] = declare_option(
        "The model to fit.", "kmeans"
    )
    seed: int = declare_option(SEED_HELP, 0)
    save_model: str | None = declare_option("A new .parquet file for the model, for predict.")

    def to_fit_options(self) -> FitOptions:
        task = TaskOptions(model=self.model, seed=self.seed)
        return FitOptions(task, size=self.size, scaling=self.scaling, iteration=self.iteration)


class FitJob(NamedTuple):
    training_data: TrainingData
    #: The job's options, with `cost` parsed.
    options: FitOptions
    fit_function: Callable[[TrainingData, FitOptions], Model]

    def fit_model(self) -> Model:
        return self.fit_function(self.training_data, self.options)

    def fit_scorer(self, training_subset: TrainingData) -> BatchScorer:
        model = self.fit_function(training_subset, self.options)
        return model.broadcast_scorer(training_subset.engine)


@expand_option_groups(FitOptions, FeatureOptions, ReadOptions, ExecutionOptions)
def train(
    data: Any,
    options: FitOptions,
    feature_options: FeatureOptions,
    read_options: ReadOptions,
    execution_options: ExecutionOptions,
) -> Model:
    """Fit a model, by default a decision tree, that predicts a target from the other columns.

    Args:
        data: A file, directory, glob or URI, or a pandas, Polars, Arrow or Spark table.

    Returns:
        The fitted model, whose class depends on `model`.

    Example:
        >>> print(dm.train({"x": [1, 2, 8, 9], "y": list("ppqq")}, target="y"))
        A tree of 2 leaves and depth 1 for y, from 4 rows
        x <= 5: p (2 rows, 0 wrong)
        x > 5: q (2 rows, 0 wrong)
    """
    with _open_fit_job(data, options, feature_options, read_options, execution_options) as job:
        return job.fit_model()


@expand_option_groups(
    FitOptions, ValidationOptions, MetricOptions, FeatureOptions, ReadOptions, ExecutionOptions
)
def evaluate(
    data: Any,
    options: FitOptions,
    validation_options: ValidationOptions,
    metric_options: MetricOptions,
    feature_options: FeatureOptions,
    read_options: ReadOptions,
    execution_options: ExecutionOptions,
) -> Evaluation:
    """Measure a model on rows that it was not trained on, by default in ten stratified folds.

    Args:
        data: A file, directory, glob or URI, or a pandas, Polars, Arrow or Spark table.

    Returns:
        The measures and, for a classifier, the confusion matrix and the ROC curves.

    Example:
        >>> dm.evaluate({"x": list("ab" * 10), "y": [0, 1] * 10}, target="y", folds=5).accuracy
        1.0
    """
    with _open_fit_job(data, options, feature_options, read_options, execution_options) as job:
        training_data, task = job.training_data, job.options.task
        if validation_options.test is not None:
            return job.fit_model().evaluate_test_set(
                validation_options.test, metric_options, read_options, execution_options
            )
        if training_data.target:
            # Reject invalid weights before the fits.
            parse_entries("weights", metric_options.weights, training_data.list_classes())
        outcome = cross_validate(training_data, job.fit_scorer, validation_options, task.seed)
    settings = EvaluationSettings(
        model_name=task.model,
        target=training_data.target,
        method=outcome.method_description,
        accuracies=outcome.accuracies,
        filters=get_filters(training_data.table),
    )
    stats = training_data.stats
    return build_evaluation(outcome.accumulator, task.cost, metric_options, stats, settings)


@expand_option_groups(
    ClusteringOptions, PredictionOptions, FeatureOptions, ReadOptions, ExecutionOptions
)
def cluster(
    data: Any,
    options: ClusteringOptions,
    prediction_options: PredictionOptions,
    feature_options: FeatureOptions,
    read_options: ReadOptions,
    execution_options: ExecutionOptions,
) -> AnnotatedRows:
    """Add each row's cluster, or its principal components, from a model that Spark MLlib fits.

    Args:
        data: A file, directory, glob or URI, or a pandas, Polars, Arrow or Spark table.

    Returns:
        The rows with the new columns. Their `model` has the centres, and assigns other rows.

    Example:
        >>> rows = dm.cluster({"x": [1, 2, 3, 20, 21]}, k=2)  # doctest: +SKIP
        >>> rows.to_arrow()["cluster"].to_pylist()  # doctest: +SKIP
        [0, 0, 0, 1, 1]
    """
    if options.save_model:
        detect_output_format(options.save_model, [".parquet"])
        validate_output_path(options.save_model, False)
    with_probabilities, fit_options = prediction_options.probabilities, options.to_fit_options()
    if with_probabilities and options.model != "gaussian_mixture":
        raise InputError(f"probabilities needs model=gaussian_mixture, not {options.model}")
    with _open_fit_job(data, fit_options, feature_options, read_options, execution_options) as job:
        model = job.fit_model()
        rows = model.predict_table(job.training_data.table, with_probabilities, model.stats)
    if options.save_model:
        model.write(options.save_model)
    rows.settings = replace(rows.settings, headline=model.format_headline())
    return rows


@contextmanager
def _open_fit_job(
    data: Any,
    options: FitOptions,
    feature_options: FeatureOptions,
    read_options: ReadOptions,
    execution_options: ExecutionOptions,
) -> Iterator[FitJob]:
    kind, task = resolve_model_kind(options), options.task
    if kind.needs_spark:
        session = execution_options.get_session(data) or start_session()
        execution_options = replace(execution_options, spark=session)
    is_target_numeric = kind.target_type == "number"
    with open_training_data(
        data, feature_options, read_options, execution_options, task.target, is_target_numeric
    ) as training_data:
        task = replace(task, cost=parse_entries("cost", task.cost, training_data.list_classes()))
        yield FitJob(training_data, replace(options, task=task), kind.load_fit_function())
