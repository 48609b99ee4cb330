"""SIMD operations on bitmaps, each identified by its start index in one array of words."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from dmspark_kernels.arrays import Words
from dmspark_kernels.numba_internals import allocate_variable, emit_range_loop
from dmspark_kernels.simd import (
    WORD_TYPE,
    call_llvm_intrinsic,
    get_vector_pointer,
    load_vector,
    wrap_emitter,
)

#: Words in one vector. A bitmap's width is a multiple of this.
VECTOR_WORDS = 8
_WORD_VECTOR = ir.VectorType(WORD_TYPE, VECTOR_WORDS)


def allocate_aligned_words(size: int) -> Words:
    """Return `size` uninitialized words aligned to 64 bytes, so no load spans two cache lines."""
    words = np.empty(size + VECTOR_WORDS, np.uint64)
    return words[-words.ctypes.data % 64 // 8 :][:size]


def _emit_vector_loop(builder: Any, width: Any) -> Any:
    return emit_range_loop(builder, WORD_TYPE(0), width, WORD_TYPE(VECTOR_WORDS))


def _emit_intersection(
    builder: Any, bits: Any, shifts: Any, width: Any, left: Any, right: Any, *out_starts: Any
) -> Any:
    """Emit the weighted popcount of `left & right`, and store the bitmap at any `out_starts`."""
    total = allocate_variable(builder, _WORD_VECTOR([0] * VECTOR_WORDS))
    with _emit_vector_loop(builder, width) as (i, _):
        intersection = builder.and_(
            *(
                load_vector(builder, bits, builder.add(start, i), _WORD_VECTOR)
                for start in (left, right)
            )
        )
        for start in out_starts:
            builder.store(
                intersection,
                get_vector_pointer(builder, bits, builder.add(start, i), _WORD_VECTOR),
                align=8,
            )
        row_counts = call_llvm_intrinsic(
            builder, f"llvm.ctpop.v{VECTOR_WORDS}i64", _WORD_VECTOR, intersection
        )
        weighted = builder.shl(row_counts, load_vector(builder, shifts, i, _WORD_VECTOR))
        builder.store(builder.add(builder.load(total), weighted), total)
    return call_llvm_intrinsic(
        builder, f"llvm.vector.reduce.add.v{VECTOR_WORDS}i64", WORD_TYPE, builder.load(total)
    )


@intrinsic
def count_intersection(
    context: Any, bits: Any, shifts: Any, width: Any, left: Any, right: Any
) -> Any:
    """Return the weight of the rows in both bitmaps. A row in word w weighs `1 << shifts[w]`."""
    return wrap_emitter(types.int64, _emit_intersection, bits, shifts, width, left, right)


@intrinsic
def intersect_bitmaps(
    context: Any, bits: Any, shifts: Any, width: Any, left: Any, right: Any, out_start: Any
) -> Any:
    """Write the intersection of two bitmaps at `bits[out_start]`, and return its weight."""
    return wrap_emitter(
        types.int64, _emit_intersection, bits, shifts, width, left, right, out_start
    )


@intrinsic
def has_bits_outside(context: Any, bits: Any, inner: Any, outer: Any) -> Any:
    """Return whether the vector at `bits[inner]` has a bit that the one at `bits[outer]` lacks."""

    def emit(builder: Any, bits: Any, inner: Any, outer: Any) -> Any:
        inner_words = load_vector(builder, bits, inner, _WORD_VECTOR)
        intersection = builder.and_(inner_words, load_vector(builder, bits, outer, _WORD_VECTOR))
        lanes = builder.bitcast(
            builder.icmp_unsigned("!=", intersection, inner_words), ir.IntType(VECTOR_WORDS)
        )
        return builder.icmp_unsigned("!=", lanes, lanes.type(0))

    return wrap_emitter(types.boolean, emit, bits, inner, outer)
