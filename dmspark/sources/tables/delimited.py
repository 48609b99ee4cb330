"""CSV and its variants: a header, possibly below a title, and rows of text."""

from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache, partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dmspark.columns.strings import to_string_array, view_string_buffers
from dmspark.engine import Dataset
from dmspark.errors import InputError
from dmspark.sources.options import ReadOptions
from dmspark.sources.rows import RowBatch, RowOrigin
from dmspark.sources.tables.column_names import ColumnIndex
from dmspark.sources.tables.headers import TableHeader, read_header
from dmspark.sources.tables.summary_rows import TableChunk, drop_summary_rows
from dmspark.sources.tables.table import FileTable, build_file_batch
from dmspark.sources.text.files import InputFiles, TextChunk
from dmspark.sources.text.layout import detect_dialect, get_row_width
from dmspark.sources.text.tokenizer import Dialect, split_chunk
from dmspark_kernels.arrays import Bytes, Offsets
from dmspark_kernels.text.fields import FieldSpans
from dmspark_kernels.text.row_classes import HEADER, TOO_WIDE, classify_rows

UNITS_REASON = "rows of units below the header"


class ParsedChunk(NamedTuple):
    """The data rows of a chunk, split into fields."""

    chunk: TextChunk
    rows: TableChunk
    column_index: ColumnIndex
    dropped: dict[str, int]

    def build_batch(self, origin: RowOrigin, stored: list[str], columns: list[str]) -> RowBatch:
        arrays = {
            name: self.rows.encode_column(self.column_index.find_index(name)).to_arrow()
            for name in stored
        }
        positions = self.chunk.get_positions(self.rows.fields.lines[self.rows.row_indices])
        batch = build_file_batch(self.chunk.file, origin, positions, arrays, columns)
        return batch._replace(dropped=self.dropped)


class DelimitedTable(FileTable):
    is_text = True

    def __init__(self, files: InputFiles, options: ReadOptions, expect: Sequence[str]) -> None:
        self.dialect = detect_dialect(files)
        self._head = files.get_head_rows(self.dialect)
        keys = {key for file in files.listing.files for key in file.partitions}
        expect = [name for name in expect if name not in keys]
        self.header = read_header(self._head, self.dialect, options.header, expect)
        self.hints_decimal_comma = self.dialect.delimiter == ";"
        names = [name for name in self.header.names if name]
        super().__init__(files, options, names, files.origin.unit)

    @cached_property
    def _parsed_head(self) -> ParsedChunk:
        return parse_chunk(self.dialect, self.header, self._head)

    def _get_stored_type(self, column: str) -> pa.DataType:
        return pa.string()

    def _read_head(self, columns: list[str]) -> RowBatch:
        return self._parsed_head.build_batch(self.origin, self._select_stored(columns), columns)

    def _is_head_complete(self, head: RowBatch) -> bool:
        first_file, *other_files = self.files.listing.files
        is_plain_file = not other_files and not first_file.compression
        return is_plain_file and self._head.is_last and len(self._head.data) >= first_file.size

    def _scan_stored(self, columns: list[str]) -> Dataset[RowBatch]:
        dialect, stored = self.dialect, self._select_stored(columns)
        origin = self.origin._replace(files={})
        chunks = self.files.scan_chunks(dialect, partial(_attach_headers, dialect, self.header))
        return chunks.map_batches(
            lambda pair: parse_chunk(dialect, *pair).build_batch(origin, stored, columns)
        )

    def estimate_rows(self) -> int:
        return self.files.estimate_lines()


def _attach_headers(
    dialect: Dialect, first_header: TableHeader, chunks: Iterator[TextChunk]
) -> Iterator[tuple[TableHeader, TextChunk]]:
    """Pair each chunk with its file's header. The order of columns may differ between files."""
    header = None
    header_line = dialect.delimiter.join(first_header.names).encode() + b"\n"
    for chunk in chunks:
        if header is None and chunk.line > 1:
            header = first_header._replace(line=0)
        elif header is None and not first_header.is_written:
            header = first_header
        elif header is None and chunk.data.startswith(header_line):
            header = first_header._replace(line=1)
        elif header is None:
            header = read_header(
                chunk, dialect, True, [name for name in first_header.names if name]
            )
            if chunk.file.is_split and header.names != first_header.names:
                raise InputError(
                    f"the header of {chunk.file.name} differs from that of the first file; Spark "
                    "splits a file of this size, which requires the same columns in every file"
                )
        if header.names:
            yield header, chunk


def parse_chunk(dialect: Dialect, header: TableHeader, chunk: TextChunk) -> ParsedChunk:
    """Split a chunk into data rows. A short row has nulls; a value past the header is an error."""
    text, fields = split_chunk(chunk, dialect)
    width = len(header.names)
    # Concatenated exports repeat their header.
    row_classes = _classify_rows(text, fields, header.names if header.is_written else (), width)
    is_data, dropped = (row_classes != HEADER) & (fields.lines > header.line), {}
    if header.units:
        is_units = is_data & (_classify_rows(text, fields, header.units, width) == HEADER)
        is_data, dropped = is_data & ~is_units, {UNITS_REASON: int(is_units.sum())}
    row_indices = np.flatnonzero(is_data)
    rows = TableChunk(text, fields, row_indices, row_classes[row_indices], width)
    for row in row_indices[rows.row_classes == TOO_WIDE][:1]:
        raise InputError(
            f"{chunk.format_location(fields.lines[row])} has "
            f"{fields.offsets[row + 1] - fields.offsets[row]} fields, and the header has {width}; "
            f"name every column, quote values that contain {dialect.delimiter!r}, or set delimiter"
        )
    rows, summary_counts = drop_summary_rows(rows, chunk)
    dropped = {reason: count for reason, count in (dropped | summary_counts).items() if count}
    return ParsedChunk(chunk, rows, ColumnIndex(header.names, chunk.file.name), dropped)


def _classify_rows(text: Bytes, fields: FieldSpans, names: Sequence[str], width: int) -> Bytes:
    row_classes = np.empty(len(fields.lines), np.uint8)
    classify_rows(text, fields, *_encode_names(tuple(names)), width, row_classes)
    return row_classes


@lru_cache(maxsize=4)
def _encode_names(names: tuple[str, ...]) -> tuple[Bytes, Offsets]:
    """Return the names as bytes and offsets. A single name is omitted, since it may be a value."""
    name_count = get_row_width(names)
    name_bytes, offsets = view_string_buffers(
        to_string_array(names[: name_count * (name_count > 1)])
    )
    return name_bytes, offsets.astype(np.int64)
