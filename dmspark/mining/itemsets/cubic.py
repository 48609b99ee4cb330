"""The Cubic counter, which counts each block row by row or from bitmaps, by estimated cost."""

from functools import cached_property

import numpy as np

from dmspark_kernels.arrays import Codes, Counts, Flags, Indices, lengths_to_offsets
from dmspark_kernels.block import Block, count_labels
from dmspark_kernels.itemsets.bitmap_counter import (
    TILE_WORDS,
    BitmapTile,
    count_dense,
    count_sparse,
)
from dmspark_kernels.itemsets.bitmaps_simd import VECTOR_WORDS, allocate_aligned_words
from dmspark_kernels.itemsets.cubic_counter import (
    CubicLayout,
    count_with_cubes,
    count_with_trie,
    plan_cubes,
)
from dmspark_kernels.itemsets.occurrences import build_occurrence_index
from dmspark_kernels.itemsets.packed_rows import ITEM_BASE, pack_rows
from dmspark_kernels.trie import Trie, compute_subtree_ends

TILE_ROW_COUNT = 64 * TILE_WORDS
#: Approximate nanoseconds to count a node in one tile, to clear a bitmap of one tile, to index a
#: row under an item, and to scan an item of a row.
NODE_COST, BITMAP_COST, ROW_COST, ITEM_COST = 5.0, 10.0, 8.0, 2.0
#: The assumed fraction of a first item's candidates that one of its rows increments.
VISITED_FRACTION = 0.02


class CubicCounter:
    """A `TrieCounter` whose `method` is "cubes" (row by row), "bitmaps" or "auto".

    `memory_bytes` bounds the size of the cube and of the bitmap tile.
    """

    def __init__(self, candidates: Trie, label_count: int, memory_bytes: int, method: str) -> None:
        self._trie, self._label_count = candidates, label_count
        self._memory_bytes, self._method = memory_bytes, method
        self._subtree_ends = compute_subtree_ends(candidates)
        self._used_codes = np.flatnonzero(np.bincount(candidates.symbols, minlength=label_count))
        self._root_nodes = np.flatnonzero(candidates.lengths == 1)
        self._counts = np.zeros(len(self._subtree_ends), np.int64)

    def add_block(self, block: Block) -> None:
        """Count the candidates in `block`."""
        if not len(block.weights):
            return
        row_cost, sparse_cost, dense_cost = self._estimate_costs(block)
        prefers_rows = self._method == "auto" and row_cost < min(sparse_cost, dense_cost)
        if self._method == "cubes" or prefers_rows:
            self._count_by_rows(pack_rows(block))
        else:
            self._count_by_bitmaps(pack_rows(block), sparse_cost < dense_cost)

    def get_counts(self) -> Counts:
        """Return the count of each node."""
        return self._counts

    def _estimate_costs(self, block: Block) -> tuple[float, float, float]:
        """Return the costs of counting by rows, by per-first-item bitmaps, and by full bitmaps."""
        row_count, node_count = len(block.weights), len(self._subtree_ends)
        probe_size = min(row_count, TILE_ROW_COUNT)
        probe = block._replace(
            offsets=block.offsets[: probe_size + 1], weights=np.ones(probe_size, np.int64)
        )
        root_codes = self._trie.symbols[self._root_nodes]
        root_rows = count_labels(probe, self._label_count)[root_codes] * row_count / probe_size
        node_visits = float(root_rows @ (self._subtree_ends[self._root_nodes] - self._root_nodes))
        index_cost = root_rows.sum() * (ROW_COST + ITEM_COST * len(block.codes) / row_count / 2)
        return (
            2 * index_cost + ITEM_COST * (VISITED_FRACTION * node_visits + node_count),
            index_cost + NODE_COST * (node_visits / TILE_ROW_COUNT + node_count),
            row_count / probe_size * (NODE_COST * node_count + BITMAP_COST * len(self._used_codes)),
        )

    def _count_by_bitmaps(self, packed_rows: Codes, is_sparse: bool) -> None:
        trie, subtree_ends = self._trie, self._subtree_ends
        path = np.empty(trie.lengths.max() + 1, np.int64)
        bitmap_count = 1 + len(self._used_codes) + len(path)
        fits_in_memory = 8 * TILE_WORDS * bitmap_count <= self._memory_bytes
        word_count = TILE_WORDS if fits_in_memory else VECTOR_WORDS
        tile = BitmapTile(
            allocate_aligned_words(bitmap_count * word_count),
            np.empty(word_count, np.int64),
            np.zeros(ITEM_BASE + self._label_count, np.int64),
            path,
        )
        if is_sparse:
            occurrences = build_occurrence_index(packed_rows, self._label_count)
            count_sparse(packed_rows, occurrences, trie, subtree_ends, tile, self._counts)
        else:
            count_dense(packed_rows, trie, subtree_ends, self._used_codes, tile, self._counts)

    def _count_by_rows(self, packed_rows: Codes) -> None:
        layout, cube, overflow = self._cube_state
        occurrences = build_occurrence_index(packed_rows, self._label_count)
        count_with_cubes(
            packed_rows, occurrences, self._trie, self._subtree_ends, layout, cube, self._counts
        )
        overflow.count_rows(packed_rows, occurrences, self._counts)

    @cached_property
    def _cube_state(self) -> tuple[CubicLayout, Counts, OverflowCounter]:
        """The cube layout, storage for the largest cube, and a counter for the other candidates."""
        node_count = len(self._subtree_ends)
        layout = CubicLayout(
            np.zeros(self._label_count + 1, np.int64),
            np.empty(node_count, np.int32),
            np.zeros(self._label_count, np.int32),
            np.full(node_count, -1, np.int64),
        )
        cube_size = plan_cubes(self._trie, self._subtree_ends, self._memory_bytes // 8, layout)
        np.cumsum(layout.starts, out=layout.starts)
        overflow = OverflowCounter(self._trie, layout.counter_indices < 0)
        return layout, np.empty(cube_size, np.int64), overflow


class OverflowCounter:
    """Counts the candidates in `node_mask`, which have no array counter, by walking a trie."""

    def __init__(self, candidates: Trie, node_mask: Flags) -> None:
        node_mask = node_mask & (candidates.counts > 0)
        prefix_sums = lengths_to_offsets(node_mask)
        has_masked_descendant = prefix_sums[compute_subtree_ends(candidates)] > prefix_sums[:-1]
        self._nodes = nodes = np.flatnonzero(has_masked_descendant)
        is_visible = node_mask[nodes].astype(np.int64)
        self._trie = Trie(candidates.lengths[nodes], candidates.symbols[nodes], is_visible)
        self._subtree_ends = compute_subtree_ends(self._trie)

    def __len__(self) -> int:
        return len(self._nodes)

    def count_rows(
        self, packed_rows: Codes, occurrences: tuple[Indices, Codes], out: Counts
    ) -> None:
        """Add to `out`, which has one count per node of the original trie."""
        counts = np.zeros(len(self), np.int64)
        count_with_trie(packed_rows, occurrences, self._trie, self._subtree_ends, counts)
        out[self._nodes] += counts * self._trie.counts
