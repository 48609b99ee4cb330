"""A model's description of a column, and the conversion of encoded rows to bins or points."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dmspark.columns.arrays import to_numpy
from dmspark.columns.dictionary import dictionary_encode
from dmspark.results.schema import StoredRecord, stored_field
from dmspark_kernels.arrays import Codes, Offsets, lengths_to_offsets
from dmspark_kernels.learn.rows import BinMatrix, FloatArray, bin_numbers


@dataclass(frozen=True, kw_only=True)
class Attribute(StoredRecord):
    """A column and its bins. Bin 0 is for missing and unknown values."""

    name: str = stored_field("name")
    #: The values of bins 1, 2, …; None for a numeric column.
    categories: list[str] | None = stored_field("categories", default=None)
    #: A number up to the first cut is in bin 1, and a number above the last cut in the last bin.
    cuts: Sequence[float] = stored_field("cuts", default=())
    #: Whether any training row had a missing value.
    has_missing: bool = stored_field("has_missing", default=False)
    #: The value that is imputed for a missing number.
    mean: float = stored_field("mean", default=0.0)
    #: The divisor of differences between numbers.
    scale: float = stored_field("scale", default=1.0)

    @property
    def is_numeric(self) -> bool:
        return self.categories is None

    @property
    def bin_count(self) -> int:
        return len(self.cuts) + 2 if self.categories is None else len(self.categories) + 1

    @cached_property
    def bin_edges(self) -> FloatArray:
        """Bin b contains the numbers above `bin_edges[b - 1]` and up to `bin_edges[b]`."""
        return np.array([-np.inf, *self.cuts, np.inf])

    @cached_property
    def _category_bins(self) -> dict[str, int]:
        exact_bins = {value: index for index, value in enumerate(self.categories or [], 1)}
        return {value.lower(): index for value, index in exact_bins.items()} | exact_bins

    def bin_categories(self, column: pa.Array) -> Codes:
        """Return the bins of a categorical column. An unknown value may match in another case."""
        encoded, category_bins = dictionary_encode(column), self._category_bins
        bins = [
            category_bins.get(value) or category_bins.get(value.lower(), 0)
            for value in encoded.values.to_pylist()
        ]
        return encoded.map_to_numpy(np.array(bins, np.int32), 0)

    def impute_numbers(self, column: pa.Array) -> FloatArray:
        """Return a numeric column with its missing values replaced by the mean."""
        values = to_numpy(column)
        return np.where(np.isnan(values), self.mean, values)

    def format_bins(self) -> list[str]:
        """Return the condition that defines each bin, as text."""
        conditions = [AttributeCondition(self.name, values=[], includes_missing=True)]
        if self.categories is None:
            conditions += [
                AttributeCondition(self.name, *ends) for ends in pairwise(self.bin_edges)
            ]
        else:
            conditions += [AttributeCondition(self.name, values=[v]) for v in self.categories]
        return list(map(str, conditions))


class AttributeCondition(NamedTuple):
    """A range of numbers or, if `values` is not None, a set of categories."""

    name: str
    above: float = -np.inf
    up_to: float = np.inf
    values: list[str] | None = None
    includes_missing: bool = False

    def __and__(self, other: AttributeCondition) -> AttributeCondition:
        allowed = set(other.values or [])
        return AttributeCondition(
            self.name,
            max(self.above, other.above),
            min(self.up_to, other.up_to),
            None if self.values is None else [value for value in self.values if value in allowed],
            self.includes_missing and other.includes_missing,
        )

    def __str__(self) -> str:
        name, above, up_to, values, includes_missing = self
        if values == [] or above >= up_to:
            return f"{name} is missing"
        if values is not None:
            joined = ", ".join(values)
            text = f"{name} = {joined}" if len(values) == 1 else f"{name} in {{{joined}}}"
        elif above == -np.inf:
            text = f"{name} is known" if up_to == np.inf else f"{name} <= {up_to:.15g}"
        elif up_to == np.inf:
            text = f"{name} > {above:.15g}"
        else:
            text = f"{above:.15g} < {name} <= {up_to:.15g}"
        return f"{text} or missing" if includes_missing else text


def compute_item_offsets(attributes: Sequence[Attribute]) -> Offsets:
    """Return the item code of each attribute's bin 0, followed by the total item count."""
    return lengths_to_offsets([attribute.bin_count for attribute in attributes])


def format_items(attributes: Sequence[Attribute]) -> list[str]:
    """Return the condition of each item, as text."""
    return [text for attribute in attributes for text in attribute.format_bins()]


def to_bins(attributes: Sequence[Attribute], batch: pa.RecordBatch) -> BinMatrix:
    """Bin encoded rows. A column that is not in `batch` is missing in every row."""
    bins = np.zeros((len(batch), len(attributes)), np.uint16)
    column_names = set(batch.schema.names)
    for index, attribute in enumerate(attributes):
        if attribute.name not in column_names:
            continue
        if attribute.is_numeric:
            bin_numbers(to_numpy(batch[attribute.name]), attribute.bin_edges[1:], bins, index)
        else:
            bins[:, index] = attribute.bin_categories(batch[attribute.name])
    return bins


def to_points(attributes: Sequence[Attribute], batch: pa.RecordBatch) -> FloatArray:
    """Return one coordinate per attribute for encoded rows: the number, or the category's bin."""
    points = np.empty((len(batch), len(attributes)))
    for index, attribute in enumerate(attributes):
        convert = attribute.impute_numbers if attribute.is_numeric else attribute.bin_categories
        points[:, index] = convert(batch[attribute.name])
    return points


def to_class_labels(target: Attribute, batch: pa.RecordBatch) -> Codes:
    """Return the index of each encoded row's class among the target's categories."""
    return target.bin_categories(batch[target.name]) - 1
