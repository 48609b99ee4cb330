"""A tree that separates the rows from a sample of a reference distribution."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

import numpy as np
import pyarrow as pa

from dmspark.learn.data import folds
from dmspark.learn.data.attributes import Attribute, compute_item_offsets, to_bins
from dmspark.learn.data.binned_blocks import BinnedBlock, compute_block_histogram, sum_over_blocks
from dmspark.learn.data.column_statistics import ColumnSummary, NumericSummary
from dmspark.learn.data.training_data import TrainingData
from dmspark.learn.data.weights import get_weights
from dmspark.learn.models.tree.growing import ChosenSplits, TreeGrower
from dmspark.learn.models.tree.node_table import build_node_table
from dmspark.learn.models.tree.pruning import PruningLoss, replace_subtrees
from dmspark.learn.models.tree.traversal import ROOT
from dmspark.learn.options import (
    SEED_HELP,
    BinningOptions,
    TreeGrowthOptions,
    validate_non_negative,
    validate_proper_fraction,
)
from dmspark.options import declare_option, validate_integer
from dmspark.results.stats import Stats
from dmspark.sources.rows import RowBatch
from dmspark_kernels.arrays import Counts
from dmspark_kernels.learn.rows import FloatArray

#: The class labels of the input rows and of the reference sample.
DATA, REFERENCE = range(2)
#: For fewer rows than this, the reference sample is a multiple of their count, to reduce noise.
MIN_REFERENCE_ROWS = 1 << 15
#: Each candidate for the root costs a pass over all columns, so a limit keeps the time linear.
MAX_ROOT_CANDIDATES = 100


@dataclass(frozen=True)
class DenseRegionOptions:
    binning: BinningOptions = field(default_factory=BinningOptions)
    reference: Literal["independent", "uniform"] = declare_option(
        "The distribution to compare with: the product of the columns' marginals, or uniform.",
        "independent",
    )
    min_support: float | str = declare_option("The minimum fraction of rows in a region.", "2%")
    min_lift: float = declare_option("The minimum ratio of support to expected support.", 1.5)
    max_depth: int = declare_option("The maximum number of tests that define a region.", 8)
    seed: int = declare_option(SEED_HELP, 0)

    def __post_init__(self) -> None:
        validate_proper_fraction("min_support", self.min_support)
        validate_non_negative("min_lift", self.min_lift)
        validate_integer("max_depth", self.max_depth)
        validate_integer("seed", self.seed, 0)


def grow_reference_tree(
    training_data: TrainingData, attributes: list[Attribute], options: DenseRegionOptions
) -> tuple[pa.Table, list[FloatArray]]:
    """Return the pruned tree's node table, and the reference probabilities by attribute and bin."""
    training_data = training_data.expand_if_small()
    row_count, item_offsets = training_data.row_count, compute_item_offsets(attributes)
    distributions = _compute_distributions(training_data, attributes, options.reference)
    sample_factor = -(-MIN_REFERENCE_ROWS // training_data.statistics.physical_row_count)
    add_sample = partial(
        _add_reference_rows, attributes, distributions, sample_factor, options.seed
    )
    blocks = folds.partition_rows(training_data).map_batches(add_sample).persist()
    root_counts = np.array([row_count, row_count * sample_factor])
    # These weights give the reference sample the same total as the data.
    class_weights = row_count / root_counts
    growth = TreeGrowthOptions(criterion="gini", min_leaf=max(int(root_counts.sum()) // 1000, 1))
    engine, stats = training_data.engine, training_data.stats
    create_grower = partial(
        TreeGrower, engine, blocks, attributes, root_counts, class_weights, growth, stats
    )
    if options.reference == "uniform":
        grower = create_grower()
        grower.grow_levels(options.max_depth)
    else:
        histogram = sum_over_blocks(blocks, partial(compute_block_histogram, item_offsets, 2))
        histograms = np.split(histogram, item_offsets[1:-1])
        candidates = _sample_root_candidates(histograms, options.seed, stats)
        grower = _grow_best_two_levels(create_grower, candidates)
        grower.grow_levels(max(options.max_depth - 2, 0), first_node=3)
    split_losses = np.zeros(len(grower.class_counts))
    loss = PruningLoss(partial(_estimate_leaf_losses, class_weights), split_losses)
    tree, _ = replace_subtrees(grower.tree, grower.class_counts, loss)
    return build_node_table(tree, grower.class_counts, attributes), distributions


def _estimate_leaf_losses(class_weights: FloatArray, class_counts: Counts) -> FloatArray:
    """Return the errors plus their sampling noise, which a split must exceed to be retained."""
    return (class_counts * class_weights).min(axis=1) + np.sqrt(class_counts @ class_weights)


def _compute_distributions(
    training_data: TrainingData, attributes: list[Attribute], reference: str
) -> list[FloatArray]:
    item_offsets = compute_item_offsets(attributes)
    blocks = training_data.rows.map_batches(partial(_bin_data_rows, attributes))
    counts = sum_over_blocks(blocks, partial(compute_block_histogram, item_offsets, 1))[:, DATA]
    marginals = np.split(counts / training_data.row_count, item_offsets[1:-1])
    if reference == "independent":
        return marginals
    summaries = training_data.statistics.summaries
    return [
        _build_uniform_distribution(attribute, summaries[attribute.name], marginal[0])
        for attribute, marginal in zip(attributes, marginals, strict=True)
    ]


def _build_uniform_distribution(
    attribute: Attribute, summary: ColumnSummary, missing_fraction: float
) -> FloatArray:
    """Return equal probabilities for categories, or ones proportional to width for ranges."""
    widths = np.ones(attribute.bin_count - 1)
    if attribute.cuts and isinstance(summary, NumericSummary):
        minimum, maximum = summary.sketch.minima[0], summary.sketch.maxima[-1]
        # The range extends past the extreme values by half the mean gap between values.
        margin = (maximum - minimum) / (len(summary.sketch.counts) - 1) / 2
        widths = np.diff([minimum - margin, *attribute.cuts, maximum + margin])
    return np.append(missing_fraction, (1 - missing_fraction) * widths / (widths.sum() or 1))


def _bin_data_rows(attributes: Sequence[Attribute], rows: RowBatch) -> BinnedBlock:
    labels = np.full(len(rows.positions), DATA, np.int32)
    return BinnedBlock(to_bins(attributes, rows.batch), labels, get_weights(rows.batch))


def _add_reference_rows(
    attributes: list[Attribute],
    distributions: list[FloatArray],
    sample_factor: int,
    seed: int,
    partition: folds.RowPartition,
) -> BinnedBlock:
    """Return a partition's rows, and for each one `sample_factor` reference rows of its weight."""
    block = _bin_data_rows(attributes, partition.rows)
    generator = np.random.default_rng([seed, partition.partition_index])
    sample_size = sample_factor * len(block.labels)
    sample = [generator.choice(len(p), sample_size, p=p).astype(np.uint16) for p in distributions]
    return BinnedBlock(
        np.vstack([block.bins, np.column_stack(sample)]),
        np.append(block.labels, np.full(sample_size, REFERENCE, np.int32)),
        np.tile(block.weights, 1 + sample_factor),
    )


def _sample_root_candidates(histograms: list[Counts], seed: int, stats: Stats) -> dict[int, Counts]:
    """Return the histograms of the attributes to try at the root, by attribute index."""
    indices = np.flatnonzero([np.count_nonzero(counts[:, DATA]) > 1 for counts in histograms])
    if len(indices) > MAX_ROOT_CANDIDATES:
        stats.add_note(
            f"a random {MAX_ROOT_CANDIDATES} of {len(indices):,} columns were tried for the first "
            "split; change seed or set columns to try others"
        )
        generator = np.random.default_rng(seed)
        indices = np.sort(generator.choice(indices, MAX_ROOT_CANDIDATES, replace=False))
    return {index: histograms[index] for index in indices.tolist()}


def _grow_best_two_levels(
    create_grower: Callable[[], TreeGrower], candidates: dict[int, Counts]
) -> TreeGrower:
    """Return the best tree of two levels whose root halves one of the candidate attributes.

    No single column separates the data from its independent reference, so the root needs lookahead.
    """
    best, min_impurity = create_grower(), math.inf
    for attribute, histogram in candidates.items():
        grower = create_grower()
        is_categorical = grower.search.is_categorical[attribute]
        grower.apply_splits(ROOT, _build_median_split(attribute, histogram, is_categorical))
        grower.grow_levels(1, first_node=1)
        masses = grower.class_counts[grower.tree.attribute < 0] * grower.search.class_weights
        if (impurity := (masses.prod(axis=1) / masses.sum(axis=1)).sum()) < min_impurity:
            best, min_impurity = grower, impurity
    return best


def _build_median_split(attribute: int, histogram: Counts, is_categorical: bool) -> ChosenSplits:
    bins = np.flatnonzero(histogram[:, DATA])
    if is_categorical:
        bins = bins[np.argsort(-histogram[bins, DATA], kind="stable")]
    cumulative_counts = np.cumsum(histogram[bins, DATA])
    left_size = 1 + np.abs(cumulative_counts[:-1] - cumulative_counts[-1] / 2).argmin()
    branches = np.full((1, len(histogram)), -1, np.int32)
    branches[0, bins] = np.arange(len(bins)) >= left_size
    child_counts = np.array([histogram[side].sum(axis=0) for side in np.split(bins, [left_size])])
    return ChosenSplits(np.array([attribute], np.int32), branches, np.zeros(1), child_counts)
