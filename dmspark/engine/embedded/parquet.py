"""Parquet files, read with pyarrow."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
lazy import pyarrow.parquet as pq

from dmspark.engine.driver import map_on_driver
from dmspark.engine.embedded.engine import EmbeddedEngine
from dmspark.engine.embedded.legacy_calendar import rebase_legacy_dates, uses_legacy_calendar
from dmspark.engine.files import InputFile, ParquetBatch
from dmspark.engine.protocol import Dataset
from dmspark.engine.schemas import conform_batch, unify_schemas

#: A string column with fewer bytes per value than a length prefix takes is dictionary-encoded.
LENGTH_PREFIX_BYTES = 4


class ArrowParquetReader:
    """Reads the Parquet files of a listing in one schema. `open_file` translates read errors."""

    def __init__(
        self,
        engine: EmbeddedEngine,
        files: Sequence[InputFile],
        open_file: Callable[[InputFile], AbstractContextManager[pa.NativeFile]],
    ) -> None:
        self._engine = engine
        self._files = files
        self._open_file = open_file

    @contextmanager
    def _open_parquet(
        self, file: InputFile, columns: Collection[str] = ()
    ) -> Iterator[pq.ParquetFile]:
        """Open `file` so that the dictionary-encoded strings among `columns` stay encoded."""
        with self._open_file(file) as source:
            metadata = pq.read_metadata(source)
            group = metadata.row_group(0) if columns and metadata.num_row_groups else None
            dictionary_columns = [
                chunk.path_in_schema
                for chunk in (map(group.column, range(group.num_columns)) if group else ())
                if chunk.path_in_schema in columns
                and chunk.physical_type == "BYTE_ARRAY"
                and chunk.total_uncompressed_size < LENGTH_PREFIX_BYTES * chunk.num_values
            ]
            yield pq.ParquetFile(
                source,
                metadata=metadata,
                read_dictionary=dictionary_columns,
                buffer_size=1 << 20,
                pre_buffer=False,
                # The default of nanoseconds overflows for dates such as 9999-12-31.
                coerce_int96_timestamp_unit="us",
            )

    @cached_property
    def _distinct_schemas(self) -> dict[str, pa.Schema]:
        """The schema of the first file, and of each file that differs from it, by file name."""
        first_file, *other_files = self._files
        with self._open_parquet(first_file) as reader:
            first_schema = reader.schema_arrow

        def read_different_schema(file: InputFile) -> dict[str, pa.Schema]:
            with self._open_parquet(file) as reader:
                schema = reader.schema_arrow
            return {} if schema == first_schema else {file.name: schema}

        schemas = {first_file.name: first_schema}
        for entry in map_on_driver(read_different_schema, other_files, self._engine.workers):
            schemas |= entry
        return schemas

    @cached_property
    def _schema(self) -> pa.Schema:
        """The union of the files' schemas, with the first file's metadata."""
        first_schema, *other_schemas = self._distinct_schemas.values()
        if not other_schemas:
            return first_schema
        return unify_schemas(self._distinct_schemas).with_metadata(first_schema.metadata or {})

    def read_head(self, row_count: int) -> pa.Table:
        """Read up to `row_count` rows of the first file that has any.

        Dates in a legacy calendar are not converted, so that an unused column cannot fail a job.
        """
        for file in self._files:
            with self._open_parquet(file) as reader:
                batch = next(reader.iter_batches(row_count), None)
            if batch:
                if batch.schema != self._schema:
                    batch = conform_batch(batch, self._schema, file.name)
                return pa.Table.from_batches([batch]).replace_schema_metadata(self._schema.metadata)
        return pa.Table.from_batches([], self._schema)

    def estimate_rows(self) -> int:
        """Extrapolate the row count of the largest file to the total size."""
        largest = max(self._files, key=lambda file: file.size)
        total_size = sum(file.size for file in self._files)
        with self._open_parquet(largest) as reader:
            return reader.metadata.num_rows * total_size // largest.size

    def scan_columns(self, columns: Sequence[str], batch_size: int) -> Dataset[ParquetBatch]:
        """Read `columns` of every file, with its row groups divided among the workers."""
        split_count = -(-2 * self._engine.workers // len(self._files))
        schema = pa.schema(map(self._schema.field, columns))
        needs_cast = len(self._distinct_schemas) > 1

        def read_split(file: InputFile, split_index: int) -> Iterator[ParquetBatch]:
            with self._open_parquet(file, set(columns)) as reader:
                start, is_legacy = 0, uses_legacy_calendar(reader.metadata)
                for group in range(reader.num_row_groups):
                    if group % split_count != split_index:
                        start += reader.metadata.row_group(group).num_rows
                        continue
                    batches = reader.iter_batches(batch_size, [group], columns, use_threads=False)
                    for batch in batches:
                        if is_legacy:
                            batch = rebase_legacy_dates(batch, reader.metadata, file.name)
                        if needs_cast:
                            batch = conform_batch(batch, schema, file.name)
                        yield file, np.arange(start, start + len(batch)), batch
                        start += len(batch)

        return self._engine.scan_splits(
            [partial(read_split, file, i) for file in self._files for i in range(split_count)]
        )
