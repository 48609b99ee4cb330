"""The protocol of a table whose rows remain in storage until they are requested."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa

from dmspark.columns.row_order import SortOrder
from dmspark.engine.protocol import Dataset, Engine

#: Returns a boolean mask of the rows of a batch. It must be picklable.
type RowPredicate = Callable[[pa.RecordBatch], pa.Array]


class LazyTable(ABC):
    """Rows in a directory, a catalog table or a Spark DataFrame."""

    schema: pa.Schema
    #: Set on a table that is written but not committed. It takes the result's serialized
    #: description, and returns the committed table.
    commit: Callable[[bytes], LazyTable] | None = None

    def __init__(self, schema: pa.Schema, row_count: int | None) -> None:
        self.schema = schema
        self._row_count = row_count

    @property
    def num_rows(self) -> int:
        """The row count. Unless a manifest states it, the first access scans the table."""
        if self._row_count is None:
            self._row_count = self._count_rows()
        return self._row_count

    def __len__(self) -> int:
        return self.num_rows

    @abstractmethod
    def _count_rows(self) -> int:
        """Count the rows by scanning them."""

    @abstractmethod
    def iter_batches(self) -> Iterator[pa.RecordBatch]:
        """Yield all rows on the driver."""

    def read_all(self) -> pa.Table:
        """Load all rows into the driver's memory."""
        return pa.Table.from_batches(self.iter_batches(), self.schema)

    @abstractmethod
    def read_top(self, sort_keys: SortOrder, row_limit: int) -> pa.Table:
        """Return the first `row_limit` rows in sort order, with nulls last."""

    @abstractmethod
    def filter_rows(self, predicate: RowPredicate) -> LazyTable:
        """Return a lazy table of the rows that satisfy `predicate`."""

    @abstractmethod
    def scan_batches(self, engine: Engine) -> Dataset[pa.RecordBatch]:
        """Return the rows as a dataset of `engine`."""

    @abstractmethod
    def to_spark(self, session: Any = None) -> Any:
        """Return the rows as a Spark DataFrame, without collecting them."""
