"""Tree growth: partitions build a histogram for each open node, and their sum selects its split."""

import time
from collections.abc import Iterator, Sequence
from functools import partial
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from dmspark.engine import Dataset, Engine
from dmspark.learn.data.attributes import Attribute, compute_item_offsets
from dmspark.learn.data.binned_blocks import BinnedBlock
from dmspark.learn.models.tree.traversal import (
    allocate_leaves,
    concatenate_ranges,
    find_largest_branches,
    find_leaves,
)
from dmspark.learn.options import TreeGrowthOptions
from dmspark.mining.core.database import verify_checksum
from dmspark.results.stats import RoundStats, Stats, log
from dmspark_kernels.arrays import Codes, Counts, Indices
from dmspark_kernels.learn.rows import FloatArray, TreeArrays, accumulate_histograms
from dmspark_kernels.learn.splits import CRITERIA, NodeSplits, SplitSearch, choose_splits

#: The maximum size of a task's histograms in one round, and of one chunk that it emits.
MAX_ROUND_BYTES, MAX_CHUNK_BYTES = 128 << 20, 2 << 20
#: The default `min_leaf` is the row count divided by this, which bounds the size of a tree.
MAX_DEFAULT_LEAVES = 10_000


class ChosenSplits(NamedTuple):
    """The fields of NodeSplits, and the class counts of the nodes' children in order."""

    attribute: Codes
    branches: Codes
    test_bits: FloatArray
    child_counts: Counts


class SplitChunk(NamedTuple):
    """The splits of a round's nodes from index `start` on."""

    start: int
    splits: ChosenSplits
    histogram_bytes: int
    task_seconds: tuple[float, ...]


