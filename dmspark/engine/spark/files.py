"""Input files that Spark lists and reads through its Hadoop file systems."""

import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import cache, partial

import pyarrow as pa
from pyspark.sql import functions

from dmspark.engine.files import (
    FileListing,
    InputFile,
    ParquetBatch,
    StreamReader,
    create_modified_error,
    read_stream,
)
from dmspark.engine.protocol import Dataset, Engine
from dmspark.engine.spark.engine import ActionGuard, SparkEngine
from dmspark.engine.spark.file_sources import (
    escape_glob,
    get_file_id,
    load_files,
    lookup_file,
    split_runs,
    validate_unsplit_size,
)
from dmspark.engine.spark.lines import ChunkedStream, SparkLineReader, read_leading_lines
from dmspark.engine.spark.parquet import SparkParquetReader
from dmspark.engine.spark.payloads import BatchIterator
from dmspark.engine.spark.session import is_classic_session, translate_spark_errors
from dmspark.engine.spark.walking import expand_paths, list_hadoop_files

#: Up to this total size, files are read as binary values, which avoids Spark's per-line cost.
MAX_UNSPLIT_INPUT_BYTES = 32 << 20
#: The size of the first byte range that the driver fetches to sample a file.
FIRST_RANGE_BYTES = 1 << 20
RANGE_GROWTH_FACTOR = 8
#: An executor holds a whole file in memory to hash it.
MAX_HASHED_FILE_BYTES = 256 << 20


class SparkFileListing(FileListing):
    """The files of an input, read by Spark's executors."""

    def __init__(self, engine: Engine, paths: Sequence[str]) -> None:
        assert isinstance(engine, SparkEngine)
        self._engine = engine
        with translate_spark_errors():
            files, base_paths, self._load_paths, frame = expand_paths(engine.session, paths)
        # A classic DataFrame retains its listing, so reading it reveals any change to a file.
        self._listed_frame = frame if is_classic_session(engine.session) else None
        self._statuses = {file.path.removeprefix("file:"): file for file in files}
        sizes = {name: file.size for name, file in self._statuses.items()}
        super().__init__(paths, base_paths, sizes)
        self._listed_count = len(self.files)
        self._reset_readers()

    def _reset_readers(self) -> None:
        self._files_by_id = {self._statuses[file.name].file_id: file for file in self.files}
        file_paths = {file.name: self._get_load_path(file) for file in self.files}
        if len(self.files) < self._listed_count:
            self._load_paths, self._listed_frame = list(file_paths.values()), None
        self._lines = SparkLineReader(self._engine, self._load_paths, self._files_by_id)
        self._parquet = SparkParquetReader(
            self._engine, self._load_paths, self._files_by_id, file_paths, self.description
        )

    def _get_load_path(self, file: InputFile) -> str:
        return escape_glob(self._statuses[file.name].path)

    def _create_change_guard(self) -> ActionGuard:
        """Create a guard that lists the files again after the first action, which reads them.

        Spark skips a file that has become empty or missing, and Hadoop's line reader takes the
        end of a truncated file for the end of its split.
        """
        validate_once = cache(self._validate_unchanged)

        @contextmanager
        def guard_action() -> Iterator[None]:
            yield
            validate_once()

        return guard_action

    def _validate_unchanged(self) -> None:
        frame = load_files(self._engine.session, self._load_paths, "binaryFile")
        current_statuses = set(list_hadoop_files(frame))
        for file in self.files:
            if self._statuses[file.name] not in current_statuses:
                raise create_modified_error(file.name)

    def read_first[T](self, file: InputFile, read: StreamReader[T], by_lines: bool) -> T | None:
        with translate_spark_errors():
            if by_lines and _prefers_lines([file]):
                lines = read_leading_lines(self._engine, self._get_load_path(file))
                return next(iter(read(file, lines, 1)), None)
            validate_unsplit_size([file])
            stream = io.BufferedReader(ChunkedStream(self._fetch_ranges(file)))
            values = read_stream(read, file, stream) if file.compression else read(file, stream, 1)
            return next(iter(values), None)

    def _fetch_ranges(self, file: InputFile) -> Iterator[memoryview]:
        """Yield growing byte ranges of `file`, so that a sample collects only its prefix."""
        frame = load_files(self._engine.session, [self._get_load_path(file)], "binaryFile")
        offset, size = 0, FIRST_RANGE_BYTES
        while offset < file.size:
            size = min(size, file.size - offset)
            ranges = frame.select(functions.substring("content", offset + 1, size)).toArrow()[0]
            if not len(ranges) or (content := ranges[0].as_buffer()).size < size:
                raise create_modified_error(file.name)
            yield memoryview(content).cast("B")
            offset, size = offset + size, size * RANGE_GROWTH_FACTOR

    def scan_streams[T](self, read: StreamReader[T], by_lines: bool) -> Dataset[T]:
        if by_lines and _prefers_lines(self.files):
            return self._lines.scan_streams(read, self._create_change_guard())
        validate_unsplit_size(self.files)
        frame = self._listed_frame
        guard = self._create_change_guard() if frame is None else nullcontext
        with translate_spark_errors():
            if frame is None:
                frame = load_files(self._engine.session, self._load_paths, "binaryFile")
            contents = frame.select(get_file_id(frame), "content")
        task = partial(_read_contents, read, self._files_by_id)
        return self._engine.scan_frame(contents, guard).map_partitions(task)

    def hash_contents(self) -> dict[int, int]:
        if all(file.size > MAX_HASHED_FILE_BYTES for file in self.files):
            return {}
        with translate_spark_errors():
            if (frame := self._listed_frame) is None:
                frame = load_files(self._engine.session, self._load_paths, "binaryFile")
            hashes = frame.select(get_file_id(frame), "length", functions.xxhash64("content"))
            rows = hashes.where(f"length between 1 and {MAX_HASHED_FILE_BYTES}").collect()
        return {
            lookup_file(self._files_by_id, file_id).file_index: signed_hash % 2**64
            for file_id, _, signed_hash in rows
        }

    def read_parquet_head(self, row_count: int) -> pa.Table:
        return self._parquet.read_head(row_count)

    def estimate_parquet_rows(self) -> int:
        return self._parquet.count_rows()

    def scan_parquet(self, columns: Sequence[str], batch_size: int) -> Dataset[ParquetBatch]:
        return self._parquet.scan_columns(columns)


def _prefers_lines(files: Sequence[InputFile]) -> bool:
    """Return whether Spark should decompress `files` and split them into lines."""
    # Spark selects a codec only by a lower-case extension.
    has_codecs = all(
        not file.compression or file.name.endswith((".gz", ".bz2", ".zst")) for file in files
    )
    return has_codecs and sum(file.size for file in files) > MAX_UNSPLIT_INPUT_BYTES


def _read_contents[T](
    read: StreamReader[T], files: Mapping[int, InputFile], batches: BatchIterator
) -> Iterator[T]:
    for (file_id,), rows in split_runs(batches, 1):
        content = rows[1][0].as_buffer()
        if content.size or file_id in files:
            file = lookup_file(files, file_id)
            if content.size != file.size:
                raise create_modified_error(file.name)
            yield from read_stream(read, file, content)
