"""The input of a mining job."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import pyarrow as pa

from dmspark.engine import Dataset, Engine, ExecutionOptions
from dmspark.sources.options import ReadOptions
from dmspark.sources.records import Records
lazy from dmspark.sources.display_names import read_display_names

type ReadFunction = Callable[[Engine, Any], Dataset[Records]]


class DisplayNameReader(NamedTuple):
    """Reads the column that `record_options.label` names."""

    read_options: ReadOptions
    record_options: Any

    @classmethod
    def from_options(
        cls, read_options: ReadOptions, record_options: Any
    ) -> DisplayNameReader | None:
        """Return a reader, or None if the option `label` is not set."""
        return None if record_options.label is None else cls(read_options, record_options)

    def read_names(self, engine: Engine, data: Any, codes: pa.Array) -> pa.Array:
        """Return the most frequent name of each code; names may repeat."""
        return read_display_names(engine, data, self.read_options, self.record_options, codes)


class RecordSource(NamedTuple):
    """An input whose records are `read(engine, data)`. Results retain it for recounting."""

    data: Any
    read: ReadFunction
    #: The options for opening an engine, or an open engine that its owner closes.
    execution: ExecutionOptions | Engine
    name_reader: DisplayNameReader | None = None

    def open_engine(self) -> AbstractContextManager[Engine]:
        """Return a context manager for the engine that reads this source."""
        if isinstance(self.execution, Engine):
            return nullcontext(self.execution)
        return self.execution.create_engine(self.data)

    def persist_records(self, engine: Engine) -> RecordSource:
        """Return a source that reads the input only once, for several jobs on `engine`."""
        records = self.read(engine, self.data).persist()
        return self._replace(read=lambda engine, data: records, execution=engine)
