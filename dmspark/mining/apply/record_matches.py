"""Per-record results, whose rows begin with the record's key."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dmspark.columns.arrays import to_arrow
from dmspark.columns.lookup import find_indices
from dmspark.engine import Dataset, Engine
from dmspark.errors import InputError
from dmspark.mining.core.family import PatternCodec, PatternFamily
from dmspark.results.stats import Stats
from dmspark.sources.records import Records, convert_to_block
from dmspark.sources.rows import sum_counts
from dmspark_kernels.arrays import Indices
from dmspark_kernels.block import Block

#: Returns parallel arrays of a block's row indices and the index of what each row matched.
type MatchFunction = Callable[[Block], tuple[Indices, Indices]]


class RecordTotals(NamedTuple):
    """The total weight of some records and of those that have a match, and the dropped input."""

    record_count: int
    matched_record_count: int
    dropped: Mapping[str, int]


class MatchBatch(NamedTuple):
    """The matches of one batch: row `key_indices[i]` of `keys` has `match_indices[i]`."""

    keys: pa.RecordBatch
    key_indices: Indices
    match_indices: Indices
    totals: RecordTotals

    def prepend_keys(self, columns: Mapping[str, pa.Array | pa.ChunkedArray]) -> pa.Table:
        """Return each match's key followed by `columns`. A clashing key gets the prefix key_."""
        names = [f"key_{name}" if name in columns else name for name in self.keys.schema.names]
        key_columns = self.keys.take(to_arrow(self.key_indices)).columns
        return pa.table(dict(zip(names, key_columns, strict=True)) | dict(columns))


class RecordMatcher(NamedTuple):
    """Finds the matches of records, which must have keys. It is sent to the workers."""

    codec: PatternCodec
    labels: pa.Array
    find_matches: MatchFunction

    def encode_batch(self, records: Records) -> Block:
        """Return `records` in the encoding of `find_matches`, row for row."""
        return _encode_batch(records, self.codec, self.labels)

    def match_block(
        self, block: Block, keys: pa.RecordBatch, dropped: Mapping[str, int]
    ) -> MatchBatch:
        """Return the matches of encoded records."""
        row_indices, match_indices = self.find_matches(block)
        is_matched = np.bincount(row_indices, minlength=len(block.weights)) > 0
        weights = block.weights
        return MatchBatch(
            keys.filter(to_arrow(is_matched)),
            (np.cumsum(is_matched) - 1)[row_indices],
            match_indices,
            RecordTotals(int(weights.sum()), int(weights[is_matched].sum()), dict(dropped)),
        )


def match_records(
    engine: Engine, records: Dataset[Records], matcher: RecordMatcher
) -> list[MatchBatch]:
    """Collect the matches of `records`."""
    shared_matcher = engine.broadcast(matcher)

    def match_batch(batch: Records) -> MatchBatch:
        assert batch.keys is not None
        matcher = shared_matcher.get_value()
        return matcher.match_block(matcher.encode_batch(batch), batch.keys, batch.dropped)

    return records.map_batches(match_batch).collect()


def sum_totals(totals: Sequence[RecordTotals]) -> RecordTotals:
    """Return the totals of all the records."""
    return RecordTotals(
        sum(total.record_count for total in totals),
        sum(total.matched_record_count for total in totals),
        sum_counts(total.dropped for total in totals),
    )


def update_record_stats(totals: RecordTotals, stats: Stats) -> None:
    """Store the record count and the dropped rows in `stats`."""
    stats.rows = totals.record_count
    stats.record_dropped(totals.dropped)
    if not stats.rows:
        raise InputError("the input contains no records")


def drop_empty_batches(batches: list[MatchBatch]) -> list[MatchBatch]:
    """Return the batches that have a match or else the first, which supplies the key schema."""
    return [batch for batch in batches if len(batch.key_indices)] or batches[:1]


def encode_records(records: Records, family: PatternFamily, labels: pa.Array) -> Block:
    """Return `records` in the family's encoding, row for row, restricted to `labels`."""
    return _encode_batch(records, family.bind_labels(labels).codec, labels)


def _encode_batch(records: Records, codec: PatternCodec, labels: pa.Array) -> Block:
    block, batch_labels = convert_to_block(records)
    return codec.encode_block(block, find_indices(batch_labels, labels))
