"""The ItemsetCode counter: pairs are coded, so abc is (ab, ac) and abcd is (ab, cd).

The counters form a jagged array. Each first pair code has one segment for its triples and one for
its quadruples, which spans the second pair codes of its candidates.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dmspark_kernels.arrays import Codes, Counts, Indices
from dmspark_kernels.bits import unsigned
from dmspark_kernels.block import Block
from dmspark_kernels.jit import kernel


class JaggedLayout(NamedTuple):
    """Index of the jagged counter array.

    `pairs[items[a], items[b]]` is the pair code of a < b, or -1; all unused codes map to item 0.
    Segment 2p counts the triples of pair code p, and segment 2p + 1 its quadruples. A second pair
    code q in `range(lows[segment], highs[segment])` has the counter `starts[segment] + q`.
    """

    items: Codes
    pairs: NDArray[np.int32]
    lows: Indices
    highs: Indices
    starts: Indices


@kernel
def count_jagged(block: Block, layout: JaggedLayout, counters: Counts) -> None:
    """Add each row's weight to the counter of every two of its pair codes.

    Pair codes must ascend with (a, b), so that those of a row are generated in order.
    """
    items, pairs, lows, highs, starts = layout
    offsets, codes, _, weights = block
    pair_codes = np.empty(len(lows) // 2 + 1, np.int64)
    for row, weight in enumerate(weights):
        size = 0
        for i in range(offsets[row], offsets[row + 1]):
            first_item_pairs = pairs[items[codes[i]]]
            for j in range(unsigned(i + 1), unsigned(offsets[row + 1])):
                pair_codes[unsigned(size)] = first_item_pairs[unsigned(items[unsigned(codes[j])])]
                size += pair_codes[unsigned(size)] >= 0
        for i in range(size):
            for segment in range(2 * pair_codes[i], 2 * pair_codes[i] + 2):
                for second_code in pair_codes[i + 1 : size]:
                    if second_code >= highs[segment]:
                        break
                    if second_code >= lows[segment]:
                        counters[unsigned(starts[segment] + second_code)] += weight
