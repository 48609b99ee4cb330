"""Detection of values that differ only in case or in a trailing .0."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmspark.columns.arrays import to_arrow
from dmspark.columns.dictionary import dictionary_encode
from dmspark.columns.strings import is_string_type, strip_float_suffix


class CaseVariants(NamedTuple):
    """An example pair, and the number of values that case folding would merge into another."""

    example: list[str]
    variant_count: int

    def format_note(self, subject: str) -> str:
        first, second = self.example
        if first.lower() != second.lower():
            return (
                f"{subject} such as {first!r} and {second!r} are counted separately "
                f"({self.variant_count:,} of them); derive a numeric column to merge them"
            )
        return (
            f"{subject} that differ only in case, such as {first!r} and {second!r}, are counted "
            f"separately ({self.variant_count:,} of them); set ignore_case to merge them"
        )


def fold_case(values: pa.Array) -> pa.Array:
    """Convert strings to lower case, and return other types unchanged."""
    return pc.utf8_lower(values) if is_string_type(values.type) else values


def find_case_variants(values: pa.Array) -> CaseVariants | None:
    """Summarize the case variants among distinct `values`, or return None if there are none."""
    if not is_string_type(values.type):
        return None
    folded_codes = dictionary_encode(strip_float_suffix(fold_case(values))).codes
    group_sizes = np.bincount(folded_codes, minlength=1)
    variants = values.take(to_arrow(np.flatnonzero(group_sizes[folded_codes] > 1))).to_pylist()
    variants.sort(key=lambda value: (value.lower().removesuffix(".0"), value))
    variant_count = len(folded_codes) - int(np.count_nonzero(group_sizes))
    return CaseVariants(variants[:2], variant_count) if variants else None
