"""Counting of given patterns in a database."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pyarrow as pa

from dmspark.errors import InputError
from dmspark.mining.core.database import RecordDatabase
from dmspark.mining.core.family import PatternFamily
from dmspark.mining.core.source import RecordSource
from dmspark.mining.core.tries import build_trie
from dmspark.results.stats import Stats, log
from dmspark_kernels.arrays import Counts
from dmspark_kernels.trie import SymbolStrings
lazy from dmspark.mining.plans.count.rounds import RoundExecutor


class PatternCounter:
    """Counts patterns in a database that is encoded with the patterns' labels."""

    def __init__(self, executor: RoundExecutor) -> None:
        self.executor = executor
        self.row_count = sum(executor.slice_row_counts)

    def count_patterns(self, patterns: SymbolStrings) -> Counts:
        """Return the count of each pattern."""
        trie, nodes = build_trie(patterns)
        return self.executor.count_candidates(trie, None)[nodes]


def verify_counts(
    actual: Counts, expected: Counts, actual_row_count: int, expected_row_count: int
) -> None:
    """Raise InputError if recounted patterns show that this is not the mined data."""
    if actual_row_count != expected_row_count or not np.array_equal(actual, expected):
        raise InputError(
            f"these patterns were mined from {expected_row_count:,} records, and their counts "
            f"differ in the {actual_row_count:,} records read now: pass the same data and options"
        )


@contextmanager
def open_pattern_counter(
    family: PatternFamily, source: RecordSource, labels: pa.Array, stats: Stats
) -> Iterator[PatternCounter]:
    """Read `source` once for any number of counting rounds, which `stats` records."""
    with source.open_engine() as engine:
        records = source.read(engine, source.data)
        # The driver needs no label counts, so the threshold is unreachable.
        database = RecordDatabase(engine, records, lambda row_count: row_count + 1, [], stats)
        executor = RoundExecutor(database, family.bind_labels(labels), labels, 1, 0.0, stats)
        yield PatternCounter(executor)


@contextmanager
def suppress_warnings() -> Iterator[None]:
    """Drop this thread's logged notes while an input is read again, as they would be duplicates."""
    thread_id = threading.get_ident()

    def is_logged(record: logging.LogRecord) -> bool:
        return record.levelno != logging.WARNING or record.thread != thread_id

    log.addFilter(is_logged)
    try:
        yield
    finally:
        log.removeFilter(is_logged)
