"""Matching of keys by typed value, for joins, hierarchies and taxonomies."""

from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmspark.columns.arrays import combine_chunks, to_arrow
from dmspark.columns.dictionary import dictionary_decode, dictionary_encode, get_value_type
from dmspark.columns.hashing import hash_values
from dmspark.columns.nulls import to_mask, to_nullable_arrow
from dmspark.columns.strings import match_regex
from dmspark.errors import InputError
from dmspark.sources.values.number_formats import normalize_numbers, to_floats
from dmspark.sources.values.numbers import is_numeric_type
from dmspark_kernels.arrays import Codes
lazy from dmspark.sources.values.time_formats import DATE_PATTERNS
lazy from dmspark.sources.values.time_parsing import parse_times, validate_both_orders
lazy from dmspark.sources.values.time_zones import convert_to_local

#: How keys are rewritten before they are compared.
type KeyForm = Literal["stored", "int64", "text", "number", "integer", "time", "boolean"]

KEY_SAMPLE_SIZE = 100


def format_keys(values: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Return values as text that is equal for equal values of any type.

    An integral float has no exponent, a decimal no trailing zeros, and a midnight no time of day.
    """
    values = dictionary_decode(combine_chunks(values))
    if pa.types.is_floating(values.type):
        floats = to_floats(values)
        is_integer = (np.abs(floats) < 2.0**63) & (floats == np.floor(floats))
        integers = to_nullable_arrow(np.where(is_integer, floats, 0).astype(np.int64), is_integer)
        return pc.coalesce(integers.cast(pa.string()), values.cast(pa.string()))
    if pa.types.is_decimal(values.type) and values.type.scale:
        # Arrow writes small decimals with an exponent, and zero as 0E-10.
        text = pc.replace_substring_regex(values.cast(pa.string()), "^0E.*", "0")
        return pc.replace_substring_regex(text, r"(\.\d*[1-9])0+$|\.0+$", r"\1")
    if pa.types.is_timestamp(values.type):
        text = convert_to_local(values).cast(pa.string())
        return pc.replace_substring_regex(text, r" 00:00:00(\.0+)?$|\.0+$|(\.\d*[1-9])0+$", r"\2")
    try:
        return values.cast(pa.string())
    except pa.ArrowException:
        raise InputError(f"a key of type {values.type} cannot be compared with text") from None


class _HashIndex:
    """Finds values among keys of their type. With `drop_duplicates`, a repeated key is absent."""

    def __init__(self, keys: pa.Array, drop_duplicates: bool) -> None:
        self._keys = keys
        self._hashes, rows, counts = np.unique(
            hash_values(keys), return_index=True, return_counts=True
        )
        if drop_duplicates:
            self._hashes, rows = self._hashes[counts == 1], rows[counts == 1]
        self._rows = rows.astype(np.int32)

    def find_rows(self, values: pa.Array) -> Codes:
        if not len(self._rows):
            return np.full(len(values), -1, np.int32)
        rows = self._rows.take(np.searchsorted(self._hashes, hash_values(values)), mode="clip")
        rows[~to_mask(pc.equal(self._keys.take(to_arrow(rows)), values))] = -1
        return rows


class KeyIndex:
    """Finds values of any type among keys of any type.

    Equal text always matches. Other values match if they are the same number, time or boolean.
    If both sides are text, 17850.0 matches 17850, but 007 does not match 7, nor 1.10 match 1.1.
    """

    def __init__(self, keys: pa.Array | pa.ChunkedArray, day_first: bool | None = None) -> None:
        """Index `keys`. `day_first` applies to the text dates that are looked up."""
        self._keys = dictionary_decode(combine_chunks(keys))
        self._day_first = day_first
        self._indexes: dict[KeyForm, _HashIndex] = {}
        self.key_form = _get_typed_form(self._keys.type) or _infer_text_form(self._keys)

    def find_rows(self, values: pa.Array | pa.ChunkedArray) -> Codes:
        """Return the index of each value's key, or -1 for a null or unmatched value."""
        column = dictionary_encode(values)
        values, key_type = column.values, self._keys.type
        if getattr(values.type, "tz", None) and getattr(key_type, "tz", None):
            values = values.cast(pa.timestamp(values.type.unit, key_type.tz))
        if values.type == key_type:
            rows = self._look_up("stored", values)
        elif all(map(pa.types.is_signed_integer, (values.type, key_type))):
            rows = self._look_up("int64", values)
        else:
            rows = self._look_up("text", values)
        typed_forms = [_get_typed_form(values.type), _get_typed_form(key_type)]
        form = typed_forms[0] or self.key_form
        if form and not all(typed_forms) and len(unmatched := np.flatnonzero(rows < 0)):
            rows[unmatched] = self._look_up(form, values.take(to_arrow(unmatched)))
        return column.map_to_numpy(rows, -1)

    def _look_up(self, form: KeyForm, values: pa.Array) -> Codes:
        if form not in self._indexes:
            day_first = self._infer_key_order() if form == "time" else None
            is_lossy = form not in ("stored", "int64", "text")
            self._indexes[form] = _HashIndex(_rewrite_keys(form, self._keys, day_first), is_lossy)
        return self._indexes[form].find_rows(_rewrite_keys(form, values, self._day_first))

    def _infer_key_order(self) -> bool | None:
        day_first, month_first = validate_both_orders(format_keys(self._keys), DATE_PATTERNS)
        if day_first.sum() == month_first.sum():
            return self._day_first
        return bool(day_first.sum() > month_first.sum())


def _get_typed_form(data_type: pa.DataType) -> KeyForm | None:
    data_type = get_value_type(data_type)
    if is_numeric_type(data_type):
        return "number"
    if pa.types.is_timestamp(data_type) or pa.types.is_date(data_type):
        return "time"
    return "boolean" if pa.types.is_boolean(data_type) else None


def _infer_text_form(keys: pa.Array) -> KeyForm | None:
    if not pa.types.is_string(keys.type):
        return None
    sample = keys[:KEY_SAMPLE_SIZE]
    if match_regex(sample, r"^-?\d+(\.0+)?$").any():
        return "integer"
    if match_regex(sample, "(?i)^(true|false)$").any():
        return "boolean"
    candidates = sample.filter(pc.match_substring_regex(sample, r"\d.*[-/. ].*\d\d"))
    return "time" if validate_both_orders(candidates, DATE_PATTERNS).any() else None


def _rewrite_keys(form: KeyForm, values: pa.Array, day_first: bool | None) -> pa.Array:
    """Return values in a form in which equal keys are identical, or null."""
    if form in ("stored", "int64"):
        return values if form == "stored" else values.cast(pa.int64())
    text = format_keys(values)
    if form == "boolean":
        return pc.utf8_lower(text)
    if form == "integer":
        # Three zeros could be a thousands group.
        return pc.replace_substring_regex(text, r"^(-?\d+)\.00?$", r"\1")
    if form == "time":
        parsed = parse_times(text, day_first=day_first)
        return to_nullable_arrow(parsed.microseconds, parsed.is_valid)
    if form == "text" or not len(text):
        return text
    numbers = pc.coalesce(normalize_numbers(text, None), normalize_numbers(text, None, True))
    integers = pc.replace_substring_regex(numbers, r"^(-?)0*(\d+)(\.0*)?$", r"\1\2")
    is_integer = pc.match_substring_regex(integers, r"^-?\d+$")
    return pc.if_else(is_integer, integers, format_keys(numbers.cast(pa.float64())))
