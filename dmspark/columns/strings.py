"""Construction and normalization of string arrays."""

import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmspark.columns.arrays import view_buffer
from dmspark.columns.nulls import nullify_where, to_mask
from dmspark_kernels.arrays import Bytes, Flags, Lengths


def is_string_type(data_type: pa.DataType) -> bool:
    return pa.types.is_string(data_type) or pa.types.is_large_string(data_type)


def view_string_buffers(column: pa.StringArray) -> tuple[Bytes, Lengths]:
    """Return the UTF-8 data of `column` and its `len(column) + 1` offsets."""
    _, offset_buffer, data_buffer = column.buffers()
    offsets = view_buffer(offset_buffer, np.int32)[column.offset :][: len(column) + 1]
    return view_buffer(data_buffer, np.uint8), offsets


def to_string_array(strings: Iterable[str]) -> pa.Array:
    """Build a string array without `pa.array`, which imports pandas."""
    encoded = [string.encode() for string in strings]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(encoded), buffers)


def to_string_scalar(string: str) -> pa.Scalar:
    return to_string_array([string])[0]


def match_regex(strings: pa.Array, pattern: str) -> Flags:
    """Return a mask of the strings that contain a match of the RE2 `pattern`; null is false."""
    return to_mask(pc.match_substring_regex(strings, pattern))


def normalize_unicode(text: str) -> str:
    """Apply NFC normalization, and replace no-break spaces by spaces."""
    return unicodedata.normalize("NFC", text).replace("\u00a0", " ")


def normalize_text(value: Any) -> str:
    """Convert `value` to trimmed, normalized text, as if it had been read from a text file."""
    return normalize_unicode(str(value).strip())


def strip_float_suffix(strings: pa.Array) -> pa.Array:
    """Rewrite 17850.0 as 17850. pandas exports integers that way from a column with a null."""
    has_suffix = pc.ends_with(strings, ".0")
    if not has_suffix.true_count:
        return strings
    stripped = pc.utf8_slice_codeunits(strings, 0, -2)
    is_integer = pc.ascii_is_decimal(pc.ascii_ltrim(stripped, "-"))
    return pc.if_else(pc.and_(has_suffix, is_integer), stripped, strings)


def nullify_blank(strings: pa.Array) -> pa.Array:
    """Replace empty and whitespace-only strings by null."""
    is_empty = pc.invert(pc.binary_length(strings).cast(pa.bool_()))
    return nullify_where(strings, pc.or_(is_empty, pc.utf8_is_space(strings)))


def trim_to_null(strings: pa.Array) -> pa.Array:
    """Trim Unicode whitespace, and replace empty results by null."""
    strings = pc.utf8_trim_whitespace(strings)
    return nullify_where(strings, pc.invert(pc.binary_length(strings).cast(pa.bool_())))
