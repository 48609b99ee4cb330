"""Content hashes of input files, which identify redelivered files and cumulative exports.

A text file is hashed line by line, in the tasks that parse it. A job reads only some columns of a
Parquet file, so its bytes are hashed by a concurrent pass.
"""

import itertools
import json
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
lazy import xxhash

from dmspark.columns.arrays import view_buffer
from dmspark.engine.driver import THREAD_NAME_PREFIX
from dmspark.engine.files import InputFile
from dmspark.options import ensure_list
from dmspark.sources.tables import Table
from dmspark.sources.text.files import InputFiles, TextChunk
from dmspark_kernels.arrays import Counts
from dmspark_kernels.olap.lines import add_line_hashes

#: Exceeds the line count of every file.
UNBOUNDED_LENGTH = 1 << 62


@dataclass(frozen=True)
class FileDigest:
    """Identifies a file's content, together with the options that select its rows."""

    checksum: int
    #: The number of lines, or of bytes for Parquet.
    length: int
    #: The size in storage, which depends on the compression.
    stored_size: int = field(default=0, compare=False)


class HashedFile(NamedTuple):
    """An input file with its digest."""

    file: InputFile
    digest: FileDigest
    #: Whether the content is that of a loaded file followed by more lines.
    extends_loaded_file: bool = False


class LineSpan(NamedTuple):
    """The hashes of the lines of one chunk."""

    last_line: int
    #: The entries of `add_line_hashes` that the lines fall into, and the index of the first.
    sums: list[int]
    first_index: int


#: By file index and first line.
type LineSpans = Mapping[tuple[int, int], LineSpan]


class LineHasher:
    """Records the spans of the chunks that a scan reads. A Spark task has its own copy."""

    def __init__(self, prefix_lengths: Counts) -> None:
        self._prefix_lengths = prefix_lengths
        self.spans: dict[tuple[int, int], LineSpan] = {}

    def record_chunk(self, chunk: TextChunk) -> None:
        """Hash a chunk. This is thread-safe, and idempotent if a scan is repeated."""
        self.spans.update([_hash_chunk(self._prefix_lengths, chunk)])


class FileHasher:
    """Computes the digests of a table's files, and compares their prefixes with `loaded`."""

    def __init__(self, table: Table, loaded: Collection[FileDigest] = ()) -> None:
        self._files = table.files
        self._loaded = frozenset(loaded)
        self._row_selection = [
            table.options.sheet,
            sorted(map(str, ensure_list(table.options.where))),
        ]
        lengths = sorted({digest.length for digest in loaded} | {UNBOUNDED_LENGTH})
        self._prefix_lengths = np.array(lengths, np.int64)

    def find_probable_repeats(self) -> list[HashedFile]:
        """Hash the files that have the size of a loaded file, and return those that are loaded."""
        if self._files is None:
            return []
        sizes = {digest.stored_size for digest in self._loaded}
        files = [file for file in self._files.listing.files if file.size in sizes]
        return [hashed for hashed in self._hash_files(files) if hashed.digest in self._loaded]

    def start_hashing(self) -> tuple[LineHasher, Callable[[LineSpans], list[HashedFile]]]:
        """Return the observer for a scan, and a function from its spans to all hashed files."""
        line_hasher = LineHasher(self._prefix_lengths)
        if self._files is None:
            return line_hasher, lambda _: []
        if self._files.format != "parquet":
            return line_hasher, partial(self._complete_spans, self._files)
        pool = ThreadPoolExecutor(1, THREAD_NAME_PREFIX)
        future = pool.submit(self._hash_files, self._files.listing.files)
        pool.shutdown(wait=False)
        return line_hasher, lambda _: future.result()

    def _complete_spans(self, files: InputFiles, spans: LineSpans) -> list[HashedFile]:
        """Combine `spans`. A format that is not parsed in chunks has none, and is read again."""
        return self._combine_spans(files, spans) if spans else self._hash_files(files.listing.files)

    def _hash_files(self, selected: Sequence[InputFile]) -> list[HashedFile]:
        if (files := self._files) is None or not selected:
            return []
        if len(selected) < len(files.listing.files):
            files = files.select_files(selected)
        if files.format == "parquet":
            hashes = files.listing.hash_contents()
            return [
                HashedFile(file, self._create_digest(file, hashes[file.file_index], file.size))
                for file in selected
                if file.file_index in hashes
            ]
        spans = files.scan_chunks().map_batches(partial(_hash_chunk, self._prefix_lengths))
        return self._combine_spans(files, dict(spans.collect()))

    def _combine_spans(self, files: InputFiles, spans: LineSpans) -> list[HashedFile]:
        files_by_index = {file.file_index: file for file in files.listing.files}
        return [
            self._combine_file_spans(files_by_index[file_index], [spans[key] for key in keys])
            for file_index, keys in itertools.groupby(sorted(spans), lambda key: key[0])
        ]

    def _combine_file_spans(self, file: InputFile, spans: Sequence[LineSpan]) -> HashedFile:
        sums = np.zeros(spans[-1].first_index + len(spans[-1].sums), np.uint64)
        for span in spans:
            sums[span.first_index :][: len(span.sums)] += np.array(span.sums, np.uint64)
        *prefix_sums, total = np.cumsum(sums).tolist()
        seed = self._compute_seed(file)
        is_extension = any(
            FileDigest(seed ^ prefix_sum, length) in self._loaded
            for prefix_sum, length in zip(prefix_sums, self._prefix_lengths.tolist(), strict=False)
        )
        return HashedFile(file, self._create_digest(file, total, spans[-1].last_line), is_extension)

    def _create_digest(self, file: InputFile, content_hash: int, length: int) -> FileDigest:
        return FileDigest(self._compute_seed(file) ^ content_hash, length, file.size)

    def _compute_seed(self, file: InputFile) -> int:
        """Hash what makes equal content different facts: the partition, sheet and `where`."""
        context = json.dumps([self._row_selection, file.partitions], sort_keys=True)
        return xxhash.xxh64_intdigest(context.encode())


def select_digests(hashed_files: Sequence[HashedFile], indices: frozenset[int]) -> list[FileDigest]:
    """Return the digests of the files that contributed rows.

    A file that has only a header is a prefix of every later file, so it must not be recorded.
    """
    return [hashed.digest for hashed in hashed_files if hashed.file.file_index in indices]


def _hash_chunk(prefix_lengths: Counts, chunk: TextChunk) -> tuple[tuple[int, int], LineSpan]:
    text = view_buffer(pa.py_buffer(chunk.data), np.uint8)
    sums = np.zeros(len(prefix_lengths), np.uint64)
    last_line = add_line_hashes(text, chunk.line - 1, prefix_lengths, sums)
    first_index, last_index = prefix_lengths.searchsorted([chunk.line, last_line]).tolist()
    span = LineSpan(last_line, sums[first_index : last_index + 1].tolist(), first_index)
    return (chunk.file.file_index, chunk.line), span
