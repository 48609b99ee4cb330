"""A lazy table that is a Spark DataFrame."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

import pyarrow as pa
from pyspark.sql import Column, DataFrame, SparkSession, functions

from dmspark.columns.row_order import SortOrder
from dmspark.engine.output.tables import LazyTable, RowPredicate
from dmspark.engine.protocol import Dataset, Engine
from dmspark.engine.spark.conversion import convert_schema
from dmspark.engine.spark.engine import SparkDataset, SparkEngine, get_default_parallelism
from dmspark.engine.spark.file_sources import escape_glob, load_files
from dmspark.engine.spark.session import translate_spark_errors
from dmspark.engine.spark.shipping import prepare_executors
from dmspark.input_files import register_input_files


class LazySparkTable(LazyTable):
    """Rows that Spark reads or computes for each request."""

    def __init__(
        self,
        frame: DataFrame,
        schema: pa.Schema,
        row_count: int | None = None,
        file_uris: Sequence[str] = (),
    ) -> None:
        """Wrap `frame`, which has the columns of `schema`, and reads the files `file_uris`."""
        super().__init__(convert_schema(schema)[0], row_count)
        self._frame, self._file_uris = frame, file_uris

    @classmethod
    def from_files(
        cls, session: SparkSession, uris: Sequence[str], schema: pa.Schema, row_count: int | None
    ) -> Self:
        """Create a table of Parquet files."""
        with translate_spark_errors():
            paths = list(map(escape_glob, uris))
            frame = load_files(session, paths, "parquet", convert_schema(schema)[1])
        return cls(frame, schema, row_count, uris)

    @classmethod
    def from_dataset(cls, dataset: Dataset[pa.RecordBatch], schema: pa.Schema) -> Self:
        """Create a table of a Spark dataset that depends on nothing that its engine persisted."""
        arrow_schema, spark_schema = convert_schema(schema)
        batches: Any = dataset.map_batches(lambda batch: batch.cast(arrow_schema, safe=False))
        assert isinstance(batches, SparkDataset)
        with translate_spark_errors():
            return cls(batches.to_frame(spark_schema), schema)  # type: ignore[arg-type]

    def _count_rows(self) -> int:
        with translate_spark_errors():
            return self._frame.count()

    def iter_batches(self) -> Iterator[pa.RecordBatch]:
        register_input_files(self._file_uris)
        yield from self._collect_frame(self._frame).to_batches()

    def read_top(self, sort_keys: SortOrder, row_limit: int) -> pa.Table:
        frame = self._frame
        with translate_spark_errors():
            if sort_keys:
                # Each partition sends up to `row_limit` rows to the driver.
                frame = frame.coalesce(get_default_parallelism(frame.sparkSession))
                frame = frame.orderBy(*(_to_sort_column(*key) for key in sort_keys))
            return self._collect_frame(frame.limit(min(row_limit, (1 << 31) - 1)))

    def filter_rows(self, predicate: RowPredicate) -> LazySparkTable:
        def filter_batches(batches: Any) -> Iterator[pa.RecordBatch]:
            return (batch.filter(predicate(batch)) for batch in batches)

        session = self._frame.sparkSession
        prepare_executors(session, get_default_parallelism(session))
        with translate_spark_errors():
            frame = self._frame.mapInArrow(filter_batches, self._frame.schema)
        return LazySparkTable(frame, self.schema, None, self._file_uris)

    def scan_batches(self, engine: Engine) -> Dataset[pa.RecordBatch]:
        if not isinstance(engine, SparkEngine):
            return engine.parallelize(list(self.iter_batches()))
        register_input_files(self._file_uris)
        schema = self.schema
        return engine.scan_frame(self._frame).map_batches(lambda batch: batch.cast(schema))

    def to_spark(self, session: Any = None) -> DataFrame:
        return self._frame

    def _collect_frame(self, frame: DataFrame) -> pa.Table:
        with translate_spark_errors():
            return frame.toArrow().cast(self.schema)


def _to_sort_column(name: str, direction: str) -> Column:
    column = functions.col(f"`{name.replace('`', '``')}`")
    return column.asc_nulls_last() if direction == "ascending" else column.desc_nulls_last()
