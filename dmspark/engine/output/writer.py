"""The protocol of a destination that workers write to, and the rules for replacing one."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import pyarrow as pa

from dmspark.engine.output.manifest import format_names
from dmspark.engine.output.tables import LazyTable
from dmspark.engine.paths import redact_uri
from dmspark.engine.protocol import Dataset, PartitionSummary
from dmspark.errors import DmsparkError, InputError
from dmspark.input_files import get_tracked_input_files


class OutputWriter(ABC):
    """Writes one result to a directory or a catalog table."""

    def __init__(self, destination: str, overwrite: bool) -> None:
        #: Names the destination in messages.
        self.location = redact_uri(destination)
        self._overwrite = overwrite
        self._appended_datasets: list[Dataset[Any]] = []

    @abstractmethod
    def validate_destination(self) -> None:
        """Raise InputError unless the destination is vacant, or a result that may be replaced."""

    def append_dataset[T](
        self,
        dataset: Dataset[T | PartitionSummary],
        to_batches: Callable[[Iterator[T]], Iterable[pa.RecordBatch]],
        schema: pa.Schema,
    ) -> list[Any]:
        """Compute `dataset` and return its summaries. `write_batches` will include its rows.

        A writer that cannot append persists the values, which are more compact than their rows.
        """
        values, summaries = dataset.persist_with_summaries(on_disk=True)
        self._appended_datasets.append(values.map_partitions(to_batches))
        return summaries.collect()

    def write_batches(
        self, datasets: Sequence[Dataset[Any]], schema: pa.Schema
    ) -> tuple[LazyTable, list[Any]]:
        """Write the union of `datasets` and the appended datasets, at least one. Call it once.

        Args:
            datasets: Record batches with `schema`, and small `PartitionSummary` values.
            schema: The columns. Dictionary types are stored as their value types.

        Returns:
            The uncommitted table, and the content of the summaries.
        """
        with self.discard_on_failure():
            self.validate_destination()
            return self._write_datasets([*self._appended_datasets, *datasets], schema)

    @contextmanager
    def discard_on_failure(self) -> Iterator[None]:
        """Delete the staged rows if the block raises."""
        try:
            yield
        except BaseException:
            with suppress(DmsparkError):
                self._discard_staged_rows()
            raise

    @abstractmethod
    def _write_datasets(
        self, datasets: Sequence[Dataset[Any]], schema: pa.Schema
    ) -> tuple[LazyTable, list[Any]]:
        """Implement `write_batches`."""

    @abstractmethod
    def _discard_staged_rows(self) -> None:
        """Delete what this writer has written and not committed."""

    def _validate_replaceable(self, own_files: Iterable[str], other_files: Collection[str]) -> None:
        """Check an occupied destination, given the files of a previous result and all others."""
        if other_files:
            raise InputError(
                f"{self.location} contains {format_names(other_files)}, which dmspark did not "
                "commit; choose another output, since overwrite replaces only a result"
            )
        if not self._overwrite:
            raise InputError(
                f"{self.location} exists; choose another output, or set overwrite to replace it"
            )
        # A part's name contains a UUID, so it identifies the file under any scheme or link.
        input_names = set(map(os.path.basename, get_tracked_input_files()))
        if input_names.intersection(map(os.path.basename, own_files)):
            raise InputError(f"{self.location} is an input of this job; choose another output")
