"""Generation of baskets from a pool of itemsets."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dmspark_kernels.arrays import Codes, Counts, Offsets
from dmspark_kernels.jit import kernel
from dmspark_kernels.synthetic.sets import sort_distinct


class ItemsetPool(NamedTuple):
    """Itemsets in CSR layout, each drawn with a probability equal to its weight.

    A drawn itemset i loses random items one at a time, each with probability `corruption[i]`.
    """

    offsets: Offsets
    items: Codes
    cumulative_weights: NDArray[np.float64]
    corruption: NDArray[np.float64]


@kernel
def fill_baskets(
    pool: ItemsetPool, sizes: Counts, rng: np.random.Generator, offsets: Offsets, out: Codes
) -> None:
    """Write baskets of approximately `sizes` items to `offsets` and `out`, in CSR layout.

    An itemset that does not fit is added with probability 0.5, and otherwise starts the next
    basket.
    """
    pending = np.empty(len(pool.items), np.int32)
    pending_count = end = offsets[0] = 0
    for row, size in enumerate(sizes):
        start = end
        while end - start < size:
            if not pending_count:
                itemset = np.searchsorted(pool.cumulative_weights, rng.random())
                for item in pool.items[pool.offsets[itemset] : pool.offsets[itemset + 1]]:
                    pending[pending_count] = item
                    pending_count += 1
                while pending_count and rng.random() < pool.corruption[itemset]:
                    dropped = int(rng.random() * pending_count)
                    pending_count -= 1
                    pending[dropped] = pending[pending_count]
            if end > start and end - start + pending_count > size and rng.random() < 0.5:
                break
            for item in pending[:pending_count]:
                out[end] = item
                end += 1
            pending_count = 0
        end = offsets[row + 1] = start + sort_distinct(out[start:end])
