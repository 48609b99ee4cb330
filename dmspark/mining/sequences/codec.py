"""Encoding of sequences, and decoding of sequential patterns.

A symbol has the label code in its low 32 bits, and the index of its event in the high 32 bits.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmspark.columns.arrays import to_arrow, to_numpy
from dmspark.columns.dictionary import dictionary_encode
from dmspark.columns.lists import flatten_lists
from dmspark.mining.core.family import PatternCodec
from dmspark_kernels.arrays import Codes
from dmspark_kernels.block import Block
from dmspark_kernels.sequences.label_constraints import (
    LabelConstraintMasks,
    check_label_constraints,
)
from dmspark_kernels.sequences.nested_lists import build_nested_lists
from dmspark_kernels.sequences.time_constraints import encode_sequences
from dmspark_kernels.trie import SymbolStrings, Trie


@dataclass(frozen=True)
class SequenceCodec(PatternCodec):
    """The `PatternCodec` of sequences."""

    #: Whether event times matter, or only their order.
    is_timed: bool
    label_constraints: LabelConstraintMasks | None = None
    #: The code that replaces every unknown label. By default, unknown labels are dropped.
    placeholder_code: int | None = None

    def encode_block(self, block: Block, code_map: Codes) -> Block:
        if self.placeholder_code is not None:
            code_map = np.where(code_map < 0, np.int32(self.placeholder_code), code_map)
        return encode_sequences(block, code_map, self.is_timed)

    def decode_patterns(self, patterns: Trie, labels: pa.Array) -> dict[str, pa.Array]:
        order = pc.sort_indices(labels)
        nested = build_nested_lists(patterns, np.argsort(to_numpy(order)).astype(np.int32))
        values = pc.take(labels.take(order), to_arrow(nested.ranks), boundscheck=False)
        events = pa.ListArray.from_arrays(to_arrow(nested.event_offsets), values)
        return {"sequence": pa.ListArray.from_arrays(to_arrow(nested.pattern_offsets), events)}

    def apply_label_constraints(self, patterns: Trie) -> Trie:
        if self.label_constraints is None:
            return patterns
        is_allowed = check_label_constraints(patterns, self.label_constraints)
        return patterns._replace(counts=patterns.counts * is_allowed)


def parse_sequences(column: pa.Array | pa.ChunkedArray) -> tuple[SymbolStrings, pa.Array]:
    """Return a column of patterns as symbols, and the ascending labels of their codes."""
    pattern_offsets, events = flatten_lists(column)
    event_offsets, values = flatten_lists(events)
    labels, codes = dictionary_encode(values)
    order = pc.sort_indices(labels)
    first_events = np.repeat(pattern_offsets[:-1], np.diff(pattern_offsets))
    event_marks = np.repeat((np.arange(len(events)) - first_events) << 32, np.diff(event_offsets))
    symbols = event_marks | np.argsort(to_numpy(order))[codes]
    return SymbolStrings(event_offsets[pattern_offsets], symbols), labels.take(order)
