"""The ItemsetCode counter, an alternative to Cubic for comparative experiments."""

import numpy as np

from dmspark.mining.itemsets.cubic import OverflowCounter
from dmspark_kernels.arrays import Counts
from dmspark_kernels.block import Block
from dmspark_kernels.itemsets.occurrences import build_occurrence_index
from dmspark_kernels.itemsets.packed_rows import pack_rows
from dmspark_kernels.itemsets.pair_code_counter import JaggedLayout, count_jagged
from dmspark_kernels.trie import Trie, compute_parents


class ItemsetCodeCounter:
    """A `TrieCounter` that addresses triples and quadruples by two pair codes.

    The triple abc is the pairs (ab, ac), and the quadruple abcd is (ab, cd). The first pair selects
    a row of a jagged array, and the second a column. Other candidates, and those that exceed
    `memory_bytes`, go to an `OverflowCounter`.
    """

    def __init__(self, candidates: Trie, label_count: int, memory_bytes: int) -> None:
        lengths, symbols, visibility = candidates
        self._label_count, self._counts = label_count, np.zeros(len(lengths), np.int64)
        used_codes = np.unique(symbols)
        nodes = np.flatnonzero((visibility > 0) & ((lengths == 3) | (lengths == 4)))
        if 8 * len(used_codes) ** 2 > memory_bytes:
            used_codes, nodes = used_codes[:0], nodes[:0]
        dimension = len(used_codes) + 1
        item_indices = np.zeros(label_count, np.int32)
        item_indices[used_codes] = np.arange(1, dimension)

        parents, node_items = compute_parents(candidates), item_indices[symbols].astype(np.int64)
        is_quadruple = lengths[nodes] == 4
        second_nodes = np.where(is_quadruple, parents[parents[nodes]], parents[nodes])
        first_nodes = parents[second_nodes]
        third_nodes = np.where(is_quadruple, parents[nodes], first_nodes)
        pair_keys = [
            node_items[first_nodes] * dimension + node_items[second_nodes],
            node_items[third_nodes] * dimension + node_items[nodes],
        ]
        unique_keys, pair_codes = np.unique(np.concatenate(pair_keys), return_inverse=True)
        pair_count = len(unique_keys)
        pair_matrix = np.full((dimension, dimension), -1, np.int32)
        pair_matrix.flat[unique_keys] = np.arange(pair_count)

        rows, columns = 2 * pair_codes[: len(nodes)] + is_quadruple, pair_codes[len(nodes) :]
        column_starts = np.full(2 * pair_count, pair_count)
        column_stops = np.zeros(2 * pair_count, np.int64)
        np.minimum.at(column_starts, rows, columns)
        np.maximum.at(column_stops, rows, columns + 1)
        column_stops[16 * np.cumsum(np.maximum(column_stops - column_starts, 0)) > memory_bytes] = 0
        widths = np.maximum(column_stops - column_starts, 0)
        row_bases = np.cumsum(widths) - widths - column_starts
        self._layout = JaggedLayout(
            item_indices, pair_matrix, column_starts, column_stops, row_bases
        )
        self._jagged_counts = np.zeros(widths.sum(), np.int64)

        has_counter = widths[rows] > 0
        self._counter_indices = np.full(len(lengths), -1)
        self._counter_indices[nodes[has_counter]] = (row_bases[rows] + columns)[has_counter]
        self._overflow = OverflowCounter(candidates, self._counter_indices < 0)

    def add_block(self, block: Block) -> None:
        """Count the candidates in `block`."""
        count_jagged(block, self._layout, self._jagged_counts)
        if self._overflow:
            packed_rows = pack_rows(block)
            occurrences = build_occurrence_index(packed_rows, self._label_count)
            self._overflow.count_rows(packed_rows, occurrences, self._counts)

    def get_counts(self) -> Counts:
        """Return the count of each node."""
        has_counter = self._counter_indices >= 0
        self._counts[has_counter] = self._jagged_counts[self._counter_indices[has_counter]]
        return self._counts
