"""The base classes of models. A model is a table of fitted parameters, with typed settings."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa

from dmspark.columns.arrays import to_arrow
from dmspark.columns.strings import to_string_array
from dmspark.engine import Engine, ExecutionOptions
from dmspark.engine.output.options import OutputOptions
from dmspark.engine.spark.session import is_spark_frame
from dmspark.errors import InputError
from dmspark.learn.data.annotated_rows import (
    AnnotatedRows,
    AnnotatedRowsSettings,
)
from dmspark.learn.data.attributes import Attribute
from dmspark.learn.data.encoding import read_encoded_rows
from dmspark.learn.data.filtered_result import FilteredResult, get_filters, record_input
from dmspark.learn.evaluation.costs import (
    MatrixEntries,
    build_regret_matrix,
    choose_min_cost_classes,
)
from dmspark.learn.evaluation.result import Evaluation, EvaluationSettings
from dmspark.learn.evaluation.scoring import (
    BatchScorer,
    MetricAccumulator,
    accumulate_predictions,
    score_rows,
)
from dmspark.learn.evaluation.summary import build_evaluation
from dmspark.learn.models.input import open_model_input
from dmspark.learn.models.prediction import PredictionJob, Predictor
from dmspark.learn.models.settings import ClassifierSettings, ModelSettings
from dmspark.learn.options import MetricOptions, PredictionOptions
from dmspark.options import expand_option_groups
from dmspark.results.deferred import DeferredJob
from dmspark.results.stats import Stats, log
from dmspark.sources.options import ReadOptions
from dmspark.sources.saved_options import strip_local_paths
from dmspark.sources.tables import Table
from dmspark_kernels.arrays import Indices
from dmspark_kernels.learn.rows import FloatArray
lazy from dmspark.results.storage import StoredResult


class Model[Settings: ModelSettings = Any](FilteredResult[Settings], ABC):
    """A fitted model, which `write` saves as Parquet and `dmspark.load` reopens.

    Example:
        >>> model = dm.train({"x": [1, 2, 8, 9], "y": list("ppqq")}, target="y")
        >>> [attribute.name for attribute in model.attributes]
        ['x']
    """

    @property
    def attributes(self) -> list[Attribute]:
        """The columns that the model was fitted to."""
        return self.settings.attributes

    @property
    def has_probabilities(self) -> bool:
        return False

    @property
    def cost(self) -> MatrixEntries:
        """The entries of the `cost` option of training."""
        return []

    @property
    def target_centre(self) -> float:
        """The mean of a numeric target in training."""
        return 0.0

    @expand_option_groups(PredictionOptions, ReadOptions, OutputOptions, ExecutionOptions)
    def predict(
        self,
        data: Any,
        options: PredictionOptions,
        read_options: ReadOptions,
        output_options: OutputOptions,
        execution_options: ExecutionOptions,
    ) -> AnnotatedRows:
        """Add the model's predictions to the rows of `data`.

        `missing` defaults to its value in training. So do `derive` and `join`, for columns that
        the model reads and `data` lacks.

        Args:
            data: A file, directory, glob or URI, or a pandas, Polars, Arrow or Spark table.

        Returns:
            The rows in input order, with a `prediction` column, or with the columns of `cluster`.
            For a Spark DataFrame, they are computed only when they are used. The order is
            unspecified in an `output`, and in `to_spark` of such a result.

        Example:
            >>> model = dm.train({"x": [1, 2, 8, 9], "y": list("ppqq")}, target="y")
            >>> model.predict({"x": [0, 7]}).to_arrow()["prediction"].to_pylist()
            ['p', 'q']
        """
        start_time = time.perf_counter()
        if options.probabilities and not self.has_probabilities:
            raise InputError(f"model={self.settings.model_name} has no probabilities")
        execution_options = output_options.select_execution(execution_options)
        with execution_options.create_engine(data) as engine, engine.describe_jobs("predicting"):
            writer = output_options.open_writer(engine, data)
            table = self._open_input(engine, data, read_options, list(self.get_input_columns()))
            stats = Stats(engine=engine.name)
            if writer is None and not is_spark_frame(data):
                result = self.predict_table(table, options.probabilities, stats)
                stats.seconds = time.perf_counter() - start_time
                return result
            job = self._create_job(table, options.probabilities, outlives_engine=writer is None)
            rows, schema = job.build_rows(stats)
            settings = AnnotatedRowsSettings(filters=get_filters(table))

            def describe_result(totals: list[Any]) -> tuple[Stats, AnnotatedRowsSettings]:
                job.update_stats(totals, stats)
                stats.seconds = time.perf_counter() - start_time
                return stats, settings

            def collect_result() -> AnnotatedRows:
                collected_stats = Stats(engine=engine.name)
                collected_rows = job.collect_rows(collected_stats)
                collected_stats.seconds = time.perf_counter() - start_time
                return AnnotatedRows(collected_rows, collected_stats, settings)

            if writer is None:
                deferred_job = DeferredJob(rows, schema, describe_result, collect_result)
                result = AnnotatedRows.from_job(deferred_job)
                result.model = self
                return result
            with writer.discard_on_failure():
                written_rows, totals = writer.write_batches([rows], schema)
                return AnnotatedRows(written_rows, *describe_result(totals), self).commit_output()

    @expand_option_groups(MetricOptions, ReadOptions, ExecutionOptions)
    def evaluate(
        self,
        data: Any,
        options: MetricOptions,
        read_options: ReadOptions,
        execution_options: ExecutionOptions,
    ) -> Evaluation:
        """Measure the model on a test set, which should be disjoint from its training data.

        Args:
            data: A file, directory, glob or URI, or a pandas, Polars, Arrow or Spark table.

        Returns:
            The measures.

        Example:
            >>> model = dm.train({"x": [1, 2, 8, 9], "y": list("ppqq")}, target="y")
            >>> model.evaluate({"x": [0, 7], "y": ["p", "p"]}).accuracy
            0.5
        """
        return self.evaluate_test_set(data, options, read_options, execution_options)

    def evaluate_test_set(
        self,
        data: Any,
        options: MetricOptions,
        read_options: ReadOptions,
        execution_options: ExecutionOptions,
    ) -> Evaluation:
        """Run `evaluate` with its options already grouped."""
        start_time, target = time.perf_counter(), self.settings.target
        is_numeric = self.get_input_columns()
        if target:
            is_numeric[target] = not isinstance(self, Classifier)
        with execution_options.create_engine(data) as engine:
            table = self._open_input(engine, data, read_options, list(is_numeric))
            rows = read_encoded_rows(table, is_numeric, target)
            accumulator = score_rows(self.broadcast_scorer(engine), rows, self.target_centre)
        stats = Stats(engine=engine.name, seconds=time.perf_counter() - start_time)
        record_input(stats, table, accumulator.row_count, accumulator.dropped)
        trained_classes = {name for name, _ in accumulator.scores}
        if unseen := sorted({actual for actual, _ in accumulator.confusion} - trained_classes):
            stats.add_note(f"the classes {', '.join(unseen[:10])} were absent from training")
        settings = EvaluationSettings(
            model_name=self.settings.model_name,
            target=target,
            method="a test set",
            filters=get_filters(table),
        )
        return build_evaluation(accumulator, self.cost, options, stats, settings)

    def broadcast_scorer(self, engine: Engine) -> BatchScorer:
        """Return `score_batch`, as a function that carries only a handle to the model."""
        scorer = engine.broadcast(self.score_batch)
        return lambda target_centre, batch: scorer.get_value()(target_centre, batch)

    def get_input_columns(self) -> dict[str, bool]:
        """Return the columns that predictions need, and whether each is numeric."""
        return {attribute.name: attribute.is_numeric for attribute in self.attributes}

    def predict_table(self, table: Table, with_probabilities: bool, stats: Stats) -> AnnotatedRows:
        """Run `predict` on an open table. `stats` may already describe that input."""
        log.info("predicting")
        output = self._create_job(table, with_probabilities).collect_rows(stats)
        return AnnotatedRows(output, stats, AnnotatedRowsSettings(filters=get_filters(table)), self)

    def to_stored(self) -> StoredResult:
        stored = super().to_stored()
        if self.settings.read_options is None:
            return stored
        portable = strip_local_paths(self.settings.read_options)
        return stored._replace(settings=replace(self.settings, read_options=portable).to_json())

    @abstractmethod
    def compute_outputs(
        self, batch: pa.RecordBatch, with_probabilities: bool
    ) -> dict[str, pa.Array]:
        """Return the columns that `predict` adds, for encoded rows."""

    @abstractmethod
    def score_batch(self, target_centre: float, batch: pa.RecordBatch) -> MetricAccumulator:
        """Test the model on encoded rows, as a BatchScorer."""

    def _open_input(
        self, engine: Engine, data: Any, options: ReadOptions, column_names: Sequence[str]
    ) -> Table:
        saved_options = {"missing": self.settings.missing_values}
        if self.settings.read_options:
            saved_options |= self.settings.read_options["options"]
        return open_model_input(engine, data, options, column_names, saved_options)

    def _create_job(
        self, table: Table, with_probabilities: bool, outlives_engine: bool = False
    ) -> PredictionJob:
        compute_outputs = partial(self.compute_outputs, with_probabilities=with_probabilities)
        predictor = Predictor(self.attributes, compute_outputs)
        shared_predictor = table.engine.broadcast(predictor, outlives_engine)
        return PredictionJob(table, self.get_input_columns(), shared_predictor)


class Classifier[Settings: ClassifierSettings](Model[Settings]):
    """A model that predicts the class of minimum expected cost."""

    @property
    def classes(self) -> list[str]:
        return self.settings.classes

    @property
    def has_probabilities(self) -> bool:
        return True

    @property
    def cost(self) -> MatrixEntries:
        return self.settings.cost

    @abstractmethod
    def compute_scores(self, batch: pa.RecordBatch) -> FloatArray:
        """Return the probabilities of encoded rows, by row and class."""

    @abstractmethod
    def describe_model(self) -> str:
        """Return the start of the headline."""

    def choose_classes(self, scores: FloatArray) -> Indices:
        """Return the index of the predicted class for each row of `scores`."""
        regrets = build_regret_matrix(self.cost, self.classes) if self.cost else None
        return choose_min_cost_classes(scores, regrets)

    def compute_outputs(
        self, batch: pa.RecordBatch, with_probabilities: bool
    ) -> dict[str, pa.Array]:
        scores = self.compute_scores(batch)
        classes = to_string_array(self.classes).cast(pa.type_for_alias(self.settings.class_type))
        columns = {"prediction": classes.take(to_arrow(self.choose_classes(scores)))}
        if with_probabilities:
            columns |= build_probability_columns(self.classes, scores)
        return columns

    def score_batch(self, target_centre: float, batch: pa.RecordBatch) -> MetricAccumulator:
        scores = self.compute_scores(batch)
        target = Attribute(name=self.settings.target or "", categories=self.classes)
        return accumulate_predictions(batch, target, scores, self.choose_classes(scores))

    def format_headline(self) -> str:
        return f"{self.describe_model()} for {self.settings.target}, from {self.stats.rows:,} rows"


def build_probability_columns(names: Iterable[Any], scores: FloatArray) -> dict[str, pa.Array]:
    """Return a column `probability_NAME` for each column of `scores`."""
    return {f"probability_{name}": to_arrow(scores[:, i]) for i, name in enumerate(names)}


def format_rule_columns(columns: dict[str, list[Any]]) -> dict[str, list[Any]]:
    """Replace the display columns `antecedent` and `prediction` with `if` and `then`."""
    conditions = [" and ".join(rule) or "otherwise" for rule in columns.pop("antecedent")]
    return {"if": conditions, "then": columns.pop("prediction"), **columns}
