"""Training data as the DataFrame that MLlib's estimators read."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np
import pyarrow as pa
from pyspark.ml.functions import array_to_vector
from pyspark.sql import DataFrame, functions

from dmspark.columns.arrays import to_arrow
from dmspark.engine.spark.engine import SparkDataset
from dmspark.engine.spark.session import is_classic_session, translate_spark_errors
from dmspark.engine.spark.storage import cache_if_supported
from dmspark.errors import LimitError
from dmspark.learn.data.attributes import Attribute
from dmspark.learn.data.design_matrix import list_inputs, to_target_values, to_vectors
from dmspark.learn.data.folds import sort_by_content
from dmspark.learn.data.training_data import TrainingData
from dmspark.learn.data.weights import fill_weights, get_weights
from dmspark.learn.models.matrices import matrix_to_lists
from dmspark.results.stats import log
from dmspark.sources.rows import RowBatch, concatenate_batches

FRAME_SCHEMA = "features array<double>, label double, weight long"
#: The size of a batch of vectors, which one-hot inputs make much wider than the encoded rows.
BATCH_VALUES = 1 << 20
PARTITION_ROWS = 1 << 16
#: The number of rows that weights may add, for an estimator that needs them repeated.
MAX_ADDED_COPIES = 10_000_000


@contextmanager
def open_training_frame(
    training_data: TrainingData,
    attributes: Sequence[Attribute],
    *,
    shift: float = 0.0,
    supports_weights: bool = True,
) -> Iterator[DataFrame]:
    """Yield a cached DataFrame of `features`, `label` and, for weighted rows, `weight`.

    Args:
        training_data: The rows.
        attributes: The columns of the design matrix.
        shift: A number that is added to every input.
        supports_weights: Whether the estimator reads `weight`. Otherwise rows are repeated.
    """
    log.info("fitting with MLlib")
    training_data = training_data.expand_if_small()
    added_copy_count = training_data.row_count - training_data.statistics.physical_row_count
    if not supports_weights and added_copy_count > MAX_ADDED_COPIES:
        raise LimitError(
            f"mlp and pca repeat each row by its weight, which would add {added_copy_count:,} "
            f"rows, and the limit is {MAX_ADDED_COPIES:,}; scale the weights down"
        )
    with translate_spark_errors():
        frame = _build_frame(training_data, attributes, shift)
        if added_copy_count and not supports_weights:
            copies = functions.explode(functions.sequence(functions.lit(1), "weight"))
            frame = frame.withColumn("weight", copies)
        if not (added_copy_count and supports_weights):
            frame = frame.drop("weight")
        frame = frame.withColumn("features", array_to_vector(frame["features"]))
        try:
            with cache_if_supported(frame) as cached_frame:
                yield cached_frame
        finally:
            if not is_classic_session(frame.sparkSession):
                # Connect's models free themselves through a thread pool. That deadlocks if it
                # happens while this thread submits work to any other pool.
                gc.collect()


def get_weight_parameters(frame: DataFrame) -> dict[str, str]:
    """Return the estimator parameters that select the weight column of `frame`, if it has one."""
    return {"weightCol": "weight"} if "weight" in frame.columns else {}


def _build_frame(
    training_data: TrainingData, attributes: Sequence[Attribute], shift: float
) -> DataFrame:
    target = training_data.fit_target() if training_data.target else None
    convert = partial(_to_vector_batches, attributes, target, shift)
    if isinstance(batches := training_data.rows.map_partitions(convert), SparkDataset):
        return batches.to_frame(FRAME_SCHEMA)
    # A canonical order and fixed partitions make the model independent of how rows were read.
    rows = sort_by_content(concatenate_batches(training_data.rows.collect()))
    table = pa.Table.from_batches(convert(iter([rows])))
    table = table.append_column("position", to_arrow(np.arange(len(table))))
    session = training_data.execution_options.spark
    frame = session.createDataFrame(table, f"{FRAME_SCHEMA}, position long")
    # Without a shuffle, every task of every iteration would carry its rows from the driver.
    frame = frame.repartition(len(table) // PARTITION_ROWS + 1, "position")
    return frame.sortWithinPartitions("position").drop("position")


def _to_vector_batches(
    attributes: Sequence[Attribute],
    target: Attribute | None,
    shift: float,
    batches: Iterator[RowBatch],
) -> Iterator[pa.RecordBatch]:
    rows_per_batch = BATCH_VALUES // len(list_inputs(attributes))
    for rows in batches:
        for start in range(0, len(rows.batch), rows_per_batch):
            batch = rows.batch.slice(start, rows_per_batch)
            labels = np.zeros(len(batch)) if target is None else to_target_values(target, batch)
            yield pa.record_batch(
                {
                    "features": matrix_to_lists(to_vectors(attributes, batch) + shift),
                    "label": to_arrow(labels),
                    "weight": to_arrow(fill_weights(get_weights(batch), len(batch))),
                }
            )
