"""The protocol for listing and reading input files."""

import copy
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import IO, Any, NamedTuple, Self

import pyarrow as pa

from dmspark.engine.paths import find_common_root, is_uri, parse_partitions, redact_uri
from dmspark.engine.protocol import Dataset
from dmspark.errors import InputError
from dmspark.input_files import register_input_files
from dmspark_kernels.arrays import Indices

COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
#: The seed of Spark's `xxhash64`.
CONTENT_HASH_SEED = 42


class InputFile(NamedTuple):
    """One non-empty file of an input."""

    #: The position of the file in the listing.
    file_index: int
    #: The path or URI, without credentials or options.
    name: str
    size: int
    #: The values of the `key=value` directories above the file.
    partitions: dict[str, str | None]
    #: Whether several tasks read one byte range each.
    is_split: bool = False

    @property
    def compression(self) -> str | None:
        """The Arrow codec that the file extension implies."""
        return COMPRESSIONS.get(os.path.splitext(self.name)[1].lower())


#: Parses a decompressed stream, given its file and the number of its first line.
type StreamReader[T] = Callable[[InputFile, IO[bytes], int], Iterable[T]]
#: Rows of one Parquet file, with their zero-based row indices.
type ParquetBatch = tuple[InputFile, Indices, pa.RecordBatch]


class FileListing(ABC):
    """The distinct non-empty files of an input, sorted by path."""

    def __init__(
        self, paths: Sequence[str], base_paths: Iterable[str], sizes: Mapping[str, int]
    ) -> None:
        """Describe the files in `sizes`, which the input `paths` matched.

        Directories are Hive partitions only below the common ancestor of `base_paths`, which
        are `paths` without their glob patterns.
        """
        #: Names the input in messages.
        self.description = describe_paths(paths)
        root = find_common_root(base_paths)
        locations = {self._get_location(name): name for name, size in sizes.items() if size}
        self.files = [
            InputFile(file_index, name, sizes[name], parse_partitions(location, root))
            for file_index, (location, name) in enumerate(sorted(locations.items()))
        ]
        if not self.files:
            raise InputError(f"{self.description} contains no data")
        register_input_files(file.name for file in self.files)

    @staticmethod
    def _get_location(name: str) -> str:
        return name if is_uri(name) else os.path.abspath(name)

    def select_files(self, files: Iterable[InputFile]) -> Self:
        """Return a listing of a non-empty subset of `self.files`, with unchanged file indices."""
        subset = copy.copy(self)
        subset.files = sorted(files, key=lambda file: file.file_index)
        subset._reset_readers()
        return subset

    @abstractmethod
    def _reset_readers(self) -> None:
        """Create the state that depends on `self.files`."""

    @abstractmethod
    def read_first[T](self, file: InputFile, read: StreamReader[T], by_lines: bool) -> T | None:
        """Return the first value that `read` yields for `file`, computed on the driver."""

    @abstractmethod
    def scan_streams[T](self, read: StreamReader[T], by_lines: bool) -> Dataset[T]:
        """Apply `read` to every file or, if `by_lines` allows it, to ranges of lines."""

    @abstractmethod
    def hash_contents(self) -> dict[int, int]:
        """Return the XXH64 of the stored bytes by file index. Spark omits very large files."""

    @abstractmethod
    def read_parquet_head(self, row_count: int) -> pa.Table:
        """Read up to `row_count` leading rows, in the unified schema of all files."""

    @abstractmethod
    def estimate_parquet_rows(self) -> int:
        """Estimate the total row count of the files."""

    @abstractmethod
    def scan_parquet(self, columns: Sequence[str], batch_size: int) -> Dataset[ParquetBatch]:
        """Read `columns` of every file, in batches of about `batch_size` rows."""


def describe_paths(paths: Sequence[str]) -> str:
    """Name the input `paths` in a message."""
    if len(paths) > 2:
        return f"{redact_uri(paths[0])} and {len(paths) - 1:,} other inputs"
    return " and ".join(map(redact_uri, paths))


def create_not_found_error(path: str) -> InputError:
    """Create the error for an input path that matches nothing."""
    return InputError(f"no such file or directory: {redact_uri(path)}")


def create_modified_error(name: str) -> InputError:
    """Create the error for a file that was truncated, extended or replaced after listing."""
    return InputError(
        f"{name} changed while it was being read; run again when it is complete, or read a copy"
    )


@contextmanager
def translate_read_errors(name: str) -> Iterator[None]:
    """Raise an InputError if the file `name` is unreadable, corrupt or truncated."""
    try:
        yield
    except (OSError, pa.ArrowInvalid) as error:
        raise InputError(f"{name} cannot be read: {error}") from error


def read_stream[T](read: StreamReader[T], file: InputFile, source: Any) -> Iterator[T]:
    """Apply `read` to the decompressed content of `source`, a buffer or an open file."""
    with translate_read_errors(file.name), pa.input_stream(source, file.compression) as stream:
        yield from read(file, stream, 1)
