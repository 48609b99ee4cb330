"""Per-record results whose rows the workers build, in batches of bounded size."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dmspark.engine import Broadcast, Dataset, PartitionSummary
from dmspark.errors import InputError
from dmspark.mining.apply.record_matches import MatchBatch, RecordMatcher, RecordTotals, sum_totals
from dmspark.sources.records import Records
from dmspark_kernels.block import take_rows

#: The number of matches that one kernel call should find, unless the patterns are more numerous.
TARGET_MATCH_COUNT = 1 << 17
#: The records of a partition's first kernel call, and the maximum growth from one call to the next.
INITIAL_RECORD_COUNT, GROWTH_FACTOR = 16, 8


class MatchRowBuilder(NamedTuple):
    """A matcher of `pattern_count` patterns or rules, and the conversion of its matches to rows."""

    matcher: RecordMatcher
    pattern_count: int
    build_table: Callable[[MatchBatch], pa.Table]

    def build_schema(self, key_schema: pa.Schema) -> pa.Schema:
        """Return the schema of the rows, for records whose keys have `key_schema`."""
        keys, indices = pa.RecordBatch.from_pylist([], key_schema), np.empty(0, np.int64)
        return self.build_table(MatchBatch(keys, indices, indices, sum_totals([]))).schema


def build_match_rows(
    records: Dataset[Records], builder: Broadcast[MatchRowBuilder]
) -> Dataset[pa.RecordBatch | PartitionSummary]:
    """Return the rows for `records`, and the `RecordTotals` of each partition."""
    return records.map_partitions(partial(_build_partition, builder))


def persist_keyed_records(records: Dataset[Records]) -> tuple[Dataset[Records], pa.Schema]:
    """Persist `records`, and return the schema of their keys."""
    stored, summaries = records.map_partitions(_attach_key_schema).persist_with_summaries(
        on_disk=True
    )
    if not (schemas := summaries.collect()):
        raise InputError("the input contains no records")
    return stored, max(schemas, key=lambda summary: summary[0])[1]


def _attach_key_schema(batches: Iterator[Records]) -> Iterator[Records | PartitionSummary]:
    """Yield the batches, and the length and the key schema of the longest."""
    schemas = []
    for records in batches:
        assert records.keys is not None
        schemas.append((len(records.keys), records.keys.schema))
        yield records
    if schemas:
        yield PartitionSummary(max(schemas, key=lambda summary: summary[0]))


def _build_partition(
    builder: Broadcast[MatchRowBuilder], batches: Iterator[Records]
) -> Iterator[pa.RecordBatch | PartitionSummary]:
    matcher, pattern_count, build_table = builder.get_value()
    # Every kernel call indexes the patterns, so it must find enough matches to amortize that.
    target_count = max(TARGET_MATCH_COUNT, pattern_count)
    totals, record_count = [], INITIAL_RECORD_COUNT
    for records in batches:
        assert records.keys is not None
        block, start = matcher.encode_batch(records), 0
        totals.append(RecordTotals(0, 0, records.dropped))
        while start < len(block.weights):
            stop = min(start + record_count, len(block.weights))
            section = take_rows(block, np.arange(start, stop))
            matches = matcher.match_block(section, records.keys[start:stop], {})
            totals.append(matches.totals)
            yield from build_table(matches).to_batches()
            estimate = (stop - start) * target_count // max(len(matches.match_indices), 1)
            start, record_count = stop, max(1, min(estimate, GROWTH_FACTOR * (stop - start)))
    yield PartitionSummary(sum_totals(totals))
