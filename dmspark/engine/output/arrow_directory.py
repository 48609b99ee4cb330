"""Output directories on Arrow's file systems, which the embedded engine's threads write."""

import itertools
import os
import re
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import fs

from dmspark.engine.embedded.walking import open_filesystem
from dmspark.engine.output.arrow_table import LazyArrowTable, PartFile
from dmspark.engine.output.directory import DirectoryWriter
from dmspark.engine.output.manifest import MANIFEST_DIRECTORY, Manifest
from dmspark.engine.output.tables import LazyTable
from dmspark.engine.paths import is_hidden
from dmspark.engine.protocol import Dataset, PartitionSummary
from dmspark.engine.schemas import map_leaf_types
from dmspark.errors import InputError

#: A thread buffers batches up to this size in memory, and then writes them as a row group.
ROW_GROUP_BYTES = 32 << 20
#: A thread starts a new part after this many row groups.
ROW_GROUPS_PER_PART = 64


class ArrowDirectory(DirectoryWriter):
    """A directory at a local path, or at a URI that pyarrow supports."""

    def __init__(self, destination: str, overwrite: bool = False) -> None:
        super().__init__(destination, overwrite)
        self._destination, self._staged_row_count = destination, 0
        with self._translate_errors():
            self._filesystem, root = open_filesystem(destination)
        self._is_local = isinstance(self._filesystem, fs.LocalFileSystem)
        self._root = os.path.abspath(root) if self._is_local else root.rstrip("/")
        # Hadoop addresses S3 as s3a.
        remote_uri = re.sub("^s3:", "s3a:", self.location.rstrip("/"))
        self._root_uri = f"file:{self._root}" if self._is_local else remote_uri

    def open_result(self) -> tuple[LazyTable, Manifest]:
        """Return the committed table and its manifest."""
        file_sizes = self._list_sizes("")
        if not file_sizes:
            raise InputError(f"{self.location}: no such directory, or it is empty")
        manifest = Manifest.from_json(self._read_manifest_text(), self.location)
        manifest.validate_parts(file_sizes, self.location)
        return self._open_table("", manifest), manifest

    def _resolve_path(self, path: str) -> str:
        return f"{self._root}/{path}" if path else self._root

    def _list_sizes(self, directory: str) -> dict[str, int]:
        path = self._resolve_path(directory)
        with self._translate_errors():
            if self._filesystem.get_file_info(path).is_file:
                raise InputError(f"{self.location} is a file; expected a directory")
            entries = self._filesystem.get_file_info(fs.FileSelector(path, allow_not_found=True))
        return {entry.base_name: entry.size or 0 for entry in entries}

    def _read_manifest_text(self) -> bytes | None:
        for name in itertools.filterfalse(is_hidden, self._list_sizes(MANIFEST_DIRECTORY)):
            path = self._resolve_path(f"{MANIFEST_DIRECTORY}/{name}")
            with self._translate_errors(), self._filesystem.open_input_stream(path) as stream:
                return stream.read()
        return None

    def _write_file(self, path: str, content: bytes) -> None:
        with self._open_output(path) as stream:
            stream.write(content)

    def _create_directory(self, path: str) -> None:
        with self._translate_errors():
            self._filesystem.create_dir(self._resolve_path(path))

    def _move_file(self, source: str, target: str) -> None:
        with self._translate_errors():
            self._filesystem.move(self._resolve_path(source), self._resolve_path(target))

    def _delete_path(self, path: str) -> None:
        # Hadoop's local file system keeps a checksum file beside each file.
        paths = [self._resolve_path(path), self._resolve_path(f".{path}.crc")]
        with self._translate_errors():
            for entry in self._filesystem.get_file_info(paths):
                if entry.is_file:
                    self._filesystem.delete_file(entry.path)
                elif entry.type == fs.FileType.Directory:
                    self._filesystem.delete_dir(entry.path)

    def append_dataset[T](
        self,
        dataset: Dataset[T | PartitionSummary],
        to_batches: Callable[[Iterator[T]], Iterable[pa.RecordBatch]],
        schema: pa.Schema,
    ) -> list[Any]:
        stored_schema = _to_stored_schema(schema)
        summaries: list[Any] = []

        def select_values(values: Iterator[T | PartitionSummary]) -> Iterator[T]:
            for value in values:
                if isinstance(value, PartitionSummary):
                    summaries.append(value.value)
                else:
                    yield value

        def write_partition(values: Iterator[T | PartitionSummary]) -> Iterator[int]:
            batches = filter(len, to_batches(select_values(values)))
            row_groups = _coalesce_batches(batch.cast(stored_schema) for batch in batches)
            for first_group in row_groups:
                later_groups = itertools.islice(row_groups, ROW_GROUPS_PER_PART - 1)
                yield self._write_part(itertools.chain([first_group], later_groups), stored_schema)

        self._create_directory(self._staging_directory)
        self._staged_row_count += sum(dataset.map_partitions(write_partition).collect())
        return summaries

    def _write_parts(
        self, datasets: Sequence[Dataset[Any]], schema: pa.Schema
    ) -> tuple[pa.Schema, int, list[Any]]:
        summaries = [
            summary
            for dataset in datasets
            for summary in self.append_dataset(dataset, iter, schema)
        ]
        if not self._staged_row_count:
            self._write_part([], _to_stored_schema(schema))
        return _to_stored_schema(schema), self._staged_row_count, summaries

    def _write_part(self, row_groups: Iterable[pa.Table], schema: pa.Schema) -> int:
        """Write one staged file, and return its row count."""
        # Statistics of list columns are slow to compute, and no reader can prune by them.
        flat_columns = [field.name for field in schema if not pa.types.is_nested(field.type)]
        row_count = 0
        with (
            self._open_output(f"{self._staging_directory}/{uuid.uuid4().hex}") as stream,
            pq.ParquetWriter(
                stream, schema, write_statistics=flat_columns, write_page_checksum=True
            ) as writer,
        ):
            for row_group in row_groups:
                writer.write_table(row_group)
                row_count += len(row_group)
        return row_count

    def _open_table(self, directory: str, manifest: Manifest) -> LazyTable:
        paths = (os.path.join(directory, name) for name in manifest.part_sizes)
        parts = [
            PartFile(self._filesystem, self._resolve_path(path), f"{self._root_uri}/{path}")
            for path in paths
        ]
        return LazyArrowTable(parts, manifest.schema, manifest.row_count)

    @contextmanager
    def _open_output(self, path: str) -> Iterator[pa.NativeFile]:
        """Create a file. A local one is synced, so that it is durable before the manifest is."""
        full_path = self._resolve_path(path)
        with self._translate_errors():
            with self._filesystem.open_output_stream(full_path) as stream:
                yield stream
            if self._is_local:
                with open(full_path, "rb") as written_file:
                    os.fsync(written_file)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, pa.ArrowInvalid) as error:
            reason = str(error).replace(self._destination, self.location)
            raise InputError(f"cannot access {self.location}: {reason}") from error


def _to_stored_schema(schema: pa.Schema) -> pa.Schema:
    """Replace dictionary types by their value types."""
    return pa.schema(
        (field.name, map_leaf_types(field.type, lambda leaf: leaf)) for field in schema
    )


def _coalesce_batches(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    """Group consecutive batches into tables of about ROW_GROUP_BYTES."""
    buffered_batches, buffered_bytes = [], 0
    for batch in batches:
        buffered_batches.append(batch)
        buffered_bytes += batch.nbytes
        if buffered_bytes >= ROW_GROUP_BYTES:
            yield pa.Table.from_batches(buffered_batches)
            buffered_batches, buffered_bytes = [], 0
    if buffered_batches:
        yield pa.Table.from_batches(buffered_batches)
