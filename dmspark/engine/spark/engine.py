"""The Spark engine. It uses only the DataFrame API, so it also runs through Spark Connect.

Consecutive maps fuse into one `mapInArrow`. Between stages, each value is one binary payload.
"""

import itertools
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cached_property, lru_cache, partial, reduce
from typing import Any, cast

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession, functions

from dmspark.engine.protocol import MAX_FAN_IN, Broadcast, Dataset, Engine, group_by_bucket
from dmspark.engine.serialization import serialize_value
from dmspark.engine.spark import payloads
from dmspark.engine.spark.broadcast import SparkBroadcast, send_payload
from dmspark.engine.spark.payloads import BatchIterator, PartitionTask
from dmspark.engine.spark.session import (
    get_setting,
    is_classic_session,
    set_job_description,
    translate_spark_errors,
)
from dmspark.engine.spark.shipping import prepare_executors
from dmspark.engine.spark.storage import CacheStorage, ScratchStorage
from dmspark.engine.spark.time_zones import to_arrow_time_zone

#: Creates a context that an input needs around every action that may read it.
type ActionGuard = Callable[[], AbstractContextManager[Any]]

#: Spark assigns buckets to partitions by hash, so only several per worker distribute evenly.
SHUFFLE_BUCKETS_PER_WORKER = 4
#: Dynamic allocation requests executors only while tasks are pending.
DYNAMIC_SCAN_TASKS_PER_WORKER = 4
#: A persisted dataset is repartitioned once the worker count has grown by this factor.
REPARTITION_GROWTH_FACTOR = 1.5
#: Classic Spark sends a larger closure again with every job, as a broadcast of its own.
MAX_CLASSIC_CLOSURE_BYTES = 1 << 20


class SparkEngine(Engine):
    """Runs tasks in the Python workers of a Spark session."""

    name = "spark"
    shares_driver_memory = False
    # A closure of 20 MB works everywhere; one of 100 MB can crash a small Connect server.
    max_closure_bytes = 16 << 20

    def __init__(
        self, session: SparkSession, workers: int | None, memory: int, scratch: str | None = None
    ) -> None:
        super().__init__()
        self.session = session
        self._engine_id = uuid.uuid4().hex
        self._description = "processing records"
        self._fixed_workers = workers
        self.workers = workers or get_default_parallelism(session)
        self.memory = min(memory, prepare_executors(session, self.workers) or memory)
        self.cache = CacheStorage()
        self._cleanup.callback(self.cache.close)
        self._scratch = ScratchStorage(session, scratch) if scratch else None
        if self._scratch:
            self._cleanup.callback(self._scratch.close)

    @cached_property
    def time_zone(self) -> str:
        with translate_spark_errors():
            return to_arrow_time_zone(str(self.session.conf.get("spark.sql.session.timeZone")))

    @property
    def min_shuffle_buckets(self) -> int:
        return SHUFFLE_BUCKETS_PER_WORKER * self.workers

    @cached_property
    def _scan_tasks_per_worker(self) -> int:
        setting = get_setting(self.session, "spark.dynamicAllocation.enabled")
        is_dynamic = not self._fixed_workers and str(setting).lower() == "true"
        return DYNAMIC_SCAN_TASKS_PER_WORKER if is_dynamic else 1

    def scan_frame(
        self, frame: DataFrame, guard: ActionGuard = nullcontext
    ) -> Dataset[pa.RecordBatch]:
        """Create a dataset of the rows of `frame`, as Arrow batches."""
        partition_count = self.workers * self._scan_tasks_per_worker
        return SparkDataset(self, frame.coalesce(partition_count), iter, guard)

    def parallelize[T](self, values: Sequence[T]) -> Dataset[T]:
        frame = self._create_payload_frame(map(serialize_value, values))
        return SparkDataset(self, frame.coalesce(self.workers), payloads.read_values)

    def broadcast[T](self, value: T, outlives_engine: bool = False) -> Broadcast[T]:
        max_bytes = self.max_closure_bytes
        if is_classic_session(self.session):
            max_bytes = min(max_bytes, MAX_CLASSIC_CLOSURE_BYTES)
        cleanup = None if outlives_engine else self._cleanup
        load_payload = send_payload(self.session, value, max_bytes, cleanup)
        return SparkBroadcast(value, self._engine_id, load_payload)

    def broadcast_to_tasks[T](
        self, value: T, task_count: int, partition_count: int | None = None
    ) -> Dataset[tuple[T, int]]:
        stride, handle = min(partition_count or self.workers, task_count), self.broadcast(value)

        def assign_tasks(batches: BatchIterator) -> Iterator[tuple[T, int]]:
            for batch in batches:
                for task_index in range(batch["id"][0].as_py(), task_count, stride):
                    yield handle.get_value(), task_index

        return SparkDataset(self, self.session.range(stride, numPartitions=stride), assign_tasks)

    @contextmanager
    def describe_jobs(self, description: str) -> Iterator[None]:
        previous_description, self._description = self._description, description
        try:
            yield
        finally:
            self._description = previous_description

    def _create_payload_frame(self, contents: Iterable[bytes]) -> DataFrame:
        batches = itertools.starmap(payloads.create_payload_batch, enumerate(contents))
        return self.session.createDataFrame(pa.Table.from_batches(batches, payloads.PAYLOAD_SCHEMA))

    def persist_frame(
        self, frame: DataFrame, guard: ActionGuard, on_disk: bool = False
    ) -> DataFrame:
        """Store the payload rows of `frame` in the scratch directory, or else in the cache."""
        if not self._scratch:
            return self.cache.persist_frame(frame, on_disk)
        with self.run_action(guard):
            return self._scratch.write_frame(frame).coalesce(self.workers)

    @contextmanager
    def run_action(self, guard: ActionGuard) -> Iterator[None]:
        """Enclose a Spark action, and afterwards update `workers` to the current core count."""
        with translate_spark_errors():
            with guard(), set_job_description(self.session, f"dmspark: {self._description}"):
                yield
            self.workers = self._fixed_workers or get_default_parallelism(self.session)


