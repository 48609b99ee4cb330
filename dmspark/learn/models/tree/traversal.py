"""Vectorised operations on TreeArrays, one level at a time."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from dmspark_kernels.arrays import Codes, Counts, Flags, Indices
from dmspark_kernels.learn.rows import BinMatrix, TreeArrays, descend_to_leaves

ROOT: Indices = np.zeros(1, np.int64)


def allocate_leaves(node_count: int) -> TreeArrays:
    """Return the arrays of `node_count` nodes, all of them leaves."""
    node_arrays = np.full((5, node_count), -1, np.int32)
    return TreeArrays(*node_arrays, np.zeros(1, np.int32))  # type: ignore[call-arg]


def concatenate_ranges(starts: NDArray[Any], lengths: NDArray[Any]) -> Indices:
    """Concatenate `range(start, start + length)` for each start and length."""
    return np.repeat(starts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())


def filter_inner_nodes(tree: TreeArrays, nodes: Indices) -> Indices:
    return nodes[tree.attribute[nodes] >= 0]


def list_children(tree: TreeArrays, parents: Indices) -> Indices:
    return concatenate_ranges(tree.first_child[parents], tree.child_count[parents])


def list_levels(tree: TreeArrays, roots: Indices = ROOT) -> list[Indices]:
    """Return the nodes of each level of the subtrees at `roots`, from the top."""
    levels = [roots]
    while len(parents := filter_inner_nodes(tree, levels[-1])):
        levels.append(list_children(tree, parents))
    return levels


def sum_children(tree: TreeArrays, parents: Indices, values: NDArray[Any]) -> NDArray[Any]:
    """Return the sum of `values` over the children of each parent."""
    child_counts = tree.child_count[parents]
    starts = np.cumsum(child_counts) - child_counts
    return np.add.reduceat(values[list_children(tree, parents)], starts)


def accumulate_subtrees(tree: TreeArrays, values: NDArray[Any], roots: Indices = ROOT) -> None:
    """Add to each node's element of `values` the elements of all its descendants."""
    for level in reversed(list_levels(tree, roots)[:-1]):
        parents = filter_inner_nodes(tree, level)
        values[parents] += sum_children(tree, parents, values)


def find_largest_branches(tree: TreeArrays, parents: Indices, row_counts: Counts) -> Indices:
    """Return each parent's branch with the most rows, or the first such branch."""
    child_counts, children = tree.child_count[parents], list_children(tree, parents)
    order = np.lexsort((-row_counts[children], np.repeat(parents, child_counts)))
    starts, parent_order = np.empty(len(parents), np.int64), np.argsort(parents)
    starts[parent_order] = np.cumsum(child_counts[parent_order]) - child_counts[parent_order]
    return children[order[starts]] - tree.first_child[parents]


def collapse_nodes(tree: TreeArrays, nodes: Indices | Flags) -> TreeArrays:
    """Return a tree in which `nodes` are leaves. Only its `attribute` array is a copy."""
    attribute = tree.attribute.copy()
    attribute[nodes] = -1
    return tree._replace(attribute=attribute)


def find_leaves(tree: TreeArrays, bins: BinMatrix) -> Codes:
    """Return the leaf of each row."""
    nodes = np.zeros(len(bins), np.int32)
    descend_to_leaves(tree, bins, nodes)
    return nodes
