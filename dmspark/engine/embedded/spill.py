"""Storage of values in memory up to a budget, and in a memory-mapped spill file beyond it."""

import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import IO, Any

import numpy as np

from dmspark.engine.serialization import deserialize_value, serialize_to_buffers
from dmspark.errors import EngineError


class StorageBudget:
    """The memory that all stores of one job share."""

    def __init__(self, free_bytes: int) -> None:
        self.free_bytes = free_bytes
        self.lock = threading.Lock()


class SpillStore:
    """An append-only store. Its spill file is anonymous, so even a killed process leaves none."""

    def __init__(self, budget: StorageBudget, directory: str | None) -> None:
        self._budget = budget
        self._directory = directory and directory.removeprefix("file://")
        self._buffered_values: list[Any] = []
        self._buffered_bytes = 0
        self._file: IO[bytes] | None = None

    def add_value(self, value: Any) -> Callable[[], Any]:
        """Store `value`, and return a function that loads it."""
        buffers = serialize_to_buffers(value)
        size = sum(buffer.nbytes for buffer in buffers)
        with self._budget.lock:
            if size > self._budget.free_bytes:
                return partial(self._load_spilled, self._spill_buffers(buffers), size)
            self._budget.free_bytes -= size
            self._buffered_bytes += size
            index = len(self._buffered_values)
            self._buffered_values.append(value)
            return lambda: self._buffered_values[index]

    def _spill_buffers(self, buffers: list[memoryview]) -> int:
        """Append `buffers` to the spill file, and return their offset."""
        try:
            self._file = self._file or tempfile.TemporaryFile(dir=self._directory)  # noqa: SIM115
            offset = self._file.seek(0, 2)
            self._file.writelines(buffers)
            self._file.flush()
        except OSError as error:
            raise EngineError(
                f"cannot spill to {self._directory or tempfile.tempdir}: {error.strerror}; "
                "set scratch to a local directory with enough free space, or increase memory"
            ) from error
        return offset

    def _load_spilled(self, offset: int, size: int) -> Any:
        assert self._file
        # Copy-on-write mode makes the arrays writable. np.memmap seeks the file, hence the lock.
        with self._budget.lock:
            payload = np.memmap(self._file, np.uint8, "c", offset, (size,))
        # Slicing a plain array is several times faster than slicing a memmap.
        return deserialize_value(payload.view(np.ndarray))

    def close(self) -> None:
        """Return the memory to the budget, and delete the spill file."""
        with self._budget.lock:
            self._budget.free_bytes += self._buffered_bytes
            self._buffered_values, self._buffered_bytes = [], 0
            if self._file:
                # After a failed write, closing flushes the remaining bytes and fails again.
                with suppress(OSError):
                    self._file.close()
