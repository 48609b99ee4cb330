"""cSPADE text, with one event per line: sequence id, time, item count, and the items."""

from functools import partial

import numpy as np
import pyarrow as pa

from dmspark.columns.arrays import to_list_array
from dmspark.columns.dictionary import DictionaryColumn, dictionary_decode, dictionary_encode
from dmspark.engine import Dataset
from dmspark.errors import InputError
from dmspark.sources.options import ReadOptions
from dmspark.sources.record_lines import LineLayout
from dmspark.sources.rows import RowBatch, RowOrigin
from dmspark.sources.sequences.event_logs import LogColumns
from dmspark.sources.sequences.lines import drop_empty_tokens
from dmspark.sources.tables.table import FileTable, build_file_batch
from dmspark.sources.text.files import InputFiles, TextChunk
from dmspark_kernels.arrays import Indices, lengths_to_offsets

CSPADE_COLUMNS = LogColumns(by=["sequence"], time=["time"], item="items")
#: The number of fields before the items.
PREFIX_LENGTH = 3


def is_cspade_sample(rows: list[list[str]]) -> bool:
    counted_rows = [
        row for row in rows if len(row) > PREFIX_LENGTH and row[2] == str(len(row) - PREFIX_LENGTH)
    ]
    return 2 * sum(row[1][0].isdigit() for row in counted_rows) > len(rows)


class CspadeTable(FileTable):
    """cSPADE files as an event log with the CSPADE_COLUMNS."""

    is_text = True

    def __init__(self, files: InputFiles, options: ReadOptions, layout: LineLayout) -> None:
        super().__init__(files, options, ["sequence", "time", "items"], "line")
        self._layout = layout

    def _get_stored_type(self, column: str) -> pa.DataType:
        return pa.list_(pa.string()) if column == CSPADE_COLUMNS.item else pa.string()

    def _read_head(self, columns: list[str]) -> RowBatch:
        head = self.files.get_head_rows(self._layout.dialect)
        return _parse_events(self._layout, self.origin, columns, head)

    def _scan_stored(self, columns: list[str]) -> Dataset[RowBatch]:
        parse = partial(_parse_events, self._layout, self.origin, columns)
        return self.files.scan_chunks(self._layout.dialect).map_batches(parse)

    def estimate_rows(self) -> int:
        return self.files.estimate_lines()


def _parse_events(
    layout: LineLayout, origin: RowOrigin, columns: list[str], chunk: TextChunk
) -> RowBatch:
    tokens, dropped = layout.tokenize_records(chunk)
    offsets, codes, words, lines = drop_empty_tokens(tokens)

    def take_tokens(indices: Indices) -> DictionaryColumn:
        return dictionary_encode(DictionaryColumn(words, codes[indices]).to_arrow())

    starts, item_counts = offsets[:-1], np.diff(offsets) - PREFIX_LENGTH
    count_tokens = take_tokens(np.minimum(starts + 2, offsets[1:] - 1))
    declared_counts = [
        float(text) if text.isdecimal() else np.nan for text in count_tokens.values.to_pylist()
    ]
    is_invalid = count_tokens.map_to_numpy(np.array(declared_counts), np.nan) != item_counts
    if is_invalid.any():
        raise InputError(
            f"{chunk.format_location(int(lines[is_invalid.argmax()]))}: a cSPADE line must contain "
            "a sequence id, a time, the item count, and that many items"
        )
    is_item = np.ones(len(codes), np.bool_)
    is_item[starts[:, None] + np.arange(PREFIX_LENGTH)] = False
    items = dictionary_decode(DictionaryColumn(words, codes[is_item]).to_arrow())
    stored = {
        "sequence": take_tokens(starts).to_arrow(),
        "time": take_tokens(starts + 1).to_arrow(),
        "items": to_list_array(lengths_to_offsets(item_counts), items),
    }
    selected = {name: stored[name] for name in columns if name in stored}
    rows = build_file_batch(chunk.file, origin, chunk.get_positions(lines), selected, columns)
    return rows._replace(dropped=dropped)
