"""Conditions on the rows of finished patterns or rules, evaluated one batch at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmspark.columns.arrays import to_arrow, to_numpy
from dmspark.columns.dictionary import dictionary_encode
from dmspark.columns.lookup import find_indices
from dmspark.columns.strings import is_string_type, normalize_text, to_string_array
from dmspark.mining.core.display_names import add_codes_of_names
from dmspark.mining.core.settings import PatternSettings
from dmspark.rules.conditions import MeasureCondition
from dmspark.sources.options import lowercase_labels
from dmspark_kernels.arrays import Flags, Indices


@dataclass(frozen=True)
class LabelSelector:
    """The labels that option values select: some by their text, and some by a `column=` prefix."""

    texts: Sequence[str]
    prefixes: Sequence[str]

    @classmethod
    def from_values(cls, values: Sequence[Any], settings: PatternSettings) -> LabelSelector:
        """Resolve labels, codes, display names and column names as the mining options do."""
        texts = [*map(str, values), *map(normalize_text, values)]
        prefixes = [f"{text}=" for text in texts]
        if settings.ignore_case:
            texts += lowercase_labels(texts)
        if names := settings.display_names:
            codes = set(add_codes_of_names(texts, names))
            texts = [name for name, code in names.codes_by_name.items() if code in codes]
        return cls(texts, prefixes)

    def match_labels(self, labels: pa.Array) -> Flags:
        """Return a mask of the selected `labels`."""
        encoded = dictionary_encode(labels)
        mask = find_indices(encoded.values, to_string_array(self.texts)) >= 0
        if is_string_type(encoded.values.type):
            for prefix in self.prefixes:
                mask |= to_numpy(pc.starts_with(encoded.values, prefix))
        return encoded.map_to_numpy(mask, False)


@dataclass(frozen=True)
class RowFilter:
    """A picklable predicate on batches of patterns or rules."""

    label_columns: Sequence[str]
    #: Each selector must match a label in one of `label_columns`.
    required_labels: Sequence[LabelSelector]
    #: Pairs of a column, and the selector that must match all its labels.
    allowed_labels: Sequence[tuple[str, LabelSelector]]
    conditions: Sequence[MeasureCondition]
    #: The length of a row is the number of innermost values in these columns.
    length_columns: Sequence[str]
    min_length: int | None
    max_length: int | None

    def __call__(self, batch: pa.RecordBatch) -> pa.Array:
        mask = np.ones(len(batch), np.bool_)
        for selector in self.required_labels:
            has_label = np.zeros(len(batch), np.bool_)
            for name in self.label_columns:
                labels, row_indices = _flatten_column(batch[name])
                has_label[row_indices[selector.match_labels(labels)]] = True
            mask &= has_label
        for name, selector in self.allowed_labels:
            labels, row_indices = _flatten_column(batch[name])
            mask[row_indices[~selector.match_labels(labels)]] = False
        for condition in self.conditions:
            measures: Any = {
                name: to_numpy(batch[name].cast(pa.float64(), safe=False).fill_null(np.nan))
                for name in condition.measures
            }
            mask &= condition.evaluate(measures)
        if self.min_length or self.max_length:
            all_indices = [_flatten_column(batch[name])[1] for name in self.length_columns]
            lengths = np.bincount(np.concatenate(all_indices), minlength=len(batch))
            mask &= (lengths >= (self.min_length or 0)) & (lengths <= (self.max_length or np.inf))
        return to_arrow(mask)


def _flatten_column(column: pa.Array) -> tuple[pa.Array, Indices]:
    """Return the innermost values of nested lists, and the row index of each."""
    row_indices = np.arange(len(column))
    while isinstance(column.type, pa.ListType | pa.LargeListType):
        row_indices = np.repeat(row_indices, to_numpy(pc.list_value_length(column)))
        column = column.flatten()
    return column, row_indices
