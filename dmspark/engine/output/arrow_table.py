"""A lazy table of Parquet parts on one of Arrow's file systems."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import fs

from dmspark.columns.arrays import to_arrow
from dmspark.columns.row_order import SortOrder, compute_row_order
from dmspark.engine.embedded.engine import EmbeddedEngine
from dmspark.engine.files import translate_read_errors
from dmspark.engine.output.tables import LazyTable, RowPredicate
from dmspark.engine.protocol import Dataset, Engine
from dmspark.engine.spark.session import start_session
from dmspark.input_files import register_input_files
lazy from dmspark.engine.output.spark_table import LazySparkTable

READ_BATCH_ROWS = 1 << 18


class PartFile(NamedTuple):
    """One Parquet file of a table."""

    filesystem: fs.FileSystem
    path: str
    #: The location as Spark addresses it, without credentials.
    uri: str


class LazyArrowTable(LazyTable):
    """Parquet parts that the driver process reads, one batch at a time."""

    def __init__(
        self,
        parts: Sequence[PartFile],
        schema: pa.Schema,
        row_count: int | None,
        predicates: Sequence[RowPredicate] = (),
    ) -> None:
        super().__init__(schema, row_count)
        self._parts, self._predicates = parts, predicates

    def _count_rows(self) -> int:
        return sum(map(len, self.iter_batches()))

    def iter_batches(self) -> Iterator[pa.RecordBatch]:
        self._register_parts()
        for part in self._parts:
            yield from self._read_part(part)

    def read_top(self, sort_keys: SortOrder, row_limit: int) -> pa.Table:
        top_rows = pa.Table.from_batches([], self.schema)
        key_names = [name for name, _ in sort_keys]

        def is_group_relevant(parquet_file: pq.ParquetFile, group_index: int) -> bool:
            """Decide from the key columns, which are far cheaper to read than lists of labels."""
            if len(top_rows) < row_limit:
                return True
            if not sort_keys or not row_limit:
                return False
            top_keys = top_rows.select(key_names)
            group_keys = parquet_file.read_row_group(group_index, key_names).cast(top_keys.schema)
            keys = pa.concat_tables([top_keys, group_keys])
            return bool(compute_row_order(keys, sort_keys, row_limit).max() >= row_limit)

        for part in self._parts:
            for batch in self._read_part(part, is_group_relevant):
                rows = pa.Table.from_batches([*top_rows.to_batches(), batch])
                top_rows = rows.take(to_arrow(compute_row_order(rows, sort_keys, row_limit)))
        return top_rows

    def filter_rows(self, predicate: RowPredicate) -> LazyArrowTable:
        return LazyArrowTable(self._parts, self.schema, None, [*self._predicates, predicate])

    def scan_batches(self, engine: Engine) -> Dataset[pa.RecordBatch]:
        if not isinstance(engine, EmbeddedEngine):
            return self._to_spark_table(engine.session).scan_batches(engine)  # type: ignore[attr-defined]
        self._register_parts()
        return engine.scan_splits([partial(self._read_part, part) for part in self._parts])

    def to_spark(self, session: Any = None) -> Any:
        return self._to_spark_table(session or start_session()).to_spark()

    def _to_spark_table(self, session: Any) -> LazyTable:
        uris = [part.uri for part in self._parts]
        table: LazyTable = LazySparkTable.from_files(session, uris, self.schema, None)
        for predicate in self._predicates:
            table = table.filter_rows(predicate)
        return table

    def _register_parts(self) -> None:
        register_input_files(part.uri for part in self._parts)

    def _read_part(self, part: PartFile, is_group_relevant: Any = None) -> Iterator[pa.RecordBatch]:
        with translate_read_errors(part.uri), part.filesystem.open_input_file(part.path) as source:
            parquet_file = pq.ParquetFile(source, page_checksum_verification=True)
            for group_index in range(parquet_file.num_row_groups):
                if is_group_relevant and not is_group_relevant(parquet_file, group_index):
                    continue
                for stored_batch in parquet_file.iter_batches(READ_BATCH_ROWS, [group_index]):
                    batch = stored_batch.cast(self.schema)
                    for predicate in self._predicates:
                        batch = batch.filter(predicate(batch))
                    yield batch
