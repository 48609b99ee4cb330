"""Selection and ordering of rows by distance, shared by find_similar and find_outliers."""

import numpy as np

from dmspark.columns.arrays import to_arrow
from dmspark.learn.data.annotated_rows import (
    AnnotatedRows,
    AnnotatedRowsSettings,
    build_annotated_table,
)
from dmspark.learn.data.filtered_result import get_filters
from dmspark.results.stats import Stats
from dmspark.sources.rows import RowBatch
from dmspark.sources.tables import Table
from dmspark_kernels.arrays import Counts, Indices
from dmspark_kernels.learn.nearest import TIE_FACTOR
from dmspark_kernels.learn.rows import FloatArray


def select_smallest(values: FloatArray, weights: Counts, k: int | None) -> Indices:
    """Return the indices of the smallest values of total weight `k`, and of ties with the last."""
    if k is None or not len(values):
        return np.arange(len(values))
    candidate_count = min(k, len(values))
    if len(weights):
        candidates = np.argpartition(values, candidate_count - 1)[:candidate_count]
        candidates = candidates[np.argsort(values[candidates])]
        last_index = min(
            int(np.searchsorted(np.cumsum(weights[candidates]), k)), candidate_count - 1
        )
        threshold = values[candidates[last_index]]
    else:
        threshold = np.partition(values, candidate_count - 1)[candidate_count - 1]
    return np.flatnonzero(values <= max(threshold * TIE_FACTOR, threshold / TIE_FACTOR))


def build_distance_result(
    table: Table, rows: RowBatch, distances: FloatArray, stats: Stats, *, farthest_first: bool
) -> AnnotatedRows:
    """Add the `distance` column to rows of `table`, and sort them by it and then by position."""
    order = np.lexsort((rows.positions, -distances if farthest_first else distances))
    rows = rows.take_rows(order)._replace(positions=np.arange(len(order)))
    output = build_annotated_table([(rows, {"distance": to_arrow(distances[order])})], stats)
    adjective = "outlying" if farthest_first else "similar"
    headline = f"{len(output):,} {adjective} rows of {stats.rows:,}"
    settings = AnnotatedRowsSettings(headline=headline, filters=get_filters(table))
    return AnnotatedRows(output, stats, settings)
