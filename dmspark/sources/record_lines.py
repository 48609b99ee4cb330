"""Text files with one record per line, and their lines that are not records."""

import itertools
import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dmspark.columns.dictionary import DictionaryColumn, deduplicate_dictionary
from dmspark.columns.labels import disambiguate_names
from dmspark.columns.strings import to_string_array
from dmspark.errors import InputError
from dmspark.sources.options import ReadOptions
from dmspark.sources.text.files import InputFiles, TextChunk
from dmspark.sources.text.layout import (
    COMMENT_CHARACTERS,
    MAX_DECORATION_LENGTH,
    SAMPLE_BYTES,
    SAMPLE_LINE_COUNT,
    SEPARATOR_LINE,
    detect_dialect,
    get_row_width,
    is_decoration_line,
)
from dmspark.sources.text.tokenizer import WHITESPACE, Dialect, Tokens, tokenize_chunk

#: A title or a footer has at most this many lines.
MAX_MARGIN_LINES = 5
#: A line that is one quoted field, as a spreadsheet saves a column of comma-separated text.
QUOTED_LINE = re.compile(rb'^"((?:[^"\n]|"")*+)"$', re.MULTILINE)
FOOTER_LINE = re.compile(
    rb'"?(?:(?:grand |sub)?totals?(?:[\W\d]|rows|records|baskets|transactions|orders|items|lines)*'
    rb"|(?:generated|exported|printed|created) (?:on|at|by|from|with)\b.*|source: .*|# .*"
    rb"|end of (?:report|file|data)\W*|page \d+ of \d+\W*)",
    re.IGNORECASE,
)
FENCE = b"```"
LEADING_LINES = re.compile(rb"(?:[^\n]{0,%d}+\n){0,%d}" % (MAX_DECORATION_LENGTH, MAX_MARGIN_LINES))
SPMF_NAME_LINE = re.compile(rb"^@ITEM=(\d+)=(.*)$", re.MULTILINE)
SPMF_DIALECT = Dialect(WHITESPACE, comments=COMMENT_CHARACTERS)


class LineLayout(NamedTuple):
    """How to tokenize the records of a file.

    Attributes:
        is_inferred: Whether titles, footers and code fences are dropped; not with `format`.
        has_header: Whether the first line of each file is skipped.
        has_quoted_lines: Whether each record is wrapped in one pair of quotes.
        spmf_names: For each file index, the item names that its `@ITEM=code=name` lines declare.
    """

    dialect: Dialect
    is_inferred: bool
    has_header: bool = False
    has_quoted_lines: bool = False
    spmf_names: Mapping[int, Mapping[str, str]] = {}

    def tokenize_records(self, chunk: TextChunk) -> tuple[Tokens, dict[str, int]]:
        """Return the tokens of the records in `chunk`, and the counts of dropped lines."""
        dropped: dict[str, int] = {}
        if self.is_inferred:
            chunk, dropped = strip_decorations(chunk)
        if self.has_quoted_lines:
            unquoted = QUOTED_LINE.sub(lambda match: match[1].replace(b'""', b'"'), chunk.data)
            chunk = chunk._replace(data=unquoted)
        tokens = tokenize_chunk(chunk, self.dialect)
        has_margins = self.is_inferred and self.dialect.delimiter != WHITESPACE
        start, end = 0, len(tokens.lines)
        if chunk.line == 1:
            if title_count := _count_title_rows(tokens) if has_margins else 0:
                dropped["title lines above the records"] = title_count
            start = max(title_count, bool(SEPARATOR_LINE.match(chunk.data))) + self.has_header
        if has_margins and chunk.is_last and (footer_count := _count_footer_rows(tokens, start)):
            dropped["footer lines below the records"] = footer_count
            end -= footer_count
        return _slice_rows(tokens, min(start, end), end), dropped

    def get_labels(self, chunk: TextChunk, tokens: Tokens) -> pa.Array:
        """Return the tokens as a label column, with SPMF's item names in place of their codes."""
        if not (names := self.spmf_names.get(chunk.file.file_index)):
            return DictionaryColumn(tokens.words, tokens.codes).to_arrow()
        labels = to_string_array(names.get(word, word) for word in tokens.words.to_pylist())
        return deduplicate_dictionary(labels, tokens.codes).to_arrow()


