"""Bottom-up pruning, which replaces a subtree with a leaf or with its largest branch."""

from functools import partial
from typing import NamedTuple

import numpy as np

from dmspark.engine import Dataset
from dmspark.learn.data.binned_blocks import BinnedBlock, count_by_group_and_class
from dmspark.learn.models.tree.losses import LossEstimator
from dmspark.learn.models.tree.traversal import (
    ROOT,
    accumulate_subtrees,
    collapse_nodes,
    filter_inner_nodes,
    find_largest_branches,
    find_leaves,
    list_levels,
    sum_children,
)
from dmspark.results.stats import log
from dmspark_kernels.arrays import Codes, Counts, Indices
from dmspark_kernels.learn.rows import BinMatrix, FloatArray, TreeArrays, descend_to_leaves

#: The simpler tree is preferred unless its loss is higher by more than this.
LOSS_TOLERANCE = 1e-9


class PruningLoss(NamedTuple):
    """The loss of a tree is the sum over its leaves and its inner nodes."""

    estimate_leaf_losses: LossEstimator
    split_losses: FloatArray


def count_node_classes(tree: TreeArrays, blocks: Dataset[BinnedBlock], label_count: int) -> Counts:
    """Count the rows by node and label."""
    assign_leaves = partial(find_leaves, tree)
    counts = count_by_group_and_class(blocks, assign_leaves, len(tree.attribute), label_count)
    accumulate_subtrees(tree, counts)
    return counts


def replace_subtrees(
    tree: TreeArrays, class_counts: Counts, loss: PruningLoss, roots: Indices = ROOT
) -> tuple[TreeArrays, FloatArray]:
    """Return the pruned tree of minimum loss, and the loss of each node's pruned subtree."""
    tree, losses = collapse_nodes(tree, roots[:0]), loss.estimate_leaf_losses(class_counts)
    for level in reversed(list_levels(tree, roots)[:-1]):
        _collapse_if_cheaper(tree, filter_inner_nodes(tree, level), losses, loss.split_losses)
    return tree, losses


def raise_subtrees(
    tree: TreeArrays,
    class_counts: Counts,
    loss: PruningLoss,
    blocks: Dataset[BinnedBlock],
    class_count: int,
) -> tuple[TreeArrays, Counts]:
    """Prune by replacement and by raising, and return the tree with its new class counts.

    Each level takes a pass that sends all rows of a node down its largest branch.
    """
    tree, class_counts = TreeArrays(*map(np.copy, tree)), class_counts.copy()
    loss = loss._replace(split_losses=loss.split_losses.copy())
    losses = loss.estimate_leaf_losses(class_counts)
    for depth, level in reversed(list(enumerate(list_levels(tree)[:-1]))):
        parents = filter_inner_nodes(tree, level)
        row_counts = class_counts[:, :class_count].sum(axis=1)
        largest = tree.first_child[parents] + find_largest_branches(tree, parents, row_counts)
        leaf_losses = losses[parents]
        _collapse_if_cheaper(tree, parents, losses, loss.split_losses)
        is_inner = tree.attribute[largest] >= 0
        parents, largest, leaf_losses = parents[is_inner], largest[is_inner], leaf_losses[is_inner]
        if not len(parents):
            continue
        log.info(f"raising subtrees to level {depth}")
        redirects = np.arange(len(class_counts), dtype=np.int32)
        redirects[parents] = largest
        assign_leaves = partial(
            _find_redirected_leaves, collapse_nodes(tree, level), redirects, tree
        )
        raised_counts = count_by_group_and_class(blocks, assign_leaves, *class_counts.shape)
        accumulate_subtrees(tree, raised_counts, largest)
        raised_tree, raised_losses = replace_subtrees(tree, raised_counts, loss, largest)
        is_better = raised_losses[largest] <= losses[parents] + LOSS_TOLERANCE
        is_better &= raised_losses[largest] < leaf_losses - LOSS_TOLERANCE
        parents, largest = parents[is_better], largest[is_better]
        raised_nodes = np.concatenate(list_levels(tree, largest))
        tree.attribute[raised_nodes] = raised_tree.attribute[raised_nodes]
        class_counts[raised_nodes] = raised_counts[raised_nodes]
        for node_array in (*tree[:-1], loss.split_losses):
            node_array[parents] = node_array[largest]
        losses[parents] = raised_losses[largest]
    return tree, class_counts


def _collapse_if_cheaper(
    tree: TreeArrays, parents: Indices, losses: FloatArray, split_losses: FloatArray
) -> None:
    subtree_losses = sum_children(tree, parents, losses) + split_losses[parents]
    tree.attribute[parents[losses[parents] <= subtree_losses + LOSS_TOLERANCE]] = -1
    losses[parents] = np.minimum(losses[parents], subtree_losses)


def _find_redirected_leaves(
    upper_tree: TreeArrays, redirects: Codes, tree: TreeArrays, bins: BinMatrix
) -> Codes:
    """Descend `upper_tree`, jump from its leaf to `redirects[leaf]`, and continue in `tree`."""
    nodes = redirects.take(find_leaves(upper_tree, bins))
    descend_to_leaves(tree, bins, nodes)
    return nodes
