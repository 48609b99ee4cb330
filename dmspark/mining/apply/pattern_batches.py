"""The rows of a pattern result as a dataset, in batches of a chosen size."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

import pyarrow as pa

from dmspark.engine import Dataset, Engine, PartitionSummary
from dmspark.engine.joins import get_bucket_bytes, hash_arrays
from dmspark.mining.core.family import PatternFamily

MIN_BATCH_BYTES, MAX_BATCH_BYTES = 64 << 10, 4 << 20
#: The size of a batch with its symbols, trie and counters, relative to its rows.
QUERY_SIZE_FACTOR = 8


class PatternBatches(NamedTuple):
    """Persisted rows of a pattern result."""

    batches: Dataset[pa.RecordBatch]
    pattern_count: int
    size_bytes: int

    @property
    def query_bytes(self) -> int:
        """The approximate size of the queries that count these patterns."""
        return QUERY_SIZE_FACTOR * self.size_bytes

    def split_into_tables(self, engine: Engine, shard_count: int) -> Dataset[pa.Table]:
        """Return tables that fit in memory together with their counters from every shard."""
        max_bytes = get_bucket_bytes(engine) // (QUERY_SIZE_FACTOR + shard_count)
        balanced_bytes = max(self.size_bytes // engine.min_shuffle_buckets, MIN_BATCH_BYTES)
        batch_bytes = max(min(max_bytes, balanced_bytes, MAX_BATCH_BYTES), 1)
        batches = self.batches.map_partitions(partial(resize_batches, batch_bytes))
        return batches.map_batches(lambda batch: pa.Table.from_batches([batch]))


def persist_batches(batches: Dataset[pa.RecordBatch]) -> PatternBatches:
    """Persist and measure the rows of a pattern result."""
    stored, summaries = batches.map_partitions(_measure_batches).persist_with_summaries(
        on_disk=True
    )
    pattern_count, size_bytes = map(sum, zip((0, 0), *summaries.collect(), strict=True))
    return PatternBatches(stored, pattern_count, size_bytes)


def resize_batches(batch_bytes: int, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Copy the rows, in order, to non-empty batches of about `batch_bytes`."""
    buffered: list[pa.RecordBatch] = []
    buffered_bytes = 0
    for batch in filter(len, batches):
        row_count = max(1, len(batch) * batch_bytes // max(batch.nbytes, 1))
        for start in range(0, len(batch), row_count):
            part = batch.slice(start, row_count)
            if buffered and buffered_bytes + part.nbytes > batch_bytes:
                yield pa.concat_batches(buffered)
                buffered, buffered_bytes = [], 0
            buffered.append(part)
            buffered_bytes += part.nbytes
    if buffered:
        yield pa.concat_batches(buffered)


def hash_patterns(family: PatternFamily, table: pa.Table) -> int:
    """Return a key that identifies a table of distinct patterns."""
    patterns, labels = family.parse_patterns(table)
    return hash_arrays(*patterns, salt=repr(labels.to_pylist()))


def _measure_batches(
    batches: Iterator[pa.RecordBatch],
) -> Iterator[pa.RecordBatch | PartitionSummary]:
    pattern_count = size_bytes = 0
    for batch in resize_batches(MAX_BATCH_BYTES, batches):
        pattern_count, size_bytes = pattern_count + len(batch), size_bytes + batch.nbytes
        yield batch
    yield PartitionSummary((pattern_count, size_bytes))
