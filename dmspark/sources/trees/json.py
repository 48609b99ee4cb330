"""JSON and JSON Lines as trees: keys are nodes, in ascending order, below a root named $.

An array repeats its key for each object in it, as XML would repeat an element.
"""

import json
import math
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import count
from typing import IO, Any

from dmspark.engine import Dataset, Engine
from dmspark.engine.files import InputFile
from dmspark.errors import InputError
from dmspark.sources.options import ReadOptions
from dmspark.sources.record_lines import strip_decorations
from dmspark.sources.rows import LINE_BITS, RowBatch, get_batch_value_count
from dmspark.sources.text.files import InputFiles, TextChunk
from dmspark.sources.text.json_depth import MAX_JSON_DEPTH, validate_json_depth
from dmspark.sources.trees.batch import TreeBatch
from dmspark.sources.trees.builder import TreeBatchBuilder
from dmspark.sources.trees.options import TreeOptions

ROOT_LABEL = "$"
ARRAY_TYPES = list, tuple
NON_WHITESPACE = re.compile(r"\S")
#: Integers stay text, so that any number of digits is exact.
DECODER = json.JSONDecoder(parse_int=str)


def read_json_files(
    files: InputFiles, read_options: ReadOptions, options: TreeOptions
) -> Dataset[TreeBatch]:
    head = strip_decorations(files.head)[0].data.lstrip()
    if (files.format == "jsonl" and not head.startswith(b"[")) or _is_json_lines(head):
        return files.scan_chunks().map_batches(partial(_parse_json_lines, options))
    encoding, is_only_file = (
        read_options.encoding or "utf-8-sig",
        not files.origin.has_multiple_files,
    )
    batch_node_count = get_batch_value_count(files.engine)
    return files.scan_streams(
        partial(_read_document, options, encoding, is_only_file, batch_node_count)
    )


def read_json_objects(
    engine: Engine, objects: list[Any], options: TreeOptions
) -> Dataset[TreeBatch]:
    """Convert Python dicts and lists to trees."""
    records = (record for value in objects for record in _find_records(value, options.record))
    batches = _build_batches(records, count(1), options, get_batch_value_count(engine))
    return engine.parallelize(list(batches))


def parse_json_fields(options: TreeOptions, name: str, rows: RowBatch) -> TreeBatch:
    """Parse the records of the document in each field of column `name`."""
    builder = TreeBatchBuilder()
    for row, text in enumerate(rows.batch[name].to_pylist()):
        position, format_location = int(rows.positions[row]), partial(rows.format_location, row)
        _add_documents(builder, text, options, position, format_location)
    return builder.flush_batch(rows.dropped)


def _is_json_lines(head: bytes) -> bool:
    """Test whether the first line is a complete value, and more text follows it."""
    first_line, _, rest = head.partition(b"\n")
    try:
        DECODER.decode(first_line.decode())
    except ValueError, RecursionError:
        return False
    return bool(rest.strip())


def _parse_json_lines(options: TreeOptions, chunk: TextChunk) -> TreeBatch:
    chunk, dropped = strip_decorations(chunk)
    builder = TreeBatchBuilder()
    for line, text in enumerate(chunk.data.decode().split("\n"), chunk.line):
        position = (chunk.file.file_index << LINE_BITS) + line
        _add_documents(builder, text, options, position, partial(chunk.format_location, line))
    return builder.flush_batch(dropped)


def _read_document(
    options: TreeOptions,
    encoding: str,
    is_only_file: bool,
    batch_node_count: int,
    file: InputFile,
    stream: IO[bytes],
) -> Iterator[TreeBatch]:
    try:
        text = stream.read().decode(encoding).removeprefix("\ufeff")
    except UnicodeError:
        raise InputError(
            f"{file.name} is not {encoding} text; set encoding, such as cp1252 or utf-16"
        ) from None
    values = list(_decode_values(text, lambda line: f"{file.name}, line {line}"))
    records = [record for value in values for record in _find_records(value, options.record)]
    if is_only_file and options.record and not records:
        raise InputError(f"{file.name} has no key {options.record}")
    if is_only_file and not options.record and len(values) == 1 and _is_object(values[0]):
        candidates = [
            key
            for key, value in values[0].items()
            if sum(map(_is_object, _flatten_arrays(value))) > 1
        ]
        if candidates:
            raise InputError(
                f"{file.name} is one document; set record to the key that contains the trees, "
                f"such as {', '.join(candidates[:5])}, or to {ROOT_LABEL} for a single tree"
            )
    positions = count((file.file_index << LINE_BITS) + 1)
    return _build_batches(records, positions, options, batch_node_count)


