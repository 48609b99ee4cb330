"""Classification of a table's rows, to find the few that may not be data."""

import numpy as np

from dmspark_kernels.arrays import Bytes, Offsets
from dmspark_kernels.bits import unsigned
from dmspark_kernels.jit import inlined, kernel
from dmspark_kernels.text.fields import FieldSpans

#: HEADER repeats the header. TOO_WIDE has a value beyond it. SINGLE_VALUE has one non-empty
#: field. TOTAL_LABEL starts with "sum", or has a leading field that starts or ends with "total".
#: PUNCTUATED has a first field that is empty or ends in one of : - =, as in a caption or a rule.
DATA, HEADER, TOO_WIDE, SINGLE_VALUE, TOTAL_LABEL, PUNCTUATED = range(6)
#: The number of leading fields in which a total row may have its label.
LABEL_FIELD_COUNT = 3
TOTAL, SUM = tuple(b"total"), tuple(b"sum")
COLON, HYPHEN, EQUALS = b":-="
LOWER_CASE_BIT = 0x20


@inlined
def _matches_total(text: Bytes, offset: int) -> bool:
    if text[unsigned(offset + 4)] | LOWER_CASE_BIT != TOTAL[4]:
        return False
    matched_count = 0
    for i in range(4):
        matched_count += text[unsigned(offset + i)] | LOWER_CASE_BIT == TOTAL[i]
    return matched_count == 4


@inlined
def _contains_total(text: Bytes) -> bool:
    """Test for "total" anywhere in `text`. The loop has no branch, so it is vectorized."""
    min_difference = np.uint8(0xFF)
    for offset in range(len(text) - 4):
        difference = np.uint8(0)
        for i in range(5):
            difference |= np.uint8((text[unsigned(offset + i)] | LOWER_CASE_BIT) ^ TOTAL[i])
        min_difference = min(min_difference, np.uint8(difference))
    return min_difference == 0


@inlined
def _is_punctuation(byte: int) -> bool:
    return (byte == COLON) | (byte == HYPHEN) | (byte == EQUALS)


@inlined
def _classify_first_field(text: Bytes, start: int, end: int) -> int:
    if start == end:
        return PUNCTUATED
    last_byte = text[unsigned(end - 1)]
    size = end - start - (last_byte == COLON)
    if size == 3 and text[unsigned(start + 2)] | LOWER_CASE_BIT == SUM[2]:
        first_byte, second_byte = text[unsigned(start)], text[unsigned(start + 1)]
        if first_byte | LOWER_CASE_BIT == SUM[0] and second_byte | LOWER_CASE_BIT == SUM[1]:
            return TOTAL_LABEL
    if end - start > 6 and _matches_total(text, end - 6):  # As in "Grand totals" or "Sub-total:".
        return TOTAL_LABEL
    return PUNCTUATED if _is_punctuation(last_byte) else DATA


@inlined
def _starts_with_names(
    text: Bytes, fields: FieldSpans, first: int, names: Bytes, name_offsets: Offsets
) -> bool:
    for name_index in range(len(name_offsets) - 1):
        name_start, start = name_offsets[name_index], fields.starts[unsigned(first + name_index)]
        size = name_offsets[name_index + 1] - name_start
        if fields.ends[unsigned(first + name_index)] - start != size:
            return False
        for i in range(size):
            if text[unsigned(start + i)] != names[unsigned(name_start + i)]:
                return False
    return True


@inlined
def _count_values(fields: FieldSpans, first: int, end: int, max_count: int) -> int:
    """Count the non-empty fields in first:end, up to `max_count`."""
    value_count = 0
    while first < end and value_count < max_count:
        value_count += fields.ends[unsigned(first)] > fields.starts[unsigned(first)]
        first += 1
    return value_count


@kernel
def classify_rows(
    text: Bytes, fields: FieldSpans, names: Bytes, name_offsets: Offsets, width: int, out: Bytes
) -> None:
    """Write each row's class. A HEADER row starts with the `names`, if there are any."""
    name_count, has_total = len(name_offsets) - 1, _contains_total(text)
    offsets, _, starts, ends = fields
    first_name_size = name_offsets[1] if name_count else 0
    first_name_byte = names[0] if first_name_size else 0
    for row_index in range(len(out)):
        first, end = offsets[unsigned(row_index)], offsets[unsigned(row_index + 1)]
        start, stop = starts[unsigned(first)], ends[unsigned(first)]
        if not has_total and 2 <= end - first <= width and stop > start:
            # Fast path: two values, of which the first cannot be a name, "sum" or a caption.
            first_byte, second = text[unsigned(start)], unsigned(first + 1)
            is_name = (first_byte == first_name_byte) & (stop - start == first_name_size)
            is_sum = (first_byte | LOWER_CASE_BIT == SUM[0]) & (stop - start == 3)
            is_punctuated = _is_punctuation(text[unsigned(stop - 1)])
            if not (is_name | is_sum | is_punctuated | (starts[second] == ends[second])):
                out[unsigned(row_index)] = DATA
                continue
        row_class = _classify_first_field(text, start, stop)
        may_be_header = name_count > 0 and stop - start == first_name_size
        for field in range(first, min(first + LABEL_FIELD_COUNT, end)):
            start, stop = fields.starts[unsigned(field)], fields.ends[unsigned(field)]
            if stop - start >= 5 and (
                _matches_total(text, start) or _matches_total(text, stop - 5)
            ):
                row_class = TOTAL_LABEL
        if _count_values(fields, first, end, 2) == 1:
            row_class = SINGLE_VALUE
        if end - first > width and _count_values(fields, first + width, end, 1):
            row_class = TOO_WIDE
        if (
            may_be_header
            and name_count <= end - first
            and _starts_with_names(text, fields, first, names, name_offsets)
        ):
            row_class = HEADER
        out[row_index] = row_class
