"""The two decorators that compile functions with Numba."""

from collections.abc import Callable
from typing import Any, cast

import numba

from dmspark_kernels.numba_internals import (
    attach_disk_cache,
    compile_without_runtime,
    ignore_literal_types,
)


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a module-level function on first use, release the GIL in it, and cache it on disk."""
    dispatcher = numba.njit(nogil=True, no_cfunc_wrapper=True, error_model="numpy")(function)
    attach_disk_cache(dispatcher, function)
    ignore_literal_types(dispatcher)
    return cast(Function, dispatcher)


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that LLVM inlines into kernels, and that Python cannot call.

    It runs without Numba's runtime, so passing arrays to it costs no atomic reference counting.
    For the same reason it must not allocate, nor return an array, which its caller would release
    once too often.
    """
    dispatcher = compile_without_runtime(
        function,
        forceinline=True,
        no_cpython_wrapper=True,
        no_cfunc_wrapper=True,
        error_model="numpy",
    )
    ignore_literal_types(dispatcher)
    return cast(Function, dispatcher)
