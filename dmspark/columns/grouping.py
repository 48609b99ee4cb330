"""GROUP BY on dictionary-encoded key columns, over rows that arrive in several batches."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dmspark.columns.arrays import allocate_array, to_arrow, to_numpy
from dmspark.columns.dictionary import (
    DictionaryColumn,
    deduplicate_dictionary,
    dictionary_encode,
    view_dictionary,
)
from dmspark.columns.numbering import KeyEncoder
from dmspark_kernels.arrays import Codes, Indices
from dmspark_kernels.groups.numbering import (
    narrow_to_int32,
    pack_codes,
    pack_remapped_codes,
    take_remapped_codes,
)

#: The codes of several columns are packed into one int64 while their product is within this.
MAX_KEY_SPACE = 1 << 62


class RowGrouping(NamedTuple):
    """`size` groups: their `keys` by column, and in `groups` the group of each row, by batch."""

    size: int
    keys: list[DictionaryColumn]
    groups: list[Codes]


class UnifiedColumn(NamedTuple):
    """One key column of all batches, with a common dictionary.

    `code_maps[b][code + 1]` is the index in `values` of a code of batch b. It is None if all
    batches already use `values`.
    """

    values: pa.Array
    batch_codes: Sequence[Codes]
    code_maps: Sequence[Codes] | None = None


def encode_column(column: pa.Array) -> DictionaryColumn:
    """Encode a key column by the fastest method; the dictionary may contain unused values."""
    if pa.types.is_dictionary(column.type) and len(column.dictionary) <= len(column):
        return view_dictionary(column)
    if pa.types.is_floating(column.type):
        values, codes = dictionary_encode(column.cast(pa.float64()))
        # Adding 0.0 maps -0.0 to 0.0.
        return deduplicate_dictionary(to_arrow(to_numpy(values) + 0.0).cast(column.type), codes)
    if pa.types.is_signed_integer(column.type) and len(column) and not column.null_count:
        codes = allocate_array(len(column), np.int32)
        minimum, maximum = narrow_to_int32(to_numpy(column).astype(np.int64, copy=False), codes)
        if maximum - minimum < len(column):
            if minimum:
                codes -= np.int64(minimum).astype(np.int32)
            return DictionaryColumn(_build_integer_range(minimum, maximum, column.type), codes)
    return dictionary_encode(column)


@lru_cache(32)
def _build_integer_range(minimum: int, maximum: int, data_type: pa.DataType) -> pa.Array:
    return to_arrow(np.arange(maximum - minimum + 1) + minimum).cast(data_type)


def group_by_keys(
    batches: Sequence[Sequence[DictionaryColumn]], row_counts: Sequence[int]
) -> RowGrouping:
    """Assign group codes to the distinct key rows by first occurrence; null equals null."""
    columns = [_unify_dictionaries(chunks) for chunks in zip(*batches, strict=True)]
    packed_columns: list[UnifiedColumn] = []
    for column in columns:
        if _compute_key_space([*packed_columns, column]) > MAX_KEY_SPACE:
            group_count, group_codes, _ = _encode_packed_keys(packed_columns, row_counts)
            packed_columns = [UnifiedColumn(pa.nulls(group_count), group_codes)]
        packed_columns.append(column)
    group_count, group_codes, first_rows = _encode_packed_keys(packed_columns, row_counts)
    keys = []
    for values, batch_codes, code_maps in columns:
        key_codes, start = allocate_array(group_count, np.int32), 0
        code_maps = code_maps or [np.arange(-1, len(values), dtype=np.int32)] * len(batches)
        for codes, code_map, rows in zip(batch_codes, code_maps, first_rows, strict=True):
            take_remapped_codes(codes, rows, code_map, key_codes[start:])
            start += len(rows)
        keys.append(DictionaryColumn(values, key_codes))
    return RowGrouping(group_count, keys, group_codes)


def encode_rows(columns: Sequence[pa.Array]) -> tuple[Codes, int]:
    """Return a dense code for each row of `columns`, and the number of distinct rows.

    A single column is only dictionary-encoded, so its nulls have the code -1.
    """
    if len(columns) == 1:
        values, codes = dictionary_encode(columns[0])
        return codes, len(values)
    grouping = group_by_keys([list(map(encode_column, columns))], [len(columns[0])])
    return grouping.groups[0], grouping.size


def _unify_dictionaries(chunks: Sequence[DictionaryColumn]) -> UnifiedColumn:
    first_values, batch_codes = chunks[0].values, [chunk.codes for chunk in chunks]
    if all(chunk.values is first_values or chunk.values.equals(first_values) for chunk in chunks):
        return UnifiedColumn(first_values, batch_codes)
    values, new_codes = encode_column(pa.concat_arrays([chunk.values for chunk in chunks]))
    boundaries = np.cumsum([len(chunk.values) for chunk in chunks[:-1]])
    code_maps = [np.append(np.int32(-1), codes) for codes in np.split(new_codes, boundaries)]
    return UnifiedColumn(values, batch_codes, code_maps)


def _compute_key_space(columns: Sequence[UnifiedColumn]) -> int:
    return math.prod(len(column.values) + 1 for column in columns)


def _pack_keys(columns: Sequence[UnifiedColumn], batch_index: int, keys: Indices) -> Indices:
    """Write each row's codes into `keys` as the digits of one mixed-radix number."""
    keys.fill(0)
    for values, batch_codes, code_maps in columns:
        codes, radix = batch_codes[batch_index], len(values) + 1
        if code_maps is None:
            pack_codes(codes, radix, keys)
        else:
            pack_remapped_codes(codes, code_maps[batch_index], radix, keys)
    return keys


def _encode_packed_keys(
    columns: Sequence[UnifiedColumn], row_counts: Sequence[int]
) -> tuple[int, list[Codes], list[Codes]]:
    """Return the group count and, by batch, the group codes and the first rows of new groups."""
    encoder = KeyEncoder(_compute_key_space(columns), sum(row_counts))
    key_buffer = allocate_array(max(row_counts), np.int64)
    encoded = [
        encoder(_pack_keys(columns, batch_index, key_buffer[:row_count]))
        for batch_index, row_count in enumerate(row_counts)
    ]
    return encoder.distinct_count, [codes for codes, _ in encoded], [rows for _, rows in encoded]
