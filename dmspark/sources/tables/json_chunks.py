"""Parsing of chunks of JSON Lines into Arrow, and inference of their keys and types."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json

from dmspark.errors import InputError
from dmspark.sources.tables.frames import ITEMS_COLUMN
from dmspark.sources.text.files import TextChunk
from dmspark.sources.text.json_depth import validate_json_depth
from dmspark.sources.values.numbers import TypeInferenceError
from dmspark_kernels.arrays import Indices

#: The Arrow type of each key. A key that has only nulls has the null type.
type JsonTypes = dict[str, pa.DataType]

#: Arrow builds nested columns recursively, on threads with small stacks.
MAX_ROW_DEPTH = 100
#: Python writes these for floats, although JSON lacks them. Strings match so as to be skipped.
NON_FINITE = re.compile(rb'("(?:[^"\\\n]|\\.)*+")|NaN|-?Infinity')
#: Each type can represent the usual values of those before it.
NUMBER_TYPES = [pa.int64(), pa.uint64(), pa.float64()]


def read_json_chunk(
    chunk: TextChunk, schema: pa.Schema | None, unit: str
) -> tuple[pa.Table, Indices]:
    """Return a chunk's rows and their line numbers. Without `schema`, Arrow infers the types."""
    data = chunk.data
    if not data or data.isspace():
        return pa.Table.from_batches([], schema or pa.schema([])), np.empty(0, np.int64)
    line_ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n"))
    if (
        np.diff(line_ends, prepend=-1).max(initial=len(data) * (not len(line_ends)))
        > 2 * MAX_ROW_DEPTH
    ):
        _validate_depth(chunk, unit)
    if data.lstrip().startswith((b"[", b"null")):
        data = re.sub(rb"(?m)^[ \t]*(\[.*|null)$", rb'{"%s":\1}' % ITEMS_COLUMN.encode(), data)
    if b"NaN" in data or b"Infinity" in data:
        data = NON_FINITE.sub(lambda match: match[1] or b"null", data)
    parse_options = pyarrow.json.ParseOptions(
        explicit_schema=schema, unexpected_field_behavior="infer" if schema is None else "ignore"
    )
    read_options = pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1)
    try:
        table = pyarrow.json.read_json(pa.BufferReader(data), read_options, parse_options)
    except pa.ArrowInvalid as error:
        list(_parse_rows(chunk, unit))  # Python's parser names the line of a syntax error.
        problem, _, row = str(error).removeprefix("JSON parse error: ").partition(" in row ")
        lines, location = _number_nonblank_lines(chunk), chunk.file.name
        if row.isdigit():
            location += f", {unit} {lines[min(int(row), len(lines) - 1)]}"
        raise TypeInferenceError(
            f"{location}: {problem.rstrip('.')}; a key must have the same type in every row"
        ) from None
    lines = np.arange(chunk.line, chunk.line + len(table))
    if len(table) != len(line_ends) and len(nonblank := _number_nonblank_lines(chunk)) == len(
        table
    ):
        lines = nonblank
    return table, lines


def infer_json_types(unit: str, chunk: TextChunk) -> JsonTypes:
    """Return the types of a chunk's keys. A key with conflicting types has its first one."""
    try:
        table = read_json_chunk(chunk, None, unit)[0]
    except TypeInferenceError:
        return _infer_types_by_key(chunk, unit)
    types = dict(zip(table.column_names, table.schema.types, strict=True))
    # Arrow reads an integer beyond int64 as a float, which would merge distinct ids.
    if pa.float64() in types.values() and re.search(rb":\s*\d{19}", chunk.data):
        return _infer_types_by_key(chunk, unit)
    return types


def merge_json_types(chunk_types: Iterable[JsonTypes]) -> JsonTypes:
    merged: JsonTypes = {}
    for types in chunk_types:
        for key, data_type in types.items():
            merged[key] = _widen_type(merged.get(key, pa.null()), data_type)
    return merged


def get_reading_type(data_type: pa.DataType) -> pa.DataType:
    """Replace Arrow's timestamps, which it infers from text, and its null type with text."""
    if pa.types.is_list(data_type):
        return pa.list_(get_reading_type(data_type.value_type))
    if pa.types.is_struct(data_type):
        return pa.struct([field.with_type(get_reading_type(field.type)) for field in data_type])
    is_text = pa.types.is_timestamp(data_type) or pa.types.is_null(data_type)
    return pa.string() if is_text else data_type


def _validate_depth(chunk: TextChunk, unit: str) -> None:
    validate_json_depth(
        chunk.data, lambda line: f"{chunk.file.name}, {unit} {chunk.line + line - 1}", MAX_ROW_DEPTH
    )


def _number_nonblank_lines(chunk: TextChunk) -> Indices:
    return chunk.line + np.flatnonzero([bool(line.strip()) for line in chunk.data.split(b"\n")])


def _parse_rows(chunk: TextChunk, unit: str) -> Iterator[dict[str, Any]]:
    _validate_depth(chunk, unit)
    for number, line in enumerate(chunk.data.split(b"\n"), chunk.line):
        if not line.strip():
            continue
        try:
            row = json.loads(line.decode())
        except ValueError as error:
            raise InputError(
                f"{chunk.file.name}, {unit} {number} is not JSON: {getattr(error, 'msg', error)}; "
                "a table has one row on each line, or is one array of rows"
            ) from None
        if not isinstance(row, dict | list | None):
            raise InputError(f"{chunk.file.name}, {unit} {number} is not an object or an array")
        yield row if isinstance(row, dict) else {ITEMS_COLUMN: row}


def _infer_types_by_key(chunk: TextChunk, unit: str) -> JsonTypes:
    values_by_key = defaultdict(list)
    for row in _parse_rows(chunk, unit):
        for key, value in row.items():
            values_by_key[key].append(value)
    return {key: _infer_value_type(values) for key, values in values_by_key.items()}


def _infer_value_type(values: list[Any]) -> pa.DataType:
    """Return the type of parsed values, ignoring those of another kind than the first."""
    values = [value for value in values if value is not None and value == value]
    if not values:
        return pa.null()
    if isinstance(values[0], list):
        elements = [element for value in values if isinstance(value, list) for element in value]
        return pa.list_(_infer_value_type(elements))
    if isinstance(values[0], dict):
        objects = [value for value in values if isinstance(value, dict)]
        keys = dict.fromkeys(key for value in objects for key in value)
        return pa.struct({key: _infer_value_type([o.get(key) for o in objects]) for key in keys})
    if isinstance(values[0], str | bool):
        return pa.string() if isinstance(values[0], str) else pa.bool_()
    if any(isinstance(value, float) for value in values):
        return pa.float64()
    is_unsigned = any(isinstance(value, int) and value >= 2**63 for value in values)
    return pa.uint64() if is_unsigned else pa.int64()


def _widen_type(first: pa.DataType, second: pa.DataType) -> pa.DataType:
    """Return a type for the values of both, or `first` if there is none."""
    if pa.types.is_null(first):
        return second
    if first in NUMBER_TYPES and second in NUMBER_TYPES:
        return max(first, second, key=NUMBER_TYPES.index)
    if pa.types.is_list(first) and pa.types.is_list(second):
        return pa.list_(_widen_type(first.value_type, second.value_type))
    if pa.types.is_struct(first) and pa.types.is_struct(second):
        fields = ({field.name: field.type for field in struct} for struct in (first, second))
        return pa.struct(merge_json_types(fields))
    return first
