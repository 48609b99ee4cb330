"""The encoded rows of a learning job, persisted on an engine with their statistics."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dmspark.engine import Dataset, Engine, ExecutionOptions
from dmspark.engine.resources import get_cpu_count
from dmspark.errors import InputError
from dmspark.learn.data.attributes import Attribute
from dmspark.learn.data.column_selection import select_features, validate_classes, validate_feature
from dmspark.learn.data.column_statistics import (
    ColumnStatistics,
    compute_statistics,
    persist_with_statistics,
)
from dmspark.learn.data.encoding import read_encoded_rows
from dmspark.learn.data.filtered_result import record_input
from dmspark.learn.data.weights import expand_weights
from dmspark.learn.options import FeatureOptions
from dmspark.options import ensure_list
from dmspark.results.stats import Stats, log
from dmspark.sources.options import ReadOptions
from dmspark.sources.rows import RowBatch
from dmspark.sources.tables import Table, open_table
from dmspark_kernels.arrays import Counts

#: Up to this many values, a Spark job for each step of a fit costs more than the step itself.
MAX_DRIVER_VALUES = 1 << 22
#: Weighted rows may be expanded to copies if the copies have at most this many values.
MAX_EXPANDED_VALUES = 1 << 23


class DriverExecutionOptions(ExecutionOptions):
    """Runs embedded even under spark-submit. `spark` remains available to MLlib."""

    def get_session(self, data: Any = None) -> None:
        return None


def build_driver_options(options: ExecutionOptions, engine: Engine) -> ExecutionOptions:
    """Return the options that continue a job of `engine` on the driver."""
    return DriverExecutionOptions(options.spark, workers=min(engine.workers, get_cpu_count()))


@dataclass(frozen=True)
class TrainingData:
    """Encoded rows on an engine, with their column statistics."""

    table: Table
    engine: Engine
    #: Creates another engine like `engine`.
    execution_options: ExecutionOptions
    rows: Dataset[RowBatch]
    statistics: ColumnStatistics
    feature_names: list[str]
    target: str | None
    stats: Stats
    #: Whether small data may be collected from Spark to the driver.
    may_collect: bool
    is_weighted: bool

    @property
    def row_count(self) -> int:
        """The total weight of the rows."""
        return self.statistics.row_count

    def fit_attributes(self, max_bins: int = 1, scale: str = "none") -> list[Attribute]:
        """Return an attribute for each feature."""
        return [self.statistics.fit_attribute(name, max_bins, scale) for name in self.feature_names]

    def fit_target(self) -> Attribute:
        """Return the target as an attribute, whose categories are the classes."""
        assert self.target is not None
        return self.statistics.fit_attribute(self.target)

    def list_classes(self) -> list[str]:
        """Return the classes, or an empty list if the target is numeric or absent."""
        return [] if self.target is None else self.fit_target().categories or []

    def count_classes(self, classes: list[str]) -> Counts:
        """Return the row count of each of `classes`."""
        counts = self.statistics.summaries[self.target or ""]
        assert isinstance(counts, Counter)
        return np.array([counts[name] for name in classes], np.int64)

    def select_subset(self, rows: Dataset[RowBatch]) -> TrainingData:
        """Return a subset with its own statistics, so that the other rows do not affect a fit."""
        statistics = compute_statistics(rows)
        if not statistics.row_count:
            raise InputError("the training set is empty; hold out fewer rows, or add input rows")
        return replace(self, rows=rows, statistics=statistics, stats=Stats(statistics.row_count))

    def expand_if_small(self) -> TrainingData:
        """Replace weights with copies of the rows, if there are few enough copies."""
        value_count = self.row_count * len(self.statistics.summaries)
        return self.expand_rows() if value_count <= MAX_EXPANDED_VALUES else self

    def expand_rows(self) -> TrainingData:
        """Replace weights with copies of the rows."""
        if not self.is_weighted:
            return self
        statistics = self.statistics._replace(physical_row_count=self.row_count)
        rows = self.rows.map_batches(expand_weights)
        return replace(self, rows=rows, statistics=statistics, is_weighted=False)


@contextmanager
def open_training_data(
    data: Any,
    feature_options: FeatureOptions,
    read_options: ReadOptions,
    execution_options: ExecutionOptions,
    target: str | None = None,
    is_target_numeric: bool = False,
) -> Iterator[TrainingData]:
    """Read and persist the rows for the duration of a job, and record its time in their `stats`."""
    start_time = time.perf_counter()
    with ExitStack() as stack:
        engine = stack.enter_context(execution_options.create_engine(data))
        log.info("reading")
        expected_names = ensure_list(target) + ensure_list(feature_options.columns)
        table = open_table(engine, data, read_options, expected_names)
        target = None if target is None else table.resolve_column(target)
        stats = Stats(engine=engine.name, plan="count")
        candidates = select_features(table, feature_options, target, stats)
        is_numeric = candidates if target is None else candidates | {target: is_target_numeric}
        rows = read_encoded_rows(table, is_numeric, target)
        rows, statistics = persist_with_statistics(engine, rows)
        record_input(stats, table, statistics.row_count, statistics.dropped)
        if target is not None and not is_target_numeric:
            validate_classes(table, statistics, target, feature_options, stats)
        feature_names = [
            name
            for name in candidates
            if validate_feature(table, statistics, name, feature_options, stats)
        ]
        if not feature_names:
            raise InputError(f"{table.name} has no usable feature column")

        options = replace(execution_options, spark=execution_options.get_session(data))
        may_collect = feature_options.plan == "auto"
        value_count = statistics.physical_row_count * len(statistics.summaries)
        if options.spark is not None and may_collect and value_count <= MAX_DRIVER_VALUES:
            stats.plan = "driver"
            options = build_driver_options(options, engine)
            engine = stack.enter_context(options.create_engine())
            rows = engine.parallelize(rows.collect())
        yield TrainingData(
            table=table,
            engine=engine,
            execution_options=options,
            rows=rows,
            statistics=statistics,
            feature_names=feature_names,
            target=target,
            stats=stats,
            may_collect=may_collect,
            is_weighted=read_options.weight is not None,
        )
    stats.seconds = time.perf_counter() - start_time
