"""Terminal tables. Values are printed as text: markup is not parsed, control codes are escaped.

No number is truncated and no word is broken, at any width. Text wraps at spaces, and a table that
is still too wide is printed in several sections of columns.
"""

import io
import math
import re
import textwrap
from collections.abc import Iterator
from decimal import Decimal
from typing import Any, NamedTuple

lazy from rich import box
lazy from rich.cells import cell_len
lazy from rich.console import Console
lazy from rich.table import Table
lazy from rich.text import Text

type DisplayColumns = dict[str, list[Any]]

#: The width of `format_table`, which has no terminal to measure.
DEFAULT_WIDTH = 110
COLUMN_GAP = 3
#: Text is wrapped to fewer characters than this only if the terminal is narrower.
MIN_WRAP_WIDTH = 16
MAX_PRINTED_COLUMNS = 200


class _PrintedColumn(NamedTuple):
    header: str
    texts: list[str]
    is_numeric: bool
    #: The width of the longest word, and of the longest text.
    word_width: int
    full_width: int

    @property
    def preferred_width(self) -> int:
        """The narrowest width at which the column is comfortably readable."""
        if self.is_numeric:
            return self.word_width
        return max(self.word_width, min(self.full_width, MIN_WRAP_WIDTH))


def escape_control_characters(text: str) -> str:
    """Replace each unprintable character with its backslash escape."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def is_numeric(values: list[Any]) -> bool:
    """Return whether every value is a number or null."""
    return all(isinstance(value, int | float | Decimal | None) for value in values)


def format_value(value: Any) -> str:
    """Format one value for display. Decimals keep every significant digit."""
    if value is None:
        return ""
    if isinstance(value, list):
        return "{" + ", ".join(map(str, value)) + "}"
    if isinstance(value, float):
        return f"{value:,.2f}" if 100 <= abs(value) < 1e15 else f"{value:.4g}"
    if isinstance(value, Decimal):
        return re.sub(r"(\.\d\d\d*?)0+$", r"\1", f"{value:,f}")
    return f"{value:,}" if type(value) is int else str(value)


def format_column(values: list[Any]) -> list[str]:
    """Format a column for display. In a column of money amounts, every float has two decimals."""
    floats = [value for value in values if isinstance(value, float) and math.isfinite(value)]
    is_money = 100 <= max(map(abs, floats), default=0) < 1e15 and all(
        math.isclose(value, round(value, 2), rel_tol=1e-11) for value in floats
    )
    return [
        f"{value:,.2f}" if is_money and isinstance(value, float) else format_value(value)
        for value in values
    ]


def print_table(
    heading: str,
    columns: DisplayColumns,
    total_row_count: int,
    key_column_count: int = 1,
    **console_options: Any,
) -> None:
    """Print the first rows of a table of `total_row_count` rows.

    Args:
        heading: The text above the table.
        columns: The rows to print.
        total_row_count: The number of rows, including those that are not printed.
        key_column_count: The number of leading columns that every section repeats.
        **console_options: Arguments of `rich.console.Console`.
    """
    console = Console(**console_options)
    terminal_width = console.width

    def print_paragraph(text: str, style: str) -> None:
        lines = textwrap.wrap(text, terminal_width, break_long_words=False, break_on_hyphens=False)
        console.print(Text("\n".join(lines), style=style), soft_wrap=True)

    print_paragraph(escape_control_characters(heading), "bold")
    printed_columns = [
        _measure_column(name, columns[name]) for name in list(columns)[:MAX_PRINTED_COLUMNS]
    ]
    for index, section in enumerate(
        _split_columns(printed_columns, key_column_count, terminal_width)
    ):
        if index:
            console.line()
        column_widths = _allocate_widths(section, terminal_width)
        # A word wider than the terminal overflows it, because rich would otherwise crop the word.
        console.width = max(terminal_width, _compute_table_width(column_widths))
        console.print(_build_table(section, column_widths))
    if (hidden_rows := total_row_count - max(map(len, columns.values()), default=0)) > 0:
        print_paragraph(f"… and {hidden_rows:,} more", "dim")
    if hidden_columns := len(columns) - len(printed_columns):
        print_paragraph(f"… and {hidden_columns:,} more columns", "dim")


def format_table(
    heading: str,
    columns: DisplayColumns,
    total_row_count: int,
    key_column_count: int = 1,
    width: int = DEFAULT_WIDTH,
) -> str:
    """Return the output of `print_table` without styles."""
    output = io.StringIO()
    console_options = {"file": output, "width": width, "force_jupyter": False, "color_system": None}
    print_table(heading, columns, total_row_count, key_column_count, **console_options)
    return "\n".join(line.rstrip() for line in output.getvalue().splitlines())


def _measure_column(name: str, values: list[Any]) -> _PrintedColumn:
    header, *texts = map(escape_control_characters, [name, *format_column(values)])
    words = (word for text in (header, *texts) for word in re.findall(r"(?:^ +)?\S+", text))
    word_width = max(map(cell_len, words), default=1)
    full_width = max(word_width, *map(cell_len, (header, *texts)))
    return _PrintedColumn(header, texts, is_numeric(values), word_width, full_width)


def _compute_table_width(column_widths: list[int]) -> int:
    return sum(column_widths) + COLUMN_GAP * (len(column_widths) - 1)


def _split_columns(
    columns: list[_PrintedColumn], key_column_count: int, terminal_width: int
) -> Iterator[list[_PrintedColumn]]:
    """Yield sections that fit the terminal, each with the key columns and at least one other."""
    section = columns[:key_column_count]
    for column in columns[key_column_count:]:
        width = _compute_table_width([member.preferred_width for member in (*section, column)])
        if width > terminal_width and len(section) > key_column_count:
            yield section
            section = columns[:key_column_count]
        section.append(column)
    if section:
        yield section


def _allocate_widths(section: list[_PrintedColumn], terminal_width: int) -> list[int]:
    """Start from the longest words, and repeatedly widen the narrowest column that wraps."""
    widths = [column.word_width for column in section]
    for _ in range(terminal_width - _compute_table_width(widths)):
        wrapped = [i for i, column in enumerate(section) if widths[i] < column.full_width]
        if not wrapped:
            break
        widths[min(wrapped, key=lambda i: (section[i].is_numeric, widths[i]))] += 1
    return widths


def _build_table(section: list[_PrintedColumn], column_widths: list[int]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for column, width in zip(section, column_widths, strict=True):
        table.add_column(
            Text(column.header),
            justify="right" if column.is_numeric else "left",
            overflow="fold",
            width=width,
        )
    for row in zip(*(column.texts for column in section), strict=True):
        table.add_row(*map(Text, row))
    return table
