"""Word-level operations: population count, prefetch, copy, hashing and unsigned indices."""

from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from dmspark_kernels.jit import inlined
from dmspark_kernels.numba_internals import emit_memcpy
from dmspark_kernels.simd import BIT_TYPE, WORD_TYPE, call_llvm_intrinsic, load_vector, wrap_emitter

#: Indexing with an unsigned value omits the negative-index check, which prevents vectorization.
unsigned: Any = np.uint64


@intrinsic
def popcount(context: Any, word: Any) -> Any:
    """Return the number of set bits in `word`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(types.uint64), emit


@intrinsic
def count_trailing_zeros(context: Any, word: Any) -> Any:
    """Return the index of the lowest set bit of `word`, or 64 if it is zero."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], BIT_TYPE(0))

    return types.int64(types.uint64), emit


@intrinsic
def prefetch(context: Any, array: Any, index: Any) -> Any:
    """Start loading `array[index]` into the cache. `index` may be out of bounds."""

    def emit(builder: Any, array: Any, index: Any) -> None:
        pointer = builder.bitcast(builder.gep(array, [index]), ir.IntType(8).as_pointer())
        # The flags select a read, into every cache level, of data.
        flags = map(ir.IntType(32), (0, 3, 1))
        call_llvm_intrinsic(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, *flags)

    return wrap_emitter(types.void, emit, array, index)


@intrinsic
def load_word(context: Any, text: Any, index: Any) -> Any:
    """Return `text[index:index + 8]` as a little-endian word."""
    return wrap_emitter(types.uint64, partial(load_vector, vector_type=WORD_TYPE), text, index)


@intrinsic
def copy_bytes(
    context: Any, source: Any, source_index: Any, size: Any, target: Any, target_index: Any
) -> Any:
    """Copy `size` bytes with memcpy, which is faster than a loop for a few dozen bytes."""

    def emit(
        builder: Any, source: Any, source_index: Any, size: Any, target: Any, target_index: Any
    ) -> None:
        emit_memcpy(
            builder, builder.gep(target, [target_index]), builder.gep(source, [source_index]), size
        )

    return wrap_emitter(types.void, emit, source, source_index, size, target, target_index)


@inlined
def mix_bits(value: Any) -> Any:
    """Hash a 64-bit word with a bijection in which every input bit affects every output bit."""
    word = (unsigned(value) + unsigned(0x9E3779B97F4A7C15)) * unsigned(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> unsigned(31))) * unsigned(0x94D049BB133111EB)
    return word ^ (word >> unsigned(29))


@inlined
def choose_table_size(entry_count: int) -> int:
    """Return a power of two at which an open-addressing table is at most half full."""
    size = 16
    while size < 2 * entry_count:
        size *= 2
    return size
