"""What the extensions of a pattern imply for its siblings, at no cost in rows.

Deleting the last label but one from an extension of a pattern gives a sibling of that pattern, with
at least the extension's count. Frequent siblings are therefore searched first.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dmspark_kernels.arrays import Counts
from dmspark_kernels.bits import unsigned
from dmspark_kernels.jit import inlined
from dmspark_kernels.sequences.extension_counts import SAME_EVENT
from dmspark_kernels.sorting import sort_in_place
from dmspark_kernels.trie import get_code

#: Higher counts sort as equal, so that a count and an index fit in one key.
MAX_SORTED_COUNT = 1 << 32


class SiblingCounts(NamedTuple):
    """`super_counts[i]` is the highest known count of a super-pattern of pending pattern i.

    `label_counts` has shape (2, label_count), and is zero between calls.
    """

    super_counts: Counts
    label_counts: Counts


def allocate_sibling_counts(pending_capacity: int, label_count: int) -> SiblingCounts:
    """Allocate the counts for a stack of `pending_capacity` patterns."""
    return SiblingCounts(np.zeros(pending_capacity, np.int64), np.zeros((2, label_count), np.int64))


@inlined
def sort_extensions(pending: NDArray[Any], siblings: SiblingCounts, first: int, stop: int) -> int:
    """Sort `pending[first:stop]` stably by count, and return the highest count, or 0.

    As many records again after `stop` are overwritten.
    """
    keys, size, max_count = siblings.super_counts[first:stop], stop - first, 0
    for i in range(size):
        pending[unsigned(stop + i)] = pending[unsigned(first + i)]
        count = pending[unsigned(first + i)]["count"]
        keys[i], max_count = min(count, MAX_SORTED_COUNT) * size + i, max(max_count, count)
    sort_in_place(keys)
    for i in range(size):
        pending[unsigned(first + i)] = pending[unsigned(stop + keys[i] % size)]
        pending[unsigned(first + i)]["position"], keys[i] = i, 0
    return max_count


@inlined
def mark_siblings(
    pending: NDArray[Any], siblings: SiblingCounts, node: Any, first: int, stop: int
) -> None:
    """Record the extensions `pending[first:stop]` of `node` for the siblings below them."""
    counts, is_same_event = siblings.label_counts, node["kind"] == SAME_EVENT
    for i in range(unsigned(first), unsigned(stop)):
        slot = (
            int(is_same_event and pending[i]["kind"] == SAME_EVENT),
            get_code(pending[i]["symbol"]),
        )
        counts[slot] = max(counts[slot], pending[i]["count"])
    for i in range(unsigned(first - node["position"]), unsigned(first)):
        count = counts[int(pending[i]["kind"] == SAME_EVENT), get_code(pending[i]["symbol"])]
        siblings.super_counts[i] = max(siblings.super_counts[i], count)
    for i in range(unsigned(first), unsigned(stop)):
        code = get_code(pending[i]["symbol"])
        counts[0, code] = counts[1, code] = 0
