"""Ancestor tests for a taxonomy. No itemset contains both an item and its ancestor.

`parents[code]` is the nearest ancestor's code, or -1. Without a taxonomy the array is empty.
"""

import numpy as np

from dmspark_kernels.arrays import Codes
from dmspark_kernels.jit import inlined

NO_PARENTS: Codes = np.empty(0, np.int32)


@inlined
def _is_ancestor(parents: Codes, ancestor: int, code: int) -> bool:
    while code >= 0 and parents[code] != ancestor:
        code = parents[code]
    return code >= 0


@inlined
def are_related(parents: Codes, left: int, right: int) -> bool:
    """Return whether either code is an ancestor of the other."""
    return len(parents) > 0 and (
        _is_ancestor(parents, left, right) or _is_ancestor(parents, right, left)
    )
