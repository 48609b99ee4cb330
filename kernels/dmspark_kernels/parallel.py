"""Preparation of one database by several threads, which write disjoint ranges of its arrays."""

import itertools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from dmspark_kernels.arrays import Counts, Offsets, lengths_to_offsets

#: An additional thread is used only for at least this many label occurrences.
MIN_LABELS_PER_THREAD = 1 << 17


def choose_chunk_count(occurrence_count: int, thread_count: int) -> int:
    """Return the number of threads, up to `thread_count`, that `occurrence_count` justifies."""
    return min(thread_count, occurrence_count // MIN_LABELS_PER_THREAD + 1)


def split_row_ranges(offsets: Offsets, thread_count: int) -> list[tuple[int, int]]:
    """Return up to `thread_count` row ranges `(start, end)` with about equally many codes."""
    chunk_count = choose_chunk_count(int(offsets[-1]), thread_count)
    boundaries = np.searchsorted(
        offsets, np.arange(1, chunk_count) * offsets[-1] // chunk_count
    ).tolist()
    return list(itertools.pairwise([0, *boundaries, len(offsets) - 1]))


def map_in_threads[T](function: Callable[..., T], *argument_lists: Sequence[Any]) -> list[T]:
    """Return `list(map(function, *argument_lists))`, with one thread for each call."""
    first, *others = zip(*argument_lists, strict=True)
    with ThreadPoolExecutor(len(others) or 1) as pool:
        futures = [pool.submit(function, *arguments) for arguments in others]
        return [function(*first), *(future.result() for future in futures)]


def plan_list_offsets(sizes: Sequence[Counts]) -> tuple[Offsets, list[Offsets]]:
    """Return the CSR offsets of lists that several chunks fill, and each chunk's write cursors.

    Chunk c contributes `sizes[c][i]` elements to list i.
    """
    starts = lengths_to_offsets(np.sum(sizes, axis=0))
    return starts, list(itertools.accumulate(sizes[:-1], initial=starts[:-1].copy()))
