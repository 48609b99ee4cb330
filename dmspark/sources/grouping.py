"""Shuffle of a table's rows into groups with equal `by` keys."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dmspark.columns.arrays import to_arrow
from dmspark.columns.dictionary import (
    DictionaryColumn,
    deduplicate_dictionary,
    dictionary_decode,
    dictionary_encode,
    view_dictionary,
)
from dmspark.columns.grouping import encode_rows
from dmspark.columns.hashing import hash_rows, hash_values, partition_by_hash
from dmspark.columns.numbering import argsort_by_group, argsort_within_groups
from dmspark.columns.strings import strip_float_suffix
from dmspark.engine import Dataset
from dmspark.sources.null_keys import choose_null_markers, drop_null_keys
from dmspark.sources.rows import (
    RowBatch,
    RowOrigin,
    coalesce_batches,
    concatenate_batches,
    get_batch_value_count,
)
from dmspark.sources.tables import Table
from dmspark_kernels.arrays import Hashes, Offsets

#: Up to this many buckets, a bucket is one batch. Beyond it, buckets grow up to the memory budget.
MAX_SMALL_BUCKETS = 256
#: The memory that one row needs while its bucket is sorted.
SORT_BYTES_PER_ROW = 128
#: Rows are buffered until each bucket receives about this many bytes at a time.
TARGET_CHUNK_BYTES = 1 << 19
#: A key is hot if it has this fraction of a sample of the batch.
HOT_KEY_FRACTION, KEY_SAMPLE_SIZE = 0.04, 512


class RowGroups(NamedTuple):
    """Group g is the rows `offsets[g]` to `offsets[g + 1]`; no other batch contains its key."""

    offsets: Offsets
    rows: RowBatch

    def get_keys(self, by: Sequence[str]) -> pa.RecordBatch:
        first_rows = to_arrow(self.offsets[:-1])
        columns = [dictionary_decode(self.rows.batch[name].take(first_rows)) for name in by]
        return pa.RecordBatch.from_arrays(columns, list(by))


def group_rows(
    table: Table,
    rows: Dataset[RowBatch],
    by: Sequence[str],
    ordered: bool = False,
    as_sets: bool = False,
) -> Dataset[RowGroups]:
    """Group `rows`, which were read from `table`; with `ordered`, a group is in input order.

    Rows whose key is null, or is text such as NaN that denotes null, are dropped and counted.
    With `as_sets`, duplicate rows are irrelevant and may be removed.
    """
    engine, row_count = table.engine, table.estimate_rows()
    worker_count = engine.workers
    min_buckets = max(
        min(row_count // get_batch_value_count(engine), MAX_SMALL_BUCKETS),
        row_count * SORT_BYTES_PER_ROW // engine.memory,
    )
    bucket_count = max(worker_count * (min_buckets // worker_count + 1), engine.min_shuffle_buckets)
    min_bytes = min(engine.memory // 32, bucket_count * TARGET_CHUNK_BYTES)
    rows = rows.map_batches(partial(drop_null_keys, choose_null_markers(table, by)))
    if as_sets:
        rows = rows.map_batches(partial(deduplicate_hot_keys, by))
    partition = partial(_partition_rows, list(by), bucket_count, min_bytes)
    buckets = rows.map_partitions(partition).shuffle_by_key()
    return buckets.map_batches(partial(_group_bucket, list(by), ordered, table.origin))


def deduplicate_hot_keys(by: Sequence[str], rows: RowBatch) -> RowBatch:
    """Drop duplicate rows if one key is hot, because all rows of a key must fit in memory."""
    row_count = len(rows.positions)
    if row_count < 2 * KEY_SAMPLE_SIZE or rows.batch.num_columns < 2:
        return rows
    # A fixed stride would miss a key that recurs periodically.
    sampled_rows = np.random.default_rng(0).integers(0, row_count, KEY_SAMPLE_SIZE)
    sample = [_prune_dictionary(rows.batch[name].take(to_arrow(sampled_rows))) for name in by]
    key_counts = np.unique(_hash_keys(sample), return_counts=True)[1]
    if key_counts.max(initial=0) < HOT_KEY_FRACTION * KEY_SAMPLE_SIZE:
        return rows
    # Codes are assigned by first occurrence, so a new row raises the running maximum.
    running_max = np.maximum.accumulate(encode_rows(rows.batch.columns)[0])
    return rows.take_rows(np.flatnonzero(np.diff(running_max, prepend=-1)))


def _partition_rows(
    by: list[str], bucket_count: int, min_bytes: int, batches: Iterator[RowBatch]
) -> Iterator[tuple[int, RowBatch]]:
    for rows in coalesce_batches(batches, min_bytes):
        rows = rows._replace(origin=RowOrigin())
        hashes = _hash_keys([_normalize_key(rows.batch[name]) for name in by])
        for bucket_index, row_indices in partition_by_hash(hashes, bucket_count):
            chunk = rows.take_rows(row_indices)
            columns = {
                name: _prune_dictionary(array) for name, array in chunk.get_columns().items()
            }
            yield bucket_index, chunk.with_columns(columns)
            # Only the first chunk carries the counts of dropped rows.
            rows = rows._replace(dropped={})


def _prune_dictionary(column: pa.Array) -> pa.Array:
    """Remove unused dictionary values, unless the dictionary is small relative to the column."""
    if not pa.types.is_dictionary(column.type) or 4 * len(column.dictionary) < len(column):
        return column
    used_indices, codes = dictionary_encode(column.indices)
    return DictionaryColumn(column.dictionary.take(used_indices), codes).to_arrow()


def _group_bucket(
    by: list[str], ordered: bool, origin: RowOrigin, bucket: tuple[int, list[RowBatch]]
) -> RowGroups:
    rows = concatenate_batches(bucket[1])._replace(origin=origin)
    keys = [_normalize_key(rows.batch[name]) for name in by]
    offsets, order = argsort_by_group(*encode_rows(keys))
    if ordered:
        order = order[argsort_within_groups(offsets, rows.positions[order])]
    is_sorted = bool((order[1:] > order[:-1]).all())
    return RowGroups(offsets, rows if is_sorted else rows.take_rows(order))


def _normalize_key(column: pa.Array) -> pa.Array:
    """Make the text keys 17850 and 17850.0 equal, since one input may combine exports of both."""
    if not pa.types.is_dictionary(column.type):
        return strip_float_suffix(column) if column.type == pa.string() else column
    values = column.dictionary
    if (normalized := _normalize_key(values)) is values:
        return column
    return deduplicate_dictionary(normalized, view_dictionary(column).codes).to_arrow()


def _hash_keys(columns: Sequence[pa.Array]) -> Hashes:
    if len(columns) == 1:
        return hash_values(columns[0])
    return hash_rows(map(hash_values, columns), len(columns[0]))
