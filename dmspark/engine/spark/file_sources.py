"""Loading listed files as DataFrames, and attributing the rows to their files."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame, SparkSession, functions
from pyspark.sql.types import StructType

from dmspark.columns.arrays import to_numpy
from dmspark.engine.files import InputFile
from dmspark.engine.spark.payloads import BatchIterator
from dmspark.errors import InputError, LimitError

#: The maximum length of a JVM array, and so of a file that is read as one binary value.
MAX_BINARY_VALUE_BYTES = (1 << 31) - 1


class HadoopFile(NamedTuple):
    """The status of a file, as Spark listed it."""

    path: str
    size: int
    modification_time: int
    #: The hash that `get_file_id` gives to the file's rows.
    file_id: int


def load_files(
    session: SparkSession,
    paths: Sequence[str],
    file_format: str,
    schema: StructType | None = None,
    **options: Any,
) -> DataFrame:
    """Load Hadoop globs recursively, without Spark's partition discovery."""
    return session.read.load(
        list(paths),
        file_format,
        schema,
        recursiveFileLookup=True,
        # A site's defaults must not turn an unreadable file into a partial result.
        ignoreCorruptFiles=False,
        ignoreMissingFiles=False,
        **options,
    )


def escape_glob(path: str) -> str:
    """Escape the characters that are special in a Hadoop glob."""
    return re.sub(r"([\\*?\[\]{}])", r"\\\1", path)


def get_metadata_field(frame: DataFrame, name: str) -> Column:
    """Return a field of the hidden `_metadata` column, even if a stored column has that name."""
    return frame.metadataColumn("_metadata")[name]


def get_file_id(frame: DataFrame) -> Column:
    """Return a hash of each row's file path, which is cheaper to transfer than the path."""
    return functions.xxhash64(get_metadata_field(frame, "file_path")).alias("file_id")


def lookup_file(files: Mapping[int, InputFile], file_id: int) -> InputFile:
    """Return the listed file that has `file_id`."""
    if file_id not in files:
        raise InputError("a file was added to the input while it was being read; run again")
    return files[file_id]


def validate_unsplit_size(files: Sequence[InputFile]) -> None:
    """Raise a LimitError if a file is too large to be read as one binary value."""
    for file in files:
        if file.size > MAX_BINARY_VALUE_BYTES:
            raise LimitError(
                f"{file.name} must be read by a single task, which on Spark is limited to 2GB; "
                "split it into several files, or run embedded"
            )


def split_runs(
    batches: BatchIterator, key_count: int
) -> Iterator[tuple[tuple[int, ...], pa.RecordBatch]]:
    """Yield `(key, rows)` for each run of rows that are equal in the first `key_count` columns."""
    for batch in filter(len, batches):
        keys = np.array([to_numpy(column) for column in batch.columns[:key_count]])
        boundaries = np.flatnonzero((keys[:, 1:] != keys[:, :-1]).any(axis=0)) + 1
        for start, end in itertools.pairwise([0, *boundaries.tolist(), len(batch)]):
            yield tuple(keys[:, start].tolist()), batch.slice(start, end - start)
