"""Weka's ARFF, dense and sparse. A ? is null, and a numeric attribute is read as text."""

import io
import re
from collections.abc import Iterator
from functools import cached_property, partial
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmspark.columns.arrays import to_numpy
from dmspark.columns.dictionary import DictionaryColumn, deduplicate_dictionary
from dmspark.columns.labels import nullify_missing
from dmspark.columns.strings import to_string_array, trim_to_null
from dmspark.engine import Dataset
from dmspark.engine.files import InputFile
from dmspark.errors import InputError
from dmspark.sources.options import ReadOptions
from dmspark.sources.rows import RowBatch, RowOrigin
from dmspark.sources.tables.column_names import ColumnIndex
from dmspark.sources.tables.table import FileTable, build_file_batch
from dmspark.sources.text.files import ChunkReader, InputFiles, TextChunk
from dmspark.sources.text.tokenizer import Dialect, tokenize_chunk
from dmspark_kernels.arrays import Codes, Indices

DIALECT = Dialect(",", quote="'", comments="%", escape="\\")
QUOTED = r"""'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+\""""
ATTRIBUTE = re.compile(rf"\s*@attribute\s+({QUOTED}|[^\s{{]+)\s*(.*)", re.IGNORECASE)
DATA_LINE = re.compile(rb"^[ \t]*@data\b.*\n", re.IGNORECASE | re.MULTILINE)
#: What the tokenizer cannot read: a quoted value, a trailing comment, or a tab between values.
IRREGULAR_SYNTAX = re.compile(
    rf"({QUOTED})|(?<![^\s,'\"}}])%.*|(?<=[^\s,{{])( *\t[ \t]*+)(?=[^\s,%}}])".encode()
)


class ArffHeader(NamedTuple):
    """The attributes' names, and the value that each has when a sparse row omits it."""

    names: list[str]
    defaults: list[str]


class ArffRows(NamedTuple):
    """A parsed chunk. `codes` has the shape (attributes, rows) and indexes `values`."""

    chunk: TextChunk
    column_index: ColumnIndex
    values: pa.Array
    codes: Codes
    lines: Indices

    def build_batch(self, origin: RowOrigin, stored: list[str], columns: list[str]) -> RowBatch:
        arrays = {
            name: deduplicate_dictionary(
                self.values, self.codes[self.column_index.find_index(name)]
            ).to_arrow()
            for name in stored
        }
        positions = self.chunk.get_positions(self.lines)
        return build_file_batch(self.chunk.file, origin, positions, arrays, columns)


class ArffTable(FileTable):
    is_text = True

    def __init__(self, files: InputFiles, options: ReadOptions) -> None:
        self._read_data = partial(_read_data_chunks, files.create_chunk_reader())
        head = files.listing.read_first(files.listing.files[0], self._read_data, False)
        if not head or not head[0].names:
            raise InputError(f"{files.path} has no @attribute lines, or no rows below @data")
        self._head = head
        super().__init__(files, options, head[0].names, "line")

    @cached_property
    def _parsed_head(self) -> ArffRows:
        return _parse_chunk(*self._head)

    def _get_stored_type(self, column: str) -> pa.DataType:
        return pa.string()

    def _read_head(self, columns: list[str]) -> RowBatch:
        return self._parsed_head.build_batch(self.origin, self._select_stored(columns), columns)

    def _is_head_complete(self, head: RowBatch) -> bool:
        return len(self.files.listing.files) == 1 and self._head[1].is_last

    def _scan_stored(self, columns: list[str]) -> Dataset[RowBatch]:
        origin, stored = self.origin._replace(files={}), self._select_stored(columns)
        return self.files.listing.scan_streams(self._read_data, False).map_batches(
            lambda pair: _parse_chunk(*pair).build_batch(origin, stored, columns)
        )

    def estimate_rows(self) -> int:
        return self.files.estimate_lines()


def _unquote(text: str) -> str:
    return re.sub(r"\\(.)", r"\1", text[1:-1]).strip() if re.fullmatch(QUOTED, text) else text


