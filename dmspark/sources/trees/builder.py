"""Accumulation of the trees that a document parser emits node by node."""

from array import array
from collections import defaultdict
from collections.abc import Mapping
from itertools import count

import numpy as np

from dmspark.columns.dictionary import deduplicate_dictionary
from dmspark.columns.strings import normalize_text, to_string_array
from dmspark.sources.records import Records
from dmspark.sources.trees.batch import TreeBatch


class TreeBatchBuilder:
    """Stores a code and a depth per node, and each distinct label once."""

    def __init__(self) -> None:
        self._reset_buffers()

    def __len__(self) -> int:
        return len(self._codes)

    def start_tree(self, position: int) -> None:
        self._tree_starts.append(len(self._codes))
        self._positions.append(position)

    def add_node(self, label: str, depth: int) -> None:
        self._codes.append(self._code_by_label[label])
        self._depths.append(depth)

    def flush_batch(self, dropped: Mapping[str, int] = {}) -> TreeBatch:
        """Return the buffered trees, which must be complete, and reset the builder."""
        # JSON can escape an unpaired surrogate, which UTF-8 cannot encode.
        values = to_string_array(
            normalize_text(label).encode(errors="replace").decode() for label in self._code_by_label
        )
        labels = deduplicate_dictionary(values, np.array(self._codes, np.int32)).to_arrow()
        offsets = np.append(np.array(self._tree_starts, np.int64), len(self))
        records = Records(offsets, labels, np.array(self._depths, np.int64), dropped)
        batch = TreeBatch(records, np.array(self._positions, np.int64), retains_blank_labels=True)
        self._reset_buffers()
        return batch

    def _reset_buffers(self) -> None:
        self._code_by_label: dict[str, int] = defaultdict(count().__next__)
        self._codes, self._depths = array("i"), array("q")
        self._tree_starts, self._positions = array("q"), array("q")
