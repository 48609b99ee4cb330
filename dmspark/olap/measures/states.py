"""Fixed-size partial aggregates. One object stores the state of every cell of a cuboid."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dmspark.columns.arrays import allocate_zeros, combine_chunks, to_arrow, to_numpy
from dmspark.columns.dictionary import dictionary_decode
from dmspark.columns.nulls import to_nullable_arrow
from dmspark.olap.measures.numeric import (
    compute_sort_keys,
    get_decimal_scale,
    make_precision_error,
    multiply_exactly,
    narrow_integers,
    to_decimal_array,
    to_unscaled_integers,
    to_zero_filled_floats,
    widen_integers,
)
from dmspark_kernels.arrays import Codes, Counts, Indices
from dmspark_kernels.olap.states import (
    add_floats,
    add_int64,
    add_int128,
    add_moments,
    find_group_minima,
)


class AggregateState(ABC):
    """An input row is a cell too, so reading, merging and rolling up are one operation."""

    @abstractmethod
    def merge_cells(
        self, parts: Sequence[Self], group_ids: Sequence[Codes], cell_count: int
    ) -> Self:
        """Merge cell `c` of `parts[p]` into cell `group_ids[p][c]`, where `self` is `parts[0]`."""

    @abstractmethod
    def take_cells(self, indices: Indices) -> Self:
        """Select the states of the cells at `indices`, which are distinct."""

    @abstractmethod
    def apply_weights(self, weights: Counts) -> Self:
        """Repeat each single-row cell as many times as its positive weight says."""

    @abstractmethod
    def to_table(self) -> pa.Table:
        """Return the stored form, in which only the type of column `value` depends on the data."""

    @abstractmethod
    def from_table(self, table: pa.Table, cell_count: int) -> Self:
        """Restore a state with the parameters of this one from its stored form."""

    @property
    def nbytes(self) -> int:
        """The size of the state's arrays."""
        return sum(getattr(field, "nbytes", 0) for field in vars(self).values())


@dataclass
class CountState(AggregateState):
    """Sums modulo 2**64. An empty array stands for all zeros, the usual count of nulls."""

    counts: Counts

    @classmethod
    def create_ones(cls, cell_count: int) -> CountState:
        """Create a count of 1 per cell. Batches share the array, so it stays in the CPU cache."""
        return cls(_get_ones(1 << cell_count.bit_length())[:cell_count])

    @classmethod
    def create_zeros(cls) -> CountState:
        """Create a count of 0 for any number of cells."""
        return cls(np.empty(0, np.int64))

    def merge_cells(
        self, parts: Sequence[CountState], group_ids: Sequence[Codes], cell_count: int
    ) -> CountState:
        nonzero_parts = [pair for pair in zip(parts, group_ids, strict=True) if len(pair[0].counts)]
        counts = allocate_zeros(cell_count if nonzero_parts else 0, np.int64)
        for part, part_group_ids in nonzero_parts:
            add_int64(part_group_ids, part.counts, counts)
        return CountState(counts)

    def take_cells(self, indices: Indices) -> CountState:
        return CountState(self.counts[indices]) if len(self.counts) else self

    def apply_weights(self, weights: Counts) -> CountState:
        return CountState(self.counts * weights) if len(self.counts) else self

    def to_table(self) -> pa.Table:
        return pa.table({"count": to_arrow(self.counts)})

    def from_table(self, table: pa.Table, cell_count: int) -> CountState:
        return CountState(to_numpy(table["count"]))

    def to_dense(self, cell_count: int) -> Counts:
        """Return one count per cell."""
        return self.counts if len(self.counts) else np.zeros(cell_count, np.int64)


@lru_cache(2)
def _get_ones(size: int) -> Counts:
    return np.ones(size, np.int64)


