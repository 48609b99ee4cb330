"""Selection of the sequence reader for an input, and the readers of lines and list columns."""

from typing import Any

import numpy as np
import pyarrow as pa

from dmspark.columns.labels import normalize_labels
from dmspark.columns.lists import flatten_lists
from dmspark.engine import Dataset, Engine
from dmspark.errors import InputError
from dmspark.options import deduplicate_names
from dmspark.sources.line_headers import find_short_header
from dmspark.sources.list_fields import find_list_parser
from dmspark.sources.options import ReadOptions
from dmspark.sources.record_lines import LineLayout, detect_line_layout, reject_table_options
from dmspark.sources.records import Records
from dmspark.sources.rows import RowBatch
from dmspark.sources.sequences.cspade import CSPADE_COLUMNS, CspadeTable, is_cspade_sample
from dmspark.sources.sequences.event_logs import LogColumns, read_event_log
from dmspark.sources.sequences.lines import (
    drop_empty_tokens,
    is_spmf_sample,
    parse_plain_lines,
    parse_spmf_lines,
)
from dmspark.sources.sequences.options import SequenceOptions
from dmspark.sources.sequences.time_scale import TimeScale
from dmspark.sources.sequences.xes import XesTable, open_event_table
from dmspark.sources.tables import Table
from dmspark.sources.text.files import InputFiles, TextChunk, resolve_input_files
from dmspark.sources.text.layout import SAMPLE_LINE_COUNT, find_possible_header
from dmspark.sources.text.tokenizer import WHITESPACE
from dmspark.sources.weights import get_row_weights, read_weighted_rows

LINE_FORMATS = ("spmf", "cspade", "lines")
EVENT_LOG_ADVICE = "for an event log, set by, time and item"


def read_sequences(
    engine: Engine,
    data: Any,
    read_options: ReadOptions,
    sequence_options: SequenceOptions,
    keys: bool = False,
) -> tuple[Dataset[Records], TimeScale]:
    """Read the sequences in `data` and the scale of their marks; items may repeat or be null.

    With `keys`, each sequence has its `by` values, or else its line or row number.
    """
    files = resolve_input_files(engine, data, read_options)
    by, time, items = map(
        deduplicate_names, (sequence_options.by, sequence_options.time, sequence_options.item)
    )
    item = items[0] if items else None
    if files and files.format in LINE_FORMATS and item:
        raise InputError(f"format {files.format} has no columns to select with by, time or item")
    if files and files.format in ("csv", "text", *LINE_FORMATS) and not item:
        line_format, layout = _detect_line_format(files, read_options, sequence_options)
        if line_format == "cspade":
            log = CspadeTable(files, read_options, layout)
            return read_event_log(log, CSPADE_COLUMNS, sequence_options, keys)
        reject_table_options(read_options, EVENT_LOG_ADVICE)
        records = _read_lines(files, line_format, layout, read_options, keys)
    else:
        table = open_event_table(engine, files or data, read_options, by + time + items)
        if by and item:
            return read_event_log(table, LogColumns(by, time, item), sequence_options, keys)
        if isinstance(table, XesTable):
            return read_event_log(table, table.get_default_columns(item), sequence_options, keys)
        records = _read_list_column(table, item, sequence_options.item_separator, keys)
    if sequence_options.session_gap is not None:
        raise InputError(f"session_gap needs the times of events; {EVENT_LOG_ADVICE}")
    return records, TimeScale()


