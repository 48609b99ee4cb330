"""Sequences as a pattern family."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from dmspark.columns.lookup import find_label_codes
from dmspark.mining.core.display_names import DisplayNames, add_codes_of_names
from dmspark.mining.core.family import BoundFamily, PatternFamily
from dmspark.mining.sequences.codec import SequenceCodec, parse_sequences
from dmspark.mining.sequences.counting import SequenceCandidateCounter
from dmspark.mining.sequences.options import SequenceConstraintOptions
from dmspark.mining.sequences.projection import SequenceProjector
from dmspark.mining.sequences.reader import SequenceReader
from dmspark.mining.sequences.search import SequenceSearch
from dmspark.options import ensure_list
from dmspark_kernels.sequences.label_constraints import (
    ENDS_WITH,
    STARTS_WITH,
    LabelConstraintMasks,
)
from dmspark_kernels.sequences.time_constraints import NO_TIME_CONSTRAINTS, TimeConstraints
from dmspark_kernels.trie import SymbolStrings


@dataclass(frozen=True)
class SequenceFamily(PatternFamily):
    """The family of sequential patterns.

    Attributes:
        time_constraints: The bounds, unless there is a `reader`.
        reader: The reader of the input, which knows the bounds once it has been called.
        label_options: The labels that a pattern must contain.
        retains_all_events: Whether unknown labels are encoded as the code `len(labels)`, so that
            no event is dropped.
    """

    name: ClassVar[str] = "sequences"
    label_column: ClassVar[str] = "sequence"
    code_column: ClassVar[str] = "sequence_codes"

    time_constraints: TimeConstraints = NO_TIME_CONSTRAINTS
    reader: SequenceReader | None = None
    label_options: SequenceConstraintOptions = SequenceConstraintOptions()
    retains_all_events: bool = False

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the bounds instead of the reader, whose options may refer to DataFrames."""
        fields = vars(self) | {"time_constraints": self.get_time_constraints(), "reader": None}
        return SequenceFamily, (), fields

    def get_time_constraints(self) -> TimeConstraints:
        """Return the bounds in the unit of the records' marks."""
        return self.reader.time_constraints if self.reader else self.time_constraints

    def bind_labels(
        self, labels: pa.Array, allow_pruning: bool = False, names: DisplayNames | None = None
    ) -> BoundFamily:
        constraints, masks = self.get_time_constraints(), self._build_label_masks(labels, names)
        placeholder_code = len(labels) if self.retains_all_events else None
        label_count = len(labels) + self.retains_all_events
        return BoundFamily(
            self.name,
            label_count,
            SequenceCodec(constraints != NO_TIME_CONSTRAINTS, masks, placeholder_code),
            SequenceSearch(label_count, constraints, masks if allow_pruning else None),
            SequenceCandidateCounter(label_count, constraints),
            SequenceProjector(constraints),
        )

    def parse_patterns(self, table: pa.Table) -> tuple[SymbolStrings, pa.Array]:
        return parse_sequences(table[self.label_column])

    def _build_label_masks(
        self, labels: pa.Array, names: DisplayNames | None
    ) -> LabelConstraintMasks | None:
        """Give each constraint a bit, and set it in the masks of the labels that satisfy it."""
        options = self.label_options
        values_by_bit = {
            STARTS_WITH: ensure_list(options.starts_with),
            ENDS_WITH: ensure_list(options.ends_with),
        }
        for index, label in enumerate(ensure_list(options.contains)):
            values_by_bit[2 * ENDS_WITH << index] = [label]
        values_by_bit = {bit: values for bit, values in values_by_bit.items() if values}
        if not values_by_bit:
            return None
        label_masks = np.zeros(len(labels), np.int64)
        for bit, values in values_by_bit.items():
            codes = find_label_codes(add_codes_of_names(values, names), labels)
            label_masks[codes[codes >= 0]] |= bit
        return LabelConstraintMasks(label_masks, sum(values_by_bit))
