"""Lookup of values in a dictionary of labels."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dmspark.columns.arrays import to_arrow, to_numpy
from dmspark.columns.dictionary import MIN_KERNEL_ROWS, dictionary_encode, indices_to_codes
from dmspark.columns.strings import normalize_text, to_string_array
from dmspark_kernels.arrays import Codes


def find_indices(values: pa.Array, labels: pa.Array) -> Codes:
    """Return each value's first index in `labels`, or -1; different types compare as strings."""
    if values.type != labels.type:
        values, labels = values.cast(pa.large_string()), labels.cast(pa.large_string())
    if len(values) < MIN_KERNEL_ROWS:
        return indices_to_codes(pc.index_in(values, value_set=labels, skip_nulls=True))
    dictionary, codes = dictionary_encode(pa.concat_arrays([labels, values]))
    index_by_code = np.full(len(dictionary) + 1, -1, np.int32)
    index_by_code[codes[: len(labels)][::-1]] = np.arange(len(labels))[::-1]
    index_by_code[-1] = -1
    return index_by_code.take(codes[len(labels) :])


def find_label_codes(option_values: Iterable[Any], labels: pa.Array) -> Codes:
    """Return the index in `labels` of each option value, verbatim or else normalized, or -1."""
    strings = list(map(str, option_values))
    exact_codes = find_indices(to_string_array(strings), labels)
    normalized_codes = find_indices(to_string_array(map(normalize_text, strings)), labels)
    return np.where(exact_codes >= 0, exact_codes, normalized_codes)


class SortKeys:
    """Integers `keys[code]` that sort in the same order as the labels.

    Integer labels are their own keys, so a kernel can write them directly into a result.
    """

    def __init__(self, labels: pa.Array) -> None:
        self._sorted_labels = None
        if labels.type in (pa.int32(), pa.int64()):
            self.keys = to_numpy(labels)
            return
        order = pc.sort_indices(labels)
        self._sorted_labels = labels.take(order)
        self.keys = np.empty(len(labels), np.int32)
        self.keys[to_numpy(order)] = np.arange(len(labels))

    def decode_keys(self, keys: NDArray[Any]) -> pa.Array:
        """Return the label of each key."""
        key_array = to_arrow(keys)
        return key_array if self._sorted_labels is None else self._sorted_labels.take(key_array)
