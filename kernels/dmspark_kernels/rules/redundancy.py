"""Detection of rules that are no more confident than a more general rule."""

import numpy as np

from dmspark_kernels.arrays import Flags
from dmspark_kernels.bits import mix_bits
from dmspark_kernels.jit import kernel
from dmspark_kernels.rules.derive import RuleTriples
from dmspark_kernels.rules.lookup import (
    EITHER,
    LEFT,
    MISSING,
    RIGHT,
    ItemsetHashIndex,
    MissingSubsets,
    find_subset,
)


@kernel
def find_redundant(
    index: ItemsetHashIndex, rules: RuleTriples, out: Flags, missing: MissingSubsets
) -> None:
    """Flag each rule that is no more confident than a rule with a subset of its antecedent.

    Subsets with one item fewer decide most rules, so a first pass tries only those, and a second
    pass tries all. The search does not descend below a subset that the index lacks.
    """
    offsets, codes, _, counts = index.itemsets
    max_length = 0
    for i in range(len(rules)):
        max_length = max(max_length, offsets[rules[i, 0] + 1] - offsets[rules[i, 0]])
    sides = np.empty(max_length, np.uint8)
    removed_positions = np.empty(max_length, np.int64)
    for i in range(len(rules)):
        itemset, antecedent, consequent = rules[i, 0], rules[i, 1], rules[i, 2]
        items = codes[offsets[itemset] : offsets[itemset + 1]]
        offset = offsets[antecedent]
        for position, item in enumerate(items):
            is_left = offset < offsets[antecedent + 1] and codes[offset] == item
            sides[position] = LEFT if is_left else RIGHT
            offset += is_left
        removable_count = offsets[antecedent + 1] - offsets[antecedent] - 1
        subset_hash = index.hashes[antecedent]
        max_depth, depth, position, is_redundant = min(removable_count, 1), 0, 0, False
        while not is_redundant:
            if position < len(items) and depth < max_depth:
                if sides[position] == LEFT:
                    sides[position], removed_positions[depth] = 0, position
                    subset_hash -= mix_bits(items[position])
                    depth += 1
                    union_hash = subset_hash + index.hashes[consequent]
                    subset = find_subset(index, subset_hash, items, sides, LEFT, missing)
                    union = find_subset(index, union_hash, items, sides, EITHER, missing)
                    if min(subset, union) == MISSING:
                        position = len(items)
                    else:
                        is_redundant = (
                            counts[union] * counts[antecedent] >= counts[itemset] * counts[subset]
                        )
                position += 1
            elif depth:
                depth -= 1
                position = removed_positions[depth]
                sides[position] = LEFT
                subset_hash += mix_bits(items[position])
                position += 1
            elif max_depth < removable_count:
                max_depth, position = removable_count, 0
            else:
                break
        out[i] = is_redundant