def detect_line_layout(
    files: InputFiles, options: ReadOptions, is_inferred: bool, item_separator: str | None
) -> LineLayout:
    """Infer the layout from the first lines; `item_separator=""` keeps quoted lines unsplit."""
    if item_separator:
        raise InputError(
            "item_separator needs item, the column to split; "
            f'for one record per line, set delimiter="{item_separator}"'
        )
    has_header = bool(options.header)
    head = files.head.data
    if not options.delimiter and b"@" in head and SPMF_NAME_LINE.search(head):
        return LineLayout(SPMF_DIALECT, is_inferred, has_header, False, _read_spmf_names(files))
    delimiter = None if item_separator == "" else _detect_quoted_lines(files)
    dialect = Dialect(delimiter) if delimiter else detect_dialect(files)
    return LineLayout(dialect, is_inferred, has_header, delimiter is not None)


def reject_table_options(options: ReadOptions, advice: str) -> None:
    """Raise an InputError if an option that refers to columns is set for input without columns."""
    for name in ("where", "weight", "derive", "join"):
        if getattr(options, name):
            raise InputError(f"{name} needs a table with columns; {advice}")


def strip_decorations(chunk: TextChunk) -> tuple[TextChunk, dict[str, int]]:
    """Blank out the code fences, rules and footers at a file's ends, preserving line numbers."""
    data, line_count = chunk.data, 0
    if chunk.line == 1:
        data, line_count = _strip_leading_lines(data)
    if chunk.is_last:
        data, trailing_count = _strip_trailing_lines(data)
        line_count += trailing_count
    dropped = {"code fence or footer lines": line_count} if line_count else {}
    return chunk._replace(data=data or b"\n"), dropped


def _strip_leading_lines(data: bytes) -> tuple[bytes, int]:
    """Blank out the first lines that are decorations, or precede an opening code fence."""
    lines = LEADING_LINES.match(data)[0].split(b"\n")[:-1]  # type: ignore[index]
    fence_index = next((index for index, line in enumerate(lines) if line.startswith(FENCE)), 0)
    has_closing_fence = fence_index > 0 and data.count(b"\n" + FENCE) > 1
    retained = [
        b"" if (index < fence_index and has_closing_fence) or _is_decoration(line) else line
        for index, line in enumerate(lines)
    ]
    if retained == lines:
        return data, 0
    stripped = b"\n".join([*retained, data[sum(map(len, lines)) + len(lines) :]])
    return stripped, sum(
        old.strip() != new.strip() for old, new in zip(lines, retained, strict=True)
    )


def _strip_trailing_lines(data: bytes) -> tuple[bytes, int]:
    """Remove the last lines that are decorations or footers, or follow a closing code fence."""
    end = records_end = len(data)
    for _ in range(2 * MAX_MARGIN_LINES):
        start = data.rfind(b"\n", 0, max(end - 1, 0)) + 1
        line = data[start : min(end, start + MAX_DECORATION_LENGTH)].rstrip(b",; \t\n")
        is_margin = not line or _is_decoration(line) or _is_footer(line, data, start)
        if line == FENCE or (is_margin and end == records_end):
            records_end = start
        end = start
    line_count = sum(bool(line.strip(b",; \t")) for line in data[records_end:].split(b"\n"))
    return (data[:records_end] if line_count else data), line_count


def _is_decoration(line: bytes) -> bool:
    return is_decoration_line(line.rstrip(b",;").decode(errors="ignore"))


def _is_footer(line: bytes, data: bytes, start: int) -> bool:
    """Test whether `line`, at offset `start`, reads as a footer and its first field is new."""
    if not start or not FOOTER_LINE.fullmatch(line):
        return False
    first_field = re.split(rb"[,;|\t]| (?=\d)", line)[0].strip(b'" ')
    return data.find(first_field, 0, start) < 0


