"""Counters of two-label patterns.

First label a has a counter for each <(a)(b)> at index b, followed by one for each <(a b)> with b >
a at `label_count + b - a - 1`.
"""

import numpy as np

from dmspark_kernels.arrays import Counts, Offsets
from dmspark_kernels.bits import unsigned
from dmspark_kernels.block import Block
from dmspark_kernels.jit import kernel
from dmspark_kernels.sequences.time_constraints import TimeConstraints


def compute_pair_offsets(label_count: int) -> Offsets:
    """Return the offset of each first label's counters, with shape (label_count + 1,)."""
    first_labels = np.arange(label_count + 1, dtype=np.int64)
    return first_labels * (4 * label_count - first_labels - 1) // 2


@kernel
def count_pairs(
    block: Block,
    time_constraints: TimeConstraints,
    label_count: int,
    low: int,
    high: int,
    out: Counts,
) -> None:
    """Add to the counters of the first labels in `range(low, high)`, which start at `out[0]`.

    Each first label is counted over the entire block in turn, so its counters stay in cache.
    """
    offsets, codes, marks, weights = block
    starts = np.zeros(high - low + 2, np.int64)
    for code in codes:
        if low <= code < high:
            starts[unsigned(code - low + 2)] += 1
    for first_label in range(high - low):
        starts[first_label + 2] += starts[first_label + 1]
    positions, rows = np.empty(starts[-1], np.int64), np.empty(starts[-1], np.int32)
    for row in range(len(weights)):
        for i in range(offsets[row], offsets[row + 1]):
            if low <= codes[unsigned(i)] < high:
                slot = unsigned(codes[unsigned(i)] - low + 1)
                positions[unsigned(starts[slot])], rows[unsigned(starts[slot])] = i, row
                starts[slot] += 1

    max_distance = min(time_constraints.max_gap, time_constraints.max_span)
    # A visit is one first label in one row; it adds to each counter at most once.
    last_visits = np.zeros(2 * label_count, np.int64)
    visit = base = 0
    for first_label in range(low, high):
        row = covered = -1
        for occurrence in range(starts[first_label - low], starts[first_label - low + 1]):
            visit += rows[occurrence] != row
            row, i = rows[occurrence], positions[occurrence] + 1
            time, end, weight = marks[i - 1], offsets[row + 1], weights[row]
            while i < end and marks[unsigned(i)] == time:
                counter = unsigned(label_count + codes[unsigned(i)] - first_label - 1)
                out[unsigned(base) + counter] += weight * (last_visits[counter] != visit)
                last_visits[counter] = visit
                i += 1
            i = max(i, covered)
            while i < end and marks[unsigned(i)] - time < time_constraints.min_gap:
                i += 1
            while i < end and marks[unsigned(i)] - time <= max_distance:
                counter = unsigned(codes[unsigned(i)])
                out[unsigned(base) + counter] += weight * (last_visits[counter] != visit)
                last_visits[counter] = visit
                i += 1
            covered = i
        base += 2 * label_count - first_label - 1
