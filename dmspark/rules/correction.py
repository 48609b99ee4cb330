"""Multiple-testing correction of p-values."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dmspark.rules.measures import MeasureValues
from dmspark_kernels.arrays import Counts


class PValueCounts(NamedTuple):
    """Distinct p-values in ascending order, and the number of tests that gave each."""

    p_values: MeasureValues
    test_counts: Counts


class PValueContext(NamedTuple):
    """The part of a correction that depends on the tests outside one interval of p-values."""

    smaller_test_count: int = 0
    larger_test_count: int = 0
    #: The largest adjusted value below the interval, and the smallest above it.
    lower_bound: float = 0.0
    upper_bound: float = 1.0


NO_OTHER_TESTS = PValueContext()


class PValueCorrection:
    """A function from any p-value of `tests` to its adjusted value, by "holm" or "bh"."""

    def __init__(
        self, method: str, tests: PValueCounts, context: PValueContext = NO_OTHER_TESTS
    ) -> None:
        self._p_values, test_counts = tests
        last_ranks = context.smaller_test_count + np.cumsum(test_counts)
        test_count = context.smaller_test_count + test_counts.sum() + context.larger_test_count
        if method == "holm":
            scaled = self._p_values * (test_count - last_ranks + test_counts)
            adjusted = np.maximum.accumulate(scaled).clip(context.lower_bound, 1)
        else:
            scaled = self._p_values * test_count / last_ranks
            adjusted = np.minimum.accumulate(scaled[::-1])[::-1].clip(0, context.upper_bound)
        self.adjusted_p_values = adjusted

    def __call__(self, p_values: MeasureValues) -> MeasureValues:
        return self.adjusted_p_values[np.searchsorted(self._p_values, p_values)]


def count_p_values(p_values: MeasureValues) -> PValueCounts:
    """Count the occurrences of each p-value."""
    return PValueCounts(*np.unique(p_values, return_counts=True))


def merge_p_value_counts(parts: Sequence[PValueCounts]) -> PValueCounts:
    """Sum the test counts of equal p-values."""
    all_p_values, all_counts = map(np.concatenate, zip(*parts, strict=True))
    p_values, indices = np.unique(all_p_values, return_inverse=True)
    test_counts = np.zeros(len(p_values), np.int64)
    np.add.at(test_counts, indices, all_counts)
    return PValueCounts(p_values, test_counts)
