"""Reading the columns of a Spark DataFrame as Arrow arrays with Spark SQL's semantics."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import pyarrow as pa
from pyspark.errors import AnalysisException, PySparkTypeError
from pyspark.sql import Column, DataFrame, functions
from pyspark.sql.pandas.types import to_arrow_type
from pyspark.sql.types import StructField, VariantType

from dmspark.columns.arrays import combine_chunks, to_numpy
from dmspark.engine.protocol import Dataset, Engine
from dmspark.engine.spark.engine import SparkEngine
from dmspark.engine.spark.session import get_first_line, translate_spark_errors
from dmspark.engine.spark.strings import (
    ArrayTransform,
    create_string_transforms,
    find_collated_leaves,
    find_padded_leaves,
)
from dmspark.errors import InputError
from dmspark_kernels.arrays import Indices

#: The low bits of `monotonically_increasing_id`, which number the rows of a partition.
ROW_ID_BITS = 33
#: Normalizes and names the columns that `SparkFrameReader.select_columns` selected.
type BatchConverter = Callable[[pa.RecordBatch], pa.RecordBatch]


class SparkFrameReader:
    """Reads a DataFrame, or the catalog table that `table:db.name` names.

    TIMESTAMP columns get the session time zone. Strings are normalized as `strings` describes.
    Types that have no Arrow equivalent, such as year-month intervals, are read as strings.
    """

    def __init__(self, engine: Engine, data: Any) -> None:
        assert isinstance(engine, SparkEngine)
        self._engine = engine
        with translate_spark_errors():
            try:
                is_name = isinstance(data, str)
                self._frame = engine.session.table(data.removeprefix("table:")) if is_name else data
                schema = self._frame.schema
            except AnalysisException as error:
                raise InputError(f"{data} cannot be read: {get_first_line(error)}") from None
        if self._frame.isStreaming:
            raise InputError("the input is a streaming DataFrame; pass a batch DataFrame")
        self.column_names: list[str] = schema.names
        self._fields: dict[str, StructField] = {field.name: field for field in schema}
        self._transforms: dict[str, list[ArrayTransform]] = {}

    def get_column_type(self, name: str) -> pa.DataType:
        """Return the Arrow type in which the column `name` is read."""
        return self._find_arrow_type(name) or pa.string()

    def _find_arrow_type(self, name: str) -> pa.DataType | None:
        spark_type = self._fields[name].dataType
        if isinstance(spark_type, VariantType):
            return None
        try:
            return to_arrow_type(spark_type, timezone=self._engine.time_zone)
        except PySparkTypeError:
            return None

    def select_columns(self, leading: Sequence[Column], names: Sequence[str]) -> DataFrame:
        """Select the `leading` expressions and the columns `names`, aliased as c0, c1, …."""
        columns = list(leading)
        for name in names:
            is_convertible = self._find_arrow_type(name) is not None
            columns.append(get_column(name) if is_convertible else get_column(name).cast("string"))
        return self._frame.select(*(column.alias(f"c{i}") for i, column in enumerate(columns)))

    def create_converter(self, names: Sequence[str]) -> BatchConverter:
        """Create the picklable converter for batches that consist of the columns `names`."""
        return partial(_convert_batch, [(name, self._get_transforms(name)) for name in names])

    def _get_transforms(self, name: str) -> list[ArrayTransform]:
        if name not in self._transforms:
            field, arrow_type = self._fields[name], self._find_arrow_type(name)
            transforms: list[ArrayTransform] = []
            with translate_spark_errors():
                if arrow_type is not None and (
                    find_padded_leaves(field) or find_collated_leaves(field)
                ):
                    transforms += create_string_transforms(self._frame.select(get_column(name)))
            if "tz=" in str(arrow_type):
                transforms.append(partial(_cast_array, arrow_type))
            self._transforms[name] = transforms
        return self._transforms[name]

    def _collect_columns(self, frame: DataFrame, names: Sequence[str]) -> pa.Table:
        """Collect `frame`, and convert its leading columns, which are those of `names`."""
        with translate_spark_errors():
            table = frame.toArrow()
        if not table.num_columns:
            return table
        batch = pa.record_batch(list(map(combine_chunks, table.columns)), table.column_names)
        converted = self.create_converter(names)(batch.select(range(len(names))))
        columns = [*converted.columns, *batch.columns[len(names) :]]
        return pa.table(columns, [*names, *table.column_names[len(names) :]])

    def read_head(self, columns: Sequence[str], row_count: int) -> pa.Table:
        """Read `columns` of the first `row_count` rows."""
        with translate_spark_errors():
            return self._collect_columns(self.select_columns([], columns).limit(row_count), columns)

    def estimate_rows(self) -> int:
        """Return from one to two times the row count. Unlike `count`, this is one Spark job.

        Each partition returns the powers of two up to its row count, and those are summed.
        """
        with translate_spark_errors():
            number = functions.monotonically_increasing_id() % (1 << ROW_ID_BITS) + 1
            numbers = self._frame.select(number.alias("number")).where("bit_count(number) = 1")
            return int(to_numpy(numbers.toArrow()[0]).sum())

    def count_distinct_rows(self, columns: Sequence[str], max_rows: int) -> pa.Table:
        """Return up to `max_rows` distinct rows, each followed by its first row ID and count."""
        with translate_spark_errors():
            rows = self.select_columns([functions.monotonically_increasing_id()], columns)
            counts = rows.groupBy(*rows.columns[1:]).agg(functions.min("c0"), functions.count("*"))
            return self._collect_columns(counts.limit(max_rows), columns)

    def scan_columns(self, columns: Sequence[str]) -> Dataset[tuple[Indices, pa.RecordBatch]]:
        """Read `columns` as `(row_ids, batch)`. Row IDs increase in the DataFrame's order."""
        convert = self.create_converter(columns)
        with translate_spark_errors():
            rows = self.select_columns([functions.monotonically_increasing_id()], columns)
        return self._engine.scan_frame(rows).map_batches(
            lambda batch: (to_numpy(batch[0]), convert(batch.remove_column(0)))
        )

    def normalize_literal(self, column: str, text: str, is_ordering: bool = False) -> str:
        """Return the form in which the values of a string `column` that equal `text` are read.

        Raises:
            InputError: `is_ordering` is true, and the order depends on a collation.
        """
        field = self._fields[column]
        if () in find_collated_leaves(field):
            if is_ordering:
                raise InputError(
                    f"column {column} has type {field.dataType.simpleString()}, which supports "
                    "only = and != here; apply the comparison with DataFrame.where instead"
                )
            with translate_spark_errors():
                matches = self._frame.where(get_column(column) == text).select(get_column(column))
            if len(head := self._collect_columns(matches.limit(1), [column])):
                return head[0][0].as_py()
        with translate_spark_errors():
            return text.rstrip(" ") if () in find_padded_leaves(field) else text


def get_column(name: str) -> Column:
    """Return the column `name`, which may contain dots and backticks."""
    return functions.col("`" + name.replace("`", "``") + "`")


def _cast_array(data_type: pa.DataType, array: pa.Array) -> pa.Array:
    return array.cast(data_type)


def _convert_batch(
    transforms: Sequence[tuple[str, Sequence[ArrayTransform]]], batch: pa.RecordBatch
) -> pa.RecordBatch:
    if not transforms:
        return batch
    columns = [
        reduce(lambda array, transform: transform(array), column_transforms, column)
        for (_, column_transforms), column in zip(transforms, batch.columns, strict=True)
    ]
    return pa.RecordBatch.from_arrays(columns, [name for name, _ in transforms])
