"""Generation of sequences from a pool of patterns, whose events come from a pool of itemsets."""

import numpy as np

from dmspark_kernels.arrays import Counts, Offsets, Symbols
from dmspark_kernels.jit import kernel
from dmspark_kernels.synthetic.baskets import ItemsetPool
from dmspark_kernels.synthetic.sets import sort_distinct
from dmspark_kernels.trie import make_symbol


@kernel
def fill_sequences(
    patterns: ItemsetPool,
    itemsets: ItemsetPool,
    event_counts: Counts,
    sizes: Counts,
    rng: np.random.Generator,
    offsets: Offsets,
    out: Symbols,
) -> None:
    """Write sequences of `event_counts` events and up to `sizes` items, in CSR layout.

    A pattern's itemsets are assigned to random events, in order. An item is written as a symbol
    whose mark is its event, or dropped with the probability that gives the Quest model's mean loss.
    """
    end = offsets[0] = 0
    for row, size in enumerate(sizes):
        start = end
        while end - start < size:
            pattern = np.searchsorted(patterns.cumulative_weights, rng.random())
            i, stop = patterns.offsets[pattern], patterns.offsets[pattern + 1]
            item_count = 0
            for itemset in patterns.items[i:stop]:
                item_count += itemsets.offsets[itemset + 1] - itemsets.offsets[itemset]
            corruption = patterns.corruption[pattern]
            drop_probability = min(corruption / (1 - corruption) / item_count, 0.5)
            for event in range(event_counts[row]):
                if rng.random() * (event_counts[row] - event) >= stop - i:
                    continue
                itemset, i = patterns.items[i], i + 1
                first, last = itemsets.offsets[itemset], itemsets.offsets[itemset + 1]
                for item in itemsets.items[first:last]:
                    if end - start < size and rng.random() >= drop_probability:
                        out[end] = make_symbol(item, event)
                        end += 1
        end = offsets[row + 1] = start + sort_distinct(out[start:end])
