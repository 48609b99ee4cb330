"""Detection of a delimited file's dialect and header row from its first lines."""

import re
from collections import Counter
from collections.abc import Sequence

from dmspark.columns.strings import normalize_text
from dmspark.errors import InputError
from dmspark.sources.text.files import DELIMITERS, InputFiles, detect_format
from dmspark.sources.text.tokenizer import WHITESPACE, Dialect

SAMPLE_BYTES = 1 << 16
SAMPLE_LINE_COUNT = 1000
#: The header is among this many leading rows.
MAX_TITLE_ROWS = 30
#: From this many rows on, baskets are likely to repeat the items of the first row.
MANY_ROWS = 20
#: Excel's declaration of the delimiter, on a line of its own.
SEPARATOR_LINE = re.compile(rb'"?sep=([^"\n\x80-\xff])"?\n', re.IGNORECASE)
COMMENT_CHARACTERS = "#%@"
SPMF_METADATA = (b"@CONVERTED_FROM_TEXT", b"@ITEM=")
#: A Markdown fence, a horizontal rule, or the row count of a query tool. Valid in Python and RE2.
DECORATION_PATTERN = (
    r"(?i)^((```|~~~)\w*|[-+=:| ]*(---|===|-\+-)[-+=:| ]*"
    r"|\(\d[\d,.]* (rows?|row\(s\))( affected)?\)"
    r"|\d[\d,.]* (rows?|row\(s\)|records?|record\(s\)) (selected|in set|returned|affected)\b.*"
    r"|\[\d+ rows x \d+ columns\]|only showing top \d+ rows?)$"
)
DECORATION = re.compile(DECORATION_PATTERN)
MAX_DECORATION_LENGTH = 2000


def normalize_column_name(name: object) -> str:
    """Return a column name without case, spaces, underscores and hyphens."""
    return re.sub(r"[\s_-]+", "", normalize_text(name).casefold())


def is_decoration_line(text: str) -> bool:
    """Return whether a line is a Markdown fence, a horizontal rule or a query tool's row count."""
    return len(text) <= MAX_DECORATION_LENGTH and bool(DECORATION.match(text.strip()))


def detect_dialect(files: InputFiles) -> Dialect:
    """Return the dialect whose delimiter is in most lines. csv.Sniffer needs equal row lengths."""
    head = files.head.data
    sample = head[:SAMPLE_BYTES].decode(errors="ignore")
    # A quoted field counts as a single quote character.
    lines = re.sub(r'"[^"]*"', '"', sample).split("\n")[:SAMPLE_LINE_COUNT]
    if files.delimiter and files.delimiter != WHITESPACE:
        return _build_dialect(files.delimiter, sample)
    if head.startswith(SPMF_METADATA):
        return Dialect(WHITESPACE, comments=COMMENT_CHARACTERS)
    lines = [line for line in map(str.strip, lines) if line]
    # Decorations surround the data, and a few in between do not change the result.
    margin = lines[:MAX_TITLE_ROWS] + lines[-MAX_TITLE_ROWS:]
    if decorations := set(filter(is_decoration_line, margin)):
        lines = [line for line in lines if line not in decorations]
    data_lines = [line for line in lines if line[0] not in COMMENT_CHARACTERS]
    # Files of integers may have comments, as SPMF's do. Elsewhere #sale is a label.
    has_integers = bool(re.fullmatch(r"[\d\s-]+", "".join(data_lines)))
    whitespace_dialect = Dialect(
        WHITESPACE,
        comments=COMMENT_CHARACTERS if has_integers else "",
        has_quoted_words=not has_integers and '"' in sample and '"' in " ".join(lines).split(),
    )
    if files.delimiter or files.format == "fimi":
        return whitespace_dialect
    if declaration := SEPARATOR_LINE.match(head):
        return _build_dialect(declaration[1].decode(), sample)
    if has_integers and any(" " in line for line in data_lines):
        return whitespace_dialect

    def score_delimiter(delimiter: str) -> tuple[int, bool]:
        if delimiter not in sample:
            return 0, False
        counts = [line.count(delimiter) for line in lines if delimiter in line]
        return len(counts), len(set(counts)) == 1

    scores = {delimiter: score_delimiter(delimiter) for delimiter in DELIMITERS}
    best = max(scores, key=scores.__getitem__)
    line_count = scores[best][0]
    if not line_count and any('" "' in line for line in lines):
        return whitespace_dialect
    if "csv" in (files.format, detect_format(files.head.file.name)):
        return _build_dialect(best if line_count else ",", sample)
    if not line_count:
        return whitespace_dialect
    if 4 * line_count < len(lines) and sum(" " in line for line in lines) > line_count:
        raise InputError(
            f"{files.head.file.name} may be separated by spaces or by {best!r}; set delimiter"
        )
    return _build_dialect(best, sample)


