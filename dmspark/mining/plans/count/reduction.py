"""The distributed sum of per-partition counter arrays, in fixed-size chunks."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dmspark_kernels.arrays import Counts, Indices

#: The number of counters that are shuffled and summed together: 4 MB.
CHUNK_SIZE = 1 << 19


class CounterChunk(NamedTuple):
    """One chunk of a partition's counters: dense, or only those at `indices`."""

    indices: Indices | None
    counts: Counts
    checksum: int
    seconds: float


class ChunkTotal(NamedTuple):
    """The counters of one chunk that reach the minimum, summed over all partitions."""

    chunk_index: int
    indices: Indices
    counts: Counts
    checksum: int
    received_bytes: int
    kernel_seconds: float
    slowest_task_seconds: float


def split_counters(
    counts: Counts, checksum: int, seconds: float
) -> Iterator[tuple[int, CounterChunk]]:
    """Yield `(chunk_index, chunk)`; a chunk is sparse if at most an eighth of it is non-zero."""
    for chunk_index, start in enumerate(range(0, len(counts), CHUNK_SIZE)):
        chunk = counts[start : start + CHUNK_SIZE]
        if np.count_nonzero(chunk) > len(chunk) // 8:
            yield chunk_index, CounterChunk(None, chunk, checksum, seconds)
        else:
            indices = np.flatnonzero(chunk != 0)
            yield chunk_index, CounterChunk(indices, chunk[indices], checksum, seconds)


def sum_chunks(
    counter_count: int, min_count: int, chunk_index: int, chunks: list[CounterChunk]
) -> ChunkTotal:
    """Sum one chunk over all partitions, and retain the counters of at least `min_count`."""
    start = chunk_index * CHUNK_SIZE
    totals = np.zeros(min(CHUNK_SIZE, counter_count - start), np.int64)
    for chunk in chunks:
        totals[... if chunk.indices is None else chunk.indices] += chunk.counts
    indices = np.flatnonzero(totals >= min_count)
    task_seconds = [chunk.seconds for chunk in chunks]
    return ChunkTotal(
        chunk_index,
        start + indices,
        totals[indices],
        sum(chunk.checksum for chunk in chunks),
        sum(chunk.counts.nbytes * (1 if chunk.indices is None else 2) for chunk in chunks),
        sum(task_seconds),
        max(task_seconds),
    )
