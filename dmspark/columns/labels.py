"""Missing values, case folding and unique names in label columns."""

import contextlib
from collections import Counter
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from dmspark.columns.arrays import to_arrow, to_numpy
from dmspark.columns.dictionary import (
    deduplicate_dictionary,
    dictionary_decode,
    dictionary_encode,
    get_value_type,
    view_dictionary,
)
from dmspark.columns.nulls import nullify_where
from dmspark.columns.strings import normalize_text, nullify_blank, to_string_array
from dmspark.errors import InputError
from dmspark.options import ensure_list


def nullify_missing(array: pa.Array, missing: Any) -> pa.Array:
    """Replace NaN and the values listed in `missing` by null."""
    if pa.types.is_floating(array.type):
        array = nullify_where(array, pc.is_nan(array))
    if not ensure_list(missing) or pa.types.is_nested(array.type):
        return array
    if pa.types.is_dictionary(array.type):
        values, codes = view_dictionary(array)
        return deduplicate_dictionary(nullify_missing(values, missing), codes).to_arrow()
    markers = []
    for marker in ensure_list(missing):
        # A marker that cannot be cast to the column's type does not occur in the column.
        with contextlib.suppress(pa.ArrowException):
            markers.append(to_string_array([str(marker), normalize_text(marker)]).cast(array.type))
    return nullify_where(array, pc.is_in(array, pa.concat_arrays(markers))) if markers else array


def is_empty_list(missing: Any) -> bool:
    return isinstance(missing, list) and not missing


def normalize_labels(
    labels: pa.Array, missing: Any, ignore_case: bool = False, retain_blank: bool = False
) -> pa.Array:
    """Apply `missing` and `ignore_case`; strings are dictionary-encoded, other types are not.

    Empty and whitespace-only strings become null, unless `retain_blank` is true or `missing` is an
    empty list, which declares that no value is missing.
    """
    value_type = get_value_type(labels.type)
    if pa.types.is_nested(value_type):
        raise InputError(f"an item must be a scalar such as a string or a number, not {value_type}")
    if pa.types.is_null(value_type):
        return pa.nulls(len(labels), pa.string())
    if not pa.types.is_string(value_type):
        return _detach_slice(nullify_missing(dictionary_decode(labels), missing))
    column = dictionary_encode(labels)
    values = nullify_missing(column.values, missing)
    if not (retain_blank or is_empty_list(missing)):
        values = nullify_blank(values)
    if ignore_case:
        values = pc.utf8_lower(values)
    if values is column.values and not pa.types.is_dictionary(labels.type):
        return column.to_arrow()
    return deduplicate_dictionary(values, column.codes).to_arrow()


def disambiguate_names(names: pa.Array, codes: pa.Array) -> pa.Array:
    """Append its code to each name that several of the distinct `codes` share: MUG (21001)."""
    unique_names, code_strings = names.to_pylist(), codes.cast(pa.string()).to_pylist()
    while len(name_counts := Counter(unique_names)) < len(unique_names):
        unique_names = [
            f"{name} ({code})" if name_counts[name] > 1 else name
            for name, code in zip(unique_names, code_strings, strict=True)
        ]
    return to_string_array(unique_names)


def _detach_slice(array: pa.Array) -> pa.Array:
    """Drop the reference to the parent of a slice, which pickling would serialize in full."""
    if pa.types.is_integer(array.type) and not array.null_count:
        return to_arrow(to_numpy(array))
    return pa.concat_arrays([array])