@dataclass
class SumState(AggregateState):
    """Sums of floats, or exact sums of integers and decimals as `UnscaledIntegers`."""

    sums: NDArray[Any]
    data_type: pa.DataType

    @classmethod
    def from_column(cls, numbers: pa.Array) -> SumState:
        """Create one cell per row."""
        is_float = pa.types.is_floating(numbers.type)
        convert = to_zero_filled_floats if is_float else to_unscaled_integers
        return cls(convert(numbers), numbers.type)

    @property
    def is_exact(self) -> bool:
        """Whether the sums are independent of the order of addition."""
        return not pa.types.is_floating(self.data_type)

    def merge_cells(
        self, parts: Sequence[SumState], group_ids: Sequence[Codes], cell_count: int
    ) -> SumState:
        inputs = list(zip(group_ids, (part.sums for part in parts), strict=True))
        totals = allocate_zeros(cell_count, self.sums.dtype)
        if not self.is_exact:
            for ids, sums in inputs:
                add_floats(ids, sums, totals)
        elif any(sums.ndim == 2 or add_int64(ids, sums, totals) for ids, sums in inputs):
            totals = np.zeros((cell_count, 2), np.int64)
            if any(add_int128(ids, widen_integers(sums), totals) for ids, sums in inputs):
                raise make_precision_error()
        return replace(self, sums=totals)

    def take_cells(self, indices: Indices) -> SumState:
        return replace(self, sums=self.sums[indices])

    def apply_weights(self, weights: Counts) -> SumState:
        sums = multiply_exactly(self.sums, weights) if self.is_exact else self.sums * weights
        return replace(self, sums=sums)

    def to_arrow(self) -> pa.Array:
        """Return the sums. Those of integers are int64 if all fit, and otherwise decimals."""
        sums = narrow_integers(self.sums) if self.sums.ndim == 2 else self.sums
        if sums.ndim == 1 and not pa.types.is_decimal(self.data_type):
            return to_arrow(sums)
        decimals = to_decimal_array(sums, get_decimal_scale(self.data_type))
        try:
            decimals.validate(full=sums.ndim == 2)
        except pa.ArrowInvalid as error:
            raise make_precision_error() from error
        return decimals

    def to_table(self) -> pa.Table:
        return pa.table({"value": self.to_arrow()})

    def from_table(self, table: pa.Table, cell_count: int) -> SumState:
        return SumState.from_column(combine_chunks(table["value"]))


@dataclass
class ExtremeState(AggregateState):
    """The minimum or maximum of each cell, or null."""

    values: pa.Array
    is_maximum: bool

    def merge_cells(
        self, parts: Sequence[ExtremeState], group_ids: Sequence[Codes], cell_count: int
    ) -> ExtremeState:
        values = pa.concat_arrays([dictionary_decode(part.values) for part in parts])
        all_group_ids, keys = np.concatenate(group_ids), compute_sort_keys(values)
        if values.null_count:
            all_group_ids[to_numpy(values.is_null())] = -1
        min_keys, row_indices = np.full(cell_count, np.iinfo(np.int64).max), np.full(cell_count, -1)
        find_group_minima(all_group_ids, ~keys if self.is_maximum else keys, min_keys, row_indices)
        return replace(self, values=values.take(to_nullable_arrow(row_indices, row_indices >= 0)))

    def take_cells(self, indices: Indices) -> ExtremeState:
        return replace(self, values=self.values.take(to_arrow(indices)))

    def apply_weights(self, weights: Counts) -> ExtremeState:
        return self

    def to_table(self) -> pa.Table:
        return pa.table({"value": self.values})

    def from_table(self, table: pa.Table, cell_count: int) -> ExtremeState:
        return replace(self, values=combine_chunks(table["value"]))


@dataclass
class MomentState(AggregateState):
    """Shape (cell_count, 3): the count, the mean and the sum of squared deviations."""

    moments: NDArray[np.float64]

    @classmethod
    def from_column(cls, numbers: pa.Array) -> MomentState:
        """Create one cell per row."""
        moments = np.zeros((len(numbers), 3))
        moments[:, 0], moments[:, 1] = to_numpy(numbers.is_valid()), to_zero_filled_floats(numbers)
        return cls(moments)

    def merge_cells(
        self, parts: Sequence[MomentState], group_ids: Sequence[Codes], cell_count: int
    ) -> MomentState:
        moments = np.zeros((cell_count, 3))
        for part, part_group_ids in zip(parts, group_ids, strict=True):
            add_moments(part_group_ids, part.moments, moments)
        return MomentState(moments)

    def take_cells(self, indices: Indices) -> MomentState:
        return MomentState(self.moments[indices])

    def apply_weights(self, weights: Counts) -> MomentState:
        moments = self.moments.copy()
        moments[:, 0] *= weights
        return MomentState(moments)

    def to_table(self) -> pa.Table:
        return pa.table(list(map(to_arrow, self.moments.T)), ["weight", "mean", "squares"])

    def from_table(self, table: pa.Table, cell_count: int) -> MomentState:
        return MomentState(np.column_stack(list(map(to_numpy, table.columns))))
