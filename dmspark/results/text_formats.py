"""CSV and JSON Lines writers. Each distinct value of a batch is formatted once."""

import itertools
import json
import re
from collections.abc import Callable
from functools import partial
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmspark.columns.arrays import allocate_array, to_arrow, to_numpy, view_buffer
from dmspark.columns.dictionary import (
    DictionaryColumn,
    dictionary_decode,
    dictionary_encode,
    get_value_type,
)
from dmspark.columns.lists import flatten_lists
from dmspark.columns.nulls import to_mask
from dmspark.columns.strings import is_string_type, to_string_array
from dmspark.engine.driver import map_on_driver
from dmspark.engine.resources import get_cpu_count
from dmspark_kernels.arrays import Indices, lengths_to_offsets
from dmspark_kernels.text.formatting import append_fields

BATCH_ROW_COUNT = 1 << 16
#: Text that a spreadsheet would evaluate as a formula. A plain signed number does not match.
FORMULA_PATTERN = re.compile(r"\s*([=@]|[+-](?!\d+(\.\d+)?\Z))|[\t\r]")
#: Text that needs quotes but no escapes, in both CSV and JSON.
PLAIN_TEXT_PATTERN = r'^[\pL\pN][^"\\\x00-\x1f]*$'
#: A row's text is the concatenation of fragments: constants, and columns of large strings.
type RowFragments = list[str | DictionaryColumn]


def write_csv(table: pa.Table, row_order: Indices, stream: IO[bytes]) -> None:
    """Write the rows in `row_order`. A list is a JSON array, and a formula gets an apostrophe."""

    def format_rows(batch: pa.RecordBatch) -> RowFragments:
        fields = map(_format_csv_column, batch.columns)
        return [fragment for fragments in fields for fragment in (",", *fragments)][1:]

    stream.write((",".join(map(_quote_csv_text, table.column_names)) + "\n").encode())
    _write_lines(table, format_rows, row_order, stream)


def write_json_lines(table: pa.Table, row_order: Indices, stream: IO[bytes]) -> None:
    """Write the rows in `row_order`, one JSON object per line."""

    def format_rows(batch: pa.RecordBatch) -> RowFragments:
        return _format_json_column(batch.to_struct_array(), '"')

    _write_lines(table, format_rows, row_order, stream)


def _write_lines(
    table: pa.Table,
    format_rows: Callable[[pa.RecordBatch], RowFragments],
    row_order: Indices,
    stream: IO[bytes],
) -> None:
    def format_lines(batch: pa.RecordBatch) -> pa.Array:
        return _concatenate_fragments([*format_rows(batch), "\n"], len(batch))

    if not len(table):
        return
    batches = [batch for batch in table.to_batches(BATCH_ROW_COUNT) if len(batch)]
    lines = pa.concat_arrays(map_on_driver(format_lines, batches, None))
    step, thread_count = BATCH_ROW_COUNT * get_cpu_count(), min(len(batches), get_cpu_count())
    for start in range(0, len(row_order), step):
        index_chunks = filter(len, np.array_split(row_order[start : start + step], thread_count))
        for chunk in map_on_driver(lines.take, map(to_arrow, index_chunks), None):
            stream.write(chunk.buffers()[2][: _view_offsets(chunk)[len(chunk)]])


def _format_csv_column(column: pa.Array) -> RowFragments:
    value_type = get_value_type(column.type)
    if pa.types.is_nested(value_type):
        return ['"', *_format_json_column(column, '""'), '"']
    if pa.types.is_primitive(value_type) or pa.types.is_decimal(value_type):
        return [_format_distinct(column, _cast_to_text, "")]
    quote_values = partial(_quote_values, _quote_csv_text, '"')
    return [_format_distinct(_cast_to_text(column), quote_values, "")]


def _quote_csv_text(text: str) -> str:
    return '"' + ("'" + text if FORMULA_PATTERN.match(text) else text).replace('"', '""') + '"'


