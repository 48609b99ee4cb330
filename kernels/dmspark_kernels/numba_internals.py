"""Every use of Numba's private API. Check this module against each new release of Numba."""

import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core import cgutils, serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys

from dmspark_kernels.cache import get_entry_path, read_entry, write_entry


class KernelCache(NullCache):
    """A dispatcher's cache, stored by `dmspark_kernels.cache`.

    Numba's own cache numbers its data files without a lock, so concurrent processes can leave one
    signature pointing at the machine code of another. It also imports the whole compiler before
    it loads an entry, which would add a third to the time of a short command.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def load_overload(self, signature: Any, context: Any) -> Any:
        payload = read_entry(self._get_path(signature, context.codegen()))
        if payload is None:
            return None
        stored_signature, reduced_result = pickle.loads(payload)
        # Named tuples of different modules can have the same text form, and so the same path.
        if stored_signature != signature:
            return None
        rtsys.initialize(context)
        return CompileResult._rebuild(context, *reduced_result)

    def save_overload(self, signature: Any, compile_result: Any) -> None:
        # Machine code that embeds the address of a global is valid in this process only.
        if not compile_result.library.has_dynamic_globals:
            payload = serialize.dumps((signature, compile_result._reduce()))
            write_entry(self._get_path(signature, compile_result.codegen), payload)

    def _get_path(self, signature: Any, codegen: Any) -> Path:
        key = (
            signature,
            codegen.magic_tuple(),
            sys.version,
            numba.__version__,
            numba.config.BOUNDSCHECK,
            int(numba.config.OPT),
        )
        return get_entry_path(self._function.__module__, self._function.__name__, repr(key))


def attach_disk_cache(dispatcher: Any, function: Callable[..., Any]) -> None:
    """Make `dispatcher`, which compiles the module-level `function`, use a `KernelCache`."""
    dispatcher._cache = KernelCache(function)


def compile_without_runtime(function: Callable[..., Any], **options: Any) -> Any:
    """Return a dispatcher whose machine code neither allocates nor counts references."""
    return numba.njit(_nrt=False, **options)(function)


def ignore_literal_types(dispatcher: Any) -> None:
    """Stop Numba from compiling a specialization for each constant that a caller passes."""
    # With NUMBA_DISABLE_JIT=1 the dispatcher is a plain function.
    if get_call_template := getattr(dispatcher, "get_call_template", None):
        dispatcher.get_call_template = lambda arguments, keywords: get_call_template(
            tuple(map(numba.types.unliteral, arguments)), keywords
        )


def get_data_pointer(context: Any, builder: Any, array_type: Any, array: Any) -> Any:
    """Emit the pointer to the first element of a lowered `array`."""
    return context.make_array(array_type)(context, builder, array).data


def get_void_value(context: Any) -> Any:
    """Return the value that the code generator of a void intrinsic must return."""
    return context.get_dummy_value()


def declare_function(builder: Any, function_type: Any, name: str) -> Any:
    """Return the LLVM function `name`, declaring it in the builder's module if necessary."""
    return cgutils.get_or_insert_function(builder.module, function_type, name)


def emit_memcpy(builder: Any, target: Any, source: Any, byte_count: Any) -> None:
    """Emit a copy of `byte_count` bytes between two pointers."""
    cgutils.raw_memcpy(builder, target, source, byte_count, 1)


def emit_range_loop(builder: Any, start: Any, stop: Any, step: Any) -> Any:
    """Return a context manager that emits a loop and yields `(index, iteration)` for its body."""
    return cgutils.for_range_slice(builder, start, stop, step)


def allocate_variable(builder: Any, initial_value: Any) -> Any:
    """Emit a stack variable in the entry block, store `initial_value`, and return its pointer."""
    return cgutils.alloca_once_value(builder, initial_value)
