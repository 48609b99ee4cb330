"""Dense codes for the distinct rows of dictionary-encoded columns."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dmspark_kernels.arrays import Codes, Indices
from dmspark_kernels.bits import popcount, prefetch, unsigned
from dmspark_kernels.jit import inlined, kernel

#: A hash slot is prefetched this many rows ahead, and the key that it refers to half as many.
PREFETCH_DISTANCE = 32


class KeyTable(NamedTuple):
    """Open-addressing hash table: zeroed `slots`, a power of two of them, and the key of each code.

    A slot stores `code + 1` in its low bits and a tag from the key's hash in the other bits.
    """

    slots: NDArray[np.uint32]
    keys: Indices


@inlined
def _hash_key(key: int) -> Any:
    word = unsigned(key) * unsigned(0x9E3779B97F4A7C15)
    return (word ^ word >> unsigned(32)) * unsigned(0xBF58476D1CE4E5B9)


@kernel
def narrow_to_int32(values: Indices, out: Codes) -> tuple[int, int]:
    """Write the low 32 bits of each value to `out`, and return `(minimum, maximum)`."""
    minimum = maximum = values[0]
    for row in range(len(values)):
        minimum, maximum = min(minimum, values[row]), max(maximum, values[row])
        out[row] = values[row]
    return minimum, maximum


@kernel
def pack_codes(codes: Codes, radix: int, keys: Indices) -> None:
    """Append the digit `code + 1` to each row's mixed-radix key; null is the digit 0."""
    for row in range(len(codes)):
        keys[row] = keys[row] * radix + codes[row] + 1


@kernel
def pack_remapped_codes(codes: Codes, code_map: Codes, radix: int, keys: Indices) -> None:
    """Apply `pack_codes` to `code_map[code + 1]`."""
    for row in range(len(codes)):
        keys[row] = keys[row] * radix + code_map[unsigned(codes[row] + 1)] + 1


@kernel
def take_remapped_codes(codes: Codes, rows: Codes, code_map: Codes, out: Codes) -> None:
    """Write `code_map[codes[row] + 1]` to `out` for each of `rows`."""
    for i in range(len(rows)):
        out[i] = code_map[unsigned(codes[unsigned(rows[i])] + 1)]


@kernel
def encode_dense_keys(
    keys: Indices, table: Codes, known_count: int, codes: Codes, first_rows: Codes
) -> int:
    """Encode small keys by first occurrence; `table[key]` is `code + 1`, or 0 for a new key.

    New codes start at `known_count`. Return their number, with their first rows in `first_rows`.
    """
    new_count = 0
    for row in range(len(keys)):
        entry = table[unsigned(keys[row])]
        if entry == 0:
            first_rows[unsigned(new_count)] = row
            new_count += 1
            entry = table[unsigned(keys[row])] = known_count + new_count
        codes[row] = entry - 1
    return new_count


@kernel
def encode_sparse_keys(
    keys: Indices, table: KeyTable, known_count: int, codes: Codes, first_rows: Codes
) -> int:
    """Encode keys of any magnitude, with the same contract as `encode_dense_keys`."""
    slots, stored_keys = table
    mask = unsigned(len(slots) - 1)
    shift = unsigned(64 - popcount(mask))
    new_count = 0
    for row in range(len(keys)):
        far_slot = _hash_key(keys[unsigned(min(row + PREFETCH_DISTANCE, len(keys) - 1))]) >> shift
        prefetch(slots, far_slot)
        near_slot = (
            _hash_key(keys[unsigned(min(row + PREFETCH_DISTANCE // 2, len(keys) - 1))]) >> shift
        )
        prefetch(stored_keys, (unsigned(slots[near_slot]) & mask) - unsigned(1))
        key = keys[row]
        key_hash = _hash_key(key)
        slot, tag = key_hash >> shift, key_hash & unsigned(0xFFFFFFFF) & ~mask
        entry = unsigned(slots[slot])
        while entry and not (
            entry & ~mask == tag and stored_keys[(entry & mask) - unsigned(1)] == key
        ):
            slot = (slot + unsigned(1)) & mask
            entry = unsigned(slots[slot])
        if not entry:
            stored_keys[unsigned(known_count + new_count)], first_rows[unsigned(new_count)] = (
                key,
                row,
            )
            new_count += 1
            slots[slot] = entry = tag | unsigned(known_count + new_count)
        codes[row] = (entry & mask) - unsigned(1)
    return new_count
