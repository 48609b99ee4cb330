"""One basket per line: FIMI and SPMF text, and CSV without a header."""

from functools import partial

from dmspark.columns.labels import normalize_labels
from dmspark.engine import Dataset
from dmspark.errors import InputError
from dmspark.sources.baskets.options import BasketOptions
from dmspark.sources.line_headers import find_short_header
from dmspark.sources.options import ReadOptions
from dmspark.sources.record_lines import LineLayout, detect_line_layout, reject_table_options
from dmspark.sources.records import Records
from dmspark.sources.rows import RowOrigin
from dmspark.sources.text.files import InputFiles, TextChunk
from dmspark.sources.text.layout import MANY_ROWS, SAMPLE_LINE_COUNT, find_possible_header
from dmspark.sources.text.tokenizer import WHITESPACE

LINE_FORMATS = ("csv", "text", "baskets", "fimi")


def read_basket_lines(
    files: InputFiles, read_options: ReadOptions, basket_options: BasketOptions, keys: bool
) -> Dataset[Records]:
    reject_table_options(read_options, "set by and item, item alone, columns or matrix")
    is_inferred = files.format in ("csv", "text")
    layout = detect_line_layout(files, read_options, is_inferred, basket_options.item_separator)
    if is_inferred and not layout.has_header:
        _reject_other_layouts(files, layout, may_have_header=read_options.header is None)
    parse = partial(_parse_baskets, layout, read_options, files.origin if keys else None)
    return files.scan_chunks(layout.dialect).map_batches(parse)


def _reject_other_layouts(files: InputFiles, layout: LineLayout, may_have_header: bool) -> None:
    """Raise an InputError if the first lines look like sequences, a matrix or a table."""
    head = files.get_head_rows(layout.dialect)
    rows = layout.tokenize_records(head)[0].decode_rows(SAMPLE_LINE_COUNT)
    if not rows:
        return
    file_name, is_spaced = head.file.name, layout.dialect.delimiter == WHITESPACE
    if is_spaced and all(row[-2:] == ["-1", "-2"] for row in rows):
        raise InputError(
            f"{file_name} appears to contain sequences, since its lines end in -1 -2; "
            'mine it as sequences, or set format="baskets"'
        )
    if any(len(row) > 1 for row in rows) and all(map(_is_split_list_literal, rows)):
        raise InputError(
            f"{file_name} appears to have a list literal on each line. For JSON, set "
            'format="jsonl"; otherwise set delimiter="tab", header=False and item="1"; if the '
            'brackets are part of the items, set format="baskets"'
        )
    if len(rows[0]) > 2 and all(len(row) == len(rows[0]) and {*row} <= {"0", "1"} for row in rows):
        raise InputError(
            f"{file_name} contains only 0 and 1. For one column per item, set matrix and "
            'header=False; if each line is a basket, set format="baskets"'
        )
    if not may_have_header or layout.dialect.comments:
        return
    if header := find_short_header(rows, is_spaced):
        raise InputError(
            f'{file_name}: the first line, "{header}", may be a header. Set header=True to skip '
            "it, or header=False if it is a basket"
        )
    is_short_text = is_spaced and len(rows) <= MANY_ROWS
    if not is_short_text and (header_index := find_possible_header(rows)) is not None:
        names = ", ".join([name for name in rows[header_index] if name][:8])
        raise InputError(
            f"{file_name} may be a table with the header {names}. For one row per item, set by and "
            'item; for a basket of each row\'s values, columns="all"; for one column per item, '
            'matrix. If each line is a basket, set format="baskets", or header=True to skip the '
            "first line"
        )


def _is_split_list_literal(row: list[str]) -> bool:
    """Test for fields such as `['tea'` and `'jam']`, unlike `[tea]` and `[jam]`."""
    line = "".join(row)
    return line[0] + line[-1] in ("[]", "{}", "()") and line[0] not in line[1:]


def _parse_baskets(
    layout: LineLayout, options: ReadOptions, origin: RowOrigin | None, chunk: TextChunk
) -> Records:
    tokens, dropped = layout.tokenize_records(chunk)
    labels = layout.get_labels(chunk, tokens)
    if options.missing is not None or options.ignore_case:
        labels = normalize_labels(labels, options.missing, options.ignore_case)
    keys = origin.build_record_keys(chunk.get_positions(tokens.lines)) if origin else None
    return Records(tokens.offsets, labels, dropped=dropped, keys=keys)
