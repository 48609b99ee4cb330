"""A hash index that finds the row of any subset of an itemset.

An itemset's hash is the sum of its items' hashes, so removing an item costs one subtraction.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dmspark_kernels.arrays import Bytes, Codes, Counts, Hashes, Indices, Offsets
from dmspark_kernels.bits import mix_bits, prefetch, unsigned
from dmspark_kernels.block import Block
from dmspark_kernels.jit import inlined, kernel

MISSING = -1
#: The number of rows between the prefetch of a slot and its use.
PREFETCH_DISTANCE = 16
#: Bit flags for the sides of a rule: the antecedent, the consequent, and both.
LEFT, RIGHT, EITHER = 1, 2, 3


class ItemsetHashIndex(NamedTuple):
    """An open-addressing index of the rows of `itemsets`, a block whose weights are counts.

    If every subset of a row is also a row and all hashes differ, equal hashes imply equal
    itemsets. Otherwise `compare_items` is set, and a lookup also compares the items.
    """

    itemsets: Block
    hashes: Hashes
    slots: Codes
    compare_items: bool


class MissingSubsets(NamedTuple):
    """An output buffer for subsets that the index lacks, each as its items followed by MISSING.

    `size[0]` is the required length, which may exceed the capacity of `items`.
    """

    items: Codes
    size: Counts


@kernel
def hash_itemsets(offsets: Offsets, codes: Codes, out: Hashes) -> None:
    """Write the hashes of the first `len(out)` rows."""
    for row_index in range(len(out)):
        row_hash = unsigned(0)
        for i in range(unsigned(offsets[row_index]), unsigned(offsets[row_index + 1])):
            row_hash += mix_bits(codes[i])
        out[row_index] = row_hash


@kernel
def index_itemsets(hashes: Hashes, slots: Codes) -> bool:
    """Insert every row index into `slots`, and return whether any two hashes are equal."""
    slot_mask, has_collision = unsigned(len(slots) - 1), False
    for row_index, row_hash in enumerate(hashes):
        prefetch(slots, hashes[min(row_index + PREFETCH_DISTANCE, len(hashes) - 1)] & slot_mask)
        slot = row_hash & slot_mask
        while slots[slot] != MISSING:
            has_collision |= hashes[slots[slot]] == row_hash
            slot = (slot + unsigned(1)) & slot_mask
        slots[slot] = row_index
    return has_collision


@inlined
def _row_equals_subset(
    itemsets: Block, row_index: int, items: Codes, sides: Bytes, side: int
) -> bool:
    offset, end = itemsets.offsets[row_index], itemsets.offsets[row_index + 1]
    for i, item in enumerate(items):
        if sides[i] & side:
            if offset == end or itemsets.codes[offset] != item:
                return False
            offset += 1
    return offset == end


@inlined
def find_subset(
    index: ItemsetHashIndex,
    subset_hash: Any,
    items: Codes,
    sides: Bytes,
    side: int,
    missing: MissingSubsets,
) -> int:
    """Return the row of the `items` on `side`, or append them to `missing` and return MISSING."""
    slot_mask = unsigned(len(index.slots) - 1)
    slot = subset_hash & slot_mask
    while index.slots[slot] != MISSING:
        row_index = index.slots[slot]
        if index.hashes[unsigned(row_index)] == subset_hash and (
            not index.compare_items
            or _row_equals_subset(index.itemsets, row_index, items, sides, side)
        ):
            return row_index
        slot = (slot + unsigned(1)) & slot_mask
    for i in range(len(items) + 1):
        if i == len(items) or sides[i] & side:
            if missing.size[0] < len(missing.items):
                missing.items[missing.size[0]] = items[i] if i < len(items) else MISSING
            missing.size[0] += 1
    return MISSING


@kernel
def gather_label_keys(
    itemsets: Block, row_indices: Indices, keys: NDArray[Any], offsets: Offsets, out: NDArray[Any]
) -> None:
    """Write `keys[code]` for the items of row `row_indices[i]`, starting at `out[offsets[i]]`."""
    for i, row_index in enumerate(row_indices):
        source, target = itemsets.offsets[unsigned(row_index)], offsets[i]
        for j in range(offsets[i + 1] - target):
            out[unsigned(target + j)] = keys[unsigned(itemsets.codes[unsigned(source + j)])]


@kernel
def look_up_counts(index: ItemsetHashIndex, itemsets: Block, hashes: Hashes) -> Counts:
    """Return the count that `index` has for each row of `itemsets`, or 0 if it lacks the row."""
    counts = np.zeros(len(hashes), np.int64)
    slot_mask = unsigned(len(index.slots) - 1)
    sides = np.full(len(itemsets.codes), LEFT, np.uint8)
    missing = MissingSubsets(np.empty(0, np.int32), np.zeros(1, np.int64))
    for i, row_hash in enumerate(hashes):
        prefetch(index.slots, hashes[min(i + PREFETCH_DISTANCE, len(hashes) - 1)] & slot_mask)
        items = itemsets.codes[itemsets.offsets[i] : itemsets.offsets[i + 1]]
        row_index = find_subset(index, row_hash, items, sides, LEFT, missing)
        if row_index != MISSING:
            counts[i] = index.itemsets.weights[unsigned(row_index)]
    return counts
