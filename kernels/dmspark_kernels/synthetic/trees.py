"""Generation of trees as random traversals of a master tree."""

from typing import NamedTuple

import numpy as np

from dmspark_kernels.arrays import Codes, Lengths, Offsets
from dmspark_kernels.bits import mix_bits, unsigned
from dmspark_kernels.jit import kernel

#: The mean number of children visited, if the fan-out allows: at the root, and below it. A value
#: below 1 bounds the expected tree size at any depth.
ROOT_BRANCHING, BRANCHING = 2.0, 0.95


class MasterTree(NamedTuple):
    """An implicit complete tree: a node's label and weight are hashes of its path."""

    seed: int
    depth: int
    fan_out: int
    label_count: int


@kernel
def fill_trees(
    master: MasterTree,
    rng: np.random.Generator,
    offsets: Offsets,
    labels: Codes,
    depths: Lengths,
) -> int:
    """Write trees until `offsets` or `labels` is full, and return the number of complete trees.

    A traversal starts at a top node of `master`, with exponentially decreasing probability, and
    visits each child with a probability proportional to its weight.
    """
    path = np.empty(master.depth + 1, np.uint64)
    child_counts = np.empty(master.depth + 1, np.int64)
    size = 0
    for row in range(len(offsets) - 1):
        node = mix_bits(
            unsigned(master.seed) + unsigned(-master.fan_out * np.log(1 - rng.random()))
        )
        depth, is_visited = 0, True
        while True:
            if is_visited:
                if size == len(labels):
                    return row
                labels[size], depths[size] = node % unsigned(master.label_count), depth
                path[depth] = node
                child_counts[depth] = 0 if depth < master.depth else master.fan_out
                size, depth = size + 1, depth + 1
            while depth and child_counts[depth - 1] == master.fan_out:
                depth -= 1
            if depth == 0:
                break
            child_counts[depth - 1] += 1
            node = mix_bits(path[depth - 1] + unsigned(child_counts[depth - 1]))
            weight = 2 * (node >> unsigned(40)) / 2**24
            branching = ROOT_BRANCHING if depth == 1 else BRANCHING
            is_visited = rng.random() * master.fan_out < weight * branching
        offsets[row + 1] = size
    return len(offsets) - 1
