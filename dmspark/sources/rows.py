"""Batches of table rows, with their positions in the input and counts of dropped rows."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dmspark.columns.arrays import to_arrow, to_numpy
from dmspark.columns.dictionary import concat_columns
from dmspark.columns.strings import to_string_array
from dmspark.engine import Engine
from dmspark.errors import InputError
from dmspark_kernels.arrays import Flags, Indices

#: A position has the 1-based line or row number in these low bits, and the file index above them.
LINE_BITS = 40
LINE_MASK = (1 << LINE_BITS) - 1
#: A key of `RowBatch.dropped` with this prefix counts rows that were retained but need a note.
NOTE_PREFIX = "note: "
MAX_QUOTED_VALUE_LENGTH = 80


def get_batch_value_count(engine: Engine) -> int:
    """Return the approximate number of items or fields in a batch."""
    return min(max(engine.memory // 256, 1 << 12), 1 << 19)


class RowOrigin(NamedTuple):
    """Translates positions to locations. `files` is empty for a frame."""

    files: Mapping[int, str] = {}
    unit: str = "row"
    has_multiple_files: bool = False

    def format_location(self, position: int) -> str:
        if not self.files:
            return f"{self.unit} {position}"
        return f"{self.files[int(position) >> LINE_BITS]}, {self.unit} {position & LINE_MASK}"

    def build_record_keys(self, positions: Indices) -> pa.RecordBatch:
        """Return the columns that identify records without a key: `record`, and maybe `file`."""
        if not self.has_multiple_files:
            return pa.RecordBatch.from_arrays([to_arrow(positions)], ["record"])
        file_indices, codes = np.unique(positions >> LINE_BITS, return_inverse=True)
        file_names = to_string_array(self.files[index] for index in file_indices.tolist())
        columns = [file_names.take(to_arrow(codes)), to_arrow(positions & LINE_MASK)]
        return pa.RecordBatch.from_arrays(columns, ["file", "record"])


class RowBatch(NamedTuple):
    """Rows with their `positions`, which sort in input order. `dropped` is as in `Records`."""

    batch: pa.RecordBatch
    positions: Indices
    origin: RowOrigin
    dropped: Mapping[str, int] = {}

    def format_location(self, row_index: int) -> str:
        return self.origin.format_location(int(self.positions[row_index]))

    def reject_invalid(self, name: str, is_invalid: Flags, problem: str) -> None:
        """Raise InputError with the location and the value in `name` of the first invalid row."""
        if is_invalid.any():
            row_index = int(is_invalid.argmax())
            value = self.batch[name][row_index].as_py()
            shown = "null" if value is None else f'"{str(value)[:MAX_QUOTED_VALUE_LENGTH]}"'
            raise InputError(
                f"{self.format_location(row_index)}: {shown} in column {name} {problem}"
            )

    def take_rows(self, row_indices: Indices) -> RowBatch:
        return self._replace(
            batch=self.batch.take(to_arrow(row_indices)), positions=self.positions[row_indices]
        )

    def filter_rows(self, mask: Flags, drop_reason: str) -> RowBatch:
        """Return the rows in `mask`, and count the others under `drop_reason`."""
        dropped_count = len(mask) - int(np.count_nonzero(mask))
        if not dropped_count:
            return self
        dropped = sum_counts([self.dropped, {drop_reason: dropped_count}])
        batch = self.batch.filter(to_arrow(mask))
        return RowBatch(batch, self.positions[mask], self.origin, dropped)

    def drop_nulls(self, names: Sequence[str]) -> RowBatch:
        rows = self
        for name in names:
            if rows.batch[name].null_count:
                is_valid = to_numpy(rows.batch[name].is_valid())
                rows = rows.filter_rows(is_valid, f"rows with no {name}")
        return rows

    def get_columns(self) -> dict[str, pa.Array]:
        return dict(zip(self.batch.schema.names, self.batch.columns, strict=True))

    def with_column(self, name: str, column: pa.Array) -> RowBatch:
        """Return the rows with column `name` replaced or added."""
        return self.with_columns({**self.get_columns(), name: column})

    def with_columns(self, columns: Mapping[str, pa.Array]) -> RowBatch:
        """Return the rows with exactly these columns."""
        return self._replace(batch=build_record_batch(columns, len(self.positions)))


def build_record_batch(columns: Mapping[str, pa.Array], row_count: int) -> pa.RecordBatch:
    """Build a batch that has `row_count` rows even if it has no column."""
    if not columns:
        return pa.RecordBatch.from_arrays([pa.nulls(row_count)], [""]).select([])
    return pa.RecordBatch.from_arrays(list(columns.values()), list(columns))


def describe_row_count(reason: str, count: int) -> str:
    """Format an entry of `RowBatch.dropped`."""
    action = "" if reason.startswith(NOTE_PREFIX) else "dropped "
    return f"{action}{count:,} {reason.removeprefix(NOTE_PREFIX)}"


def sum_counts(counts: Iterable[Mapping[str, int]]) -> dict[str, int]:
    """Add counts by key, omitting zeros."""
    return dict(sum(map(Counter, counts), Counter()))


def concatenate_batches(batches: Sequence[RowBatch]) -> RowBatch:
    if len(batches) == 1:
        return batches[0]
    names = batches[0].batch.schema.names
    columns = {name: concat_columns([rows.batch[name] for rows in batches]) for name in names}
    positions = np.concatenate([rows.positions for rows in batches])
    files = {index: name for rows in batches for index, name in rows.origin.files.items()}
    return RowBatch(
        build_record_batch(columns, len(positions)),
        positions,
        batches[0].origin._replace(files=files),
        sum_counts(rows.dropped for rows in batches),
    )


def coalesce_batches(batches: Iterable[RowBatch], min_bytes: int) -> Iterator[RowBatch]:
    """Concatenate small batches, such as those of small files, until they reach `min_bytes`."""
    buffered: list[RowBatch] = []
    buffered_bytes = 0
    for rows in batches:
        buffered.append(rows)
        buffered_bytes += rows.batch.get_total_buffer_size() + rows.positions.nbytes
        if buffered_bytes >= min_bytes:
            combined, buffered, buffered_bytes = concatenate_batches(buffered), [], 0
            yield combined
    if buffered:
        yield concatenate_batches(buffered)
