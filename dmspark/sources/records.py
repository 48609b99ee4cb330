"""The batch type that every reader of baskets, sequences or trees produces."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dmspark.columns.arrays import to_arrow, to_numpy
from dmspark.columns.dictionary import DictionaryColumn, dictionary_encode, view_dictionary
from dmspark_kernels.arrays import Counts, Marks, Offsets
from dmspark_kernels.block import Block

NO_MARKS: Marks = np.empty(0, np.int64)


class Records(NamedTuple):
    """A batch of complete records in CSR layout: record i is `labels[offsets[i]:offsets[i + 1]]`.

    Attributes:
        offsets: One entry per record and one more, starting at 0.
        labels: Has the same value type in every batch, and may be dictionary-encoded without
            duplicates. A null label matches nothing.
        marks: Parallel to `labels`. Empty for baskets; the item's time in a sequence,
            non-decreasing within a record; the node's depth in a tree, in preorder.
        dropped: Counts of dropped input, keyed by the phrase that follows the count in a note,
            as in `{"rows with no CustomerID": 3}`.
        keys: One row per record, if the reader was asked for keys.
        weights: The positive multiplicity of each record, or None if all are 1.
    """

    offsets: Offsets
    labels: pa.Array
    marks: Marks = NO_MARKS
    dropped: Mapping[str, int] = {}
    keys: pa.RecordBatch | None = None
    weights: Counts | None = None

    def get_weights(self) -> Counts:
        return np.ones(len(self.offsets) - 1, np.int64) if self.weights is None else self.weights


def convert_to_block(records: Records) -> tuple[Block, pa.Array]:
    """Return `records` as a block, and the label of each code; some codes may be unused."""
    labels, codes = _encode_labels(records.labels)
    return Block(records.offsets, codes, records.marks, records.get_weights()), labels


def _encode_labels(labels: pa.Array) -> DictionaryColumn:
    if pa.types.is_null(labels.type):
        labels = labels.cast(pa.string())
    if pa.types.is_integer(labels.type) and len(labels) and not labels.null_count:
        integers = to_numpy(labels)
        # Small non-negative integers are their own codes. Viewed as unsigned, negatives are large.
        maximum = int(integers.view(f"u{integers.itemsize}").max())
        if maximum <= min(len(labels) // 4 + 1024, np.iinfo(integers.dtype).max):
            values = to_arrow(np.arange(maximum + 1).astype(integers.dtype))
            return DictionaryColumn(values, integers.astype(np.int32, copy=False))
    is_encoded = pa.types.is_dictionary(labels.type)
    return view_dictionary(labels) if is_encoded else dictionary_encode(labels)
