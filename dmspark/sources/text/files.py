"""The files of an input: their format, and their content as chunks of lines or as streams."""

import copy
import io
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import IO, Any, NamedTuple, Protocol, Self

import numpy as np

from dmspark.columns.strings import normalize_unicode
from dmspark.engine import Dataset, Engine, list_files
from dmspark.engine.files import COMPRESSIONS, InputFile
from dmspark.engine.paths import split_uri_query
from dmspark.errors import InputError, LimitError
from dmspark.sources.options import ReadOptions
from dmspark.sources.rows import LINE_BITS, RowOrigin, get_batch_value_count
from dmspark_kernels.arrays import Indices

FORMAT_BY_EXTENSION = {
    **dict.fromkeys(["csv", "tsv", "tab", "psv"], "csv"),
    **dict.fromkeys(["parquet", "pq", "parq"], "parquet"),
    **dict.fromkeys(["jsonl", "ndjson"], "jsonl"),
    **dict.fromkeys(["xlsx", "xlsm", "xls"], "xlsx"),
    **{name: name for name in ["json", "arff", "xml", "xes"]},
}
TABLE_FORMATS = ("csv", "parquet", "jsonl", "json", "arff", "xlsx")
#: Formats in which a delimiter does not separate the fields of one record.
DOCUMENT_FORMATS = ("json", "jsonl", "xml", "xes")
#: In order of preference: a comma is the most likely to be part of a value.
DELIMITERS = "\t;|,"
HEAD_BYTES = 1 << 18
#: A quote that is not closed within this many bytes is an error.
MAX_QUOTED_FIELD_BYTES = 1 << 24
#: In characters. The fields of a chunk have 32-bit offsets.
MAX_LINE_LENGTH = 1 << 27
MAX_LINE_FIELDS = 1 << 22
#: The assumed size of decompressed data, as a multiple of the file size.
COMPRESSION_RATIO = 8


class InputPaths(tuple[str, ...]):
    """Several paths, globs or URIs as one input. A plain list of strings is a list of records."""


class TextChunk(NamedTuple):
    """Complete lines, starting at line number `line`: UTF-8 in NFC, each ending in a line feed."""

    data: bytes
    file: InputFile
    line: int
    #: Whether the chunk ends its file, or its split of the file.
    is_last: bool = True

    def format_location(self, line: int) -> str:
        return f"{self.file.name}, line {line}"

    def get_positions(self, lines: Indices) -> Indices:
        return lines + (self.file.file_index << LINE_BITS)


class RowSplitter(Protocol):
    """Finds row boundaries in text whose rows may span lines, as a `Dialect` does."""

    def find_complete_rows_end(self, data: bytes) -> int: ...


#: Yields the chunks of a stream, given its file and the number of its first line.
type ChunkReader = Callable[[InputFile, IO[bytes], int], Iterator[TextChunk]]
#: Transforms the chunks of one file, or of one split of it.
type ChunkTransform = Callable[[Iterator[TextChunk]], Iterable[Any]]


