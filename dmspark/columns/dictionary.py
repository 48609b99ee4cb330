"""Dictionary encoding, so that an operation on a column runs once per distinct value."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dmspark.columns.arrays import combine_chunks, to_arrow, to_numpy
from dmspark.columns.nulls import to_nullable_arrow
from dmspark.columns.numbering import KeyEncoder, dictionary_encode_spans
from dmspark.columns.strings import view_string_buffers
from dmspark_kernels.arrays import Codes

#: For fewer rows, loading a kernel takes longer than Arrow's own encoder.
MIN_KERNEL_ROWS = 1 << 13


class DictionaryColumn(NamedTuple):
    """A column in which row r is `values[codes[r]]`, or null if the code is -1."""

    values: pa.Array
    codes: Codes

    def to_arrow(self) -> pa.DictionaryArray:
        indices = to_nullable_arrow(self.codes, self.codes >= 0)
        return pa.DictionaryArray.from_arrays(indices, self.values, safe=False)

    def map_to_arrow(self, per_value: pa.Array) -> pa.Array:
        """Return `per_value[code]` for each row; null rows stay null."""
        return per_value.take(to_nullable_arrow(self.codes, self.codes >= 0))

    def map_to_numpy(self, per_value: NDArray[Any], null_value: Any) -> NDArray[Any]:
        """Return `per_value[code]` for each row, and `null_value` for null rows."""
        return np.append(per_value, np.array(null_value, per_value.dtype)).take(self.codes)


def dictionary_encode(array: pa.Array | pa.ChunkedArray) -> DictionaryColumn:
    """Encode `array` with a dictionary that has exactly the values that occur."""
    array = combine_chunks(array)
    if not pa.types.is_dictionary(array.type):
        column = _encode_with_kernel(array) if len(array) >= MIN_KERNEL_ROWS else None
        return column or view_dictionary(array.dictionary_encode())
    values, codes = column = view_dictionary(array)
    is_used = np.zeros(len(values) + 1, np.bool_)
    is_used[codes] = True
    is_used = is_used[:-1]
    if is_used.all():
        return column
    new_codes = np.cumsum(is_used, dtype=np.int32) - np.int32(1)
    return DictionaryColumn(values.filter(to_arrow(is_used)), column.map_to_numpy(new_codes, -1))


def _encode_with_kernel(array: pa.Array) -> DictionaryColumn | None:
    """Encode strings or integers as Arrow would, but faster; return None for other input."""
    if pa.types.is_string(array.type):
        data, offsets = view_string_buffers(array)
        is_null = to_numpy(array.is_null()) if array.null_count else False
        # The kernel encodes exactly the empty spans as null.
        if ((offsets[1:] == offsets[:-1]) == is_null).all():
            return DictionaryColumn(*dictionary_encode_spans(data, offsets[:-1], offsets[1:]))
    elif pa.types.is_integer(array.type) and array.null_count < len(array):
        keys = to_numpy(array.drop_null()).astype(np.int64)
        min_key, max_key = int(keys.min()), int(keys.max())
        keys -= min_key
        codes, first_rows = KeyEncoder(max_key - min_key + 1, len(keys))(keys)
        if array.null_count:
            valid_rows = np.flatnonzero(to_numpy(array.is_valid())).astype(np.int32)
            valid_codes, codes = codes, np.full(len(array), -1, np.int32)
            codes[valid_rows] = valid_codes
            first_rows = valid_rows[first_rows]
        return DictionaryColumn(array.take(to_arrow(first_rows)), codes)
    return None


def dictionary_decode(array: pa.Array) -> pa.Array:
    return array.dictionary_decode() if pa.types.is_dictionary(array.type) else array


def get_value_type(data_type: pa.DataType) -> pa.DataType:
    """Return the value type of a dictionary type, and any other type unchanged."""
    return data_type.value_type if pa.types.is_dictionary(data_type) else data_type


def view_dictionary(array: pa.DictionaryArray) -> DictionaryColumn:
    """Wrap a dictionary array without removing its unused values."""
    return DictionaryColumn(array.dictionary, indices_to_codes(array.indices))


def indices_to_codes(indices: pa.Array) -> Codes:
    """Convert nullable Arrow indices to codes, with -1 for null."""
    codes = to_numpy(indices).astype(np.int32, copy=False)
    if indices.null_count:
        return np.where(to_numpy(indices.is_valid()), codes, np.int32(-1))
    return codes


def deduplicate_dictionary(values: pa.Array, codes: Codes) -> DictionaryColumn:
    """Re-encode a column whose dictionary `values` may contain duplicates or nulls."""
    column, unique = DictionaryColumn(values, codes), dictionary_encode(values)
    if len(unique.values) == len(values):
        return column
    return DictionaryColumn(unique.values, column.map_to_numpy(unique.codes, -1))


def concat_columns(chunks: Sequence[pa.Array]) -> pa.Array:
    """Concatenate arrays, unifying their dictionaries into one without duplicates."""
    if not pa.types.is_dictionary(chunks[0].type):
        return pa.concat_arrays(chunks)
    values, new_codes = dictionary_encode(pa.concat_arrays([chunk.dictionary for chunk in chunks]))
    code_maps = np.split(new_codes, np.cumsum([len(chunk.dictionary) for chunk in chunks[:-1]]))
    codes = [
        view_dictionary(chunk).map_to_numpy(code_map, -1)
        for chunk, code_map in zip(chunks, code_maps, strict=True)
    ]
    return DictionaryColumn(values, np.concatenate(codes)).to_arrow()
