"""The losses that pruning minimises, summed over the leaves and the splits of a tree."""

import math
from collections.abc import Callable
from statistics import NormalDist

import numpy as np

from dmspark.learn.evaluation.costs import choose_min_cost_classes, compute_class_weights
from dmspark.learn.options import TreePruningOptions
from dmspark_kernels.arrays import Counts
from dmspark_kernels.learn.rows import FloatArray

#: Computes the loss of each node as a leaf, from its class counts.
type LossEstimator = Callable[[Counts], FloatArray]

#: A split costs at most this fraction of the bits of the unsplit tree. The cap applies only to
#: tables of a few dozen rows, whose labels have too few bits to pay for any split.
MAX_SPLIT_COST_FRACTION = 1 / 8


def compute_label_bits(class_counts: Counts) -> FloatArray:
    """Return the bits that encode the classes of each node's rows: row count × entropy."""
    row_counts = class_counts.sum(axis=1, keepdims=True)
    surprisals = np.log2(np.maximum(row_counts, 1) / np.maximum(class_counts, 1))
    return np.einsum("ij,ij->i", surprisals, class_counts)


def compute_split_bits(
    test_bits: FloatArray, attribute_count: int, root_counts: Counts
) -> FloatArray:
    """Return the description length of each split: a flag, its attribute and its test."""
    max_bits = MAX_SPLIT_COST_FRACTION * compute_label_bits(root_counts[None, :])
    return np.minimum(1 + math.log2(attribute_count) + test_bits, max_bits)


def build_pessimistic_estimator(
    options: TreePruningOptions, regrets: FloatArray, root_counts: Counts
) -> LossEstimator:
    """Estimate errors as those in training plus `leaf_penalty`, or as C4.5's upper limit.

    Costs are scaled so that misclassifying an average row counts as one error.
    """
    regrets = regrets / (root_counts @ compute_class_weights(regrets) / root_counts.sum() or 1)
    confidence = options.confidence_level
    z = NormalDist().inv_cdf(1 - confidence)

    def compute_upper_limit(errors: FloatArray, row_counts: FloatArray) -> FloatArray:
        rate = np.minimum((errors + 0.5) / row_counts, 1)
        half_width = z * np.sqrt(rate * (1 - rate) / row_counts + (z / row_counts / 2) ** 2)
        return row_counts * (rate + z * z / row_counts / 2 + half_width) / (1 + z * z / row_counts)

    def estimate_errors(class_counts: Counts) -> FloatArray:
        errors = (class_counts @ regrets).min(axis=1)
        if options.leaf_penalty is not None:
            return errors + options.leaf_penalty
        row_counts = np.maximum(class_counts @ compute_class_weights(regrets), 1e-9)
        # The normal approximation fails below one error, so interpolate from the exact limit at 0.
        zero_error_limit = row_counts * (1 - confidence ** (1 / row_counts))
        limit = compute_upper_limit(np.maximum(errors, 1), row_counts)
        return zero_error_limit + np.minimum(errors, 1) * (limit - zero_error_limit)

    return estimate_errors


def count_holdout_errors(regrets: FloatArray, class_counts: Counts) -> FloatArray:
    """Return each node's cost on holdout rows, whose counts follow those of the training rows."""
    training_counts, holdout_counts = np.hsplit(class_counts, 2)
    predictions = choose_min_cost_classes(training_counts, regrets)
    return (holdout_counts * regrets.T[predictions]).sum(axis=1)
