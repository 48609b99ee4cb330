"""Execution options, and the selection of an engine from them."""

import os
from dataclasses import dataclass
from typing import Any

from dmspark.engine.embedded.engine import EmbeddedEngine
from dmspark.engine.paths import is_uri
from dmspark.engine.protocol import Engine
from dmspark.engine.resources import get_cpu_count, get_memory_limit
from dmspark.engine.spark.session import is_spark_frame, is_spark_submit, start_session
from dmspark.errors import InputError
from dmspark.options import declare_option, parse_byte_size, validate_integer
lazy from dmspark.engine.spark.engine import SparkEngine

MIN_MEMORY_BYTES = 1 << 20
DEFAULT_SPARK_MEMORY_BYTES = 512 << 20


@dataclass(frozen=True)
class ExecutionOptions:
    """Execution options. None of them changes a result."""

    spark: Any = declare_option("The SparkSession to run on.", command=False)
    master: str | None = declare_option("Run on Spark with this master URL, such as local[4].")
    remote: str | None = declare_option("Run through Spark Connect at this sc:// address.")
    workers: int | None = declare_option(
        "Number of concurrent tasks. Default: one per available core."
    )
    memory: int | str | None = declare_option(
        "Memory per worker, such as 512MB. Default: half of the machine's or container's memory, "
        "divided by workers; 512MB on Spark."
    )
    scratch: str | None = declare_option(
        "Directory for temporary data. On Spark it replaces the cache, and all executors must be "
        "able to reach it."
    )

    def __post_init__(self) -> None:
        validate_integer("workers", self.workers)
        if self.memory is not None and parse_byte_size("memory", self.memory) < MIN_MEMORY_BYTES:
            raise InputError(f"memory must be at least 1MB, not {self.memory}; add a unit")
        if self.master and self.remote:
            raise InputError("pass either master or remote, not both")

    def get_session(self, data: Any = None) -> Any:
        """Return the SparkSession for a job on `data`, or None if the job runs embedded."""
        if is_spark_frame(data):
            return data.sparkSession
        if self.spark is not None:
            return self.spark
        is_catalog_table = isinstance(data, str) and data.startswith("table:")
        if self.master or self.remote or is_catalog_table or is_spark_submit():
            return start_session(self.master, self.remote)
        return None

    def create_engine(self, data: Any = None) -> Engine:
        """Create the engine for one job on `data`. Use it as a context manager."""
        memory = None if self.memory is None else parse_byte_size("memory", self.memory)
        scratch = self._resolve_scratch()
        if (session := self.get_session(data)) is not None:
            return SparkEngine(session, self.workers, memory or DEFAULT_SPARK_MEMORY_BYTES, scratch)
        workers = self.workers or get_cpu_count()
        return EmbeddedEngine(workers, memory or get_memory_limit() // (2 * workers), scratch)

    def _resolve_scratch(self) -> str | None:
        if not self.scratch:
            return None
        scratch = os.fspath(self.scratch)
        if is_uri(scratch):
            return scratch
        if not os.path.isdir(directory := os.path.expanduser(scratch)):
            raise InputError(f"scratch: no such directory: {scratch}")
        return os.path.abspath(directory)
