"""Automatic hierarchies for numbers: round ranges of equal width, which doubles at each level."""

import itertools
import math
from collections.abc import Iterator
from decimal import Decimal

import numpy as np

from dmspark.columns.arrays import to_numpy
from dmspark.columns.dictionary import DictionaryColumn, deduplicate_dictionary
from dmspark.columns.strings import to_string_array
from dmspark_kernels.arrays import Flags

ROUND_MANTISSAS = [Decimal(1), Decimal(2), Decimal("2.5"), Decimal(5)]


def generate_range_levels(
    numbers: DictionaryColumn, is_target: Flags, max_range_count: int
) -> Iterator[DictionaryColumn]:
    """Yield ever wider ranges, from the narrowest of which `max_range_count` span the target."""
    target_values = numbers.map_to_numpy(to_numpy(numbers.values), np.nan)[is_target]
    target_values = target_values[np.isfinite(target_values)]
    if not len(target_values):
        return
    low, high = (
        Decimal(repr(float(bound))) for bound in (target_values.min(), target_values.max())
    )
    is_integral = bool((target_values == np.floor(target_values)).all())

    def count_ranges(width: Decimal) -> int:
        return math.floor(high / width) - math.floor(low / width) + 1

    exponents = itertools.count(((high - low) / max_range_count).adjusted() - 1)
    widths = (mantissa.scaleb(exponent) for exponent in exponents for mantissa in ROUND_MANTISSAS)
    min_range_count = 2 if low < 0 <= high else 1  # 0 is always a range boundary
    width = next(
        candidate
        for candidate in widths
        if count_ranges(candidate) <= max(max_range_count, min_range_count)
        and (not is_integral or candidate == int(candidate))
    )
    while count_ranges(width) > 1:
        yield _bin_numbers(numbers, width)
        if count_ranges(width) <= min_range_count:
            return
        width *= 2


def _bin_numbers(numbers: DictionaryColumn, width: Decimal) -> DictionaryColumn:
    # Round before flooring, because 0.3 / 0.1 is slightly less than 3.
    quotients = np.floor(np.round(to_numpy(numbers.values) / float(width), 9))
    bin_indices, codes = np.unique(quotients, return_inverse=True)
    names = to_string_array(
        f"{(int(index) * width).normalize():f}..{((int(index) + 1) * width).normalize():f}"
        if math.isfinite(index)
        else str(index)
        for index in bin_indices.tolist()
    )
    return deduplicate_dictionary(names, numbers.map_to_numpy(codes.astype(np.int32), -1))
