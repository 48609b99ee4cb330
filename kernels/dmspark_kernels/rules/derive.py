"""Enumeration of the splits of itemsets into an antecedent and a consequent."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dmspark_kernels.arrays import Bytes, Counts
from dmspark_kernels.bits import mix_bits, prefetch, unsigned
from dmspark_kernels.jit import inlined, kernel
from dmspark_kernels.rules.lookup import (
    EITHER,
    LEFT,
    MISSING,
    PREFETCH_DISTANCE,
    RIGHT,
    ItemsetHashIndex,
    MissingSubsets,
    find_subset,
)

#: Shape (rule count, 3): the row indices of each rule's itemset, antecedent and consequent.
type RuleTriples = NDArray[np.int32]


class SplitConstraints(NamedTuple):
    """Constraints on the rules of consecutive itemsets, starting at `first_row`.

    `antecedent_bounds` has the maximum antecedent count for each itemset; 0 skips the itemset.
    `allowed_sides[code]` has the side flags that an item may take.
    """

    first_row: int
    antecedent_bounds: Counts
    allowed_sides: Bytes
    max_consequent: int


@inlined
def _prefetch_antecedents(index: ItemsetHashIndex, row_index: int, allowed_sides: Bytes) -> bool:
    """Prefetch the antecedent's slot for each one-item consequent; return whether there is any."""
    offsets, codes, _, _ = index.itemsets
    slot_mask, has_consequent = unsigned(len(index.slots) - 1), False
    for i in range(unsigned(offsets[row_index]), unsigned(offsets[row_index + 1])):
        if allowed_sides[unsigned(codes[i])] & RIGHT:
            prefetch(index.slots, (index.hashes[row_index] - mix_bits(codes[i])) & slot_mask)
            has_consequent = True
    return has_consequent


@kernel
def derive_rules(
    index: ItemsetHashIndex,
    constraints: SplitConstraints,
    out: RuleTriples,
    missing: MissingSubsets,
) -> int:
    """Write the confident rules to `out`, and return their count, or `len(out) + 1` on overflow.

    Consequents are searched depth first. Confidence cannot rise when an item moves to the
    consequent, so the supersets of a consequent that fails are pruned.
    """
    offsets, codes, _, counts = index.itemsets
    first_row, bounds, allowed_sides, max_consequent = constraints
    sides = np.empty(len(allowed_sides), np.uint8)
    # The positions of the items that may take either side, and the stack of those moved right.
    movable = np.empty(len(allowed_sides) + 1, np.int64)
    moved = np.empty(len(allowed_sides), np.int64)
    rule_count = 0
    for row_index in range(first_row, first_row + len(bounds)):
        next_bound = row_index + PREFETCH_DISTANCE - first_row
        if next_bound < len(bounds) and bounds[next_bound]:
            bounds[next_bound] *= _prefetch_antecedents(
                index, row_index + PREFETCH_DISTANCE, allowed_sides
            )
        bound = bounds[row_index - first_row]
        if not bound:
            continue
        items = codes[offsets[row_index] : offsets[row_index + 1]]
        consequent_hash, forced_count, movable_count = unsigned(0), 0, 0
        for position, item in enumerate(items):
            sides[position], movable[unsigned(movable_count)] = LEFT, position
            movable_count += allowed_sides[unsigned(item)] == EITHER
            if not allowed_sides[unsigned(item)] & LEFT:
                sides[position] = RIGHT
                consequent_hash += mix_bits(item)
                # An item that may take neither side makes max_depth negative.
                forced_count += 1 if allowed_sides[unsigned(item)] else len(items)
        max_depth = min(max_consequent, len(items) - 1) - forced_count
        depth = cursor = 0
        is_new_split = forced_count > 0
        while max_depth >= 0:
            if is_new_split:
                antecedent_hash = index.hashes[row_index] - consequent_hash
                antecedent = find_subset(index, antecedent_hash, items, sides, LEFT, missing)
                is_confident = antecedent != MISSING and counts[unsigned(antecedent)] <= bound
                if is_confident or antecedent == MISSING:
                    consequent = find_subset(index, consequent_hash, items, sides, RIGHT, missing)
                if not is_confident:
                    cursor = movable_count
                elif rule_count == len(out):
                    return rule_count + 1
                else:
                    out[rule_count, 0] = row_index
                    out[rule_count, 1] = antecedent
                    out[rule_count, 2] = consequent
                    rule_count += 1
            is_new_split = cursor < movable_count and depth < max_depth
            if is_new_split:
                moved[unsigned(depth)] = cursor
                depth += 1
                sides[unsigned(movable[unsigned(cursor)])] = RIGHT
                consequent_hash += mix_bits(items[unsigned(movable[unsigned(cursor)])])
            elif depth:
                depth -= 1
                cursor = moved[unsigned(depth)]
                sides[unsigned(movable[unsigned(cursor)])] = LEFT
                consequent_hash -= mix_bits(items[unsigned(movable[unsigned(cursor)])])
            else:
                break
            cursor += 1
    return rule_count