def _format_json_column(column: pa.Array, quote: str) -> RowFragments:
    """Format each value as JSON, with `quote` in place of every double quote."""
    value_type = get_value_type(column.type)

    def dump_value(value: Any) -> str:
        return json.dumps(value, ensure_ascii=False, default=str).replace('"', quote)

    if pa.types.is_struct(value_type):
        members: RowFragments = []
        for field, child in zip(value_type, column.flatten(), strict=True):
            separator = "," if members else ""
            members += [separator, dump_value(field.name), ":", *_format_json_column(child, quote)]
        return _replace_null_rows(column, ["{", *members, "}"])
    if pa.types.is_list(value_type) or pa.types.is_large_list(value_type):
        offsets, values = flatten_lists(column)
        elements = _concatenate_fragments(_format_json_column(values, quote), len(values))
        lists = pa.LargeListArray.from_arrays(to_arrow(offsets), elements)
        joined_lists = pc.binary_join(lists, _to_large_strings(",")[0])
        return _replace_null_rows(column, ["[", _to_fragment(joined_lists), "]"])
    if pa.types.is_floating(value_type):
        return [_format_distinct(column, _format_json_floats, "null")]
    unquoted_types = pa.types.is_integer, pa.types.is_decimal, pa.types.is_boolean
    if any(is_type(value_type) for is_type in unquoted_types):
        return [_format_distinct(column, _cast_to_text, "null")]
    return [_format_distinct(column, partial(_quote_values, dump_value, quote), "null")]


def _format_json_floats(values: pa.Array) -> pa.Array:
    """Format infinity as 1e999, which is valid JSON and parses as infinity, and NaN as null."""
    texts = _cast_to_text(values)
    if pc.all(pc.is_finite(values)).as_py() is False:
        texts = pc.replace_substring(pc.replace_substring(texts, "inf", "1e999"), "nan", "null")
    return texts


def _quote_values(quote_value: Callable[[Any], str], quote: str, values: pa.Array) -> pa.Array:
    """Apply `quote_value` to each value, with a vectorized path for text that needs no escapes."""
    if not is_string_type(values.type):
        return _to_large_strings(*map(quote_value, values.to_pylist()))
    needs_escapes = to_arrow(~to_mask(pc.match_substring_regex(values, PLAIN_TEXT_PATTERN)))
    quoted = _concatenate_fragments(
        [quote, _to_fragment(_cast_to_text(values)), quote], len(values)
    )
    escaped = _to_large_strings(*map(quote_value, values.filter(needs_escapes).to_pylist()))
    return pc.replace_with_mask(quoted, needs_escapes, escaped)


def _format_distinct(
    column: pa.Array, format_values: Callable[[pa.Array], pa.Array], null_text: str
) -> DictionaryColumn:
    """Apply `format_values` to the distinct values of `column`."""
    if column.type == pa.float64():
        bit_patterns, codes = dictionary_encode(column.view(pa.int64()))
        values = bit_patterns.view(column.type)
    else:
        values, codes = dictionary_encode(dictionary_decode(column))
    texts = pa.concat_arrays([_to_large_strings(null_text), format_values(values)])
    return DictionaryColumn(texts, codes + np.int32(1))


def _replace_null_rows(column: pa.Array, fragments: RowFragments) -> RowFragments:
    """Replace the text of the rows in which `column` is null with JSON's null."""
    if not column.null_count:
        return fragments
    texts = [_to_large_strings("null"), _concatenate_fragments(fragments, len(column))]
    codes = np.arange(1, len(column) + 1, dtype=np.int32) * to_numpy(column.is_valid())
    return [DictionaryColumn(pa.concat_arrays(texts), codes)]


def _concatenate_fragments(fragments: RowFragments, row_count: int) -> pa.Array:
    """Concatenate the fragments of each row into one large string."""
    columns: list[Any] = []
    for is_constant, run in itertools.groupby(fragments, lambda value: isinstance(value, str)):
        if is_constant:
            constant = _to_large_strings("".join(map(str, run)))
            columns.append(DictionaryColumn(constant, np.zeros(row_count, np.int32)))
        else:
            columns += run
    field_sizes = (np.diff(_view_offsets(texts)).take(codes) for texts, codes in columns)
    row_offsets = lengths_to_offsets(sum(field_sizes, np.zeros(row_count, np.int64)))
    write_offsets, output = row_offsets[:-1].copy(), allocate_array(row_offsets[-1] + 1, np.uint8)
    for texts, codes in columns:
        text_bytes = view_buffer(texts.buffers()[2], np.uint8)
        append_fields(text_bytes, _view_offsets(texts), codes, write_offsets, output)
    buffers = pa.py_buffer(row_offsets), pa.py_buffer(output)
    return pa.LargeStringArray.from_buffers(row_count, *buffers)


def _view_offsets(texts: pa.Array) -> Indices:
    return view_buffer(texts.buffers()[1], np.int64)[texts.offset :]


def _to_fragment(texts: pa.Array) -> DictionaryColumn:
    return DictionaryColumn(texts, np.arange(len(texts), dtype=np.int32))


def _cast_to_text(values: pa.Array) -> pa.Array:
    return values.cast(pa.large_string())


def _to_large_strings(*texts: str) -> pa.Array:
    return _cast_to_text(to_string_array(texts))