class InputFiles:
    """The files of one input, which all have the same format."""

    #: Called by the tasks of `scan_chunks`, in parallel, with each chunk that they parse.
    observe_chunk: Callable[[TextChunk], None] | None = None

    def __init__(self, engine: Engine, paths: str | Sequence[str], options: ReadOptions) -> None:
        self.engine = engine
        self.delimiter = options.delimiter
        self.listing = list_files(engine, paths)
        self.path = self.listing.description
        files = self.listing.files
        names = {file.file_index: file.name for file in files}
        self.origin = RowOrigin(names, "line", len(files) > 1)
        self._encoding = options.encoding or "utf-8"
        # Spark can split a file at its line feeds only if they are single bytes.
        self._is_splittable = "\n".encode(self._encoding) == b"\n"
        formats = {options.format or detect_format(file.name): file for file in reversed(files)}
        if len(formats) > 1:
            first_name, second_name, *_ = (file.name for file in formats.values())
            raise InputError(
                f"{self.path} has files of different formats, such as {first_name} and "
                f"{second_name}; select one format with a glob such as *.csv, or set format"
            )
        (format_name,) = formats
        self.format = FORMAT_BY_EXTENSION.get(format_name, format_name)

    def select_files(self, files: Sequence[InputFile]) -> Self:
        """Return the input restricted to `files`, a non-empty subset of `listing.files`."""
        subset = copy.copy(self)
        subset.listing = self.listing.select_files(files)
        vars(subset).pop("head", None)
        return subset

    @cached_property
    def head(self) -> TextChunk:
        """The first lines of the first file that is not blank."""
        read_chunks = self.create_chunk_reader(size=HEAD_BYTES)
        for file in self.listing.files:
            chunk = self.listing.read_first(file, read_chunks, self._is_splittable)
            if chunk and not chunk.data.isspace():
                return chunk
        raise InputError(f"{self.path} contains no data")

    def get_head_rows(self, dialect: RowSplitter) -> TextChunk:
        """Return the head without a last row that may continue beyond it."""
        data = self.head.data
        if len(data) < HEAD_BYTES // 2:
            return self.head
        return self.head._replace(data=data[: dialect.find_complete_rows_end(data)] or data)

    def create_chunk_reader(self, dialect: RowSplitter | None = None, size: int = 0) -> ChunkReader:
        """Return a reader of chunks of about `size` characters. The default suits the engine."""
        size = size or 4 * get_batch_value_count(self.engine)
        delimiters = "" if self.format in DOCUMENT_FORMATS else self.delimiter or DELIMITERS
        return partial(_read_chunks, self._encoding, size, dialect, delimiters.strip(" "))

    def scan_chunks(
        self, dialect: RowSplitter | None = None, transform: ChunkTransform = iter
    ) -> Dataset[Any]:
        """Return every line, in chunks that do not end inside the dialect's quotes.

        `transform` gets a file's chunks in order and serially, so it should do little work.
        """
        read_chunks, observe_chunk = self.create_chunk_reader(dialect), self.observe_chunk
        if observe_chunk:
            transform = partial(_pair_with_source_chunks, transform)

        def read_stream(file: InputFile, stream: IO[bytes], line: int) -> Iterable[Any]:
            return transform(read_chunks(file, stream, line))

        values = self.listing.scan_streams(read_stream, self._is_splittable)
        if observe_chunk:
            return values.map_batches(partial(_observe_source_chunks, observe_chunk))
        return values

    def scan_streams[T](self, read: Callable[[InputFile, IO[bytes]], Iterable[T]]) -> Dataset[T]:
        """Return what `read` yields for each file, which is never split."""
        return self.listing.scan_streams(lambda file, stream, _: read(file, stream), False)

    def estimate_bytes(self) -> int:
        return sum(
            file.size * (COMPRESSION_RATIO if file.compression else 1)
            for file in self.listing.files
        )

    def estimate_lines(self) -> int:
        return self.estimate_bytes() * self.head.data.count(b"\n") // len(self.head.data)


def get_input_paths(data: Any) -> list[str]:
    """Return the paths, globs or URIs that `data` names, or an empty list for any other input."""
    if isinstance(data, InputFiles):
        return [data.path]
    if isinstance(data, str | os.PathLike):
        return [] if str(data).startswith("table:") else [os.fspath(data)]
    if isinstance(data, InputPaths):
        return list(data)
    if isinstance(data, list | tuple) and data and isinstance(data[0], os.PathLike):
        if not all(isinstance(path, str | os.PathLike) for path in data):
            raise InputError("a list that starts with a path must contain only paths")
        return list(map(os.fspath, data))
    return []


def is_file_input(data: Any) -> bool:
    return bool(get_input_paths(data))


def resolve_input_files(engine: Engine, data: Any, options: ReadOptions) -> InputFiles | None:
    """Return the files that `data` names, or None if it is not a path or a list of paths."""
    if isinstance(data, InputFiles):
        return data
    paths = get_input_paths(data)
    return InputFiles(engine, paths[0] if len(paths) == 1 else paths, options) if paths else None


