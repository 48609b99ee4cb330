"""Input files on the local disk and on the other file systems that Arrow supports."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import pyarrow as pa
from pyarrow import fs
lazy import xxhash

from dmspark.engine.driver import map_on_driver
from dmspark.engine.embedded.engine import EmbeddedEngine
from dmspark.engine.embedded.parquet import ArrowParquetReader
from dmspark.engine.embedded.walking import expand_path, open_filesystem
from dmspark.engine.files import (
    CONTENT_HASH_SEED,
    FileListing,
    InputFile,
    ParquetBatch,
    StreamReader,
    create_modified_error,
    create_not_found_error,
    read_stream,
    translate_read_errors,
)
from dmspark.engine.paths import is_uri, redact_uri
from dmspark.engine.protocol import Dataset
from dmspark.errors import InputError

#: Small enough for a block to stay in the CPU cache between reading and hashing.
HASH_BLOCK_BYTES = 1 << 18
#: Each read from an object store is a request.
REMOTE_HASH_BLOCK_BYTES = 1 << 24


class ArrowFileListing(FileListing):
    """The files of an input, read by the threads of the embedded engine."""

    def __init__(self, engine: EmbeddedEngine, paths: Sequence[str]) -> None:
        self._engine = engine
        self._entries: dict[str, tuple[fs.FileSystem, fs.FileInfo]] = {}
        base_paths = [self._add_input(path) for path in paths]
        sizes = {name: info.size for name, (_, info) in self._entries.items()}
        super().__init__(paths, base_paths, sizes)
        self._reset_readers()

    def _add_input(self, path: str) -> str:
        """Record the files that `path` matches, and return its absolute literal prefix."""
        try:
            filesystem, inner_path = open_filesystem(path)
            base_path, files = expand_path(filesystem, inner_path)
        except (OSError, pa.ArrowException) as error:
            cause = str(error).replace(path, redact_uri(path))
            raise InputError(f"{redact_uri(path)} cannot be read: {cause}") from None
        if files is None:
            raise create_not_found_error(path)
        is_remote = is_uri(path) and not isinstance(filesystem, fs.LocalFileSystem)
        scheme = path.partition(":")[0] + "://" if is_remote else ""
        for info in files:
            self._entries[scheme + info.path.removeprefix("./")] = filesystem, info
        return self._get_location(scheme + base_path)

    def _reset_readers(self) -> None:
        self._parquet = ArrowParquetReader(self._engine, self.files, self._open_file)

    @contextmanager
    def _open_file(self, file: InputFile) -> Iterator[pa.NativeFile]:
        """Open `file`, and raise an InputError if it changes before the block ends."""
        filesystem, info = self._entries[file.name]
        with translate_read_errors(file.name), filesystem.open_input_file(info.path) as source:
            if source.size() != file.size:
                raise create_modified_error(file.name)
            try:
                yield source
            except InputError, OSError, pa.ArrowInvalid:
                # A truncated file may first show as a syntax error in its last record.
                _validate_unchanged(filesystem, info, file.name)
                raise
            _validate_unchanged(filesystem, info, file.name)

    def _read_file[T](self, file: InputFile, read: StreamReader[T]) -> Iterator[T]:
        with self._open_file(file) as source:
            yield from read_stream(read, file, source)

    def read_first[T](self, file: InputFile, read: StreamReader[T], by_lines: bool) -> T | None:
        return next(self._read_file(file, read), None)

    def scan_streams[T](self, read: StreamReader[T], by_lines: bool) -> Dataset[T]:
        splits = [partial(self._read_file, file, read) for file in self.files]
        return self._engine.scan_splits(splits)

    def hash_contents(self) -> dict[int, int]:
        return dict(map_on_driver(self._hash_content, self.files, self._engine.workers))

    def _hash_content(self, file: InputFile) -> tuple[int, int]:
        hasher = xxhash.xxh64(seed=CONTENT_HASH_SEED)
        block_bytes = REMOTE_HASH_BLOCK_BYTES if is_uri(file.name) else HASH_BLOCK_BYTES
        block = memoryview(bytearray(min(block_bytes, file.size)))
        with self._open_file(file) as source:
            while size := source.readinto(block):
                hasher.update(block[:size])
        return file.file_index, hasher.intdigest()

    def read_parquet_head(self, row_count: int) -> pa.Table:
        return self._parquet.read_head(row_count)

    def estimate_parquet_rows(self) -> int:
        return self._parquet.estimate_rows()

    def scan_parquet(self, columns: Sequence[str], batch_size: int) -> Dataset[ParquetBatch]:
        return self._parquet.scan_columns(columns, batch_size)


def _validate_unchanged(filesystem: fs.FileSystem, listed: fs.FileInfo, name: str) -> None:
    current = filesystem.get_file_info(listed.path)
    # Object stores report times with different precisions in listings and in single lookups.
    is_local = isinstance(filesystem, fs.LocalFileSystem)
    if current.size != listed.size or (is_local and current.mtime_ns != listed.mtime_ns):
        raise create_modified_error(name)
