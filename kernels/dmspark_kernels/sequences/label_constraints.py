"""Labels that a pattern must start with, end with or contain, as bit masks."""

from typing import NamedTuple

import numpy as np

from dmspark_kernels.arrays import Flags, Marks
from dmspark_kernels.jit import inlined, kernel
from dmspark_kernels.trie import Trie, get_code, get_mark, get_max_length

#: Each constraint is one bit. Every bit above these two is a label to contain.
STARTS_WITH, ENDS_WITH = 1, 2
MAX_CONTAINED_LABELS = 61


class LabelConstraintMasks(NamedTuple):
    """The constraints that each label can satisfy, and those that a pattern must satisfy."""

    label_masks: Marks
    required_mask: int


@inlined
def update_satisfied(
    constraints: LabelConstraintMasks, satisfied: int, symbol: int, new_event: bool
) -> int:
    """Return the mask of satisfied constraints after `symbol` is appended to a pattern."""
    label_mask = constraints.label_masks[get_code(symbol)]
    return (satisfied & ~ENDS_WITH if new_event else satisfied) | (
        label_mask & ~STARTS_WITH if get_mark(symbol) else label_mask
    )


@kernel
def check_label_constraints(patterns: Trie, constraints: LabelConstraintMasks) -> Flags:
    """Return whether each node of `patterns` satisfies every required constraint."""
    result = np.empty(len(patterns.lengths), np.bool_)
    satisfied = np.zeros(get_max_length(patterns) + 1, np.int64)
    events = np.full(len(satisfied), -1, np.int64)
    for node, length in enumerate(patterns.lengths):
        symbol = patterns.symbols[node]
        events[length] = get_mark(symbol)
        new_event = events[length] != events[length - 1]
        satisfied[length] = update_satisfied(constraints, satisfied[length - 1], symbol, new_event)
        result[node] = not constraints.required_mask & ~satisfied[length]
    return result