def _detect_quoted_lines(files: InputFiles) -> str | None:
    """Return the delimiter inside the quotes if each line is a single field, or else None."""
    head = files.head.data[:SAMPLE_BYTES]
    quoted_text = b"\n".join(QUOTED_LINE.findall(head)) if b'"' in head else b""
    delimiters = files.delimiter or ",;|\t"
    delimiter = max(delimiters, key=lambda candidate: quoted_text.count(candidate.encode()))
    if delimiter.encode() not in quoted_text:
        return None
    unquoted_text = QUOTED_LINE.sub(b"", head[: head.rfind(b"\n")])
    has_fields = any(character.encode() in unquoted_text for character in delimiters + '"')
    return None if has_fields else delimiter


def _read_spmf_names(files: InputFiles) -> dict[int, dict[str, str]]:
    """Scan all files for `@ITEM` lines, which SPMF's converters also write between records."""

    def find_names(chunk: TextChunk) -> tuple[int, list[tuple[bytes, bytes]]]:
        return chunk.file.file_index, SPMF_NAME_LINE.findall(chunk.data)

    names: dict[int, dict[str, str]] = {}
    for file_index, pairs in files.scan_chunks().map_batches(find_names).collect():
        declared = {code.decode(): name.decode().strip() for code, name in pairs if name.strip()}
        names.setdefault(file_index, {}).update(declared)
    for declared in names.values():
        codes = list(declared)
        unique = disambiguate_names(to_string_array(declared.values()), to_string_array(codes))
        declared.update(zip(codes, unique.to_pylist(), strict=True))
    return names


def _slice_rows(tokens: Tokens, start: int, end: int) -> Tokens:
    if (start, end) == (0, len(tokens.lines)):
        return tokens
    offsets = tokens.offsets[start : end + 1]
    codes = tokens.codes[offsets[0] : offsets[-1]]
    return Tokens(offsets - offsets[0], codes, tokens.words, tokens.lines[start:end])


def _count_title_rows(tokens: Tokens) -> int:
    """Count the first rows that start with "# ", or precede the only blank line of the sample."""
    first_rows = tokens.decode_rows(MAX_MARGIN_LINES)
    row_count = len(list(itertools.takewhile(lambda row: row[0].startswith("# "), first_rows)))
    gaps = np.flatnonzero(np.diff(tokens.lines[:SAMPLE_LINE_COUNT]) > 1)
    # A second blank line near the end of the file may precede a footer.
    gaps = gaps[gaps < len(tokens.lines) - 1 - MAX_MARGIN_LINES]
    if len(gaps) == 1 and gaps[0] < MAX_MARGIN_LINES and len(tokens.lines) >= 4 * MAX_MARGIN_LINES:
        row_count = max(row_count, int(gaps[0]) + 1)
    return row_count if row_count and _is_margin(tokens, 0, row_count) else 0


def _count_footer_rows(tokens: Tokens, first_record: int) -> int:
    """Count the last rows that follow the only blank line below the title."""
    lines = tokens.lines[first_record:]
    gaps = np.flatnonzero(np.diff(lines[-SAMPLE_LINE_COUNT:]) > 1)
    if len(gaps) != 1 or len(lines) < 4 * MAX_MARGIN_LINES:
        return 0
    row_count, end = min(len(lines), SAMPLE_LINE_COUNT) - 1 - int(gaps[0]), len(tokens.lines)
    is_footer = row_count <= MAX_MARGIN_LINES and _is_margin(tokens, end - row_count, end)
    return row_count if is_footer else 0


def _is_margin(tokens: Tokens, start: int, end: int) -> bool:
    """Test whether the rows `start` to `end` are short, and share no field with other rows."""
    margin = _slice_rows(tokens, start, end)
    if any(get_row_width(row) > 2 for row in margin.decode_rows(end - start)):
        return False
    margin_codes = margin.codes[margin.codes >= 0]
    return np.count_nonzero(np.isin(tokens.codes, margin_codes)) == len(margin_codes)
