"""Parameters and status codes of the depth-first search of every pattern family."""

from typing import NamedTuple

import numpy as np

from dmspark_kernels.arrays import Indices
from dmspark_kernels.cursor import SearchCursor, allocate_cursor
from dmspark_kernels.trie import UNLIMITED

__all__ = [
    "ALL",
    "CLOSED",
    "MAXIMAL",
    "PATTERN_KINDS",
    "UNLIMITED",
    "WORKSPACE_OVERFLOW",
    "SearchTask",
    "create_task",
]

ALL, CLOSED, MAXIMAL = range(3)
PATTERN_KINDS = {"all": ALL, "closed": CLOSED, "maximal": MAXIMAL}
#: Returned by a search kernel instead of a node count when its workspace is too small.
WORKSPACE_OVERFLOW = -2


class SearchTask(NamedTuple):
    """A search of the patterns that start with `first_labels`, restricted by `cursor`.

    The labels are searched in the given order, and may be infrequent. A search may omit or hide
    patterns shorter than `min_length`, and must not exceed `max_length`.
    """

    min_count: int
    min_length: int
    max_length: int
    kind: int
    first_labels: Indices
    cursor: SearchCursor


def create_task(
    min_count: int,
    min_length: int,
    max_length: int,
    kind: int,
    first_labels: Indices | range,
    max_depth: int,
) -> SearchTask:
    """Create a task without a budget, for a search tree of at most `max_depth` levels."""
    labels = np.array(first_labels, np.int64)
    return SearchTask(min_count, min_length, max_length, kind, labels, allocate_cursor(max_depth))
