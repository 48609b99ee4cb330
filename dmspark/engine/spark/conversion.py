"""Conversion of Arrow tables to Spark DataFrames."""

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import StructType

from dmspark.engine.schemas import map_leaf_types
from dmspark.engine.spark.session import translate_spark_errors

#: Lossless replacements for the Arrow types that Spark lacks. Its Parquet reader uses the same.
SPARK_SUPERTYPES = {
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20, 0),
    pa.float16(): pa.float32(),
    pa.date64(): pa.date32(),
    pa.large_string(): pa.string(),
    pa.large_binary(): pa.binary(),
    pa.string_view(): pa.string(),
    pa.binary_view(): pa.binary(),
}


def create_spark_frame(session: SparkSession, table: pa.Table) -> DataFrame:
    """Convert `table` to a DataFrame with the same values.

    Unsigned integers are widened, and times of day become strings. A timestamp without a zone
    becomes TIMESTAMP_NTZ: Spark's default, a local time in the session zone, may not exist.
    """
    with translate_spark_errors():
        schema, spark_schema = convert_schema(table.schema)
        # The only lossy cast is from nanoseconds to microseconds, which is all that Spark stores.
        return session.createDataFrame(table.cast(schema, safe=False), spark_schema)


def convert_schema(schema: pa.Schema) -> tuple[pa.Schema, StructType]:
    """Return the closest Arrow schema that Spark supports, and its Spark equivalent."""
    converted = pa.schema(
        (field.name, map_leaf_types(field.type, _to_spark_leaf_type)) for field in schema
    )
    return converted, from_arrow_schema(converted, prefer_timestamp_ntz=True)


def _to_spark_leaf_type(data_type: pa.DataType) -> pa.DataType:
    if pa.types.is_time(data_type):
        return pa.string()
    if pa.types.is_timestamp(data_type):
        return pa.timestamp("us", data_type.tz)
    if pa.types.is_duration(data_type):
        return pa.duration("us")
    return SPARK_SUPERTYPES.get(data_type, data_type)