def _read_data_chunks(
    read_chunks: ChunkReader, file: InputFile, stream: IO[bytes], line: int
) -> Iterator[tuple[ArffHeader, TextChunk]]:
    """Yield the chunks below @data, each with the file's header."""
    header, is_in_data = ArffHeader([], []), False
    for chunk in read_chunks(file, stream, line):
        if not is_in_data:
            data_line = DATA_LINE.search(chunk.data)
            end, is_in_data = data_line.end() if data_line else len(chunk.data), bool(data_line)
            for match in filter(None, map(ATTRIBUTE.match, io.StringIO(chunk.data[:end].decode()))):
                first_value = re.match(rf"\{{\s*({QUOTED}|[^,}}]*)", match[2])
                header.names.append(_unquote(match[1]))
                header.defaults.append(_unquote(first_value[1].strip()) if first_value else "0")
            first_line = chunk.line + chunk.data.count(b"\n", 0, end)
            chunk = chunk._replace(data=chunk.data[end:], line=first_line)
        if chunk.data:
            yield header, chunk


def _parse_chunk(header: ArffHeader, chunk: TextChunk) -> ArffRows:
    data = chunk.data
    is_sparse = bool(re.search(rb"^[ \t]*\{", data, re.MULTILINE))
    if b'"' in data or b"%" in data or b"\t" in data:
        # In a sparse row, whitespace separates an attribute's index from its value.
        data = IRREGULAR_SYNTAX.sub(partial(_regularize_match, b" " if is_sparse else b","), data)
    parse_rows = _parse_sparse_rows if is_sparse else _parse_dense_rows
    values, codes, lines = parse_rows(header, chunk._replace(data=data))
    column_index = ColumnIndex(header.names, chunk.file.name)
    return ArffRows(chunk, column_index, nullify_missing(values, "?"), codes, lines)


def _regularize_match(tab_replacement: bytes, match: re.Match[bytes]) -> bytes:
    """Rewrite a match of IRREGULAR_SYNTAX with single quotes and commas, and without comments."""
    if not match[1]:
        return tab_replacement if match[2] else b""
    if match[1].startswith(b"'"):
        return match[1]
    return b"'" + re.sub(rb"(?<!\\)'", rb"\\'", match[1][1:-1]) + b"'"


def _parse_dense_rows(header: ArffHeader, chunk: TextChunk) -> tuple[pa.Array, Codes, Indices]:
    offsets, codes, values, lines = tokenize_chunk(chunk, DIALECT)
    width, widths = len(header.names), np.diff(offsets)
    for row in np.flatnonzero(widths != width)[:1]:
        raise InputError(
            f"{chunk.format_location(lines[row])} has {widths[row]} values for {width} attributes"
        )
    return values, np.ascontiguousarray(codes.reshape(len(lines), width).T), lines


def _parse_sparse_rows(header: ArffHeader, chunk: TextChunk) -> tuple[pa.Array, Codes, Indices]:
    """Parse rows such as {1 t, 4 'a b'}."""
    # The index moves inside the quotes, so that each entry is one field.
    data = re.sub(rb"([{,][ ]*)(\d+ +)'", rb"\1'\2", chunk.data)
    data = re.sub(rb"(?m)^[ \t]*\{(.*)\}[ \t]*$", rb"{,\1", data)
    offsets, entry_codes, entries, lines = tokenize_chunk(chunk._replace(data=data), DIALECT)
    matches = pc.extract_regex(entries, r"^(?P<index>\d{1,9})\s+(?P<value>.*)$")
    indices, values = matches.flatten()
    indices = np.where(to_numpy(matches.is_valid()), to_numpy(indices.cast(pa.int64())), -1)
    attribute_indices = DictionaryColumn(entries, entry_codes).map_to_numpy(indices, -1)
    width, row_indices = len(header.names), np.repeat(np.arange(len(lines)), np.diff(offsets))
    is_entry = entry_codes >= 0
    is_entry[offsets[:-1]] = False
    is_invalid = is_entry & ((attribute_indices < 0) | (attribute_indices >= width))
    for field in np.flatnonzero(is_invalid)[:1]:
        raise InputError(
            f"{chunk.format_location(lines[row_indices[field]])}: {entries[entry_codes[field]]} is "
            "not an attribute index and a value, as in the sparse row {0 yes, 3 12}"
        )
    default_codes = np.arange(len(entries), len(entries) + width, dtype=np.int32)
    codes = np.repeat(default_codes[:, None], len(lines), axis=1)
    codes[attribute_indices[is_entry], row_indices[is_entry]] = entry_codes[is_entry]
    return pa.concat_arrays([trim_to_null(values), to_string_array(header.defaults)]), codes, lines