def _detect_line_format(
    files: InputFiles, read_options: ReadOptions, sequence_options: SequenceOptions
) -> tuple[str, LineLayout]:
    """Return one of LINE_FORMATS, from `format` or from the first lines, and the layout."""
    declared = files.format if files.format in LINE_FORMATS else None
    layout = detect_line_layout(files, read_options, not declared, sequence_options.item_separator)
    if declared != "lines" and not read_options.delimiter and b" -1 -2" in files.head.data:
        # Commas in SPMF comments are not delimiters.
        layout = layout._replace(dialect=layout.dialect._replace(delimiter=WHITESPACE))
    if declared:
        return declared, layout
    head = drop_empty_tokens(layout.tokenize_records(files.get_head_rows(layout.dialect))[0])
    if is_spmf_sample(head) or (layout.spmf_names and not len(head.lines)):
        return "spmf", layout
    rows = head.decode_rows(SAMPLE_LINE_COUNT)
    if is_cspade_sample(rows):
        return "cspade", layout
    if rows and read_options.header is None:
        _reject_header(files.head.file.name, rows, layout.dialect.delimiter == WHITESPACE)
    return "lines", layout


def _reject_header(file_name: str, rows: list[list[str]], is_spaced: bool) -> None:
    if header := find_short_header(rows, is_spaced):
        raise InputError(
            f'{file_name}: the first line, "{header}", may be a header. Set header=True to skip '
            "it, or header=False if it is a sequence"
        )
    if not is_spaced and (header_index := find_possible_header(rows)) is not None:
        raise InputError(
            f"{file_name} may be a table with the header {', '.join(rows[header_index][:8])}; "
            f'{EVENT_LOG_ADVICE}. If each line is a sequence of labels, set format="lines", or '
            "header=True to skip the first line"
        )


def _read_lines(
    files: InputFiles, line_format: str, layout: LineLayout, options: ReadOptions, keys: bool
) -> Dataset[Records]:
    parse_lines = parse_spmf_lines if line_format == "spmf" else parse_plain_lines
    origin = files.origin if keys else None

    def build_records(chunk: TextChunk) -> Records:
        tokens, dropped = layout.tokenize_records(chunk)
        tokens, marks = parse_lines(chunk, drop_empty_tokens(tokens))
        labels = layout.get_labels(chunk, tokens)
        labels = normalize_labels(labels, options.missing, options.ignore_case)
        key_batch = origin.build_record_keys(chunk.get_positions(tokens.lines)) if origin else None
        return Records(tokens.offsets, labels, marks, dropped, key_batch)

    return files.scan_chunks(layout.dialect).map_batches(build_records)


def _read_list_column(
    table: Table, item: str | None, separator: str | None, keys: bool
) -> Dataset[Records]:
    """Read one sequence per row, from a list of labels or a list of lists of labels."""
    candidates = [item] if item else table.find_list_columns()
    if not candidates and separator and len(table.names) == 1:
        candidates = table.names
    if len(candidates) > 1:
        raise InputError(
            f"{table.name} has the list columns {', '.join(candidates)}; select one with item"
        )
    if not candidates and not table.read_sample(table.names[:1]).batch.num_rows:
        raise InputError(f"{table.name} contains no data")
    parse_lists = find_list_parser(table, candidates[0], [], separator) if candidates else None
    if parse_lists is None:
        raise InputError(
            f"{table.name} has no list column among {', '.join(candidates or table.names[:12])}; "
            f"{EVENT_LOG_ADVICE}; for sequences as text, set item and item_separator"
        )
    name, missing, ignore_case = candidates[0], table.options.missing, table.options.ignore_case

    def build_records(rows: RowBatch) -> Records:
        rows = rows.drop_nulls([name])
        offsets, labels = flatten_lists(parse_lists(rows.batch[name]))
        marks = np.arange(len(labels))
        if pa.types.is_list(labels.type):
            event_offsets, labels = flatten_lists(labels)
            if len(labels) != len(marks) or (event_offsets[:-1] != marks).any():
                offsets, marks = event_offsets[offsets], np.repeat(marks, np.diff(event_offsets))
        labels = normalize_labels(labels, missing, ignore_case)
        key_batch = rows.origin.build_record_keys(rows.positions) if keys else None
        return Records(offsets, labels, marks, rows.dropped, key_batch, get_row_weights(rows))

    return read_weighted_rows(table, [name], coded=False).map_batches(build_records)
