"""Text files that Spark splits into byte ranges, read as streams of numbered lines."""

import io
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame, functions

from dmspark.columns.arrays import combine_chunks
from dmspark.engine.files import InputFile, StreamReader
from dmspark.engine.protocol import Dataset
from dmspark.engine.spark.engine import ActionGuard, SparkEngine, get_default_parallelism
from dmspark.engine.spark.file_sources import (
    get_file_id,
    get_metadata_field,
    load_files,
    lookup_file,
    split_runs,
)
from dmspark.engine.spark.payloads import BatchIterator
from dmspark.engine.spark.session import get_setting, override_settings, translate_spark_errors
from dmspark.errors import EngineError

#: By default, Spark does not split a smaller file, whatever the parallelism.
MIN_SPLIT_FILE_BYTES = 4 << 20
HEAD_LINE_COUNT = 5000
MIN_PARTITIONS_SETTING = "spark.sql.files.minPartitionNum"
MAX_PARTITION_BYTES_SETTING = "spark.sql.files.maxPartitionBytes"

#: The number of the first line of each split, keyed by file ID and a non-zero byte offset.
type FirstLineNumbers = dict[tuple[int, int], int]


class SparkLineReader:
    """Scans text files in two passes: one counts the lines of each split, one reads them.

    Spark derives the split size from the core count when it plans a job. Both passes must see
    the same splits, so every action runs with the settings of the first pass.
    """

    def __init__(
        self,
        engine: SparkEngine,
        paths: Sequence[str],
        files: Mapping[int, InputFile],
    ) -> None:
        self._engine = engine
        self._paths = paths
        self._files = files

    @cached_property
    def _frame(self) -> DataFrame:
        return load_files(self._engine.session, self._paths, "text")

    @cached_property
    def _split_settings(self) -> dict[str, str]:
        session = self._engine.session
        if not any(map(_is_splittable, self._files.values())):
            return {}
        settings = {
            MIN_PARTITIONS_SETTING: get_setting(session, MIN_PARTITIONS_SETTING)
            or get_setting(session, "spark.sql.leafNodeDefaultParallelism")
            or str(get_default_parallelism(session)),
            MAX_PARTITION_BYTES_SETTING: get_setting(session, MAX_PARTITION_BYTES_SETTING)
            or "128MB",
        }
        with override_settings(session, settings) as is_accepted:
            if is_accepted:
                return settings
        # Serverless platforms accept only this setting. A value this low makes the other moot.
        return {MAX_PARTITION_BYTES_SETTING: str(MIN_SPLIT_FILE_BYTES)}

    @cached_property
    def _first_line_numbers(self) -> FirstLineNumbers:
        if not self._split_settings:
            return {}
        with override_settings(self._engine.session, self._split_settings):
            counts = self._frame.select(*self._get_split_key()).groupBy("file_id", "offset").count()
            rows = sorted(map(tuple, counts.collect()))
        line_numbers = {}
        for file_id, splits in itertools.groupby(rows, itemgetter(0)):
            line_number = 1
            for _, offset, line_count in splits:
                if offset:
                    line_numbers[file_id, offset] = line_number
                line_number += line_count
        return line_numbers

    def _get_split_key(self) -> list[Column]:
        offset = get_metadata_field(self._frame, "file_block_start").alias("offset")
        return [get_file_id(self._frame), offset]

    def scan_streams[T](self, read: StreamReader[T], guard: ActionGuard) -> Dataset[T]:
        """Apply `read` to the lines of each split, with `guard` around every action."""

        @contextmanager
        def guard_action() -> Iterator[None]:
            with guard(), override_settings(self._engine.session, self._split_settings):
                yield

        with translate_spark_errors():
            task = partial(_read_splits, read, self._files, self._first_line_numbers)
            lines = self._frame.select(*self._get_split_key(), _get_terminated_line())
        return self._engine.scan_frame(lines, guard_action).map_partitions(task)


def read_leading_lines(engine: SparkEngine, path: str) -> io.BytesIO:
    """Read the first HEAD_LINE_COUNT lines of a file, decompressed by Spark."""
    frame = load_files(engine.session, [path], "text").select(_get_terminated_line())
    lines = combine_chunks(frame.limit(HEAD_LINE_COUNT).toArrow()[0])
    return io.BytesIO(_view_bytes(lines) if len(lines) else b"")


def _is_splittable(file: InputFile) -> bool:
    return file.size >= MIN_SPLIT_FILE_BYTES and file.compression in (None, "bz2")


def _get_terminated_line() -> Column:
    return functions.concat(functions.col("value").cast("binary"), functions.lit(b"\n"))


def _read_splits[T](
    read: StreamReader[T],
    files: Mapping[int, InputFile],
    first_line_numbers: FirstLineNumbers,
    batches: BatchIterator,
) -> Iterator[T]:
    split_file_ids = {file_id for file_id, _ in first_line_numbers}
    for (file_id, offset), runs in itertools.groupby(split_runs(batches, 2), itemgetter(0)):
        file = lookup_file(files, file_id)._replace(is_split=file_id in split_file_ids)
        if offset and (file_id, offset) not in first_line_numbers:
            raise EngineError(
                f"the input splits of {file.name} changed between Spark jobs; run again"
            )
        stream = io.BufferedReader(ChunkedStream(_view_bytes(run[2]) for _, run in runs))
        yield from read(file, stream, first_line_numbers.get((file_id, offset), 1))


def _view_bytes(lines: pa.Array) -> memoryview:
    """Return the concatenation of binary values, without copying them."""
    lines = lines.cast(pa.large_binary())
    offsets = np.frombuffer(lines.buffers()[1], np.int64)[lines.offset :]
    return memoryview(lines.buffers()[2]).cast("B")[offsets[0] : offsets[len(lines)]]


class ChunkedStream(io.RawIOBase):
    """A readable stream over non-empty chunks of memory, which it requests on demand."""

    def __init__(self, chunks: Iterable[memoryview]) -> None:
        self._chunks = iter(chunks)
        self._remainder = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._remainder = self._remainder or next(self._chunks, self._remainder)
        size = min(len(buffer), len(self._remainder))
        buffer[:size], self._remainder = self._remainder[:size], self._remainder[size:]
        return size
