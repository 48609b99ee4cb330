"""The candidates of a count plan run, and their counting state."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from dmspark.mining.core.tries import allocate_trie_index, extract_trie
from dmspark_kernels.arrays import Flags, Indices, Lengths, Symbols
from dmspark_kernels.lattice.nodes import insert_nodes, insert_patterns, propagate_cleared_flags
from dmspark_kernels.trie import SymbolStrings, Trie


class CandidateLattice:
    """Every candidate that was ever added. Each array attribute has one element per candidate.

    Attributes:
        counts: The count in the records scanned so far.
        scanned_rows: The number of those records.
        pending_slices: A bit mask of the slices that remain to be counted.
        is_predicted: Whether the look-ahead expects the candidate to be frequent.
        is_extended: Whether it was assumed frequent at the last candidate generation.
    """

    def __init__(self, slice_count: int) -> None:
        self._all_slices = np.uint64(2**slice_count - 1)
        self._index = allocate_trie_index(0)
        self._lengths = np.empty(0, np.int32)
        self._size = 0
        dtypes = (np.int64, np.int64, np.uint64, np.bool_, np.bool_)
        self._columns: list[NDArray[Any]] = [np.zeros(0, dtype) for dtype in dtypes]
        self._set_size(0)

    def __len__(self) -> int:
        return self._size

    @property
    def lengths(self) -> Lengths:
        """The number of labels in each candidate."""
        return self._lengths[: len(self)]

    def add_candidates(self, parents: Indices, symbols: Symbols) -> slice:
        """Insert the candidates that are not yet present, and return their node range."""
        self._reserve_capacity(len(parents))
        return self._set_size(insert_nodes(self._index, self._lengths, len(self), parents, symbols))

    def add_predicted_patterns(self, patterns: SymbolStrings, complete_length: int) -> None:
        """Insert the patterns longer than `complete_length`, up to which counting is complete."""
        nodes = np.empty(len(patterns.offsets) - 1, np.int64)
        self._reserve_capacity(len(patterns.symbols))
        size = insert_patterns(
            self._index, self._lengths, len(self), patterns, complete_length, nodes
        )
        new_nodes = self._set_size(size)
        self.is_predicted[new_nodes] = True

    def restrict_to_prefix_closed(self, mask: Flags) -> Flags:
        """Return a copy of `mask` without the nodes that have an unselected prefix."""
        mask = mask.copy()
        propagate_cleared_flags(self._index.parents, mask)
        return mask

    def to_trie(self, mask: Flags) -> tuple[Trie, Indices]:
        """Return the masked nodes as a trie with counts of 1, and the lattice node of each."""
        return extract_trie(self._index, self._lengths, mask)

    def _reserve_capacity(self, additional_count: int) -> None:
        if len(self) + additional_count < len(self._lengths):
            return
        capacity = 1 << (len(self) + additional_count).bit_length()
        parents, symbols = self._index.parents[: len(self)], self._index.symbols[: len(self)]
        self._index, self._lengths = allocate_trie_index(capacity), np.empty(capacity, np.int32)
        insert_nodes(self._index, self._lengths, 0, parents, symbols)
        for column_index, column in enumerate(self._columns):
            self._columns[column_index] = np.zeros(capacity, column.dtype)
            self._columns[column_index][: len(self)] = column[: len(self)]

    def _set_size(self, size: int) -> slice:
        """Extend the attribute arrays to `size` candidates, and return the range of new nodes."""
        new_nodes, self._size = slice(self._size, size), size
        self.counts, self.scanned_rows, self.pending_slices, self.is_predicted, self.is_extended = (
            column[:size] for column in self._columns
        )
        self.pending_slices[new_nodes] = self._all_slices
        return new_nodes
