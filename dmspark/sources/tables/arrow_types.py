"""Normalization of Arrow types, so that later steps see one layout for each logical type."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmspark.columns.dictionary import dictionary_decode, dictionary_encode, get_value_type

#: The offsets of the hyphens among the 32 hexadecimal digits of a UUID.
UUID_HYPHEN_OFFSETS = [8, 12, 16, 20]
UUID_LENGTH = 36


def normalize_type(data_type: pa.DataType) -> pa.DataType:
    """Return the type that tables use for values of `data_type`. A UUID becomes text."""
    data_type = get_value_type(data_type)
    if pa.types.is_null(data_type) or data_type in (pa.large_string(), pa.string_view(), pa.uuid()):
        return pa.string()
    if isinstance(data_type, pa.BaseExtensionType):
        return normalize_type(data_type.storage_type)
    if isinstance(data_type, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        return pa.list_(normalize_type(data_type.value_type))
    if pa.types.is_decimal32(data_type) or pa.types.is_decimal64(data_type):
        return pa.decimal128(data_type.precision, data_type.scale)
    return {pa.float16(): pa.float32(), pa.binary_view(): pa.binary()}.get(data_type, data_type)


def cast_column(column: pa.Array, data_type: pa.DataType, is_encoded: bool) -> pa.Array:
    """Cast a column to its normalized type. With `is_encoded`, text is dictionary-encoded."""
    if isinstance(column.type, pa.BaseExtensionType):
        column = _format_uuids(column.storage) if column.type == pa.uuid() else column.storage
    encoded_text = pa.dictionary(pa.int32(), pa.string())
    if pa.types.is_dictionary(column.type) and column.type.value_type == pa.string_view():
        column = column.cast(encoded_text)  # Arrow cannot take from a string view.
    if not is_encoded or data_type != pa.string():
        return column if column.type == data_type else dictionary_decode(column).cast(data_type)
    if column.type == encoded_text:
        return column
    if not pa.types.is_dictionary(column.type):
        return dictionary_encode(column.cast(pa.string())).to_arrow()
    encoded = dictionary_encode(column)
    return encoded._replace(values=encoded.values.cast(pa.string())).to_arrow()


def get_ordered_categories(column: pa.ChunkedArray) -> tuple[str, ...]:
    """Return the categories of an ordered dictionary of text, or an empty tuple."""
    is_ordered = pa.types.is_dictionary(column.type) and column.type.ordered
    if not is_ordered or normalize_type(column.type) != pa.string():
        return ()
    dictionaries = (chunk.dictionary.cast(pa.string()).drop_null() for chunk in column.chunks)
    return tuple(dict.fromkeys(value for values in dictionaries for value in values.to_pylist()))


def count_values(column: pa.Array | pa.ChunkedArray) -> int:
    """Return the length of a column or, if it has lists, the number of their elements."""
    if isinstance(column, pa.ChunkedArray):
        return sum(map(count_values, column.chunks))
    if pa.types.is_list(normalize_type(column.type)) and pa.types.is_nested(column.type):
        return max(count_values(pc.list_flatten(column)), len(column))
    return len(column)


def _format_uuids(storage: pa.Array) -> pa.Array:
    data = memoryview(storage.buffers()[1] or b"")[16 * storage.offset :][: 16 * len(storage)]
    digits = np.frombuffer(data.hex().encode(), np.uint8).reshape(-1, 32)
    text = np.insert(digits, UUID_HYPHEN_OFFSETS, ord("-"), axis=1)
    buffers = [storage.is_valid().buffers()[1], pa.py_buffer(text.tobytes())]
    return pa.Array.from_buffers(pa.binary(UUID_LENGTH), len(storage), buffers).cast(pa.string())
