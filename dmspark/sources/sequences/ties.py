"""Marks that order the events with equal times, and leave the gaps between times unchanged."""

import math
from typing import NamedTuple, Self

import numpy as np

from dmspark.engine import Dataset
from dmspark.errors import LimitError
from dmspark.sources.sequences.time_scale import TimeScale
from dmspark_kernels.arrays import Indices, Marks, Offsets

MAX_MARK = 2**62


class TieEncoding(NamedTuple):
    """The encoding `mark = (ticks - origin) // resolution * stride + tie_rank`."""

    origin: int
    resolution: int
    stride: int

    @classmethod
    def fit_ticks(cls, tick_batches: Dataset[Marks]) -> Self:
        """Choose the largest stride that the range of the ticks allows, in one pass over them."""
        summaries = [
            summary for summary in tick_batches.map_batches(_summarize_ticks).collect() if summary
        ]
        minima, maxima, divisors = zip(*summaries or [(0, 0, 0)], strict=True)
        origin = min(minima)
        resolution = math.gcd(*divisors, *(minimum - origin for minimum in minima)) or 1
        return cls(origin, resolution, MAX_MARK // ((max(maxima) - origin) // resolution + 1))

    def adjust_scale(self, scale: TimeScale) -> TimeScale:
        ticks_per_unit = scale.ticks_per_unit / self.resolution
        return scale._replace(ticks_per_unit=ticks_per_unit, tie_stride=self.stride)

    def encode_marks(self, offsets: Offsets, ticks: Marks, row_ranks: Indices) -> Marks:
        """Return the marks of rows that are sorted, within each record, by time and tie-breakers.

        Rows have equal `row_ranks` exactly if they have equal times and equal tie-breakers.
        """
        starts_time = np.ones(len(ticks), np.bool_)
        starts_time[1:] = ticks[1:] != ticks[:-1]
        starts_time[offsets[:-1]] = True
        event_numbers = np.cumsum(np.diff(row_ranks, prepend=-1) != 0)
        tie_ranks = event_numbers - np.maximum.accumulate(event_numbers * starts_time)
        if (tie_count := int(tie_ranks.max(initial=-1)) + 1) > self.stride // 2:
            raise LimitError(
                f"{tie_count:,} events of a sequence have the same time, but the range and "
                f"precision of the time column leave 64-bit marks for only {self.stride // 2:,}; "
                "exclude outlying times with where, or round the times"
            )
        return (ticks - self.origin) // self.resolution * self.stride + tie_ranks


def _summarize_ticks(ticks: Marks) -> tuple[int, int, int] | None:
    """Return the minimum, the maximum and the greatest common divisor of the differences."""
    if not len(ticks):
        return None
    return int(ticks.min()), int(ticks.max()), int(np.gcd.reduce(ticks - ticks.min()))
