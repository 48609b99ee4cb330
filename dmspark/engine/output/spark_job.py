"""The Spark job that writes datasets of record batches.

Spark's own writer stores the rows, so it reaches every Hadoop file system and catalog, and its
commit coordinator admits one attempt of each task. A write returns no rows, so summaries travel in
an additional column, which an `Observation` collects before it is dropped.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial, reduce
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, DataFrameWriter, Observation, functions
from pyspark.sql.types import BinaryType

from dmspark.engine.protocol import Dataset, PartitionSummary
from dmspark.engine.serialization import deserialize_value, serialize_value
from dmspark.engine.spark.conversion import convert_schema
from dmspark.engine.spark.engine import SparkDataset, SparkEngine
from dmspark.engine.spark.payloads import (
    SUMMARY_BUCKET,
    BatchIterator,
    PartitionTask,
    create_payload_batch,
)
from dmspark.engine.spark.session import override_settings, translate_spark_errors
from dmspark.errors import DmsparkError, EngineError

SUMMARY_COLUMN = "__dmspark_summary"
MAX_ROWS_PER_PART = 20_000_000
#: Spark's default, INT96, is deprecated and has no time zone.
WRITE_SETTINGS = {"spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS"}


def run_write_job(
    engine: SparkEngine,
    datasets: Sequence[Dataset[Any]],
    schema: pa.Schema,
    save: Callable[[DataFrameWriter], None],
) -> tuple[pa.Schema, int, list[Any]]:
    """Write `datasets` with `save`; return the stored schema, the row count and the summaries.

    If a task raises a DmsparkError, it is raised here, and the caller must discard the rows.
    """
    arrow_schema, spark_schema = convert_schema(schema)
    spark_schema.add(SUMMARY_COLUMN, BinaryType())
    observation, frames = Observation(), []
    with ExitStack() as stack:
        stack.enter_context(override_settings(engine.session, WRITE_SETTINGS))
        stack.enter_context(engine.describe_jobs("writing the output"))
        for dataset in datasets:
            assert isinstance(dataset, SparkDataset)
            task = partial(_convert_partition, dataset._task, arrow_schema)
            stack.enter_context(engine.run_action(dataset._guard))
            frames.append(dataset._get_frame().mapInArrow(task, spark_schema))
        union: DataFrame = reduce(lambda left, right: left.union(right), frames)
        observed = union.observe(observation, functions.collect_list(SUMMARY_COLUMN).alias("all"))
        rows = observed.where(functions.isnull(SUMMARY_COLUMN)).drop(SUMMARY_COLUMN)
        save(rows.write.format("parquet").option("maxRecordsPerFile", MAX_ROWS_PER_PART))
        payloads = observation.get["all"]
    row_count, summaries = 0, []
    for payload in payloads:
        outcome = deserialize_value(np.frombuffer(bytearray(payload), np.uint8))
        if isinstance(outcome, DmsparkError):
            raise outcome
        row_count += outcome[0]
        summaries += outcome[1]
    return arrow_schema, row_count, summaries


def validate_row_count(read_frame: Callable[[], DataFrame], row_count: int, location: str) -> None:
    """Raise EngineError unless the stored table has the `row_count` rows that the tasks wrote."""
    with translate_spark_errors():
        stored_count = read_frame().count()
    if stored_count != row_count:
        raise EngineError(
            f"the tasks wrote {row_count:,} rows to {location}, but it has {stored_count:,}; "
            "output must be on a file system that the driver and all executors share"
        )


def _convert_partition(
    task: PartitionTask[Any], schema: pa.Schema, batches: BatchIterator
) -> Iterator[pa.RecordBatch]:
    """Yield the task's rows, and a last row with its row count and summaries, or its error."""
    row_count, summaries = 0, []
    outcome: Any
    try:
        for value in task(batches):
            if isinstance(value, PartitionSummary):
                summaries.append(value.value)
            elif len(value):
                row_count += len(value)
                rows = value.cast(schema, safe=False)
                yield rows.append_column(SUMMARY_COLUMN, pa.nulls(len(rows), pa.binary()))
        outcome = row_count, summaries
    except DmsparkError as error:
        outcome = error
    null_row = pa.RecordBatch.from_arrays(
        [pa.nulls(1, type_) for type_ in schema.types], schema=schema
    )
    payloads = create_payload_batch(SUMMARY_BUCKET, serialize_value(outcome))["payload"]
    yield null_row.append_column(SUMMARY_COLUMN, payloads)
