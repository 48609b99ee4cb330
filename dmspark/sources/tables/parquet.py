"""Parquet files."""

from functools import partial

import numpy as np
import pyarrow as pa

from dmspark.columns.arrays import combine_chunks
from dmspark.engine import Dataset
from dmspark.engine.files import ParquetBatch
from dmspark.sources.options import ReadOptions
from dmspark.sources.rows import (
    LINE_BITS,
    RowBatch,
    RowOrigin,
    build_record_batch,
    get_batch_value_count,
)
from dmspark.sources.tables.arrow_types import count_values, get_ordered_categories
from dmspark.sources.tables.table import SAMPLE_ROWS, FileTable, build_file_batch
from dmspark.sources.text.files import InputFiles


class ParquetTable(FileTable):
    """The columns and their types are unified over all files."""

    def __init__(self, files: InputFiles, options: ReadOptions) -> None:
        self._head: pa.Table = files.listing.read_parquet_head(SAMPLE_ROWS)
        names = [name for name in self._head.column_names if not name.startswith("__index_level")]
        pandas_metadata = self._head.schema.pandas_metadata or {}
        self.index_columns = [
            name for name in pandas_metadata.get("index_columns", ()) if name in names
        ]
        super().__init__(files, options, names, "row")

    def get_declared_categories(self, name: str) -> tuple[str, ...]:
        column = self.resolve_column(name)
        return () if column in self.partitions else get_ordered_categories(self._head[column])

    def _read_head(self, columns: list[str]) -> RowBatch:
        stored, row_count = self._select_stored(columns), len(self._head)
        arrays = {name: combine_chunks(self._head[name]) for name in stored}
        batch = build_record_batch(arrays, row_count)
        first_file = self.files.listing.files[0]
        return _build_rows(self.origin, stored, columns, (first_file, np.arange(row_count), batch))

    def _is_head_complete(self, head: RowBatch) -> bool:
        return len(self.files.listing.files) == 1 and len(self._head) == self.estimate_rows()

    def _scan_stored(self, columns: list[str]) -> Dataset[RowBatch]:
        stored = self._select_stored(columns)
        batch_rows = SAMPLE_ROWS
        if value_count := sum(count_values(self._head[name]) for name in stored):
            batch_rows = max(get_batch_value_count(self.engine) * len(self._head) // value_count, 1)
        build_rows = partial(_build_rows, self.origin._replace(files={}), stored, columns)
        return self.files.listing.scan_parquet(stored, batch_rows).map_batches(build_rows)

    def estimate_rows(self) -> int:
        return self.files.listing.estimate_parquet_rows()


def _build_rows(
    origin: RowOrigin, stored: list[str], columns: list[str], parquet_batch: ParquetBatch
) -> RowBatch:
    file, row_indices, batch = parquet_batch
    positions = row_indices + (1 + (file.file_index << LINE_BITS))
    return build_file_batch(
        file, origin, positions, {name: batch[name] for name in stored}, columns
    )
