"""Value counts: the state of holistic measures and, truncated, of top-n and bottom-n."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dmspark.columns.arrays import combine_chunks, to_arrow, to_list_array, to_numpy
from dmspark.columns.dictionary import dictionary_encode
from dmspark.columns.hashing import hash_values, partition_by_hash
from dmspark.columns.nulls import to_nullable_arrow
from dmspark.columns.numbering import argsort_by_group
from dmspark.olap.measures.numeric import compute_dense_ranks, to_zero_filled_floats
from dmspark.olap.measures.states import AggregateState
from dmspark_kernels.arrays import Codes, Counts, Indices
from dmspark_kernels.olap.states import find_group_minima
from dmspark_kernels.olap.value_counts import (
    ValueCountEntries,
    compact_entries,
    find_order_statistics,
)

UNLIMITED = 1 << 62


@dataclass
class ValueCountState(AggregateState):
    """The first `limit` values of each cell, in sort order. An entry's rank indexes `values`.

    Entries are unsorted until the first merge. A roll-up that cannot reduce the entry count by
    much shares the entries of its parent, and replaces only their `cell_mapping`.
    """

    values: pa.Array
    entries: ValueCountEntries
    cell_count: int
    limit: int = UNLIMITED
    descending: bool = False
    is_sorted: bool = False

    @classmethod
    def from_column(
        cls, column: pa.Array, limit: int = UNLIMITED, descending: bool = False
    ) -> ValueCountState:
        """Create one cell per row."""
        source_cells = all_cells = _create_identity_mapping(len(column))
        if column.null_count:
            source_cells, column = all_cells[to_numpy(column.is_valid())], column.drop_null()
        is_fixed_width = pa.types.is_primitive(column.type) or pa.types.is_decimal(column.type)
        values, ranks = (
            (column, all_cells[: len(column)]) if is_fixed_width else dictionary_encode(column)
        )
        entries = ValueCountEntries(ranks, source_cells, np.ones(len(column), np.int64), all_cells)
        return cls(values, entries, len(all_cells), limit, descending)

    @property
    def nbytes(self) -> int:
        """The size of the arrays that are not shared with a parent cuboid."""
        owns_entries = len(self.entries.cell_mapping) == self.cell_count
        entry_bytes = self.values.nbytes + 16 * len(self.entries.ranks)
        return self.entries.cell_mapping.nbytes + owns_entries * entry_bytes

    def merge_cells(
        self, parts: Sequence[ValueCountState], group_ids: Sequence[Codes], cell_count: int
    ) -> ValueCountState:
        if len(parts) == 1 and self.is_sorted:
            remapped = self._remap_cells(group_ids[0], cell_count)
            max_entry_count = cell_count * len(self.values)
            will_shrink = self.limit < UNLIMITED or 2 * max_entry_count < len(self.entries.ranks)
            return remapped._compact_entries() if will_shrink else remapped
        all_values = pa.concat_arrays([part.values for part in parts])
        values, merged_ranks = compute_dense_ranks(all_values, self.descending)
        value_offsets = np.cumsum([0, *(len(part.values) for part in parts[:-1])])
        remapped_parts = [
            (
                merged_ranks[offset:].take(part.entries.ranks),
                part_group_ids.take(part.entries.cell_mapping).take(part.entries.source_cells),
            )
            for part, part_group_ids, offset in zip(parts, group_ids, value_offsets, strict=True)
        ]
        ranks, cells = map(np.concatenate, zip(*remapped_parts, strict=True))
        counts = np.concatenate([part.entries.counts for part in parts])
        order = argsort_by_group(ranks, len(values))[1]
        entries = ValueCountEntries(
            ranks[order], cells[order], counts[order], _create_identity_mapping(cell_count)
        )
        merged = replace(
            self, values=values, entries=entries, cell_count=cell_count, is_sorted=True
        )
        return merged._compact_entries()

    def take_cells(self, indices: Indices) -> ValueCountState:
        group_ids = np.full(self.cell_count, -1, np.int32)
        group_ids[indices] = _create_identity_mapping(len(indices))
        return self._remap_cells(group_ids, len(indices))._compact_entries()

    def apply_weights(self, weights: Counts) -> ValueCountState:
        counts = weights.take(self.entries.source_cells)
        return replace(self, entries=self.entries._replace(counts=counts))

    def to_table(self) -> pa.Table:
        state = self._compact_entries()
        ranks, cells, counts, _ = state.entries
        values = state.values.take(to_arrow(ranks))
        return pa.table({"cell": to_arrow(cells), "value": values, "count": to_arrow(counts)})

    def from_table(self, table: pa.Table, cell_count: int) -> ValueCountState:
        identity = _create_identity_mapping(cell_count)
        ranks = _create_identity_mapping(len(table))
        entries = ValueCountEntries(
            ranks, to_numpy(table["cell"]), to_numpy(table["count"]), identity
        )
        values = combine_chunks(table["value"])
        state = ValueCountState(values, entries, cell_count, self.limit, self.descending)
        return state.merge_cells([state], [identity], cell_count)

    def partition_by_value(self, part_count: int) -> Iterator[tuple[int, ValueCountState]]:
        """Yield the entries of all cells by a hash of their value: part 0, and non-empty parts."""
        state = self._compact_entries()
        ranks, cells, counts, cell_mapping = state.entries
        for part, indices in partition_by_hash(hash_values(state.values)[ranks], part_count):
            entries = ValueCountEntries(
                ranks[indices], cells[indices], counts[indices], cell_mapping
            )
            yield part, replace(state, entries=entries)._compact_entries()

    def count_distinct(self) -> Counts:
        """Return the number of distinct values in each cell."""
        return np.bincount(self._compact_entries().entries.source_cells, minlength=self.cell_count)

    def compute_modes(self) -> pa.Array:
        """Return the most frequent value of each cell, and the smallest of tied values."""
        state = self._compact_entries()
        ranks, cells, counts, _ = state.entries
        # Reversed, because find_group_minima returns the last of equal keys.
        ranks, cells, counts = ranks[::-1], cells[::-1], counts[::-1]
        entry_indices = np.full(self.cell_count, -1)
        find_group_minima(cells.copy(), -counts, np.zeros(self.cell_count, np.int64), entry_indices)
        mode_ranks = to_arrow(ranks).take(to_nullable_arrow(entry_indices, entry_indices >= 0))
        return state.values.take(mode_ranks)

    def compute_quantiles(self, fraction: float, value_counts: Counts) -> NDArray[np.float64]:
        """Interpolate a quantile linearly. The result is arbitrary where `value_counts` is 0."""
        if not len(self.values):
            return np.zeros(self.cell_count)
        positions = fraction * np.maximum(value_counts - 1, 0)
        lower_positions = positions.astype(np.int64)
        upper_weights = positions - lower_positions
        ranks = np.zeros((2, self.cell_count), np.int32)
        find_order_statistics(self.entries, lower_positions, ranks[0], ranks[1])
        lower, upper = (to_zero_filled_floats(self.values.take(to_arrow(row))) for row in ranks)
        with np.errstate(invalid="ignore"):
            interpolated = lower * (1 - upper_weights) + upper * upper_weights
        return np.where((upper_weights == 0) | (lower == upper), lower, interpolated)

    def to_lists(self) -> pa.Array:
        """Return the sorted values of each cell, with duplicates."""
        state = self._compact_entries()
        ranks, cells = (np.repeat(array, state.entries.counts) for array in state.entries[:2])
        offsets, order = argsort_by_group(cells, self.cell_count)
        return to_list_array(offsets, state.values.take(to_arrow(ranks[order])))

    def _remap_cells(self, group_ids: Codes, cell_count: int) -> ValueCountState:
        entries = self.entries._replace(cell_mapping=group_ids.take(self.entries.cell_mapping))
        return replace(self, entries=entries, cell_count=cell_count)

    def _compact_entries(self) -> ValueCountState:
        """Merge the entries of equal cell and value, and reset `cell_mapping` to the identity."""
        ranks, source_cells, counts = map(np.empty_like, self.entries[:3])
        entries = ValueCountEntries(
            ranks, source_cells, counts, _create_identity_mapping(self.cell_count)
        )
        entry_count = compact_entries(self.entries, np.full(self.cell_count, self.limit), entries)
        for array in entries[:3]:
            array.resize(entry_count, refcheck=False)
        if entry_count >= len(self.values):
            return replace(self, entries=entries)
        used_ranks, new_ranks = np.unique(entries.ranks, return_inverse=True)
        entries = entries._replace(ranks=new_ranks.astype(np.int32))
        return replace(self, values=self.values.take(to_arrow(used_ranks)), entries=entries)


def _create_identity_mapping(size: int) -> Codes:
    return np.arange(size, dtype=np.int32)
