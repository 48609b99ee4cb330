"""Parquet files, read by Spark.

Spark merges the schemas of the files itself where it can. It cannot if a column's type differs
between files, or if any column is a time of day or a nanosecond timestamp. Then pyarrow parses the
footers, and Spark reads each group of like files with an explicit schema.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial, reduce

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.errors import PySparkTypeError
from pyspark.sql import Column, DataFrame, functions
from pyspark.sql.pandas.types import from_arrow_type
from pyspark.sql.types import DataType, IntegerType, StructField, StructType

from dmspark.columns.arrays import combine_chunks, to_numpy
from dmspark.engine.files import InputFile, ParquetBatch, translate_read_errors
from dmspark.engine.protocol import Dataset
from dmspark.engine.schemas import conform_batch, map_leaf_types, unify_schemas
from dmspark.engine.spark.conversion import SPARK_SUPERTYPES
from dmspark.engine.spark.engine import SparkEngine
from dmspark.engine.spark.file_sources import (
    get_file_id,
    get_metadata_field,
    load_files,
    lookup_file,
    split_runs,
    validate_unsplit_size,
)
from dmspark.engine.spark.frames import BatchConverter, SparkFrameReader, get_column
from dmspark.engine.spark.payloads import BatchIterator
from dmspark.engine.spark.session import translate_spark_errors
from dmspark.errors import EngineError, InputError

#: Converts the value columns of consecutive rows of one file, given the file and its ID.
type RunConverter = Callable[[int, InputFile, pa.RecordBatch], pa.RecordBatch]

MAX_FOOTER_BYTES = 16 << 20


class SparkParquetReader:
    """Reads Parquet files in the unified schema of all of them."""

    def __init__(
        self,
        engine: SparkEngine,
        paths: Sequence[str],
        files: Mapping[int, InputFile],
        file_paths: Mapping[str, str],
        description: str,
    ) -> None:
        """Read the globs `paths`, whose `files` have the individual globs `file_paths`."""
        self._engine = engine
        self._paths = paths
        self._files = files
        self._file_paths = file_paths
        self._description = description

    @cached_property
    def _merged(self) -> tuple[DataFrame, SparkFrameReader] | None:
        """The files as one DataFrame and its reader, or None if Spark cannot infer a schema."""
        try:
            with translate_spark_errors():
                frame = load_files(self._engine.session, self._paths, "parquet", mergeSchema=True)
                frame.schema  # noqa: B018  (Spark Connect opens the files only now)
        except EngineError as error:
            if "CANNOT_READ_FILE_FOOTER" in str(error):
                raise InputError(
                    f"{self._description} cannot be read: it is not a complete Parquet file"
                ) from error
            return None
        return frame, SparkFrameReader(self._engine, frame)

    @cached_property
    def _file_schemas(self) -> dict[int, pa.Schema]:
        """The schema of each file by its ID, in listing order."""
        validate_unsplit_size(list(self._files.values()))
        with translate_spark_errors():
            frame = load_files(self._engine.session, self._paths, "binaryFile")
            start = functions.greatest(frame["length"] - MAX_FOOTER_BYTES, functions.lit(0)) + 1
            tails = frame.select(get_file_id(frame), functions.substr("content", start.cast("int")))
        task = partial(_parse_footers, self._files, self._engine.time_zone)
        schemas = dict(self._engine.scan_frame(tails).map_partitions(task).collect())
        return {file_id: schemas[file_id] for file_id in self._files}

    @cached_property
    def _unified_schema(self) -> pa.Schema:
        schemas = self._file_schemas.items()
        return unify_schemas({self._files[file_id].name: schema for file_id, schema in schemas})

    def _select_by_group(self, columns: Sequence[str]) -> tuple[DataFrame, RunConverter]:
        """Select the row keys, and `columns` once for each group of files with equal types."""
        groups: dict[tuple[pa.Field, ...], list[int]] = defaultdict(list)
        selected_names = set(columns)
        for file_id, schema in self._file_schemas.items():
            fields = (field for field in schema if field.name in selected_names)
            groups[tuple(field for field in fields if field.type != pa.null())].append(file_id)
        frames = []
        layouts: dict[int, dict[str, pa.Field]] = {}
        for group_index, (stored_fields, file_ids) in enumerate(groups.items()):
            aliases = {f"g{group_index}_{i}": field for i, field in enumerate(stored_fields)}
            layouts |= dict.fromkeys(file_ids, aliases)
            paths = [self._file_paths[self._files[file_id].name] for file_id in file_ids]
            spark_fields = [
                StructField(field.name, _to_read_type(field)) for field in stored_fields
            ]
            # Spark would infer the schema in place of an empty one.
            spark_schema = StructType(spark_fields or [StructField("\0", IntegerType())])
            paths = paths if len(groups) > 1 else list(self._paths)
            frame = load_files(self._engine.session, paths, "parquet", spark_schema)
            values = [get_column(field.name).alias(alias) for alias, field in aliases.items()]
            frames.append(frame.select(*_get_row_key(frame), *values))
        union = reduce(lambda left, right: left.unionByName(right, True), frames)
        schema = pa.schema(map(self._unified_schema.field, columns))
        return union, partial(_conform_run, layouts, schema)

    def read_head(self, row_count: int) -> pa.Table:
        """Read all columns of up to `row_count` rows."""
        if self._merged:
            _, reader = self._merged
            return reader.read_head(reader.column_names, row_count)
        schema = self._unified_schema
        with translate_spark_errors():
            frame, convert = self._select_by_group(schema.names)
            table = frame.limit(row_count).toArrow()
        rows = pa.record_batch(list(map(combine_chunks, table.columns)), table.column_names)
        batches = [batch for *_, batch in _read_runs(self._files, convert, iter([rows]))]
        return pa.Table.from_batches(batches, None if batches else schema)

    def count_rows(self) -> int:
        """Count the rows with a Spark job, which reads only the footers."""
        with translate_spark_errors():
            return (self._merged or self._select_by_group([]))[0].count()

    def scan_columns(self, columns: Sequence[str]) -> Dataset[ParquetBatch]:
        """Read `columns` of every file."""
        convert: RunConverter
        with translate_spark_errors():
            if self._merged:
                frame, reader = self._merged
                frame = reader.select_columns(_get_row_key(frame), columns)
                convert = partial(_convert_run, reader.create_converter(columns))
            else:
                frame, convert = self._select_by_group(columns)
        task = partial(_read_runs, self._files, convert)
        return self._engine.scan_frame(frame).map_partitions(task)


def _get_row_key(frame: DataFrame) -> list[Column]:
    return [get_file_id(frame), get_metadata_field(frame, "row_index").alias("row_index")]


def _parse_footers(
    files: Mapping[int, InputFile], time_zone: str, batches: BatchIterator
) -> Iterator[tuple[int, pa.Schema]]:
    def normalize_type(data_type: pa.DataType) -> pa.DataType:
        is_zoned = pa.types.is_timestamp(data_type) and data_type.tz
        return pa.timestamp(data_type.unit, time_zone) if is_zoned else data_type

    for (file_id,), rows in split_runs(batches, 1):
        with translate_read_errors(lookup_file(files, file_id).name):
            tail = pa.BufferReader(rows[1][0].as_buffer())
            schema = pq.ParquetFile(
                tail, coerce_int96_timestamp_unit="us", arrow_extensions_enabled=False
            ).schema_arrow
        types = (map_leaf_types(data_type, normalize_type) for data_type in schema.types)
        yield file_id, pa.schema(zip(schema.names, types, strict=True))


def _to_read_type(field: pa.Field) -> DataType:
    """Return the Spark type as which to read `field`: integers for a time that Spark lacks."""

    def to_storage_type(data_type: pa.DataType) -> pa.DataType:
        is_nanoseconds = pa.types.is_timestamp(data_type) and data_type.unit == "ns"
        if is_nanoseconds or pa.types.is_time(data_type) or pa.types.is_duration(data_type):
            return pa.int32() if data_type.bit_width == 32 else pa.int64()
        return SPARK_SUPERTYPES.get(data_type, data_type)

    try:
        return from_arrow_type(map_leaf_types(field.type, to_storage_type))
    except PySparkTypeError:
        raise InputError(
            f"column {field.name} has type {field.type}, which Spark cannot read; run embedded"
        ) from None


def _convert_run(
    convert: BatchConverter, file_id: int, file: InputFile, rows: pa.RecordBatch
) -> pa.RecordBatch:
    return convert(rows)


def _conform_run(
    layouts: Mapping[int, Mapping[str, pa.Field]],
    schema: pa.Schema,
    file_id: int,
    file: InputFile,
    rows: pa.RecordBatch,
) -> pa.RecordBatch:
    stored = rows.select([])
    for alias, field in layouts[file_id].items():
        stored = stored.append_column(field.name, rows[alias].cast(field.type))
    return conform_batch(stored, schema, file.name)


def _read_runs(
    files: Mapping[int, InputFile], convert: RunConverter, batches: BatchIterator
) -> Iterator[ParquetBatch]:
    for (file_id,), rows in split_runs(batches, 1):
        file = lookup_file(files, file_id)
        values = rows.select(range(2, rows.num_columns))
        yield file, to_numpy(rows[1]), convert(file_id, file, values)
