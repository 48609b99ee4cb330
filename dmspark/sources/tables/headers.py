"""The header of a delimited table: its location, its names, and a row of units below it."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from dmspark.errors import InputError, LimitError
from dmspark.sources.text.files import TextChunk
from dmspark.sources.text.layout import (
    MAX_TITLE_ROWS,
    SAMPLE_BYTES,
    SAMPLE_LINE_COUNT,
    SEPARATOR_LINE,
    find_header_index,
    get_row_width,
    is_decoration_line,
    normalize_column_name,
)
from dmspark.sources.text.tokenizer import Dialect, tokenize_chunk
from dmspark.sources.values.missing import NULL_MARKER_PATTERN

type TextRows = Sequence[Sequence[str]]

MAX_COLUMNS = 1 << 20
#: The number of rows below the header that show what its columns contain.
BODY_SAMPLE_ROWS = 50
NUMBER_OR_DATE = re.compile(r"[-+−(]?[$€£¥₹]? ?\d[\d.,:/' T-]*[$€£¥₹%)]?")
#: Text in brackets, a common unit, or the name of a data type.
UNIT = re.compile(
    r"[(\[].*[)\]]|(in )?([kmµu]?(g|m|l|s|w|wh|pa|v|a|hz|b)|cm|[gt]b|t|h|d|min|secs?|lbs?|oz|ft|mi"
    r"|mph|ppm|°[cf]?|deg\w*|pcs|pieces|each|ea|units?|items|qty|count|years?|days|hours|minutes"
    r"|seconds|percent|%|#|[$€£¥₹]|usd|eur|gbp|chf|jpy|inr|cad|aud|dollars|euros?|thousands|millions"
    r"|int\d*|integer|float\d*|double|decimal|number|numeric|date|datetime|[ymd]{2,4}[-/.ymd]{4,8})"
    r"[23²³]?\.?(/\w+)?",
    re.IGNORECASE,
)


class TableHeader(NamedTuple):
    """A file's header.

    Attributes:
        names: The name of each field. It is empty for a field that is not a column.
        line: The last line that is not data.
        units: The row of units below the header, if there is one.
        is_written: Whether the file has the names, which it may then repeat further down.
    """

    names: list[str]
    line: int
    units: Sequence[str] = ()
    is_written: bool = True


def read_header(
    chunk: TextChunk, dialect: Dialect, has_header: bool | None, expect: Sequence[str]
) -> TableHeader:
    """Find the header in a file's first chunk. `has_header` is the `header` option."""
    sample = _get_leading_rows(chunk, dialect)
    tokens = tokenize_chunk(sample, dialect)
    if (tokens.offsets[1:] - tokens.offsets[:-1]).max(initial=0) > MAX_COLUMNS:
        raise LimitError(f"{chunk.file.name} has more than {MAX_COLUMNS:,} columns")
    skipped_count = int(bool(SEPARATOR_LINE.match(chunk.data)))
    rows, lines = (
        tokens.decode_rows(SAMPLE_LINE_COUNT)[skipped_count:],
        tokens.lines[skipped_count:],
    )
    if not rows:
        return TableHeader([], 0)
    if has_header is False:
        names = [str(number) for number in range(1, max(map(len, rows)) + 1)]
        return TableHeader(names, skipped_count, is_written=False)
    index = find_header_index(rows, expect)
    expected_names = set(map(normalize_column_name, expect))
    is_confirmed = not expected_names.isdisjoint(map(normalize_column_name, rows[index]))
    if not is_confirmed and _follows_short_header(rows, index):
        index -= 1
    names, line = list(rows[index]), int(lines[index])
    body = [
        row
        for row in rows[index + 1 : index + 1 + BODY_SAMPLE_ROWS]
        if row != names and not is_decoration_line("".join(row))
    ]
    if _has_row_names(names, body, sample.data.split(b"\n")[line - chunk.line :]):
        return TableHeader(["", *names], line)
    if has_header is None and not is_confirmed and _resembles_data(names, body):
        raise InputError(
            f"{chunk.format_location(line)} looks like data, not a header: {', '.join(names[:8])}. "
            "Pass header=False to name the columns 1, 2, ..., or header=True to use this line"
        )
    return TableHeader(names, line, body[0] if _starts_with_units(body) else ())


def _get_leading_rows(chunk: TextChunk, dialect: Dialect) -> TextChunk:
    """Return the chunk's first SAMPLE_BYTES, or MAX_TITLE_ROWS lines if those are longer."""
    end = 0
    for _ in range(MAX_TITLE_ROWS):
        end = chunk.data.find(b"\n", end) + 1 or len(chunk.data)
    end = chunk.data.find(b"\n", max(end, SAMPLE_BYTES)) + 1
    if not end:
        return chunk
    data = chunk.data[: dialect.find_complete_rows_end(chunk.data[:end])]
    return chunk._replace(data=data or chunk.data)


def _is_value(field: str) -> bool:
    return bool(NUMBER_OR_DATE.fullmatch(field))


def _get_column(rows: TextRows, index: int) -> list[str]:
    return [row[index] for row in rows if index < len(row) and row[index]]


def _follows_short_header(rows: TextRows, index: int) -> bool:
    """Return whether row `index` is data, below a header that has too few names."""
    if not index:
        return False
    previous, body = rows[index - 1], rows[index + 1 : index + 1 + BODY_SAMPLE_ROWS]
    has_names = sum(map(bool, previous)) > 1 and not any(map(_is_value, previous))
    is_short = len(previous) < get_row_width(rows[index])
    return (
        has_names
        and is_short
        and (any(map(_is_value, rows[index])) or _resembles_data(rows[index], body))
    )


def _has_row_names(names: Sequence[str], body: TextRows, lines: Sequence[bytes]) -> bool:
    """Return whether each row starts with a quoted, unique name, as R's write.table writes it."""
    return (
        {len(row) for row in body} == {len(names) + 1}
        and len({row[0] for row in body}) == len(body)
        and all(line.startswith(b'"') for line in lines[:2])
        and any(row[-1] for row in body)
    )


def _resembles_data(row: Sequence[str], body: TextRows) -> bool:
    """Return whether at least half of a row's fields recur in their columns or are numbers there.

    Numbers alone do not suffice, since columns may be named 2023, 2024 or 0, 1.
    """
    recurring_count = value_count = 0
    for index, field in enumerate(row):
        column = _get_column(body, index)
        if _is_value(field):
            value_count += bool(column) and all(map(_is_value, column))
            recurring_count += bool(re.fullmatch(r"-?\d+\.\d+", field)) and any(
                map(_is_value, column)
            )
        else:
            recurring_count += field in column
    return recurring_count > 0 and 2 * (recurring_count + value_count) > sum(map(bool, row))


def _starts_with_units(body: TextRows) -> bool:
    """Return whether the first row has a unit, or nothing, in every column of numbers or dates."""
    unit_count = 0
    for index, field in enumerate(body[0] if len(body) > 1 else ()):
        if not field or re.match(NULL_MARKER_PATTERN, field):
            continue
        column = _get_column(body[1:], index)
        if _is_value(field) or field in column:
            return False
        if 2 * sum(map(_is_value, column)) > len(column):
            if not UNIT.fullmatch(field):
                return False
            unit_count += 1
        elif not UNIT.fullmatch(field) and field.lower() not in ("text", "string", "str", "name"):
            return False
    return unit_count > 0
