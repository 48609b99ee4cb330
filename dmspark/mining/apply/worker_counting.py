"""Counting of patterns that are distributed over the workers, in records that also are."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dmspark.columns.lookup import find_indices
from dmspark.engine import Dataset, Engine
from dmspark.engine.cross_join import CrossJoin, Query
from dmspark.mining.core.blocks import merge_rows_if_repetitive
from dmspark.mining.core.database import CodedBatch, RecordDatabase, verify_checksum
from dmspark.mining.core.family import PatternFamily, TrieCounter
from dmspark.mining.core.source import RecordSource
from dmspark.mining.core.tries import build_trie
from dmspark.results.stats import Stats
from dmspark_kernels.arrays import Counts
from dmspark_kernels.trie import SymbolStrings, Trie


class LabelledPatterns(NamedTuple):
    """Patterns, and the input value of each of their codes."""

    patterns: SymbolStrings
    labels: pa.Array


#: Returns the counters of the patterns in some of the records, as a one-dimensional array.
type BatchCountFunction = Callable[[Sequence[CodedBatch], LabelledPatterns], Counts]


class WorkerDatabase:
    """Reads `source` once, for joins with datasets of patterns.

    Attributes:
        row_count: The sum of the record weights.
        join: The join with the coded batches.
    """

    def __init__(self, engine: Engine, source: RecordSource, stats: Stats) -> None:
        records = source.read(engine, source.data)
        # The driver needs no label counts, so the threshold is unreachable.
        database = RecordDatabase(engine, records, lambda row_count: row_count + 1, [], stats)
        self.row_count, self._checksum = database.row_count, database.checksum
        batches = database.coded_batches.map_batches(lambda batch: (batch.checksum, batch))
        self.join = CrossJoin(engine, batches, database.size_bytes)

    def count_patterns[Context](
        self,
        queries: Dataset[Query[Context, LabelledPatterns]],
        size_bytes: int,
        count_batches: BatchCountFunction,
    ) -> Dataset[tuple[Context, Counts]]:
        """Return each query's context with its counters, summed over all records."""
        count_shard = partial(_append_checksum, count_batches)
        answers = self.join.sum_over_shards(queries, size_bytes, count_shard)
        return answers.map_batches(partial(_remove_checksum, self._checksum))


def count_in_batches(
    family: PatternFamily,
    memory: int,
    batches: Sequence[CodedBatch],
    labelled: LabelledPatterns,
    create_counter: Callable[[Trie, int], TrieCounter] | None = None,
) -> Counts:
    """Return each pattern's count, or its consecutive counters if `create_counter` has several."""
    if len(labelled.patterns.offsets) == 1:
        return np.empty(0, np.int64)
    bound_family = family.bind_labels(labelled.labels)
    trie, nodes = build_trie(labelled.patterns)
    counter = (create_counter or bound_family.counter.create_counter)(trie, memory // 4)
    for batch in batches:
        code_map = find_indices(batch.labels.values, labelled.labels)
        block = bound_family.codec.encode_block(batch.block, code_map)
        counter.add_block(merge_rows_if_repetitive(block))
    return counter.get_counts().reshape(len(trie.counts), -1)[nodes].ravel()


def _append_checksum(
    count_batches: BatchCountFunction, batches: Sequence[CodedBatch], labelled: LabelledPatterns
) -> Counts:
    checksum = np.uint64(sum(batch.checksum for batch in batches) % 2**64).view(np.int64)
    return np.append(count_batches(batches, labelled), checksum)


def _remove_checksum[Context](
    expected_checksum: int, answer: tuple[Context, Counts]
) -> tuple[Context, Counts]:
    context, counts = answer
    verify_checksum(int(counts[-1]), expected_checksum)
    return context, counts[:-1]
