"""The working form of a cuboid: dictionary-encoded keys and mergeable states."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from dmspark.columns.dictionary import DictionaryColumn, dictionary_encode
from dmspark.columns.grouping import RowGrouping, group_by_keys
from dmspark.columns.hashing import hash_rows, hash_values
from dmspark.olap.measures.states import AggregateState, CountState
from dmspark_kernels.arrays import Counts, Flags, Hashes, Indices

#: The stored name of the state that counts the rows of each cell.
ROW_COUNT_STATE = "rows"


@dataclass
class Cuboid:
    """Cells in columnar layout. Several cells may have equal keys until they are merged."""

    cell_count: int
    keys: Mapping[Any, DictionaryColumn]
    states: Mapping[str, AggregateState]

    @property
    def row_counts(self) -> Counts:
        """The number of input rows in each cell."""
        return self.get_counts(ROW_COUNT_STATE)

    @property
    def total_row_count(self) -> int:
        """The number of input rows in all cells."""
        return int(self.row_counts.sum())

    @property
    def nbytes(self) -> int:
        """The size of the key codes and the states."""
        state_bytes = sum(state.nbytes for state in self.states.values())
        return 4 * self.cell_count * len(self.keys) + state_bytes

    @property
    def total_bytes(self) -> int:
        """The size with the dictionaries of the keys, which cuboids on one machine may share."""
        return self.nbytes + sum(key.values.nbytes for key in self.keys.values())

    def get_counts(self, state_name: str) -> Counts:
        """Return the values of a `CountState`, one per cell."""
        state = self.states[state_name]
        assert isinstance(state, CountState)
        return state.to_dense(self.cell_count)

    def take_cells(self, indices: Indices) -> Cuboid:
        """Select the cells at `indices`, which are distinct."""
        keys = {
            name: DictionaryColumn(key.values, key.codes[indices])
            for name, key in self.keys.items()
        }
        states = {name: state.take_cells(indices) for name, state in self.states.items()}
        return Cuboid(len(indices), keys, states)

    def filter_cells(self, mask: Flags) -> Cuboid:
        """Select the cells where `mask` is true, and remove the unused key values."""
        return self.take_cells(np.flatnonzero(mask)).compact_keys()

    def roll_up(self, key_names: Iterable[Any]) -> Cuboid:
        """Group by a subset of the keys. No key gives one cell, even if there are no rows."""
        return merge_cuboids([self.select_keys(key_names)])

    def select_keys(self, key_names: Iterable[Any]) -> Cuboid:
        """Retain a subset of the keys, without merging cells."""
        return self.with_keys({name: self.keys[name] for name in key_names})

    def with_keys(self, keys: Mapping[Any, DictionaryColumn]) -> Cuboid:
        """Replace the keys, without merging cells."""
        return Cuboid(self.cell_count, keys, self.states)

    def compact_keys(self) -> Cuboid:
        """Remove the dictionary values that no cell uses."""
        return self.with_keys(
            {name: dictionary_encode(key.to_arrow()) for name, key in self.keys.items()}
        )

    def hash_keys(self, convert: Callable[[pa.Array], pa.Array] = lambda values: values) -> Hashes:
        """Hash the converted key values of each cell, independently of their codes."""
        column_hashes = (
            key.map_to_numpy(hash_values(convert(key.values)), 0) for key in self.keys.values()
        )
        return hash_rows(column_hashes, self.cell_count)


def group_cells(parts: Sequence[Cuboid]) -> RowGrouping:
    """Group the cells of cuboids that have the same key columns."""
    keys = [list(part.keys.values()) for part in parts]
    return group_by_keys(keys, [part.cell_count for part in parts])


def merge_cuboids(parts: Sequence[Cuboid], grouping: RowGrouping | None = None) -> Cuboid:
    """Merge the cells that have equal keys. `grouping` is `group_cells(parts)`, if known."""
    group_count, keys, group_ids = grouping or group_cells(parts)
    cell_count = group_count if keys else 1
    states = {
        name: state.merge_cells([part.states[name] for part in parts], group_ids, cell_count)
        for name, state in parts[0].states.items()
    }
    return Cuboid(cell_count, dict(zip(parts[0].keys, keys, strict=True)), states)
