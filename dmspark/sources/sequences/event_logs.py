"""Event logs: one row per item or list of items, with a key and a time, in any order."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dmspark.columns.arrays import to_arrow, to_numpy
from dmspark.columns.labels import normalize_labels
from dmspark.columns.lists import flatten_lists
from dmspark.columns.numbering import argsort_within_groups
from dmspark.engine import Dataset
from dmspark.errors import InputError
from dmspark.sources.grouping import RowGroups, group_rows
from dmspark.sources.list_fields import find_list_parser
from dmspark.sources.records import Records
from dmspark.sources.rows import RowBatch
from dmspark.sources.sequences.event_times import count_time_columns, create_tick_converter
from dmspark.sources.sequences.options import SequenceOptions
from dmspark.sources.sequences.ties import TieEncoding
from dmspark.sources.sequences.time_scale import TimeScale, TimeSpan
from dmspark.sources.sort_columns import create_sort_converter, rank_rows
from dmspark.sources.tables import Table
from dmspark.sources.weights import WEIGHT_COLUMN, get_group_weights, read_weighted_rows
from dmspark_kernels.arrays import Indices, Marks, Offsets

#: The columns that carry converted values through the shuffle, under names that no input can have.
TICKS_COLUMN, TIE_COLUMN_PREFIX = "\0ticks", "\0tie "


class LogColumns(NamedTuple):
    by: list[str]
    time: list[str]
    item: str


def read_event_log(
    table: Table, columns: LogColumns, options: SequenceOptions, keys: bool
) -> tuple[Dataset[Records], TimeScale]:
    """Read one sequence per key, or per session of each key."""
    by, time, item = columns
    session_gap = TimeSpan.parse_option("session_gap", options.session_gap)
    if session_gap and not time:
        raise InputError("session_gap needs time, the column with the time of each event")
    if options.label is not None:
        table.resolve_column(options.label)
    parse_lists = find_list_parser(table, item, by + time, options.item_separator)
    rows, scale, tie_columns = _read_timed_rows(table, columns)
    max_pause = session_gap and min(scale.to_upper_bound(session_gap), np.iinfo(np.int64).max)
    ties = None
    if tie_columns:
        ties = TieEncoding.fit_ticks(
            rows.map_batches(lambda rows: to_numpy(rows.batch[TICKS_COLUMN]))
        )
    missing, ignore_case = table.options.missing, table.options.ignore_case

    def build_records(groups: RowGroups) -> Records:
        offsets, batch = groups.offsets, groups.rows.batch
        labels = batch[item]
        ticks = to_numpy(batch[TICKS_COLUMN]) if time else np.arange(len(labels))
        ranks = rank_rows([batch[name] for name in (TICKS_COLUMN, *tie_columns)]) if ties else ticks
        if (order := _argsort_events(offsets, ranks)) is not None:
            labels, ticks = labels.take(to_arrow(order)), ticks[order]
            ranks = ranks[order] if ties else ticks
        marks = ties.encode_marks(offsets, ticks, ranks) if ties else ticks
        key_batch, weights = groups.get_keys(by) if keys else None, get_group_weights(groups)
        if max_pause is not None:
            offsets, group_indices = _split_sessions(offsets, ticks, max_pause)
            weights = None if weights is None else weights[group_indices]
            key_batch = None if key_batch is None else _number_sessions(key_batch, group_indices)
        if parse_lists:
            list_offsets, labels = flatten_lists(parse_lists(labels))
            offsets, marks = list_offsets[offsets], np.repeat(marks, np.diff(list_offsets))
        labels = normalize_labels(labels, missing, ignore_case)
        return Records(offsets, labels, marks, groups.rows.dropped, key_batch, weights)

    records = group_rows(table, rows, by, ordered=not time).map_batches(build_records)
    return records, ties.adjust_scale(scale) if ties else scale


def _read_timed_rows(
    table: Table, columns: LogColumns
) -> tuple[Dataset[RowBatch], TimeScale, list[str]]:
    """Return rows with converted times, their scale, and the names of the tie-breaking columns."""
    by, time, item = columns
    if not time:
        return read_weighted_rows(table, [*by, item], coded=True), TimeScale(), []
    time_column_count = count_time_columns(table, time)
    primary_names = time[:time_column_count]
    scale, convert_to_ticks = create_tick_converter(table, primary_names)
    tie_converters = {
        TIE_COLUMN_PREFIX + name: create_sort_converter(table, name, is_primary=False)
        for name in time[time_column_count:]
    }

    def convert_times(rows: RowBatch) -> RowBatch:
        rows = rows.drop_nulls([*by, *primary_names])
        retained = {n: c for n, c in rows.get_columns().items() if n in (*by, item, WEIGHT_COLUMN)}
        converted = {name: convert(rows) for name, convert in tie_converters.items()}
        converted[TICKS_COLUMN] = to_arrow(convert_to_ticks(rows))
        return rows.with_columns(retained | converted)

    rows = read_weighted_rows(table, [*by, *time, item], coded=True)
    return rows.map_batches(convert_times), scale, list(tie_converters)


def _argsort_events(offsets: Offsets, sort_keys: Marks) -> Indices | None:
    """Return the permutation that sorts each group, or None if all groups are sorted."""
    is_descent = sort_keys[1:] < sort_keys[:-1]
    is_descent[offsets[1:-1] - 1] = False
    return argsort_within_groups(offsets, sort_keys) if is_descent.any() else None


def _split_sessions(offsets: Offsets, ticks: Marks, max_pause: int) -> tuple[Offsets, Indices]:
    """Split groups at each gap over `max_pause`; return the offsets and each session's group."""
    is_start = np.zeros(len(ticks) + 1, np.bool_)
    is_start[1:-1] = np.diff(ticks) > max_pause
    is_start[offsets] = True
    session_offsets = np.flatnonzero(is_start)
    return session_offsets, np.searchsorted(offsets, session_offsets[:-1], "right") - 1


def _number_sessions(keys: pa.RecordBatch, group_indices: Indices) -> pa.RecordBatch:
    """Repeat each key for its sessions, and append the session's number, from 1."""
    numbers = np.arange(1, len(group_indices) + 1) - np.searchsorted(group_indices, group_indices)
    name = "session_number" if "session" in keys.schema.names else "session"
    return keys.take(to_arrow(group_indices)).append_column(name, to_arrow(numbers))
