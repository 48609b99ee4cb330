"""Sufficient statistics for the measures of a model, accumulated by batch and then merged."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dmspark.columns.arrays import to_numpy
from dmspark.columns.dictionary import dictionary_encode
from dmspark.engine import Dataset
from dmspark.errors import InputError
from dmspark.learn.data.attributes import Attribute
from dmspark.learn.data.column_selection import MAX_CLASSES
from dmspark.learn.data.sketch import QuantileSketch, build_sketch, merge_sketches
from dmspark.learn.data.weights import (
    count_codes,
    fill_weights,
    get_weights,
    sum_weights,
    take_weights,
)
from dmspark.sources.rows import RowBatch, sum_counts
from dmspark_kernels.arrays import Indices
from dmspark_kernels.learn.rows import FloatArray

#: The number of distinct scores that a ROC curve distinguishes, for positive and for negative rows.
MAX_SCORE_BUCKETS = 1 << 16


class MetricAccumulator(NamedTuple):
    """Weighted sums over test rows."""

    row_count: int = 0
    #: Row counts by actual and predicted class.
    confusion: Mapping[tuple[str, str], float] = {}
    #: The scores for a class, keyed by that class and by whether the rows belong to it.
    scores: Mapping[tuple[str, bool], QuantileSketch] = {}
    #: For models other than classifiers, the sums of the squared errors, the absolute errors, the
    #: centred targets and their squares.
    error_sums: Any = 0.0
    dropped: Mapping[str, int] = {}

    @property
    def accuracy(self) -> float:
        counts = self.confusion.items()
        return sum(n for (actual, predicted), n in counts if actual == predicted) / self.row_count


#: Tests a model on encoded rows. A numeric target is centred on the first argument, which must be
#: near its mean so that the sum of squares does not lose precision.
type BatchScorer = Callable[[float, pa.RecordBatch], MetricAccumulator]


def merge_accumulators(accumulators: Sequence[MetricAccumulator]) -> MetricAccumulator:
    """Return the accumulator of all the rows behind `accumulators`."""
    confusion: Counter[tuple[str, str]] = Counter()
    sketches: dict[tuple[str, bool], list[QuantileSketch]] = defaultdict(list)
    for accumulator in accumulators:
        confusion.update(accumulator.confusion)
        for key, sketch in accumulator.scores.items():
            sketches[key].append(sketch)
    return MetricAccumulator(
        sum(accumulator.row_count for accumulator in accumulators),
        confusion,
        {key: merge_sketches(parts, MAX_SCORE_BUCKETS) for key, parts in sketches.items()},
        sum(accumulator.error_sums for accumulator in accumulators),
        sum_counts(accumulator.dropped for accumulator in accumulators),
    )


def score_rows(
    scorer: BatchScorer, rows: Dataset[RowBatch], target_centre: float
) -> MetricAccumulator:
    """Test a model on encoded rows whose target is known."""
    accumulators = rows.map_partitions(partial(_score_partition, scorer, target_centre))
    return accumulators.reduce_values(merge_accumulators) or MetricAccumulator()


def _score_partition(
    scorer: BatchScorer, target_centre: float, batches: Iterator[RowBatch]
) -> Iterator[MetricAccumulator]:
    total = MetricAccumulator()
    for rows in batches:
        accumulator = scorer(target_centre, rows.batch)._replace(dropped=rows.dropped)
        total = merge_accumulators([total, accumulator])
    yield total


def accumulate_errors(
    batch: pa.RecordBatch, target: str | None, target_centre: float, squared_errors: FloatArray
) -> MetricAccumulator:
    """Accumulate the errors of a regression, a clustering or a projection."""
    weights = fill_weights(get_weights(batch), len(batch))
    centred = to_numpy(batch[target]) - target_centre if target else np.zeros(len(batch))
    terms = np.array([squared_errors, np.sqrt(squared_errors), centred, centred**2])
    return MetricAccumulator(sum_weights(weights, 0), error_sums=terms @ weights)


def accumulate_predictions(
    batch: pa.RecordBatch, target: Attribute, scores: FloatArray, predictions: Indices
) -> MetricAccumulator:
    """Accumulate a classifier's predictions and scores. The batch may contain unknown classes."""
    classes, weights = target.categories or [], get_weights(batch)
    values, codes = dictionary_encode(batch[target.name])
    if len(values) > MAX_CLASSES:
        raise InputError(f"target {target.name} has more than {MAX_CLASSES:,} classes")
    value_labels = target.bin_categories(values) - 1
    value_names = [
        classes[label] if label >= 0 else value
        for label, value in zip(value_labels, values.to_pylist(), strict=True)
    ]
    pair_counts = count_codes(codes * len(classes) + predictions, weights, 0)
    confusion: Counter[tuple[str, str]] = Counter()
    for pair in np.flatnonzero(pair_counts).tolist():
        code, prediction = divmod(pair, len(classes))
        confusion[value_names[code], classes[prediction]] += int(pair_counts[pair])
    labels, sketches = value_labels[codes], {}
    for label, name in enumerate(classes):
        for is_positive in (True, False):
            indices = np.flatnonzero((labels == label) == is_positive)
            sketches[name, is_positive] = build_sketch(
                scores[indices, label], MAX_SCORE_BUCKETS, take_weights(weights, indices)
            )
    return MetricAccumulator(sum_weights(weights, len(batch)), confusion, sketches)
