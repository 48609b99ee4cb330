"""Machine representations of measure values: unscaled integers, floats and sort keys."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dmspark.columns.arrays import to_arrow, to_numpy, view_buffer
from dmspark.columns.dictionary import dictionary_encode
from dmspark.errors import LimitError
from dmspark.sources.values.numbers import MAX_DECIMAL_DIGITS
from dmspark_kernels.arrays import Codes, Counts, Indices

#: Shape (n,) if every value fits 64 bits, and otherwise (n, 2): a low and a high word.
type UnscaledIntegers = NDArray[np.int64]


def get_decimal_scale(data_type: pa.DataType) -> int:
    """Return the number of fractional digits, which is 0 for a type that is not a decimal."""
    return data_type.scale if pa.types.is_decimal(data_type) else 0


def make_precision_error() -> LimitError:
    """Create the error for a value that exceeds the precision of decimal128."""
    return LimitError(
        f"a value or a sum has more than {MAX_DECIMAL_DIGITS} digits; cast its column to float"
    )


def to_unscaled_integers(numbers: pa.Array) -> UnscaledIntegers:
    """Convert integers or decimals to multiples of their last digit, and null to 0."""
    if pa.types.is_integer(numbers.type) and numbers.type != pa.uint64():
        return _zero_nulls(to_numpy(numbers).astype(np.int64, copy=False), numbers)
    if not isinstance(numbers.type, pa.Decimal128Type):
        try:
            numbers = numbers.cast(
                pa.decimal128(MAX_DECIMAL_DIGITS, get_decimal_scale(numbers.type))
            )
        except pa.ArrowInvalid as error:
            raise make_precision_error() from error
    words = view_buffer(numbers.buffers()[1], np.int64)[2 * numbers.offset :][: 2 * len(numbers)]
    return narrow_integers(_zero_nulls(words.reshape(-1, 2), numbers))


def to_decimal_array(integers: UnscaledIntegers, scale: int) -> pa.Array:
    """Wrap unscaled integers as decimal128, without validating their precision."""
    buffers = [None, pa.py_buffer(widen_integers(integers))]
    return pa.Array.from_buffers(pa.decimal128(MAX_DECIMAL_DIGITS, scale), len(integers), buffers)


def narrow_integers(words: UnscaledIntegers) -> UnscaledIntegers:
    """Drop the high words if all of them are sign extensions."""
    fits_int64 = np.array_equal(words[:, 1], words[:, 0] >> 63)
    return np.ascontiguousarray(words[:, 0] if fits_int64 else words)


def widen_integers(words: UnscaledIntegers) -> UnscaledIntegers:
    """Sign-extend 64-bit integers to a low and a high word."""
    return words if words.ndim == 2 else np.column_stack([words, words >> 63])


def multiply_exactly(integers: UnscaledIntegers, weights: Counts) -> UnscaledIntegers:
    """Multiply element-wise by non-negative weights, widening to 128 bits if needed."""
    if integers.ndim == 1:
        max_magnitude = max(int(integers.max(initial=0)), -int(integers.min(initial=0)))
        if max_magnitude * int(weights.max(initial=0)) < 2**63:
            return integers * weights
    products = pc.multiply(
        to_decimal_array(integers, 0).cast(pa.decimal256(MAX_DECIMAL_DIGITS)),
        to_arrow(weights).cast(pa.decimal256(19)),
    )
    return to_unscaled_integers(products)


def to_zero_filled_floats(numbers: pa.Array) -> NDArray[np.float64]:
    """Convert numbers to float64, and null to 0."""
    if not pa.types.is_decimal(numbers.type):
        return _zero_nulls(to_numpy(numbers).astype(np.float64, copy=False), numbers)
    words = to_unscaled_integers(numbers)
    if words.ndim == 2:
        words = (words[:, 1] + (words[:, 0] < 0)) * 2.0**64 + words[:, 0]
    return words / 10.0**numbers.type.scale


def compute_sort_keys(values: pa.Array) -> Indices:
    """Return integers with the order and equality of `values`; the key of null is arbitrary."""
    data_type = values.type
    if pa.types.is_floating(data_type):
        bits = (to_zero_filled_floats(values) + 0.0).view(np.int64)
        return bits ^ (bits >> 63 & np.iinfo(np.int64).max)
    if pa.types.is_primitive(data_type) and data_type != pa.uint64():
        return to_numpy(values).astype(np.int64, copy=False)
    if pa.types.is_decimal(data_type) and (words := to_unscaled_integers(values)).ndim == 1:
        return words
    encoded = dictionary_encode(values)
    return encoded.map_to_numpy(to_numpy(pc.rank(encoded.values)).view(np.int64), 0)


def compute_dense_ranks(values: pa.Array, descending: bool) -> tuple[pa.Array, Codes]:
    """Return the sorted distinct values, and the index among them of each non-null input."""
    keys = ~compute_sort_keys(values) if descending else compute_sort_keys(values)
    if len(keys) and (key_range := int(keys.max()) - int(keys.min())) < 2 * len(keys):
        keys = keys - keys.min()
        row_by_key = np.full(key_range + 1, -1)
        row_by_key[keys] = np.arange(len(keys))
        ranks = np.cumsum(row_by_key >= 0, dtype=np.int32) - np.int32(1)
        return values.take(to_arrow(row_by_key[row_by_key >= 0])), ranks[keys]
    order = np.argsort(keys)
    keys = keys[order]
    is_first = np.ones(len(keys), np.bool_)
    is_first[1:] = keys[1:] != keys[:-1]
    ranks = np.empty(len(keys), np.int32)
    ranks[order] = np.cumsum(is_first, dtype=np.int32) - np.int32(1)
    return values.take(to_arrow(order[is_first])), ranks


def _zero_nulls(values: NDArray[Any], array: pa.Array) -> NDArray[Any]:
    return np.where(to_numpy(array.is_valid()), values.T, 0).T if array.null_count else values
