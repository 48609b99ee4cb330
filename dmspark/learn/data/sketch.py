"""A bounded summary of a set of numbers that does not depend on their order or partitioning.

Two numbers are in one bucket if their floats differ only in the last `shift` bits. The shift is the
smallest that respects the bucket limit, so a small set of distinct numbers is stored exactly.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dmspark.learn.data.weights import NO_WEIGHTS
from dmspark_kernels.arrays import Counts, Indices
from dmspark_kernels.learn.rows import FloatArray

MAX_BUCKETS = 1 << 14


class QuantileSketch(NamedTuple):
    """Buckets in ascending order, with the minimum, maximum and count of each."""

    minima: FloatArray
    maxima: FloatArray
    counts: Counts
    shift: int

    def compute_keys(self, shift: int) -> Indices:
        """Return integers that sort as the buckets do, and are equal within a bucket of `shift`."""
        bits = self.minima.view(np.int64)
        return (bits ^ ((bits >> 63) & np.iinfo(np.int64).max)) >> shift


def build_sketch(
    values: FloatArray, max_buckets: int = MAX_BUCKETS, weights: Counts = NO_WEIGHTS
) -> QuantileSketch:
    """Build the sketch of the values that are not NaN."""
    if len(weights):
        order = np.argsort(values)
        values, cumulative_weights = values[order], np.append(0, np.cumsum(weights[order]))
    else:
        values = np.sort(values)
    values = values[: np.searchsorted(values, np.nan)]
    is_boundary = np.concatenate([[True], values[1:] != values[:-1], [len(values) > 0]])
    offsets = np.flatnonzero(is_boundary)
    counts = np.diff(cumulative_weights[offsets] if len(weights) else offsets)
    distinct_values = values[offsets[:-1]] + 0.0
    return _coarsen_sketch(QuantileSketch(distinct_values, distinct_values, counts, 0), max_buckets)


def merge_sketches(
    sketches: Sequence[QuantileSketch], max_buckets: int = MAX_BUCKETS
) -> QuantileSketch:
    """Return the sketch of the union of the numbers behind `sketches`."""
    *arrays, shifts = zip(*sketches, strict=True)
    minima, maxima, counts = map(np.concatenate, arrays)
    order = np.argsort(minima, kind="stable")
    merged = QuantileSketch(minima[order], maxima[order], counts[order], max(shifts))
    return _coarsen_sketch(merged, max_buckets)


def _coarsen_sketch(sketch: QuantileSketch, max_buckets: int) -> QuantileSketch:
    keys, shift = sketch.compute_keys(0).view(np.uint64), sketch.shift
    changed_bits = keys[1:] ^ keys[:-1]
    if len(changed_bits) >= max_buckets:
        threshold = np.partition(changed_bits, -max_buckets)[-max_buckets]
        shift = max(shift, int(threshold).bit_length())
    starts = np.flatnonzero(np.concatenate([[len(keys) > 0], changed_bits >> np.uint64(shift) > 0]))
    if len(starts) == len(keys):
        return sketch._replace(shift=shift)
    maxima = np.maximum.reduceat(sketch.maxima, starts)
    counts = np.add.reduceat(sketch.counts, starts)
    return QuantileSketch(sketch.minima[starts], maxima, counts, shift)


def compute_cuts(sketch: QuantileSketch, max_bins: int) -> FloatArray:
    """Return thresholds that divide the numbers into at most `max_bins` equal-frequency bins."""
    last_buckets = np.arange(len(sketch.counts) - 1)
    if len(last_buckets) >= max_bins:
        # Capping the counts gives a very frequent value one bin, and the other values the rest.
        counts = sketch.counts.astype(np.float64)
        for _ in range(8):
            counts = np.minimum(counts, counts.sum() / max_bins)
        midpoints = (np.cumsum(counts) - counts / 2) * (max_bins / counts.sum())
        last_buckets = np.flatnonzero(np.diff(midpoints.astype(np.int64)))
    return _round_between(sketch.maxima[last_buckets], sketch.minima[last_buckets + 1])


def _round_between(lower: FloatArray, upper: FloatArray) -> FloatArray:
    """Return a number of few digits near the middle of each interval [lower, upper)."""
    with np.errstate(all="ignore"):
        middle, digits = lower / 2 + upper / 2, -np.floor(np.log10(upper / 2 - lower / 2))
        unit = 10.0 ** np.abs(digits)
        rounded = np.where(digits > 0, np.rint(middle * unit) / unit, np.rint(middle / unit) * unit)
    return np.where((lower <= rounded) & (rounded < upper), rounded + 0.0, lower)
