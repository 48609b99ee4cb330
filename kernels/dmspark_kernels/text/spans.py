"""Hashing and dictionary encoding of byte spans."""

from typing import Any

import numpy as np

from dmspark_kernels.arrays import Bytes, Codes, Hashes, Lengths, Offsets
from dmspark_kernels.bits import copy_bytes, load_word, mix_bits, popcount, prefetch, unsigned
from dmspark_kernels.jit import inlined, kernel

#: The number of spans whose slots are prefetched together.
TILE_SIZE = 96
#: A hash table with fewer slots stays in the cache, and gets a lower load factor.
CACHED_SLOTS = 1 << 16
#: A dictionary entry. `head` and `tail` are its first and last eight bytes: all of it, up to 16.
ENTRY_DTYPE = np.dtype([("head", "u8"), ("tail", "u8"), ("start", "i4"), ("size", "i4")])
LOW_HALF_MASK = 0xFFFFFFFF


@inlined
def _hash_span(text: Bytes, start: int, end: int) -> Any:
    state, offset = unsigned(end - start), start + 0
    while offset + 8 <= end:
        state = mix_bits(state ^ load_word(text, offset))
        offset += 8
    tail = unsigned(0)
    for tail_offset in range(offset, end):
        tail = tail << unsigned(8) | unsigned(text[unsigned(tail_offset)])
    return mix_bits(mix_bits(state) ^ tail)


@kernel
def hash_spans(text: Bytes, offsets: Offsets, out: Hashes) -> None:
    """Hash each span. Saved cubes store sums of these hashes, so the function must not change."""
    for span in range(len(out)):
        out[span] = _hash_span(text, offsets[span], offsets[span + 1])


@inlined
def _load_span_ends(text: Bytes, start: int, size: int) -> tuple[Any, Any]:
    """Return a span's first and last eight bytes. The last are 0 unless it is longer."""
    if start + 8 > len(text):
        head = unsigned(0)
        for offset in range(size):
            head |= unsigned(text[start + offset]) << unsigned(8 * offset)
        return head, unsigned(0)
    if size <= 8:
        return load_word(text, start) & ~unsigned(0) >> unsigned(-8 * size & 63), unsigned(0)
    return load_word(text, start), load_word(text, start + size - 8)


@inlined
def _compute_tag(text: Bytes, start: int, size: int) -> Any:
    """Return 32 bits of a span's hash, in the high half."""
    head, tail = _load_span_ends(text, start, size)
    state, offset = (head + unsigned(size)) * unsigned(0x9E3779B97F4A7C15), 8
    if size <= 8:
        return state & ~unsigned(LOW_HALF_MASK)
    while offset < size - 8:
        state = (state ^ state >> unsigned(32) ^ load_word(text, start + offset)) * unsigned(
            0x9E3779B97F4A7C15
        )
        offset += 8
    state = (state ^ tail) * unsigned(0xBF58476D1CE4E5B9)
    return (state ^ state >> unsigned(32)) * unsigned(0x94D049BB133111EB) & ~unsigned(LOW_HALF_MASK)


@inlined
def _equals_entry(text: Bytes, start: int, size: int, entry: Any) -> bool:
    head, tail = _load_span_ends(text, start, size)
    difference, offset = (
        head ^ entry["head"] | tail ^ entry["tail"] | unsigned(size ^ entry["size"]),
        8,
    )
    while offset < size - 8 and not difference:
        difference = load_word(text, start + offset) ^ load_word(text, entry["start"] + offset)
        offset += 8
    return difference == 0


@inlined
def _rehash_slots(old_slots: Hashes, new_slots: Hashes) -> None:
    mask = unsigned(len(new_slots) - 1)
    for occupant in old_slots:
        if occupant:
            slot = occupant >> unsigned(64 - popcount(mask))
            while new_slots[slot]:
                slot = (slot + unsigned(1)) & mask
            new_slots[slot] = occupant


@inlined
def _encode_tile(
    text: Bytes,
    starts: Lengths,
    ends: Lengths,
    spans: range,
    slots: Hashes,
    entries: Any,
    entry_count: int,
    out: Codes,
) -> int:
    """Encode `spans`, given `entry_count` dictionary entries, and return the new count."""
    mask = unsigned(len(slots) - 1)
    shift = unsigned(64 - popcount(mask))
    if len(slots) > CACHED_SLOTS:
        for span in spans:
            prefetch(slots, _compute_tag(text, starts[span], ends[span] - starts[span]) >> shift)
    for span in spans:
        start, size = starts[span], ends[span] - starts[span]
        # Fast path: a short span that is in its first slot.
        if unsigned(size - 1) < unsigned(8) and start + 8 <= len(text):
            tag = _compute_tag(text, start, size)
            code = (slots[tag >> shift] ^ tag) - unsigned(1)
            if code < unsigned(entry_count) and _equals_entry(text, start, size, entries[code]):
                out[span] = code
                continue
        if size == 0:
            out[span] = -1
            continue
        tag = _compute_tag(text, start, size)
        slot = tag >> shift
        while slots[slot] and not (
            slots[slot] ^ tag <= unsigned(LOW_HALF_MASK)
            and _equals_entry(text, start, size, entries[(slots[slot] ^ tag) - unsigned(1)])
        ):
            slot = (slot + unsigned(1)) & mask
        if not slots[slot]:
            entry, entry_count = entries[unsigned(entry_count)], entry_count + 1
            entry["head"], entry["tail"] = _load_span_ends(text, start, size)
            entry["start"], entry["size"], slots[slot] = start, size, tag | unsigned(entry_count)
        out[span] = (slots[slot] ^ tag) - unsigned(1)
    return entry_count


@kernel
def encode_spans(text: Bytes, starts: Lengths, ends: Lengths, out: Codes) -> tuple[Lengths, Bytes]:
    """Encode spans in order of first appearance, and an empty one as -1.

    Return the dictionary's offsets and bytes. A slot has half of an entry's hash and its code + 1.
    """
    entries, slots, entry_count = np.empty(len(out), ENTRY_DTYPE), np.zeros(1 << 10, np.uint64), 0
    for first in range(0, len(out), TILE_SIZE):
        if (entry_count + TILE_SIZE) * (8 if len(slots) < CACHED_SLOTS else 2) > len(slots):
            old_slots, slots = slots, np.zeros(4 * len(slots), np.uint64)
            _rehash_slots(old_slots, slots)
        end = min(first + TILE_SIZE, len(out))
        entry_count = _encode_tile(
            text,
            starts,
            ends,
            range(unsigned(first), unsigned(end)),
            slots,
            entries,
            entry_count,
            out,
        )
    offsets = np.empty(entry_count + 1, np.int32)
    offsets[0] = 0
    for code in range(entry_count):
        offsets[code + 1] = offsets[code] + entries[code]["size"]
    dictionary_bytes = np.empty(offsets[entry_count], np.uint8)
    for code in range(entry_count):
        copy_bytes(
            text,
            unsigned(entries[code]["start"]),
            unsigned(entries[code]["size"]),
            dictionary_bytes,
            unsigned(offsets[code]),
        )
    return offsets, dictionary_bytes
