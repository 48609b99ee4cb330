"""`preview_input`: how an input will be read, inferred from its first rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from dmspark.columns.arrays import to_list_array
from dmspark.columns.dictionary import DictionaryColumn, concat_columns, dictionary_decode
from dmspark.columns.strings import to_string_array
from dmspark.engine import ExecutionOptions
from dmspark.options import expand_option_groups
from dmspark.sources.options import ReadOptions
from dmspark.sources.rows import describe_row_count, sum_counts
from dmspark.sources.tables import Table, open_table
from dmspark.sources.tables.delimited import DelimitedTable
from dmspark.sources.tables.extended import ExtendedTable
from dmspark.sources.text.files import TABLE_FORMATS, InputFiles, resolve_input_files
from dmspark.sources.text.layout import SAMPLE_LINE_COUNT, detect_dialect, find_possible_header
from dmspark.sources.text.tokenizer import WHITESPACE, tokenize_chunk
from dmspark.sources.values.column_types import ColumnType

PREVIEW_RECORD_COUNT = 5
MAX_FIELD_WIDTH = 60
TEXT_FORMATS = ("csv", "text", "jsonl", "json", "arff", "xml", "xes")
#: Formats that are always one record per line, with delimited fields.
LINE_FORMATS = ("baskets", "fimi", "spmf", "cspade", "lines")


@dataclass(frozen=True)
class InputPreview:
    """What the first rows of an input show. Printing it gives a report.

    Attributes:
        format: The file format, or "frame" for data that is not in files.
        delimiter: The field delimiter of a text file, or None. A space means any whitespace.
        column_types: The inferred type of each column. Empty if the input is not a table.
        inferences: Each inference, with the option that overrides it.
        records: The first records, as stored.
    """

    format: str
    delimiter: str | None
    column_types: dict[str, str]
    inferences: list[tuple[str, str]]
    records: pa.Table

    def to_arrow(self) -> pa.Table:
        """Return the first records.

        Returns:
            An Arrow table. Values from a text file are text, as written.

        Example:
            >>> dm.preview_input({"k": ["a", "b"]}).to_arrow().to_pydict()
            {'k': ['a', 'b']}
        """
        return self.records

    def __str__(self) -> str:
        columns = [column.to_pylist() for column in self.records.columns]
        sections = [
            [("inference", "override with"), *self.inferences] if self.inferences else [],
            [("column", "type"), *self.column_types.items()] if self.column_types else [],
            [self.records.column_names, *zip(*columns, strict=True)],
        ]
        widths = (None, None, MAX_FIELD_WIDTH)
        return "\n\n".join(
            _align_rows(rows, width) for rows, width in zip(sections, widths, strict=True) if rows
        )

    __repr__ = __str__


@expand_option_groups(ReadOptions, ExecutionOptions)
def preview_input(data: Any, options: ReadOptions, execution: ExecutionOptions) -> InputPreview:
    """Show how an input will be read, from its first rows only.

    Args:
        data: A path, directory, glob or URI, a list of `pathlib.Path`, or a table.

    Returns:
        The inferred format, delimiter and column types, each inference with the option that
        overrides it, and the first records.

    Example:
        >>> preview = dm.preview_input({"day": ["31/01/2024"], "price": ["2,50"]})
        >>> preview.column_types
        {'day': 'date', 'price': 'decimal'}
    """
    with execution.create_engine(data) as engine:
        files = resolve_input_files(engine, data, options)
        if files and not _is_table(files, options):
            return _preview_lines(files, options)
        return _preview_table(open_table(engine, files or data, options, is_head_only=True))


def _is_table(files: InputFiles, options: ReadOptions) -> bool:
    if files.format not in ("csv", "text"):
        return files.format in TABLE_FORMATS
    if options.header or options.where or options.derive or options.join:
        return True
    dialect = detect_dialect(files)
    rows = tokenize_chunk(files.get_head_rows(dialect), dialect).decode_rows(SAMPLE_LINE_COUNT)
    if options.header is False:
        return len(set(map(len, rows))) == 1
    return bool(rows) and not dialect.comments and find_possible_header(rows) is not None


def _describe_files(
    files: InputFiles, options: ReadOptions, delimiter: str | None
) -> list[tuple[str, str]]:
    file_count = len(files.listing.files)
    inferences = [(f"format {files.format}, {file_count:,} file{'s' * (file_count > 1)}", "format")]
    if files.format in TEXT_FORMATS + LINE_FORMATS:
        inferences.append((f"encoding {options.encoding or 'utf-8'}", "encoding"))
    if delimiter:
        name = {WHITESPACE: "whitespace", "\t": "tab"}.get(delimiter, repr(delimiter))
        inferences.append((f"delimiter {name}", "delimiter"))
    return inferences


def _preview_lines(files: InputFiles, options: ReadOptions) -> InputPreview:
    if files.format not in ("csv", "text", *LINE_FORMATS):
        lines = files.head.data.decode().split("\n")[:-1][:PREVIEW_RECORD_COUNT]
        records = pa.Table.from_arrays([to_string_array(lines)], ["line"])
        return InputPreview(files.format, None, {}, _describe_files(files, options, None), records)
    dialect = detect_dialect(files)
    offsets, codes, words, _ = tokenize_chunk(files.get_head_rows(dialect), dialect)
    offsets = offsets[: PREVIEW_RECORD_COUNT + 1]
    fields = DictionaryColumn(words, codes[: offsets[-1]]).map_to_arrow(words)
    records = pa.Table.from_arrays([to_list_array(offsets, fields)], ["fields"])
    inferences = _describe_files(files, options, dialect.delimiter)
    inferences.append(("one record per line, without a header", "header"))
    return InputPreview(files.format, dialect.delimiter, {}, inferences, records)


def _preview_table(table: Table) -> InputPreview:
    stored_table, delimiter, inferences = table, None, []
    while isinstance(stored_table, ExtendedTable):
        stored_table = stored_table.base
    if isinstance(stored_table, DelimitedTable) and stored_table.files.origin.unit == "line":
        delimiter = stored_table.dialect.delimiter
    format_name = "frame"
    if table.files:
        is_workbook = isinstance(stored_table, DelimitedTable) and not delimiter
        format_name = "xlsx" if is_workbook else table.files.format
        inferences = _describe_files(table.files, table.options, delimiter)
        if is_workbook:
            inferences = [("format xlsx", "format"), ("the only sheet with data", "sheet")]
    if isinstance(stored_table, DelimitedTable):
        header = stored_table.header
        location = f"header in {table.origin.unit} {header.line}"
        inferences.append((location if header.is_written else "no header", "header"))
    names = table.names
    column_types = {name: table.infer_type(name) for name in names}
    for name, column_type in column_types.items():
        if table.get_type(name) == pa.string():
            inferences += [(f"column {name}: {a}", b) for a, b in _describe_format(column_type)]
    batches = table.read_rows(names).collect()
    for reason, count in sum_counts(rows.dropped for rows in batches).items():
        inferences.append((describe_row_count(reason, count), ""))
    arrays = [
        dictionary_decode(concat_columns([rows.batch[name] for rows in batches])) for name in names
    ]
    records = pa.Table.from_arrays(arrays, names).slice(0, PREVIEW_RECORD_COUNT)
    type_names = {
        name: column_type.kind.replace("other", str(table.get_type(name)).partition("<")[0])
        for name, column_type in column_types.items()
    }
    return InputPreview(format_name, delimiter, type_names, inferences, records)


def _describe_format(column_type: ColumnType) -> Iterator[tuple[str, str]]:
    """Yield what was inferred about a text column, and the option that overrides it."""
    if column_type.kind in ("decimal", "float"):
        mark = {".": "decimal point", ",": "decimal comma"}.get(column_type.decimal_mark or "")
        yield mark or "the first rows do not determine the decimal mark", "decimal"
    if column_type.is_temporal:
        if column_type.time_format:
            description = f"format {column_type.time_format}"
        elif column_type.day_first is not None:
            description = f"{'day' if column_type.day_first else 'month'} first"
        elif column_type.may_be_year_first or column_type.has_ambiguous_dates:
            description = "the first rows do not determine the order of year, month and day"
        else:
            description = "unambiguous dates"
        yield description, "time_format"
    if column_type.kind == "timestamp":
        yield "local time as written", "time_zone"
    if column_type.invalid_fraction:
        yield f"some values are not of type {column_type.kind}", "missing"


def _align_rows(rows: Sequence[Sequence[object]], max_width: int | None) -> str:
    texts = [[_format_field(value, max_width) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*texts, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in texts)


def _format_field(value: object, max_width: int | None) -> str:
    """Return a value as one line, without control characters that a terminal would interpret."""
    text = "null" if value is None else str(value)
    if max_width and len(text) > max_width:
        text = text[: max_width - 1] + "…"
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
