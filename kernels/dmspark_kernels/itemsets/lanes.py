"""SIMD operations on vectors of item codes."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from dmspark_kernels.simd import (
    BIT_TYPE,
    WORD_TYPE,
    call_llvm_intrinsic,
    get_vector_pointer,
    load_vector,
    make_comparison,
    splat_scalar,
    wrap_emitter,
)

#: Codes in one vector.
LANES = 16
_CODE_VECTOR = ir.VectorType(ir.IntType(32), LANES)

mask_lanes_below = make_comparison(_CODE_VECTOR, "<")


@intrinsic
def copy_lanes(context: Any, source: Any, start: Any, target: Any, out_start: Any) -> Any:
    """Copy LANES codes from `source[start:]` to `target[out_start:]`."""

    def emit(builder: Any, source: Any, start: Any, target: Any, out_start: Any) -> None:
        vector = load_vector(builder, source, start, _CODE_VECTOR)
        builder.store(vector, get_vector_pointer(builder, target, out_start, _CODE_VECTOR), align=4)

    return wrap_emitter(types.void, emit, source, start, target, out_start)


@intrinsic
def copy_four_rows(
    context: Any, source: Any, positions: Any, start: Any, bound: Any, out: Any, out_start: Any
) -> Any:
    """Concatenate the four rows at `positions[start:start + 4]` into `out[out_start:]`.

    A row ends with its first value below `bound`. Return the total length, or 0 if a row is longer
    than one vector.
    """

    def emit(
        builder: Any, source: Any, positions: Any, start: Any, bound: Any, out: Any, out_start: Any
    ) -> Any:
        starts = (
            builder.load(builder.gep(positions, [builder.add(start, WORD_TYPE(n))]))
            for n in range(4)
        )
        vectors = [load_vector(builder, source, row_start, _CODE_VECTOR) for row_start in starts]
        size, all_fit = WORD_TYPE(0), BIT_TYPE(1)
        for vector in vectors:
            terminators = builder.icmp_signed(
                "<", vector, splat_scalar(builder, bound, _CODE_VECTOR)
            )
            terminators = builder.zext(builder.bitcast(terminators, ir.IntType(LANES)), WORD_TYPE)
            builder.store(
                vector,
                get_vector_pointer(builder, out, builder.add(out_start, size), _CODE_VECTOR),
                align=4,
            )
            last = builder.cttz(builder.or_(terminators, WORD_TYPE(1 << LANES)), BIT_TYPE(1))
            size = builder.add(size, builder.add(last, WORD_TYPE(1)))
            all_fit = builder.and_(all_fit, builder.icmp_unsigned("!=", terminators, WORD_TYPE(0)))
        return builder.select(all_fit, size, WORD_TYPE(0))

    return wrap_emitter(types.int64, emit, source, positions, start, bound, out, out_start)


def _gather_lanes(builder: Any, table: Any, indices: Any) -> Any:
    """Emit the vector `table[indices]`."""
    result = indices.type(None)
    for lane in map(WORD_TYPE, range(indices.type.count)):
        index = builder.zext(builder.extract_element(indices, lane), WORD_TYPE)
        result = builder.insert_element(result, builder.load(builder.gep(table, [index])), lane)
    return result


def _store_compressed(builder: Any, vector: Any, mask: Any, target: Any, out_start: Any) -> Any:
    """Emit a store of the lanes selected by `mask`, and return their number.

    Full vectors are written. They are compressed one at a time, because LLVM's lowering of a wider
    compress crashes on AVX-512.
    """
    name, size = f"llvm.experimental.vector.compress.v{LANES}i32", WORD_TYPE(0)
    for first in range(0, vector.type.count, LANES):
        lane_indices = _CODE_VECTOR(list(range(first, first + LANES)))
        values, flags = (
            builder.shuffle_vector(operand, operand, lane_indices) for operand in (vector, mask)
        )
        compressed = call_llvm_intrinsic(
            builder, name, _CODE_VECTOR, values, flags, _CODE_VECTOR(ir.Undefined)
        )
        builder.store(
            compressed,
            get_vector_pointer(builder, target, builder.add(out_start, size), _CODE_VECTOR),
            align=4,
        )
        flags = builder.zext(builder.bitcast(flags, ir.IntType(LANES)), WORD_TYPE)
        size = builder.add(size, builder.ctpop(flags))
    return size


@intrinsic
def compress_lanes(context: Any, codes: Any, start: Any, mask: Any, out_start: Any) -> Any:
    """Move the lanes of `codes[start:]` selected by `mask` to `out_start`; return their number."""

    def emit(builder: Any, codes: Any, start: Any, mask: Any, out_start: Any) -> Any:
        lanes = builder.bitcast(
            builder.trunc(mask, ir.IntType(LANES)), ir.VectorType(BIT_TYPE, LANES)
        )
        return _store_compressed(
            builder, load_vector(builder, codes, start, _CODE_VECTOR), lanes, codes, out_start
        )

    return wrap_emitter(types.int64, emit, codes, start, mask, out_start)


@intrinsic
def recode_lanes(context: Any, codes: Any, start: Any, table: Any, out_start: Any) -> Any:
    """Move the non-negative `table[code]` of one vector to `out_start`; return their number."""

    def emit(builder: Any, codes: Any, start: Any, table: Any, out_start: Any) -> Any:
        vector = _gather_lanes(builder, table, load_vector(builder, codes, start, _CODE_VECTOR))
        return _store_compressed(
            builder, vector, builder.icmp_signed(">=", vector, vector.type(None)), codes, out_start
        )

    return wrap_emitter(types.int64, emit, codes, start, table, out_start)


def _make_set_sorter(lane_count: int) -> Any:
    """Return an intrinsic that recodes, sorts and deduplicates up to `lane_count` codes."""
    vector_type, lanes = ir.VectorType(ir.IntType(32), lane_count), range(lane_count)

    def emit(
        builder: Any, codes: Any, start: Any, size: Any, table: Any, out: Any, out_start: Any
    ) -> Any:
        old_codes = load_vector(builder, codes, start, vector_type)
        minus_ones = vector_type([-1] * lane_count)
        in_range = builder.icmp_signed(
            "<", vector_type(list(lanes)), splat_scalar(builder, size, vector_type)
        )
        is_label = builder.and_(in_range, builder.icmp_signed(">", old_codes, minus_ones))
        new_codes = _gather_lanes(
            builder, table, builder.select(is_label, old_codes, vector_type(None))
        )
        new_codes = builder.select(is_label, new_codes, minus_ones)
        # Batcher's bitonic network. Compared as unsigned, a negative code sorts last.
        for run_length in (1 << power for power in range(1, lane_count.bit_length())):
            for distance in (
                run_length - 1,
                *(run_length >> power for power in range(2, run_length.bit_length())),
            ):
                partners = builder.shuffle_vector(
                    new_codes, new_codes, vector_type([lane ^ distance for lane in lanes])
                )
                is_less = builder.icmp_unsigned("<", new_codes, partners)
                extremes = (
                    builder.select(is_less, new_codes, partners),
                    builder.select(is_less, partners, new_codes),
                )
                selection = [lane + lane_count * (lane > lane ^ distance) for lane in lanes]
                new_codes = builder.shuffle_vector(*extremes, vector_type(selection))
        predecessors = builder.shuffle_vector(
            new_codes, minus_ones, vector_type([lane_count, *lanes[:-1]])
        )
        return _store_compressed(
            builder, new_codes, builder.icmp_signed(">", new_codes, predecessors), out, out_start
        )

    def sort_set(
        context: Any, codes: Any, start: Any, size: Any, table: Any, out: Any, out_start: Any
    ) -> Any:
        return wrap_emitter(types.int64, emit, codes, start, size, table, out, out_start)

    return intrinsic(sort_set)


#: Both take (codes, start, size, table, out, out_start). They write the distinct non-negative
#: `table[code]` of `codes[start:start + size]` in ascending order, as full vectors, and return
#: their number.
sort_vector, sort_two_vectors = _make_set_sorter(LANES), _make_set_sorter(2 * LANES)


@intrinsic
def insert_lanes(
    context: Any, keys: Any, start: Any, out_start: Any, size: Any, key: Any, predecessor: Any
) -> Any:
    """Copy LANES keys of a sorted list from `start` to `out_start`, with `key` inserted.

    The list has `size` keys from `start` on. `predecessor` is the key before them, or the minimum
    of the type. Each lane receives `key`, clamped between its left neighbour and its old value.
    """
    lane_type = ir.IntType(keys.dtype.bitwidth)
    vector_type = ir.VectorType(lane_type, LANES)

    def emit(
        builder: Any, keys: Any, start: Any, out_start: Any, size: Any, key: Any, predecessor: Any
    ) -> None:
        def emit_extreme(operator: str, left: Any, right: Any) -> Any:
            return builder.select(builder.icmp_signed(operator, left, right), left, right)

        old_keys = load_vector(builder, keys, start, vector_type)
        new_keys = splat_scalar(builder, key, vector_type)
        in_range = builder.icmp_signed(
            "<", vector_type(list(range(LANES))), splat_scalar(builder, size, vector_type)
        )
        shifted_lanes = _CODE_VECTOR([LANES, *range(LANES - 1)])
        neighbours = builder.shuffle_vector(
            old_keys, splat_scalar(builder, predecessor, vector_type), shifted_lanes
        )
        clamped = emit_extreme(
            ">",
            neighbours,
            builder.select(in_range, emit_extreme("<", old_keys, new_keys), new_keys),
        )
        builder.store(clamped, get_vector_pointer(builder, keys, out_start, vector_type), align=4)

    return wrap_emitter(types.void, emit, keys, start, out_start, size, key, predecessor)
