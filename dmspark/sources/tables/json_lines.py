"""JSON Lines, and JSON files that are one array of rows. A row that is an array is `items`."""

import json
import re
from collections.abc import Iterator
from functools import partial
from operator import itemgetter
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc

from dmspark.columns.arrays import combine_chunks, to_list_array
from dmspark.columns.dictionary import deduplicate_dictionary, dictionary_decode, dictionary_encode
from dmspark.columns.lists import flatten_lists
from dmspark.columns.strings import normalize_unicode, to_string_array, trim_to_null
from dmspark.engine import Dataset
from dmspark.engine.files import InputFile
from dmspark.errors import InputError
from dmspark.sources.options import ReadOptions
from dmspark.sources.rows import RowBatch, RowOrigin
from dmspark.sources.tables.column_names import ColumnIndex
from dmspark.sources.tables.json_chunks import (
    MAX_ROW_DEPTH,
    get_reading_type,
    infer_json_types,
    merge_json_types,
    read_json_chunk,
)
from dmspark.sources.tables.table import FileTable, build_file_batch
from dmspark.sources.text.files import ChunkReader, InputFiles, TextChunk
from dmspark.sources.text.json_depth import validate_json_depth

ROWS_PER_CHUNK = 20_000
#: Up to this size, a pass over the input costs too little to rely on the sample instead.
SMALL_INPUT_BYTES = 1 << 22


class JsonTable(FileTable):
    """Keys and types come from the first lines, until a job needs them for the whole input.

    One more pass is made for the list of all columns, for a key that the first lines lack or
    have only as null, and for arithmetic on what they show as integers.
    """

    def __init__(self, files: InputFiles, options: ReadOptions) -> None:
        self._head = head = files.head
        self.files = files
        self._read_document = None
        if _is_one_array(head.data) or (files.format == "json" and head.data.strip() == b"[]"):
            self._read_document = partial(_convert_to_lines, files.create_chunk_reader())
            first_rows = files.listing.read_first(head.file, self._read_document, False)
            self._head = first_rows or head._replace(data=b"")
        unit = "row" if self._read_document else "line"
        self._types = infer_json_types(unit, self._head)
        first_file, *other_files = files.listing.files
        is_complete = (
            not other_files and not first_file.compression and len(head.data) >= first_file.size
        )
        self._has_final_types = is_complete and self._head.is_last
        super().__init__(files, options, list(self._types), unit)
        if files.estimate_bytes() <= SMALL_INPUT_BYTES and self.engine.shares_driver_memory:
            self._infer_final_types()

    def _scan_chunks(self) -> Dataset[TextChunk]:
        if self._read_document:
            return self.files.listing.scan_streams(self._read_document, False)
        return self.files.scan_chunks()

    def _infer_final_types(self) -> None:
        if self._has_final_types or self._is_head_only:
            return
        unit = self.origin.unit
        results = self._scan_chunks().map_batches(
            lambda chunk: ((chunk.file.file_index, chunk.line), infer_json_types(unit, chunk))
        )
        self._types = merge_json_types(
            map(itemgetter(1), sorted(results.collect(), key=itemgetter(0)))
        )
        self.partitions = [key for key in self.partitions if key not in self._types]
        self._column_index = ColumnIndex([*self._types, *self.partitions], self.name)
        self._has_final_types = True
        self._column_types.clear()

    @property
    def names(self) -> list[str]:
        self._infer_final_types()
        return super().names

    def has_column(self, name: object) -> bool:
        if not super().has_column(name):
            self._infer_final_types()
        return super().has_column(name)

    def resolve_column(self, name: object) -> str:
        self.has_column(name)
        return super().resolve_column(name)

    def find_list_columns(self) -> list[str]:
        sampled = [name for name, data_type in self._types.items() if pa.types.is_list(data_type)]
        return sampled or super().find_list_columns()

    def get_type(self, name: str) -> pa.DataType:
        column = self.resolve_column(name)
        if self._types.get(column) in (pa.null(), pa.list_(pa.null())):
            self._infer_final_types()
        return get_reading_type(self._types.get(column, pa.string()))

    def confirm_type(self, name: str) -> None:
        if pa.types.is_integer(self.get_type(name)):
            self._infer_final_types()

    def _build_schema(self, columns: list[str]) -> pa.Schema:
        return pa.schema([(name, self.get_type(name)) for name in self._select_stored(columns)])

    def _read_head(self, columns: list[str]) -> RowBatch:
        return _parse_chunk(self.origin, self._build_schema(columns), columns, self._head)

    def _scan_stored(self, columns: list[str]) -> Dataset[RowBatch]:
        origin, schema = self.origin._replace(files={}), self._build_schema(columns)
        return self._scan_chunks().map_batches(partial(_parse_chunk, origin, schema, columns))

    def estimate_rows(self) -> int:
        data = self._head.data
        return self.files.estimate_bytes() * data.count(b"\n") // (len(data) or 1)


def _is_one_array(head: bytes) -> bool:
    """Return whether the text is one array of rows, as opposed to an array on each line."""
    starts_with_rows = re.match(rb"\s*\[\s*[{\[]", head)
    return bool(starts_with_rows) and not re.match(rb"\s*\[.*\]\s*\n\s*[\[n]", head)


def _convert_to_lines(
    read_chunks: ChunkReader, file: InputFile, stream: IO[bytes], line: int
) -> Iterator[TextChunk]:
    """Yield the rows of a JSON array as JSON Lines, numbered by row."""
    document = b"".join(chunk.data for chunk in read_chunks(file, stream, line))
    validate_json_depth(document, lambda number: f"{file.name}, line {number}", MAX_ROW_DEPTH)
    try:
        rows = json.loads(document.decode())
    except json.JSONDecodeError as error:
        raise InputError(f"{file.name}, line {error.lineno} is not JSON: {error.msg}") from None
    except ValueError as error:
        raise InputError(f"{file.name} cannot be read: {error}") from None
    if not isinstance(rows, list):
        raise InputError(f"{file.name} is not an array of rows, as the first file is")
    for start in range(0, len(rows), ROWS_PER_CHUNK):
        end = start + ROWS_PER_CHUNK
        text = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows[start:end])
        data = normalize_unicode(text).encode(errors="replace")
        yield TextChunk(data, file, start + 1, end >= len(rows))


def _parse_chunk(
    origin: RowOrigin, schema: pa.Schema, columns: list[str], chunk: TextChunk
) -> RowBatch:
    table, lines = read_json_chunk(chunk, schema, origin.unit)
    arrays = {name: _normalize_strings(combine_chunks(table[name])) for name in schema.names}
    return build_file_batch(chunk.file, origin, chunk.get_positions(lines), arrays, columns)


def _normalize_strings(column: pa.Array) -> pa.Array:
    """Trim and normalize text as in a delimited file, also inside lists."""
    if pa.types.is_list(column.type):
        offsets, elements = flatten_lists(column)
        lists = to_list_array(offsets, dictionary_decode(_normalize_strings(elements)))
        return pa.ListArray.from_arrays(lists.offsets, lists.values, mask=column.is_null())
    if not pa.types.is_string(column.type):
        return column
    values, codes = dictionary_encode(column)
    if not pc.all(pc.string_is_ascii(values), min_count=0).as_py():
        # The chunk was normalized before its \u escapes were decoded.
        values = to_string_array(map(normalize_unicode, values.to_pylist()))
    return deduplicate_dictionary(trim_to_null(values), codes).to_arrow()
