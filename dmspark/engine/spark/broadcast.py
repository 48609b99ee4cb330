"""Values that each executor receives once, and that each Python worker deserializes once."""

import os
import shutil
import tempfile
import uuid
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

import numpy as np
from py4j.protocol import Py4JError
from pyspark.sql import SparkSession

# Only executors resolve this import: a Spark Connect client may lack `pyspark.core`.
lazy from pyspark.core.files import SparkFiles

from dmspark.engine.protocol import Broadcast
from dmspark.engine.serialization import deserialize_value, serialize_to_buffers
from dmspark.engine.spark.session import is_classic_session, translate_spark_errors
from dmspark_kernels.arrays import Bytes

#: The deserialized values of this worker process, by `(engine_id, broadcast_id)`.
_worker_values: dict[tuple[str, str], Any] = {}


class SparkBroadcast[T](Broadcast[T]):
    """The driver's handle. It is pickled as a `WorkerBroadcast`, without the value."""

    def __init__(self, value: T, engine_id: str, load_payload: Callable[[], Bytes]) -> None:
        super().__init__(value)
        self._key, self._load_payload = (engine_id, uuid.uuid4().hex), load_payload

    def __reduce__(self) -> tuple[Any, ...]:
        return WorkerBroadcast, (self._key, self._load_payload)


class WorkerBroadcast[T](Broadcast[T]):
    """A worker's handle. A process retains the values of one engine, the one it served last."""

    def __init__(self, key: tuple[str, str], load_payload: Callable[[], Bytes]) -> None:
        self._key, self._load_payload = key, load_payload

    def get_value(self) -> T:
        if not hasattr(self, "_value"):
            for stale_key in [key for key in _worker_values if key[0] != self._key[0]]:
                del _worker_values[stale_key]
            if self._key not in _worker_values:
                _worker_values[self._key] = deserialize_value(self._load_payload())
            self._value = _worker_values[self._key]
        return self._value


def send_payload(
    session: SparkSession, value: Any, max_closure_bytes: int, cleanup: ExitStack | None
) -> Callable[[], Bytes]:
    """Make `value` available to the executors; return a picklable function that loads its payload.

    A small payload is part of that function. A larger one is a broadcast variable, which `cleanup`
    frees, or through Spark Connect a file artifact, which lasts as long as the session.
    """
    buffers = serialize_to_buffers(value)
    if sum(buffer.nbytes for buffer in buffers) <= max_closure_bytes:
        return partial(_copy_payload, b"".join(buffers))
    with translate_spark_errors():
        if is_classic_session(session):
            variable = session.sparkContext.broadcast(bytearray().join(buffers))
            if cleanup:
                cleanup.callback(_destroy_variable, variable)
            return partial(_read_variable, variable)
        directory = tempfile.mkdtemp(prefix="dmspark-")
        file_name = f"dmspark-{uuid.uuid4().hex}.broadcast"
        try:
            with open(os.path.join(directory, file_name), "wb") as stream:
                stream.writelines(buffers)
            session.addArtifacts(stream.name, file=True)
        finally:
            shutil.rmtree(directory)
        return partial(_map_artifact, file_name)


def _copy_payload(payload: bytes) -> Bytes:
    return np.frombuffer(bytearray(payload), np.uint8)


def _read_variable(variable: Any) -> Bytes:
    return np.frombuffer(variable.value, np.uint8)


def _destroy_variable(variable: Any) -> None:
    # A session that has failed or stopped has freed its variables.
    with suppress(Py4JError, OSError):
        variable.destroy()


def _map_artifact(file_name: str) -> Bytes:
    """Map the executor's copy of a file copy-on-write, so that its workers share the pages."""
    return np.asarray(np.memmap(SparkFiles.get(file_name), np.uint8, "c"))
