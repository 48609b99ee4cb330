"""Spreadsheets. A sheet is read as the CSV that it would be saved as, with ISO dates."""

import csv
import io
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from functools import partial
from typing import IO, Any

lazy import python_calamine

from dmspark.columns.strings import normalize_unicode
from dmspark.engine.files import InputFile
from dmspark.errors import InputError, LimitError
from dmspark.sources.options import ReadOptions
from dmspark.sources.text.files import ChunkReader, InputFiles, TextChunk
from dmspark.sources.text.layout import MAX_TITLE_ROWS, normalize_column_name

#: The parser allocates every cell of the rectangle around a sheet's values. A rectangle larger
#: than this is refused, unless the sheet's XML has a byte for every CELLS_PER_BYTE cells.
MAX_SPARSE_SHEET_CELLS = 5_000_000
CELLS_PER_BYTE = 1
XML_BLOCK_BYTES = 1 << 22
#: The reference of a cell that has content and is right of column Z.
WIDE_CELL = re.compile(rb' r="([A-Z]{2,3})\d+"[^<>/]*>')
LAST_CELL = re.compile(rb'.* r="([A-Z]{1,3})(\d+)"[^<>/]*>', re.DOTALL)
#: The assumed size of a sheet as CSV, as a multiple of the workbook's size.
EXPANSION_RATIO = 4


class WorkbookFiles(InputFiles):
    """Workbooks presented as CSV files, with one line for each row."""

    def __init__(self, workbooks: InputFiles, options: ReadOptions, expect: Sequence[str]) -> None:
        vars(self).update(vars(workbooks))
        self.origin = workbooks.origin._replace(unit="row")
        self.format, self.delimiter = "csv", ","
        self._is_splittable = False
        expected_names = (
            set() if options.header is False else set(map(normalize_column_name, expect))
        )
        self._read_sheet = partial(_read_sheet, options.sheet, expected_names)

    def create_chunk_reader(self, *_: Any, **__: Any) -> ChunkReader:
        return self._read_sheet

    def estimate_bytes(self) -> int:
        return EXPANSION_RATIO * super().estimate_bytes()


def _read_sheet(
    sheet_name: str | None, expected_names: set[str], file: InputFile, stream: IO[bytes], line: int
) -> Iterator[TextChunk]:
    content = stream.read()
    try:
        _validate_sheet_sizes(file, content)
        workbook = python_calamine.CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheet = _open_sheet(workbook, _choose_sheet(workbook, file, sheet_name, expected_names))
        rows = sheet.to_python(skip_empty_area=False)
    except (python_calamine.CalamineError, zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise InputError(f"{file.name} cannot be read as a workbook: {error}") from None
    # A cell that is merged over several rows, such as an order number, belongs to each of them.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_format_cell, row) for row in rows)
    if rows:
        yield TextChunk(normalize_unicode(text.getvalue()).encode(), file, line)


def _validate_sheet_sizes(file: InputFile, content: bytes) -> None:
    """Refuse an .xlsx file in which a stray cell makes a sheet huge. An .xls sheet is small."""
    if not content.startswith(b"PK"):
        return
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        for member in archive.infolist():
            if re.search(r"worksheets/[^/]*\.xml$", member.filename):
                with archive.open(member) as xml:
                    column, row_count = _find_last_cell(xml)
                column_count = sum(
                    (ord(letter) - ord("A") + 1) * 26**power
                    for power, letter in enumerate(reversed(column))
                )
                max_cells = max(MAX_SPARSE_SHEET_CELLS, CELLS_PER_BYTE * member.file_size)
                if column_count * row_count > max_cells:
                    raise LimitError(
                        f"{file.name} has a mostly empty sheet that extends to row {row_count:,}, "
                        f"over the limit of {MAX_SPARSE_SHEET_CELLS:,} cells; delete stray cells "
                        f"up to {column}{row_count}, or save the table as CSV"
                    )


def _find_last_cell(xml: IO[bytes]) -> tuple[str, int]:
    """Return the last column, but at least Z, and the last row that have a value."""
    columns, row_count, block = {b"Z"}, 0, b""
    while data := xml.read(XML_BLOCK_BYTES):
        block = block[-100:] + data
        columns.update(WIDE_CELL.findall(block))
        if last_cell := LAST_CELL.match(block):
            row_count = max(row_count, int(last_cell[2][:10]))
    return max(columns, key=lambda letters: (len(letters), letters)).decode(), row_count


def _open_sheet(workbook: Any, name: str) -> Any:
    return workbook.get_sheet_by_name(name, load_merged_cells=True)


def _choose_sheet(
    workbook: Any, file: InputFile, name: str | None, expected_names: set[str]
) -> str:
    """Return the sheet `name`, or else the only one with data or with the expected columns."""
    candidates = sheets = workbook.sheet_names
    if name is not None:
        candidates = [s for s in sheets if normalize_column_name(s) == normalize_column_name(name)]
    elif len(sheets) > 1:
        heads = {s: _open_sheet(workbook, s).to_python(nrows=MAX_TITLE_ROWS) for s in sheets}
        candidates = [sheet for sheet in sheets if heads[sheet]]
        if len(candidates) > 1:
            candidates = [
                sheet
                for sheet in candidates
                if any(
                    expected_names <= set(map(normalize_column_name, row)) for row in heads[sheet]
                )
            ]
    if len(candidates) != 1:
        raise InputError(f"{file.name} has the sheets {', '.join(sheets)}; choose one with sheet")
    return candidates[0]


def _format_cell(cell: Any) -> str:
    if isinstance(cell, float):
        # A sheet shows 15 digits, and stores 7 as 7.0.
        return str(int(cell)) if cell.is_integer() else f"{cell:.15g}"
    return str(cell).replace("\r\n", " ").replace("\n", " ")