class TreeGrower:
    """Grows a tree from persisted blocks.

    Attributes:
        tree: The tree so far.
        class_counts: The row counts by node and class.
        test_bits: The description length of each inner node's test, given its attribute.
    """

    def __init__(
        self,
        engine: Engine,
        blocks: Dataset[BinnedBlock],
        attributes: Sequence[Attribute],
        root_counts: Counts,
        class_weights: FloatArray,
        options: TreeGrowthOptions,
        stats: Stats,
    ) -> None:
        self._engine, self._blocks, self._stats = engine, blocks, stats
        self.tree = allocate_leaves(1)
        self.class_counts = root_counts[None, :]
        self.test_bits = np.zeros(1)
        # Most splits leave the classification error unchanged, so zero gain would be arbitrary.
        min_gain = max(float(options.min_gain), 1e-9 if options.criterion == "error" else 0.0)
        self.search = SplitSearch(
            compute_item_offsets(attributes),
            np.array([not attribute.is_numeric for attribute in attributes]),
            class_weights,
            CRITERIA[options.criterion],
            options.splits == "multiway",
            int(options.min_leaf or max(int(root_counts.sum()) // MAX_DEFAULT_LEAVES, 1)),
            min_gain,
        )

    def grow_levels(self, max_levels: int | None, first_node: int = 0) -> None:
        """Add up to `max_levels` levels below the nodes from `first_node` on, which are leaves."""
        node_bytes = 8 * int(self.search.item_offsets[-1]) * self.class_counts.shape[1]
        nodes_per_round = max(min(self._engine.memory // 4, MAX_ROUND_BYTES) // node_bytes, 1)
        nodes_per_chunk = max(MAX_CHUNK_BYTES // node_bytes, 1)
        level_count = 0
        while first_node < len(self.class_counts) and level_count != max_levels:
            counts = self.class_counts[first_node:]
            is_impure = np.count_nonzero(counts * self.search.class_weights, axis=1) > 1
            is_splittable = counts.sum(axis=1) >= 2 * self.search.min_leaf
            nodes = first_node + np.flatnonzero(is_impure & is_splittable)
            first_node, level_count = len(self.class_counts), level_count + 1
            log.info(f"splitting {len(nodes):,} nodes of level {level_count}")
            for start in range(0, len(nodes), nodes_per_round):
                self._run_round(nodes[start : start + nodes_per_round], nodes_per_chunk)

    def apply_splits(self, nodes: Indices, splits: ChosenSplits) -> None:
        """Add the children of the leaves `nodes`, except where the attribute is -1."""
        has_split = splits.attribute >= 0
        nodes = nodes[has_split]
        attribute, branches = splits.attribute[has_split], splits.branches[has_split]
        child_counts = branches.max(axis=1) + 1
        is_categorical = self.search.is_categorical[attribute]
        route_counts = np.diff(self.search.item_offsets)[attribute] * is_categorical
        row_starts = np.arange(len(nodes)) * branches.shape[1]
        routes = branches.ravel()[concatenate_ranges(row_starts, route_counts)]
        route_offsets = len(self.tree.routes) + np.cumsum(route_counts) - route_counts

        added = allocate_leaves(len(splits.child_counts))._replace(routes=routes)
        tree = self.tree = TreeArrays(*map(np.concatenate, zip(self.tree, added, strict=True)))
        tree.attribute[nodes], tree.child_count[nodes] = attribute, child_counts
        tree.first_child[nodes] = len(self.class_counts) + np.cumsum(child_counts) - child_counts
        tree.cut[nodes] = np.where(is_categorical, ~route_offsets, _find_middle_cuts(branches))
        self.class_counts = np.concatenate([self.class_counts, splits.child_counts])
        self.test_bits = np.append(self.test_bits, np.zeros(len(splits.child_counts)))
        self.test_bits[nodes] = splits.test_bits[has_split]
        largest_branches = find_largest_branches(tree, nodes, self.class_counts.sum(axis=1))
        tree.default_branch[nodes] = np.where(branches[:, 0] >= 0, branches[:, 0], largest_branches)

    def _run_round(self, nodes: Indices, nodes_per_chunk: int) -> None:
        start_time = time.perf_counter()
        slots = np.full(len(self.class_counts), -1, np.int32)
        slots[nodes] = np.arange(len(nodes))
        build = partial(_build_histograms, self.tree, slots, self.search, nodes_per_chunk)
        choose = partial(_choose_chunk_splits, self.search, self.class_counts[nodes])
        chunks = self._blocks.map_partitions(build).reduce_by_key(choose)
        chunks.sort(key=attrgetter("start"))
        bytes_sent = slots.nbytes + sum(array.nbytes for array in self.tree)
        split_fields = zip(*(chunk.splits for chunk in chunks), strict=True)
        self.apply_splits(nodes, ChosenSplits(*map(np.concatenate, split_fields)))
        round_stats = RoundStats(
            candidates=len(nodes),
            rows=self._stats.rows,
            seconds=time.perf_counter() - start_time,
            bytes_sent=bytes_sent,
            bytes_returned=sum(chunk.histogram_bytes for chunk in chunks),
            kernel_seconds=sum(chunks[0].task_seconds),
            slowest_task=max(chunks[0].task_seconds),
        )
        self._stats.add_round(round_stats)


def _find_middle_cuts(branches: Codes) -> Indices:
    """Return the bin midway between the two branches of each numeric split.

    If only missing values take branch 1, the cut is above every bin.
    """
    last_bin, is_right = branches.shape[1] - 1, branches[:, 1:] == 1
    last_left_bin = last_bin - (branches[:, ::-1] == 0).argmax(axis=1)
    return np.where(is_right.any(axis=1), (last_left_bin + is_right.argmax(axis=1)) // 2, last_bin)


def _build_histograms(
    tree: TreeArrays,
    slots: Codes,
    search: SplitSearch,
    nodes_per_chunk: int,
    blocks: Iterator[BinnedBlock],
) -> Iterator[tuple[int, tuple[Counts, float]]]:
    """Yield a partition's histograms in chunks, keyed by first slot, with the task's time."""
    start_time, histograms = time.perf_counter(), None
    shape = int(slots.max()) + 1, search.item_offsets[-1], len(search.class_weights)
    for block in blocks:
        if histograms is None:
            histograms = np.zeros(shape, np.int64)
        row_slots = slots.take(find_leaves(tree, block.bins))
        accumulate_histograms(*block, row_slots, search.item_offsets, histograms)
    if histograms is not None:
        for start in range(0, len(histograms), nodes_per_chunk):
            chunk = histograms[start : start + nodes_per_chunk]
            yield start, (chunk, time.perf_counter() - start_time)


def _choose_chunk_splits(
    search: SplitSearch, class_counts: Counts, start: int, task_outputs: list[tuple[Counts, float]]
) -> SplitChunk:
    parts, task_seconds = zip(*task_outputs, strict=True)
    histograms = sum(parts[1:], parts[0])
    node_count, item_offsets = len(histograms), search.item_offsets
    actual_counts = histograms[:, : item_offsets[1]].sum(axis=1)
    verify_checksum(int((actual_counts != class_counts[start : start + node_count]).sum()), 0)
    max_bin_count = max(int(np.diff(item_offsets).max()), 2)
    splits = NodeSplits(
        np.full(node_count, -1, np.int32),
        np.full((node_count, max_bin_count), -1, np.int32),
        np.zeros(node_count),
    )
    choose_splits(search, histograms, splits)
    branch_counts = splits.branches.max(axis=1) + 1
    nodes, bins = np.nonzero(splits.branches >= 0)
    children = (np.cumsum(branch_counts) - branch_counts)[nodes] + splits.branches[nodes, bins]
    child_counts = np.zeros((branch_counts.sum(), len(search.class_weights)), np.int64)
    items = item_offsets[splits.attribute[nodes]] + bins
    np.add.at(child_counts, children, histograms[nodes, items])
    histogram_bytes = len(parts) * histograms.nbytes
    return SplitChunk(start, ChosenSplits(*splits, child_counts), histogram_bytes, task_seconds)
