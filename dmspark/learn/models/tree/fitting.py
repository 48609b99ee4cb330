"""Fitting of a decision tree: binning, growth and pruning."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

import numpy as np

from dmspark.columns.arrays import to_arrow
from dmspark.columns.strings import to_string_array
from dmspark.engine import Dataset
from dmspark.learn.data import folds
from dmspark.learn.data.binned_blocks import BinnedBlock, bin_rows, persist_blocks
from dmspark.learn.data.training_data import TrainingData
from dmspark.learn.evaluation.costs import (
    build_regret_matrix,
    choose_min_cost_classes,
    compute_class_weights,
)
from dmspark.learn.models.tree import losses, pruning
from dmspark.learn.models.tree.growing import TreeGrower
from dmspark.learn.models.tree.model import (
    DecisionTree,
    DecisionTreeSettings,
    estimate_probabilities,
)
from dmspark.learn.models.tree.node_table import build_node_table
from dmspark.learn.models.tree.traversal import filter_inner_nodes, list_levels
from dmspark.learn.options import FitOptions, TreePruningOptions
from dmspark.options import parse_fraction
from dmspark.sources.rows import RowBatch
from dmspark_kernels.arrays import Counts
from dmspark_kernels.learn.rows import FloatArray, TreeArrays

DEFAULT_BINS = 255
#: The shrinkage of a tree pruned by MDL. One pseudo-row cannot overturn a leaf's majority class.
MDL_SHRINKAGE = 1.0


def fit_tree(training_data: TrainingData, options: FitOptions) -> DecisionTree:
    """Grow a tree and prune it."""
    attributes = training_data.fit_attributes(options.binning.bins or DEFAULT_BINS)
    classes, pruning_method = training_data.list_classes(), options.pruning.pruning_method
    regrets = build_regret_matrix(options.task.cost, classes)
    to_block = partial(bin_rows, attributes, training_data.fit_target())
    with ExitStack() as stack:
        if pruning_method == "reduced_error":
            partitions = folds.partition_rows(training_data)
            stack.callback(partitions.unpersist)
            holdout_fraction = parse_fraction("prune_share", options.pruning.prune_share)
            split = partial(folds.split_holdout, holdout_fraction, options.task.seed, 0)
            blocks = partitions.map_batches(partial(_mark_holdout, to_block, split, len(classes)))
            growth_data = training_data.select_subset(folds.select_training_rows(partitions, split))
        else:
            blocks, growth_data = training_data.rows.map_batches(to_block), training_data
        engine, blocks = stack.enter_context(persist_blocks(training_data, attributes, blocks))
        grower = TreeGrower(
            engine,
            blocks.map_batches(partial(_drop_holdout, len(classes))),
            attributes,
            growth_data.count_classes(classes),
            compute_class_weights(regrets),
            options.growth,
            training_data.stats,
        )
        grower.grow_levels(options.growth.max_depth)
        tree, class_counts = _prune_tree(grower, blocks, regrets, options.pruning)

    shrinkage = MDL_SHRINKAGE if pruning_method == "mdl" else 0.0
    table = build_node_table(tree, class_counts[:, : len(classes)], attributes)
    labels = choose_min_cost_classes(estimate_probabilities(table, shrinkage), regrets)
    table = table.append_column("prediction", to_string_array(classes).take(to_arrow(labels)))
    inner_nodes = filter_inner_nodes(tree, np.concatenate(list_levels(tree)))
    tested_attributes = [attributes[index] for index in np.unique(tree.attribute[inner_nodes])]
    settings = DecisionTreeSettings.from_training(
        training_data, tested_attributes, options, shrinkage=shrinkage
    )
    return DecisionTree(table, training_data.stats, settings)


def _mark_holdout(
    to_block: Callable[[RowBatch], BinnedBlock],
    split: folds.TrainTestSplit,
    class_count: int,
    partition: folds.RowPartition,
) -> BinnedBlock:
    """Bin a partition, and add `class_count` to the labels of its holdout rows."""
    block, multiplicities = to_block(partition.rows), np.concatenate(split(partition))
    indices = np.flatnonzero(multiplicities)
    is_holdout, rows = np.divmod(indices, len(block.labels))
    labels = (block.labels[rows] + class_count * is_holdout).astype(np.int32)
    weights = multiplicities[indices] if len(block.weights) else block.weights
    return BinnedBlock(block.bins[rows], labels, weights)


def _drop_holdout(class_count: int, block: BinnedBlock) -> BinnedBlock:
    is_training = block.labels < class_count
    return block if is_training.all() else block.take_rows(np.flatnonzero(is_training))


def _prune_tree(
    grower: TreeGrower,
    blocks: Dataset[BinnedBlock],
    regrets: FloatArray,
    options: TreePruningOptions,
) -> tuple[TreeArrays, Counts]:
    tree, class_counts = grower.tree, grower.class_counts
    class_count, split_losses = len(regrets), np.zeros(len(class_counts))
    estimator: losses.LossEstimator
    match options.pruning_method:
        case "mdl":
            attribute_count = len(grower.search.is_categorical)
            estimator = losses.compute_label_bits
            split_losses = losses.compute_split_bits(
                grower.test_bits, attribute_count, class_counts[0]
            )
        case "pessimistic":
            estimator = losses.build_pessimistic_estimator(options, regrets, class_counts[0])
        case "reduced_error":
            class_counts = pruning.count_node_classes(tree, blocks, 2 * class_count)
            estimator = partial(losses.count_holdout_errors, regrets)
        case _:
            return tree, class_counts
    loss = pruning.PruningLoss(estimator, split_losses)
    if options.raising:
        return pruning.raise_subtrees(tree, class_counts, loss, blocks, class_count)
    return pruning.replace_subtrees(tree, class_counts, loss)[0], class_counts
