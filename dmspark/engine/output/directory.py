"""The commit protocol of a directory on a file system that can rename files.

Workers write to a hidden staging directory. The commit deletes any previous manifest and parts,
moves the new parts into place, and finally moves the manifest. So a failed job leaves the previous
result, and at no time does a manifest describe parts that are incomplete.
"""

import uuid
from abc import abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import Any

import pyarrow as pa

from dmspark.engine.output.manifest import MANIFEST_DIRECTORY, Manifest
from dmspark.engine.output.tables import LazyTable
from dmspark.engine.output.writer import OutputWriter
from dmspark.engine.paths import is_hidden
from dmspark.engine.protocol import Dataset

#: Identifies the parts that an interrupted commit left without a manifest.
PART_PREFIX = "part-dmspark-"
STAGING_PREFIX = "_dmspark-staging-"
MANIFEST_NAME = "manifest.json"
#: Hadoop's marker of a complete directory, for which workflow schedulers wait.
SUCCESS_MARKER = "_SUCCESS"


class DirectoryWriter(OutputWriter):
    """Stages and commits parts. Paths are relative to the destination."""

    def __init__(self, destination: str, overwrite: bool) -> None:
        super().__init__(destination, overwrite)
        self._run_id = uuid.uuid4().hex
        self._staging_directory = STAGING_PREFIX + self._run_id

    @abstractmethod
    def _list_sizes(self, directory: str) -> dict[str, int]:
        """Return the size of each entry by name; none if `directory` does not exist."""

    @abstractmethod
    def _read_manifest_text(self) -> str | bytes | None:
        """Return the content of the manifest, or None if there is none."""

    @abstractmethod
    def _write_file(self, path: str, content: bytes) -> None:
        """Create a file in an existing directory."""

    @abstractmethod
    def _create_directory(self, path: str) -> None:
        """Create a directory and its ancestors, unless they exist."""

    @abstractmethod
    def _move_file(self, source: str, target: str) -> None:
        """Rename a file."""

    @abstractmethod
    def _delete_path(self, path: str) -> None:
        """Delete a file or a directory tree, if it exists."""

    @abstractmethod
    def _write_parts(
        self, datasets: Sequence[Dataset[Any]], schema: pa.Schema
    ) -> tuple[pa.Schema, int, list[Any]]:
        """Fill the staging directory; return the stored schema, the row count and the summaries."""

    @abstractmethod
    def _open_table(self, directory: str, manifest: Manifest) -> LazyTable:
        """Return the table of the parts of `manifest`, which are in `directory`."""

    def validate_destination(self) -> None:
        self._list_replaced_parts()

    def _write_datasets(
        self, datasets: Sequence[Dataset[Any]], schema: pa.Schema
    ) -> tuple[LazyTable, list[Any]]:
        stored_schema, row_count, summaries = self._write_parts(datasets, schema)
        file_sizes = self._list_sizes(self._staging_directory)
        part_sizes = {name: size for name, size in file_sizes.items() if not is_hidden(name)}
        manifest = Manifest(stored_schema, row_count, part_sizes, b"")
        table = self._open_table(self._staging_directory, manifest)
        table.commit = partial(self._commit_parts, manifest)
        return table, summaries

    def _commit_parts(self, staged: Manifest, description: bytes) -> LazyTable:
        new_names = {
            name: f"{PART_PREFIX}{self._run_id}-{index:05}.parquet"
            for index, name in enumerate(sorted(staged.part_sizes))
        }
        part_sizes = {new_name: staged.part_sizes[name] for name, new_name in new_names.items()}
        manifest = staged._replace(part_sizes=part_sizes, description=description)
        with self.discard_on_failure():
            staged_manifest = f"{self._staging_directory}/{MANIFEST_NAME}"
            self._write_file(staged_manifest, manifest.to_json().encode() + b"\n")
            for name in [SUCCESS_MARKER, MANIFEST_DIRECTORY, *self._list_replaced_parts()]:
                self._delete_path(name)
            for name, new_name in new_names.items():
                self._move_file(f"{self._staging_directory}/{name}", new_name)
            self._create_directory(MANIFEST_DIRECTORY)
            self._move_file(staged_manifest, f"{MANIFEST_DIRECTORY}/{MANIFEST_NAME}")
        self._write_file(SUCCESS_MARKER, b"")
        # This includes the staging directories of killed drivers.
        for name in self._list_sizes(""):
            if name.startswith(STAGING_PREFIX):
                self._delete_path(name)
        return self._open_table("", manifest)

    def _list_replaced_parts(self) -> set[str]:
        """Return the parts of a previous result, or raise InputError if they must be retained."""
        names = {name for name in self._list_sizes("") if not is_hidden(name)}
        other_names = {name for name in names if not name.startswith(PART_PREFIX)}
        if other_names and (manifest_text := self._read_manifest_text()) is not None:
            other_names -= Manifest.from_json(manifest_text, self.location).part_sizes.keys()
        if names:
            self._validate_replaceable(names, other_names)
        return names

    def _discard_staged_rows(self) -> None:
        self._delete_path(self._staging_directory)