def _build_dialect(delimiter: str, sample: str) -> Dialect:
    if delimiter != "\t":
        return Dialect(delimiter)
    tab_counts = (line.count("\t") for line in sample.split("\n", MAX_TITLE_ROWS)[:MAX_TITLE_ROWS])
    most_common = Counter(filter(None, tab_counts)).most_common(1)
    return Dialect(delimiter, delimiters_per_row=most_common[0][0] if most_common else 0)


def get_row_width(row: Sequence[str]) -> int:
    """Return the length of a row without its trailing empty fields."""
    width = len(row)
    while width and not row[width - 1]:
        width -= 1
    return width


def find_header_index(rows: Sequence[Sequence[str]], expect: Sequence[str] = ()) -> int:
    """Return the first row with all `expect` names, or else the first of the usual width."""
    expected_names = set(map(normalize_column_name, expect))
    leading_rows = rows[:MAX_TITLE_ROWS]
    for index, row in enumerate(leading_rows if expected_names else ()):
        if expected_names <= set(map(normalize_column_name, set(row))):
            return index
    widths = Counter(map(get_row_width, rows))
    usual_width = max(widths, key=lambda width: (widths[width], width))
    for index, row in enumerate(leading_rows):
        is_filled = get_row_width(row) >= usual_width and 2 * sum(map(bool, row)) >= usual_width
        if is_filled and not is_decoration_line("".join(row)):
            return index
    return 0


def find_possible_header(rows: Sequence[Sequence[str]]) -> int | None:
    """Return the index of a row that may be a header, in a file that may be one basket per line.

    A header spans the rows below it and, unlike a basket, has values that they do not repeat.
    """
    header_index = find_header_index(rows)
    header, following_rows = rows[header_index], rows[header_index + 1 :]
    names = [field for field in header if field]
    data_rows = [row for row in following_rows if row != header]
    if not data_rows or following_rows[0] == header:
        return None
    header_width = get_row_width(header)
    if sum(get_row_width(row) > header_width for row in data_rows) > len(data_rows) // 20:
        return None
    is_rectangular = 5 * sum(len(row) == len(header) for row in data_rows) >= 3 * len(data_rows)
    is_long = len(data_rows) >= MANY_ROWS
    # Concatenated exports repeat their header; in a ragged file, a repeated row is a basket.
    values = {field for row in (data_rows if is_rectangular else following_rows) for field in row}
    max_repeated_fraction = 0.75 if is_rectangular and is_long else 0.5
    if sum(name in values for name in names) >= len(names) * max_repeated_fraction:
        return None
    # Rows above a header are titles, which have no value in common with the table.
    if any(row[0] in values for row in rows[:header_index] if row[0]):
        return None
    is_wide = len(header) > 1 or any("," in value for value in values)
    is_numbered = all(re.fullmatch(rf"\D+{number}", name) for number, name in enumerate(names, 1))
    return header_index if (is_rectangular and is_wide) or is_numbered or is_long else None
