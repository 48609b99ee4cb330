"""The statistics of every column, computed in one pass, from which attributes are fitted."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dmspark.columns.arrays import to_numpy
from dmspark.columns.dictionary import dictionary_encode
from dmspark.engine import Dataset, Engine, PartitionSummary
from dmspark.errors import LimitError
from dmspark.learn.data.attributes import Attribute
from dmspark.learn.data.downcasting import downcast_rows, upcast_rows
from dmspark.learn.data.sketch import QuantileSketch, build_sketch, compute_cuts, merge_sketches
from dmspark.learn.data.weights import (
    MAX_TOTAL_WEIGHT,
    WEIGHT_COLUMN,
    count_codes,
    get_weights,
    sum_weights,
)
from dmspark.sources.rows import RowBatch, sum_counts
from dmspark_kernels.arrays import Counts

MAX_CATEGORIES = 10_000
#: A partition merges the statistics of its batches whenever it has buffered more than this many.
MAX_BUFFERED_BATCHES = 16


class NumericSummary(NamedTuple):
    """The non-missing values of a numeric column."""

    sketch: QuantileSketch
    value_count: int
    mean: float
    #: The sum of the squared deviations from the mean.
    squared_deviations: float

    def compute_scale(self, method: str) -> float:
        """Return the divisor of differences for a value of the `scale` option."""
        if method == "none" or len(self.sketch.counts) < 2:
            return 1.0
        if method == "range":
            return float(self.sketch.maxima[-1] - self.sketch.minima[0])
        return math.sqrt(self.squared_deviations / self.value_count) or 1.0


#: A categorical column has its counts by value, or None if it exceeds MAX_CATEGORIES.
type ColumnSummary = NumericSummary | Counter[str] | None


class ColumnStatistics(NamedTuple):
    #: The total weight of the rows. All counts in `summaries` are weighted too.
    row_count: int
    physical_row_count: int
    dropped: dict[str, int]
    summaries: dict[str, ColumnSummary]

    def fit_attribute(self, name: str, max_bins: int = 1, scale: str = "none") -> Attribute:
        """Return the attribute of a column that has a summary."""
        summary = self.summaries[name]
        assert summary is not None
        if isinstance(summary, Counter):
            has_missing = summary.total() < self.row_count
            return Attribute(name=name, categories=sorted(summary), has_missing=has_missing)
        return Attribute(
            name=name,
            cuts=compute_cuts(summary.sketch, max_bins).tolist(),
            has_missing=summary.value_count < self.row_count,
            mean=summary.mean,
            scale=summary.compute_scale(scale),
        )


def compute_statistics(rows: Dataset[RowBatch]) -> ColumnStatistics:
    """Compute the statistics of encoded rows."""
    return _reduce_statistics(rows.map_partitions(_summarize_partition))


def persist_with_statistics(
    engine: Engine, rows: Dataset[RowBatch]
) -> tuple[Dataset[RowBatch], ColumnStatistics]:
    """Persist encoded rows and compute their statistics in the same pass."""
    values = rows.map_partitions(_append_statistics)
    if engine.shares_driver_memory:
        persisted, summaries = values.persist_with_summaries()
    else:
        downcast, summaries = values.map_batches(_downcast_if_rows).persist_with_summaries()
        persisted = downcast.map_batches(upcast_rows)
    return persisted, _reduce_statistics(summaries)


def _downcast_if_rows(value: Any) -> Any:
    return value if isinstance(value, PartitionSummary) else downcast_rows(value)


def _reduce_statistics(partial_statistics: Dataset[ColumnStatistics]) -> ColumnStatistics:
    return partial_statistics.reduce_values(_merge_statistics) or ColumnStatistics(0, 0, {}, {})


def _summarize_partition(batches: Iterator[RowBatch]) -> Iterator[ColumnStatistics]:
    for value in _append_statistics(batches):
        if isinstance(value, PartitionSummary):
            yield value.value


def _append_statistics(batches: Iterator[RowBatch]) -> Iterator[Any]:
    """Yield the batches, and then a PartitionSummary of their statistics."""
    buffered = []
    for rows in batches:
        buffered.append(_summarize_batch(rows))
        if len(buffered) > MAX_BUFFERED_BATCHES:
            buffered = [_merge_statistics(buffered)]
        yield rows
    if buffered:
        yield PartitionSummary(_merge_statistics(buffered))


def _summarize_batch(rows: RowBatch) -> ColumnStatistics:
    weights, physical_row_count = get_weights(rows.batch), len(rows.positions)
    row_count = _validate_total_weight(sum_weights(weights, physical_row_count))
    summaries = {
        name: _summarize_column(column, weights)
        for name, column in rows.get_columns().items()
        if name != WEIGHT_COLUMN
    }
    return ColumnStatistics(row_count, physical_row_count, dict(rows.dropped), summaries)


def _validate_total_weight(total_weight: int) -> int:
    if total_weight > MAX_TOTAL_WEIGHT:
        raise LimitError(
            f"the weight column sums to more than {MAX_TOTAL_WEIGHT:,}; scale the weights down"
        )
    return total_weight


def _summarize_column(column: pa.Array, weights: Counts) -> ColumnSummary:
    if pa.types.is_dictionary(column.type):
        values, codes = dictionary_encode(column)
        if len(values) > MAX_CATEGORIES:
            return None
        counts = count_codes(codes + 1, weights, 1)[1:]
        return Counter(dict(zip(values.to_pylist(), counts.tolist(), strict=True)))
    numbers = to_numpy(column)
    sketch = build_sketch(numbers, weights=weights)
    value_count = int(sketch.counts.sum())
    if not value_count:
        return NumericSummary(sketch, 0, 0.0, 0.0)
    if len(weights):
        is_valid = ~np.isnan(numbers)
        numbers, weights = numbers[is_valid], weights[is_valid]
        mean = float(np.average(numbers, weights=weights))
        return NumericSummary(sketch, value_count, mean, float((numbers - mean) ** 2 @ weights))
    if value_count < len(numbers):
        numbers = numbers[~np.isnan(numbers)]
    squared_deviations = float(numbers.var()) * value_count
    return NumericSummary(sketch, value_count, float(numbers.mean()), squared_deviations)


def _merge_statistics(parts: list[ColumnStatistics]) -> ColumnStatistics:
    if len(parts) == 1:
        return parts[0]
    return ColumnStatistics(
        _validate_total_weight(sum(part.row_count for part in parts)),
        sum(part.physical_row_count for part in parts),
        sum_counts(part.dropped for part in parts),
        {
            name: _merge_summaries([part.summaries[name] for part in parts])
            for name in parts[0].summaries
        },
    )


def _merge_summaries(summaries: Sequence[ColumnSummary]) -> ColumnSummary:
    if parts := [summary for summary in summaries if isinstance(summary, NumericSummary)]:
        value_count = sum(part.value_count for part in parts)
        mean = math.fsum(part.mean * part.value_count for part in parts) / max(value_count, 1)
        squared_deviations = math.fsum(
            part.squared_deviations + part.value_count * np.square(part.mean - mean)
            for part in parts
        )
        sketch = merge_sketches([part.sketch for part in parts])
        return NumericSummary(sketch, value_count, mean, squared_deviations)
    counts: Counter[str] = Counter()
    for summary in summaries:
        if not isinstance(summary, Counter):
            return None
        counts.update(summary)
    return counts if len(counts) <= MAX_CATEGORIES else None
