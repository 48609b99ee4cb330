"""Building blocks for intrinsics that operate on 64-byte LLVM vectors.

LLVM lowers a vector to the instructions of any processor. An auto-vectorized loop spends more time
on its prologue than on the few vectors of a typical bitmap, basket or line of text.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from dmspark_kernels.numba_internals import declare_function, get_data_pointer, get_void_value

BIT_TYPE, WORD_TYPE = ir.IntType(1), ir.IntType(64)


def wrap_emitter(result_type: Any, emit: Callable[..., Any], *argument_types: Any) -> Any:
    """Return the `(signature, codegen)` of an intrinsic that calls `emit(builder, *arguments)`.

    `emit` receives arrays as data pointers and numbers as int64.
    """

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        arguments = [
            get_data_pointer(context, builder, numba_type, value)
            if isinstance(numba_type, types.Array)
            else value
            for numba_type, value in zip(signature.args, values, strict=True)
        ]
        return emit(builder, *arguments) or get_void_value(context)

    parameter_types = [
        numba_type if isinstance(numba_type, types.Array) else types.int64
        for numba_type in argument_types
    ]
    return result_type(*parameter_types), generate_code


def get_vector_pointer(builder: Any, data: Any, index: Any, vector_type: Any) -> Any:
    """Emit the address of `data[index]` as a pointer to `vector_type`."""
    return builder.bitcast(builder.gep(data, [index]), vector_type.as_pointer())


def load_vector(builder: Any, data: Any, index: Any, vector_type: Any) -> Any:
    """Emit an unaligned load of `vector_type` from `data[index]`."""
    return builder.load(
        get_vector_pointer(builder, data, index, vector_type), typ=vector_type, align=1
    )


def splat_scalar(builder: Any, scalar: Any, vector_type: Any) -> Any:
    """Emit a vector with `scalar` in every lane."""
    first_lane = builder.insert_element(
        vector_type(None), builder.trunc(scalar, vector_type.element), WORD_TYPE(0)
    )
    return builder.shuffle_vector(
        first_lane, first_lane, ir.VectorType(ir.IntType(32), vector_type.count)(None)
    )


def call_llvm_intrinsic(builder: Any, name: str, result_type: Any, *arguments: Any) -> Any:
    """Declare the LLVM function `name`, and emit a call to it."""
    function_type = ir.FunctionType(result_type, [argument.type for argument in arguments])
    return builder.call(declare_function(builder, function_type, name), arguments)


def make_comparison(vector_type: Any, operator: str) -> Any:
    """Return an intrinsic `(values, index, bound)` that compares one vector with a scalar.

    Bit i of its result is `values[index + i] <operator> bound`. Bytes compare as unsigned.
    """

    def emit(builder: Any, values: Any, index: Any, bound: Any) -> Any:
        compare = builder.icmp_unsigned if vector_type.element.width == 8 else builder.icmp_signed
        lane_results = compare(
            operator,
            load_vector(builder, values, index, vector_type),
            splat_scalar(builder, bound, vector_type),
        )
        return builder.zext(builder.bitcast(lane_results, ir.IntType(vector_type.count)), WORD_TYPE)

    def compare_lanes(context: Any, values: Any, index: Any, bound: Any) -> Any:
        return wrap_emitter(types.uint64, emit, values, index, bound)

    return intrinsic(compare_lanes)
