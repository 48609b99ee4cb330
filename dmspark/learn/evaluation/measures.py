"""The measures of a classifier, from its confusion matrix and its scores. 0/0 is NaN."""

from typing import NamedTuple

import numpy as np

from dmspark.learn.data.sketch import QuantileSketch
from dmspark_kernels.learn.rows import FloatArray


class RocCurve(NamedTuple):
    """The rates of predicting a class for every row whose score is at least each threshold."""

    thresholds: FloatArray
    false_positive_rates: FloatArray
    true_positive_rates: FloatArray

    @property
    def area(self) -> float:
        heights = (self.true_positive_rates[1:] + self.true_positive_rates[:-1]) / 2
        return float(np.diff(self.false_positive_rates) @ heights)


def compute_roc_curve(positives: QuantileSketch, negatives: QuantileSketch) -> RocCurve:
    """Compute the curve from the scores of the rows of a class, and of all other rows."""
    shift = max(positives.shift, negatives.shift)
    all_keys = np.concatenate([positives.compute_keys(shift), negatives.compute_keys(shift)])
    keys, buckets = np.unique(all_keys, return_inverse=True)
    thresholds = np.full(len(keys) + 1, np.inf)
    np.minimum.at(thresholds, buckets, np.concatenate([positives.minima, negatives.minima]))

    def compute_rates(sketch: QuantileSketch, sketch_buckets: np.ndarray) -> FloatArray:
        counts_above = np.cumsum(np.bincount(sketch_buckets, sketch.counts, len(thresholds))[::-1])
        return counts_above / counts_above[-1]

    positive_buckets, negative_buckets = np.split(buckets, [len(positives.counts)])
    return RocCurve(
        thresholds[::-1],
        compute_rates(negatives, negative_buckets),
        compute_rates(positives, positive_buckets),
    )


def compute_overall_measures(
    confusion: FloatArray, costs: FloatArray, weights: FloatArray
) -> dict[str, float]:
    """Compute the measures that cover all classes, from matrices by actual and predicted class."""
    actual_counts = confusion.sum(axis=1)
    accuracy = confusion.trace() / confusion.sum()
    with np.errstate(invalid="ignore"):
        return {
            "accuracy": accuracy,
            "error": 1 - accuracy,
            "balanced_accuracy": (confusion.diagonal() / actual_counts)[actual_counts > 0].mean(),
            "weighted_accuracy": (confusion * weights).trace() / (confusion * weights).sum(),
            "total_cost": (confusion * costs).sum(),
        }


def compute_class_measures(confusion: FloatArray, beta: float) -> dict[str, FloatArray]:
    """Compute each measure with each class in turn as the positive one."""
    true_positives = confusion.diagonal()
    actual_counts, predicted_counts = confusion.sum(axis=1), confusion.sum(axis=0)
    negative_counts = confusion.sum() - actual_counts
    with np.errstate(invalid="ignore"):
        return {
            "precision": true_positives / predicted_counts,
            "recall": true_positives / actual_counts,
            "specificity": 1 - (predicted_counts - true_positives) / negative_counts,
            "false_positive_rate": (predicted_counts - true_positives) / negative_counts,
            "false_negative_rate": (actual_counts - true_positives) / actual_counts,
            "f": (1 + beta**2) * true_positives / (beta**2 * actual_counts + predicted_counts),
        }
