"""XES event logs (IEEE 1849) as a table with one row per event."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import IO, Any

import numpy as np
import pyarrow as pa

from dmspark.columns.strings import normalize_text, to_string_array, trim_to_null
from dmspark.engine import Dataset, Engine
from dmspark.engine.files import InputFile
from dmspark.errors import InputError
from dmspark.sources.options import ReadOptions
from dmspark.sources.rows import LINE_BITS, RowBatch, RowOrigin
from dmspark.sources.sequences.event_logs import LogColumns
from dmspark.sources.tables import Table, open_table
from dmspark.sources.tables.table import FileTable, build_file_batch
from dmspark.sources.text.files import InputFiles, resolve_input_files
from dmspark.sources.xml_parser import XmlParser, strip_namespace

ACTIVITY_COLUMN, TIME_COLUMN = "concept:name", "time:timestamp"
#: A trace's attributes are columns with this prefix.
TRACE_PREFIX = "case:"
#: The file's name, the trace's name or else its number, and the event's number in its trace.
FILE_COLUMN, CASE_COLUMN, EVENT_COLUMN = "file", "case", "event"
#: About the size of an event with a few attributes.
BYTES_PER_EVENT = 200

type XesEvent = dict[str, str]


def open_event_table(
    engine: Engine, data: Any, options: ReadOptions, expected_columns: Sequence[str]
) -> Table:
    """Open `data` as `open_table` does, or as an XesTable."""
    files = resolve_input_files(engine, data, options)
    if files and files.format == "xes":
        return XesTable(files, options)
    return open_table(engine, files or data, options, expected_columns)


class XesTable(FileTable):
    """The events of XES files; the columns are the attribute keys of the first traces, as text."""

    is_text = True

    def __init__(self, files: InputFiles, options: ReadOptions) -> None:
        self._read_events = partial(_read_events, options.encoding)
        for file in files.listing.files:
            if head := files.listing.read_first(file, self._read_events, False):
                break
        else:
            raise InputError(f"{files.path} contains no XES trace with an event")
        self._head = head
        keys = dict.fromkeys(key for event in head[1] for key in event)
        super().__init__(files, options, list(keys), "event")

    def get_default_columns(self, item: str | None) -> LogColumns:
        """Return the columns that give one sequence per trace, with one event per `<event>`."""
        by = [FILE_COLUMN, CASE_COLUMN] if self.origin.has_multiple_files else [CASE_COLUMN]
        has_times = all(TIME_COLUMN in event for event in self._head[1])
        time = [TIME_COLUMN, EVENT_COLUMN] if has_times else []
        return LogColumns(by, time, item or ACTIVITY_COLUMN)

    def _read_head(self, columns: list[str]) -> RowBatch:
        return _build_batch(self.origin, self.partitions, columns, self._head)

    def _scan_stored(self, columns: list[str]) -> Dataset[RowBatch]:
        build_batch = partial(_build_batch, self.origin, self.partitions, columns)
        return self.files.listing.scan_streams(self._read_events, False).map_batches(build_batch)

    def estimate_rows(self) -> int:
        return self.files.estimate_bytes() // BYTES_PER_EVENT


class _XesParser(XmlParser):
    """Collects the events of complete traces in `events`; nested attributes are ignored."""

    def __init__(self, encoding: str | None, file: InputFile) -> None:
        super().__init__(encoding, lambda line: f"{file.name}, line {line}", reads_values=True)
        self.events: list[XesEvent] = []
        self._file_name = file.name
        self._path: list[str] = []
        self._trace_count = 0
        self._trace: XesEvent = {}
        self._trace_events: list[XesEvent] = []
        self.expat.StartElementHandler = self._start_element
        self.expat.EndElementHandler = self._end_element

    def _start_element(self, name: str, attributes: dict[str, str]) -> None:
        self._path.append(strip_namespace(name))
        match self._path:
            case [_, "trace", "event", _] if "key" in attributes:
                self._trace_events[-1][attributes["key"]] = attributes.get("value", "")
            case [_, "trace", "event"]:
                self._trace_events.append({})
            case [_, "trace", _] if "key" in attributes:
                self._trace[TRACE_PREFIX + attributes["key"]] = attributes.get("value", "")

    def _end_element(self, name: str) -> None:
        if self._path.pop() != "trace" or len(self._path) != 1:
            return
        self._trace_count += 1
        case_id = self._trace.get(TRACE_PREFIX + ACTIVITY_COLUMN) or str(self._trace_count)
        self._trace |= {FILE_COLUMN: self._file_name, CASE_COLUMN: case_id}
        for number, event in enumerate(self._trace_events, 1):
            self.events.append(event | self._trace | {EVENT_COLUMN: str(number)})
        self._trace, self._trace_events = {}, []


def _read_events(
    encoding: str | None, file: InputFile, stream: IO[bytes], _line: int
) -> Iterator[tuple[InputFile, list[XesEvent], int]]:
    """Yield `(file, events, number of the first event)` for each block with a complete trace."""
    parser, first_number = _XesParser(encoding, file), 1
    for _ in parser.parse_stream(stream):
        if events := parser.events:
            parser.events = []
            yield file, events, first_number
            first_number += len(events)


def _build_batch(
    origin: RowOrigin,
    partition_columns: list[str],
    columns: list[str],
    block: tuple[InputFile, list[XesEvent], int],
) -> RowBatch:
    file, events, first_number = block

    def build_column(key: str) -> pa.Array:
        return trim_to_null(to_string_array(normalize_text(event.get(key, "")) for event in events))

    stored = {key: build_column(key) for key in columns if key not in partition_columns}
    positions = (file.file_index << LINE_BITS) + first_number + np.arange(len(events))
    return build_file_batch(file, origin, positions, stored, columns)
