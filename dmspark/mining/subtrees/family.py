"""Subtrees as a pattern family.

A pattern is its nodes in preorder. A symbol has the label code in its low 32 bits, and the depth in
the high 32 bits.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pyarrow as pa

from dmspark.columns.arrays import to_arrow, to_list_array, to_numpy
from dmspark.columns.dictionary import dictionary_encode
from dmspark.columns.lists import flatten_lists
from dmspark.mining.core.display_names import DisplayNames
from dmspark.mining.core.family import BoundFamily, PatternCodec, PatternFamily
from dmspark.mining.subtrees.counting import SubtreeCandidateCounter
from dmspark.mining.subtrees.projection import SubtreeProjector
from dmspark.mining.subtrees.search import SubtreeSearch
from dmspark.options import declare_option
from dmspark_kernels.arrays import Codes
from dmspark_kernels.block import Block
from dmspark_kernels.subtrees.patterns import materialize_trees
from dmspark_kernels.subtrees.rows import encode_trees
from dmspark_kernels.trie import NEXT_MARK, SymbolStrings, Trie


@dataclass(frozen=True)
class SubtreeCodec(PatternCodec):
    """The `PatternCodec` of subtrees."""

    induced: bool

    def encode_block(self, block: Block, code_map: Codes) -> Block:
        return encode_trees(block, code_map, self.induced)

    def decode_patterns(self, patterns: Trie, labels: pa.Array) -> dict[str, pa.Array]:
        offsets, codes, depths = materialize_trees(patterns)
        return {
            "labels": to_list_array(offsets, labels.take(to_arrow(codes))),
            "depths": to_list_array(offsets, to_arrow(depths)),
        }


@dataclass(frozen=True)
class SubtreeFamily(PatternFamily):
    """The family of embedded or induced subtrees, which is also the group of its options."""

    name: ClassVar[str] = "subtrees"
    label_column: ClassVar[str] = "labels"
    code_column: ClassVar[str] = "label_codes"

    induced: bool = declare_option(
        "Require a pattern's child to match a child. Default: it may match any descendant.", False
    )

    def bind_labels(
        self, labels: pa.Array, allow_pruning: bool = False, names: DisplayNames | None = None
    ) -> BoundFamily:
        label_count = len(labels)
        return BoundFamily(
            self.name,
            label_count,
            SubtreeCodec(self.induced),
            SubtreeSearch(label_count, self.induced),
            SubtreeCandidateCounter(label_count, self.induced),
            SubtreeProjector(label_count, self.induced),
        )

    def parse_patterns(self, table: pa.Table) -> tuple[SymbolStrings, pa.Array]:
        offsets, values = flatten_lists(table[self.label_column])
        labels, codes = dictionary_encode(values)
        depths = to_numpy(flatten_lists(table["depths"])[1]).astype(np.int64)
        return SymbolStrings(offsets, depths * NEXT_MARK | codes), labels