def get_extension(path: str) -> str:
    """Return the lowercase extension with its dot, ignoring that of the compression."""
    stem, extension = os.path.splitext(split_uri_query(path)[0].lower())
    return os.path.splitext(stem)[1] if extension in COMPRESSIONS else extension


def detect_format(path: str) -> str:
    return FORMAT_BY_EXTENSION.get(get_extension(path)[1:], "text")


def count_lines(data: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))


def _pair_with_source_chunks(
    transform: ChunkTransform, chunks: Iterator[TextChunk]
) -> Iterator[tuple[Any, list[TextChunk]]]:
    """Pair each value of `transform` with the chunks that it consumed since the previous one."""
    consumed: list[TextChunk] = []

    def record_chunk(chunk: TextChunk) -> TextChunk:
        consumed.append(chunk)
        return chunk

    for value in transform(map(record_chunk, chunks)):
        yield value, consumed.copy()
        consumed.clear()


def _observe_source_chunks(
    observe_chunk: Callable[[TextChunk], None], pair: tuple[Any, list[TextChunk]]
) -> Any:
    value, chunks = pair
    for chunk in chunks:
        observe_chunk(chunk)
    return value


def _read_line_remainder(reader: IO[str], delimiters: str) -> str:
    """Read to the end of the line in steps, so that a line over a limit is never held in full."""
    segments: list[str] = []
    length, counts = 0, np.zeros(len(delimiters), np.int64)
    while segment := reader.readline(MAX_LINE_FIELDS):
        segments.append(segment)
        length += len(segment)
        counts += np.array([segment.count(delimiter) for delimiter in delimiters], np.int64)
        if length >= MAX_LINE_LENGTH:
            raise LimitError(f"has more than {MAX_LINE_LENGTH:,} characters")
        if counts.max(initial=0) >= MAX_LINE_FIELDS:
            raise LimitError(f"has more than {MAX_LINE_FIELDS:,} fields")
        if segment.endswith("\n"):
            break
    return "".join(segments)


def _read_chunks(
    encoding: str,
    size: int,
    dialect: RowSplitter | None,
    delimiters: str,
    file: InputFile,
    stream: IO[bytes],
    line: int,
) -> Iterator[TextChunk]:
    problem = f"is not {encoding} text; set encoding, such as cp1252 or utf-16"
    # Undecodable bytes become surrogates, which then fail to encode at a known offset.
    reader = io.TextIOWrapper(stream, encoding, "surrogateescape")
    text, incomplete_row = "", b""

    def format_location(preceding_text: str) -> str:
        line_number = line + incomplete_row.count(b"\n") + preceding_text.count("\n")
        return f"{file.name}, line {line_number}"

    try:
        while text := reader.read(size):
            has_more = len(text) == size
            try:
                text += _read_line_remainder(reader, delimiters) if has_more else ""
            except LimitError as error:
                raise LimitError(f"{format_location(text)} {error}") from None
            text = normalize_unicode(text.removeprefix("\ufeff"))
            if line == 1 and "\0" in text[:4]:
                raise InputError(f"{file.name} {problem}, or set format")
            if not has_more:
                text = text.removesuffix("\x1a")  # The end-of-file mark of DOS.
            data = incomplete_row + (text if text.endswith("\n") else text + "\n").encode()
            end = len(data)
            if dialect and has_more and len(incomplete_row) < MAX_QUOTED_FIELD_BYTES:
                end = dialect.find_complete_rows_end(data)
            data, incomplete_row = data[:end], data[end:]
            if data:
                yield TextChunk(data, file, line, not has_more)
                line += count_lines(data) if has_more or incomplete_row else 0
    except UnicodeEncodeError as error:
        raise InputError(f"{format_location(text[: error.start])} {problem}") from None
    except UnicodeError:
        raise InputError(f"{file.name} {problem}") from None
    if incomplete_row:
        yield TextChunk(incomplete_row, file, line)