class SparkDataset[T](Dataset[T]):
    """A DataFrame, and the fused maps that compute values from its Arrow batches."""

    def __init__(
        self,
        engine: SparkEngine,
        frame: DataFrame,
        task: PartitionTask[T],
        guard: ActionGuard = nullcontext,
    ) -> None:
        self._engine = engine
        self._frame = frame
        self._task = task
        self._guard = guard

    def _get_frame(self) -> DataFrame:
        return self._frame

    def map_partitions[U](self, function: Callable[[Iterator[T]], Iterable[U]]) -> SparkDataset[U]:
        task = partial(_compose_tasks, self._task, function)
        return SparkDataset(self._engine, self._get_frame(), task, self._guard)

    def shuffle_by_key[V](self: Dataset[tuple[int, V]]) -> Dataset[tuple[int, list[V]]]:
        assert isinstance(self, SparkDataset)
        shuffled = self._serialize_pairs().repartition(self._engine.workers, "bucket")
        shuffled = shuffled.sortWithinPartitions("bucket")
        return SparkDataset(self._engine, shuffled, payloads.read_buckets, self._guard)

    def persist(self) -> Dataset[T]:
        stored = self._engine.persist_frame(self._serialize_values(), self._guard)
        return PersistedSparkDataset(self._engine, stored, stored, self._guard)

    def persist_with_summaries(self, on_disk: bool = False) -> tuple[Dataset[Any], Dataset[Any]]:
        pairs = self.map_partitions(payloads.separate_summaries)._serialize_pairs()
        stored = self._engine.persist_frame(pairs, self._guard, on_disk)
        # Both conditions select ERROR_BUCKET too.
        values = stored.where(f"bucket != {payloads.SUMMARY_BUCKET}")
        summaries = stored.where(f"bucket != {payloads.VALUE_BUCKET}")
        return (
            PersistedSparkDataset(self._engine, values, stored, self._guard),
            SparkDataset(self._engine, summaries, payloads.read_values, self._guard),
        )

    def unpersist(self) -> None:
        pass

    def repartition(self) -> Dataset[T]:
        frame = self._serialize_values().repartition(self._engine.workers)
        return SparkDataset(self._engine, frame, payloads.read_values, self._guard)

    def union(self, *others: Dataset[Any]) -> Dataset[Any]:
        datasets = cast(list[SparkDataset[Any]], [self, *others])
        frames = [dataset._serialize_values() for dataset in datasets]
        guard = partial(_enter_guards, dict.fromkeys(dataset._guard for dataset in datasets))
        frame = reduce(lambda left, right: left.union(right), frames)
        return SparkDataset(self._engine, frame, payloads.read_values, guard)

    def collect(self) -> list[T]:
        with self._engine.run_action(self._guard):
            table = self._serialize_values().toArrow()
        return list(payloads.read_values(iter(table.to_batches())))

    def reduce_by_key[V, U](
        self: Dataset[tuple[int, V]], merge: Callable[[int, list[V]], U]
    ) -> list[U]:
        assert isinstance(self, SparkDataset)
        if self._engine.workers <= MAX_FAN_IN:
            return list(itertools.starmap(merge, group_by_bucket(self.collect())))
        return self.shuffle_by_key().map_batches(lambda bucket: merge(*bucket)).collect()

    def to_frame(self, schema: str) -> DataFrame:
        """Convert values that are Arrow batches of the DDL `schema` to a DataFrame."""
        return self._get_frame().mapInArrow(self._task, schema)  # type: ignore[arg-type]

    def _serialize_pairs(self: SparkDataset[tuple[int, Any]]) -> DataFrame:
        task = partial(payloads.write_pairs, self._task)
        return self._get_frame().mapInArrow(task, payloads.PAYLOAD_DDL)

    def _serialize_values(self) -> DataFrame:
        if self._task is payloads.read_values:
            return self._frame
        return self.map_partitions(payloads.assign_value_bucket)._serialize_pairs()