def _decode_values(text: str, format_location: Callable[[int], str]) -> Iterator[Any]:
    """Yield the consecutive JSON values in `text`."""
    if len(text) > MAX_JSON_DEPTH:
        validate_json_depth(text.encode(errors="replace"), format_location)
    offset = 0
    while start := NON_WHITESPACE.search(text, offset):
        try:
            value, offset = DECODER.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            raise InputError(
                f"{format_location(error.lineno)}, column {error.colno}: invalid JSON: {error.msg}"
            ) from None
        yield value


def _add_documents(
    builder: TreeBatchBuilder,
    text: str,
    options: TreeOptions,
    position: int,
    format_location: Callable[[], str],
) -> None:
    for value in _decode_values(text, lambda line: format_location()):
        for record in _find_records(value, options.record):
            _add_tree(builder, record, options, position)


def _build_batches(
    records: Iterable[Any], positions: Iterator[int], options: TreeOptions, batch_node_count: int
) -> Iterator[TreeBatch]:
    builder = TreeBatchBuilder()
    for record, position in zip(records, positions, strict=False):
        _add_tree(builder, record, options, position)
        if len(builder) >= batch_node_count:
            yield builder.flush_batch()
    yield builder.flush_batch()


def _is_object(value: Any) -> bool:
    return isinstance(value, dict)


def _flatten_arrays(value: Any) -> list[Any]:
    """Return the non-null elements of nested arrays; any other value is its own only element."""
    elements, stack = [], [value]
    while stack:
        value = stack.pop()
        if isinstance(value, ARRAY_TYPES):
            stack += reversed(value)
        elif value is not None:
            elements.append(value)
    return elements


def _find_records(document: Any, record_key: str | None) -> Iterator[Any]:
    """Yield the elements of `document`, or of the outermost values of `record_key` in it."""
    if record_key in (None, ROOT_LABEL):
        yield from _flatten_arrays(document)
        return
    stack = [(ROOT_LABEL, document)]
    while stack:
        key, value = stack.pop()
        if key == record_key:
            yield from _flatten_arrays(value)
        else:
            objects = filter(_is_object, _flatten_arrays(value))
            stack += reversed([entry for element in objects for entry in element.items()])


def _add_tree(builder: TreeBatchBuilder, record: Any, options: TreeOptions, position: int) -> None:
    builder.start_tree(position)
    stack = [(options.record or ROOT_LABEL, record, 0)]
    while stack:
        key, value, depth = stack.pop()
        if isinstance(value, dict):
            builder.add_node(key, depth)
            if value:
                depth += 1
                names = sorted(value, key=str)
                stack += [(str(name), value[name], depth) for name in reversed(names)]
            continue
        if not isinstance(value, ARRAY_TYPES):
            builder.add_node(key, depth)
            if options.values and value is not None and (label := _format_value(value)):
                builder.add_node(label, depth + 1)
            continue
        elements = _flatten_arrays(value)
        objects = [element for element in elements if isinstance(element, dict)]
        stack += [(key, element, depth) for element in reversed(objects)]
        if len(objects) == len(elements) > 0:
            continue
        builder.add_node(key, depth)
        for element in elements if options.values else ():
            if not isinstance(element, dict) and (label := _format_value(element)):
                builder.add_node(label, depth + 1)


def _format_value(value: Any) -> str:
    """Return a scalar's label, which is equal for 1.0 and 1, and empty for blank text and NaN."""
    if isinstance(value, float):
        return "" if math.isnan(value) else str(value).removesuffix(".0")
    return str(value).lower() if isinstance(value, bool) else str(value).strip()
