"""Storage of persisted datasets: in Spark's cache, or in a scratch directory."""

import logging
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager

from pyspark import StorageLevel
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession

from dmspark.engine.spark.payloads import PAYLOAD_DDL
from dmspark.engine.spark.session import get_first_line, is_classic_session, translate_spark_errors
from dmspark.errors import EngineError

logger = logging.getLogger("dmspark")


class CacheStorage:
    """Persists DataFrames lazily in the executors' memory and local disks."""

    def __init__(self) -> None:
        self._frames: dict[int, DataFrame] = {}

    def persist_frame(self, frame: DataFrame, on_disk: bool = False) -> DataFrame:
        """Mark `frame` for caching by its first action."""
        level = StorageLevel.DISK_ONLY if on_disk else StorageLevel.MEMORY_AND_DISK
        with translate_spark_errors():
            try:
                cached = frame.persist(level)
            except PySparkException as error:
                raise EngineError(
                    f"Spark refused to persist a DataFrame ({get_first_line(error)}); "
                    "set scratch to a directory that all executors can write to"
                ) from error
        self._frames[id(cached)] = cached
        return cached

    def unpersist_frame(self, frame: DataFrame) -> None:
        """Free the blocks of a DataFrame that `persist_frame` returned."""
        if self._frames.pop(id(frame), None) is not None:
            with _warn_on_failure("unpersist a DataFrame"):
                frame.unpersist()

    def close(self) -> None:
        """Free all remaining blocks."""
        for frame in reversed(list(self._frames.values())):
            self.unpersist_frame(frame)


class ScratchStorage:
    """Writes DataFrames to files at once, so that no recomputation can give different rows."""

    def __init__(self, session: SparkSession, scratch: str) -> None:
        self._session = session
        self._directory = f"{scratch.removesuffix('/')}/dmspark-{uuid.uuid4().hex}"
        self._frame_count = 0

    def write_frame(self, frame: DataFrame) -> DataFrame:
        """Write the payload rows of `frame`, and return a DataFrame that reads them back."""
        self._frame_count += 1
        path = f"{self._directory}/{self._frame_count}"
        frame.write.parquet(path)
        return self._session.read.schema(PAYLOAD_DDL).parquet(path)

    def close(self) -> None:
        """Delete the job's directory through the file system with which Spark wrote it."""
        if not self._frame_count:
            return
        with _warn_on_failure(f"delete {self._directory}"):
            if is_classic_session(self._session):
                context = self._session.sparkContext
                assert context._jvm
                path = context._jvm.org.apache.hadoop.fs.Path(self._directory)
                configuration = self._session._jsparkSession.sessionState().newHadoopConf()
                path.getFileSystem(configuration).delete(path, True)
            else:
                # Spark Connect has no delete operation, but overwriting deletes the content.
                self._session.range(0).write.mode("overwrite").parquet(self._directory)
                shutil.rmtree(self._directory.removeprefix("file:"), ignore_errors=True)


@contextmanager
def cache_if_supported(frame: DataFrame) -> Iterator[DataFrame]:
    """Cache `frame` within the block, unless the platform refuses, as serverless Spark does."""
    storage = CacheStorage()
    try:
        frame = storage.persist_frame(frame)
    except EngineError as error:
        logger.debug("%s", error)
    try:
        yield frame
    finally:
        storage.close()


@contextmanager
def _warn_on_failure(action: str) -> Iterator[None]:
    """Log a failed cleanup instead of raising, which would discard the job's result."""
    try:
        with translate_spark_errors():
            yield
    except EngineError as error:
        logger.warning("could not %s: %s", action, get_first_line(error))