class PersistedSparkDataset[T](SparkDataset[T]):
    """Stored values, which are repartitioned when executors have joined since they were stored."""

    def __init__(
        self, engine: SparkEngine, frame: DataFrame, stored_frame: DataFrame, guard: ActionGuard
    ) -> None:
        super().__init__(engine, frame, payloads.read_values, guard)
        self._stored_frames = [stored_frame]
        self._partition_count = engine.workers

    def _get_frame(self) -> DataFrame:
        if self._engine.workers >= REPARTITION_GROWTH_FACTOR * self._partition_count:
            self._partition_count = self._engine.workers
            repartitioned = self._frame.repartition(self._partition_count)
            self._frame = self._engine.persist_frame(repartitioned, self._guard)
            self._stored_frames.append(self._frame)
        return self._frame

    def unpersist(self) -> None:
        for frame in reversed(self._stored_frames):
            self._engine.cache.unpersist_frame(frame)


@contextmanager
def _enter_guards(guards: Iterable[ActionGuard]) -> Iterator[None]:
    with ExitStack() as stack:
        for guard in guards:
            stack.enter_context(guard())
        yield


def _compose_tasks[T, U](
    task: PartitionTask[T], function: Callable[[Iterator[T]], Iterable[U]], batches: BatchIterator
) -> Iterable[U]:
    return function(iter(task(batches)))


def get_default_parallelism(session: SparkSession) -> int:
    """Return the session's default parallelism, which is normally its current core count."""
    if is_classic_session(session):
        return session.sparkContext.defaultParallelism
    return _query_remote_parallelism(session, time.monotonic() // 60)


@lru_cache(1)
def _query_remote_parallelism(session: SparkSession, minute: float) -> int:
    """Count the partitions of a range. That takes a Spark job, so it is cached for a minute."""
    with translate_spark_errors():
        partition_ids = session.range(1 << 20).select(functions.spark_partition_id().alias("id"))
        return int(partition_ids.select(functions.max("id")).collect()[0][0]) + 1
