"""The engine protocol: datasets that can be mapped, shuffled, persisted and collected."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from dmspark_kernels.arrays import Flags

#: Up to this many partial results, one merge is cheaper than partitioning them by key.
MAX_FAN_IN = 8


class PartitionSummary(NamedTuple):
    """Per-partition summary, emitted in the same iterator as the data batches."""

    value: Any


class Broadcast[T]:
    """A handle to a value that tasks share. A function captures the handle, not the value."""

    def __init__(self, value: T) -> None:
        self._value = value

    def get_value(self) -> T:
        """Return the value, of which each process has one copy."""
        return self._value


class Dataset[T](ABC):
    """A partitioned, unordered collection of batches.

    Each value is a batch of a few megabytes (an Arrow batch, a block, or a tuple of those), never
    a row. Values and functions must be picklable, and functions must not mutate their arguments.
    Evaluation is lazy, and a dataset that is not persisted may be computed more than once.
    """

    @abstractmethod
    def map_partitions[U](self, function: Callable[[Iterator[T]], Iterable[U]]) -> Dataset[U]:
        """Apply `function` to the iterator of each partition, which may be empty."""

    @abstractmethod
    def shuffle_by_key[V](self: Dataset[tuple[int, V]]) -> Dataset[tuple[int, list[V]]]:
        """Group `(bucket, value)` pairs by bucket. Each bucket must fit in a task's memory."""

    @abstractmethod
    def persist(self) -> Dataset[T]:
        """Store the values when first computed, until `unpersist` or until the engine closes."""

    @abstractmethod
    def persist_with_summaries(self, on_disk: bool = False) -> tuple[Dataset[Any], Dataset[Any]]:
        """Persist, and return the data batches and the `PartitionSummary` values separately.

        Reading the summaries does not deserialize the batches. `on_disk` keeps a dataset that may
        be very large out of the heap of Spark's executors.
        """

    @abstractmethod
    def unpersist(self) -> None:
        """Free the storage that `persist` allocated."""

    @abstractmethod
    def repartition(self) -> Dataset[T]:
        """Distribute the values evenly over the workers."""

    @abstractmethod
    def union(self, *others: Dataset[Any]) -> Dataset[Any]:
        """Return the values of this dataset and of `others`, without a shuffle."""

    @abstractmethod
    def collect(self) -> list[T]:
        """Compute the dataset, and return all values to the driver."""

    @abstractmethod
    def reduce_by_key[V, U](
        self: Dataset[tuple[int, V]], merge: Callable[[int, list[V]], U]
    ) -> list[U]:
        """Return `merge(bucket, values)` for each bucket of per-partition partial results.

        The work on the driver does not grow with the partition count.
        """

    def map_batches[U](self, function: Callable[[T], U]) -> Dataset[U]:
        """Apply `function` to each value."""
        return self.map_partitions(partial(map, function))

    def reduce_values(self, add: Callable[[list[T]], T]) -> T | None:
        """Return `add(values)`, or None if there are none. A partition has at most one value."""
        keyed: Dataset[Any] = self.map_batches(lambda value: (0, value))
        results = keyed.reduce_by_key(lambda _, values: add(values))
        return results[0] if results else None


class Engine(ABC):
    """The execution context of one job. Closing it frees everything that the job persisted."""

    #: A label for statistics and profiles. Code branches on the capabilities below instead.
    name: str
    #: The number of concurrent tasks. On a cluster it may change after each action.
    workers: int
    #: The bytes that one task may use.
    memory: int
    #: The bytes that a function's closure may carry to the workers.
    max_closure_bytes: int
    #: Whether tasks run in the driver process, and so receive values without serialization.
    shares_driver_memory: bool

    def __init__(self) -> None:
        #: Set when the job is cancelled. Long-running kernels poll it.
        self.stop_flag: Flags = np.zeros(1, np.bool_)
        self._cleanup = ExitStack()

    @property
    def time_zone(self) -> str | None:
        """The session time zone as Arrow names it, or None if the engine has no session."""
        return None

    @property
    def min_shuffle_buckets(self) -> int:
        """The minimum bucket count at which `shuffle_by_key` loads the workers evenly."""
        return self.workers

    @property
    def reduce_bucket_count(self) -> int:
        """The number of buckets into which to partition partial results for `reduce_by_key`."""
        return self.workers if self.workers > MAX_FAN_IN else 1

    @abstractmethod
    def parallelize[T](self, values: Sequence[T]) -> Dataset[T]:
        """Create a dataset from values on the driver. Earlier values are scheduled first."""

    @abstractmethod
    def broadcast[T](self, value: T, outlives_engine: bool = False) -> Broadcast[T]:
        """Send a value of any size to each machine once.

        The handle is valid until the engine closes, or with `outlives_engine` the session.
        """

    @abstractmethod
    def broadcast_to_tasks[T](
        self, value: T, task_count: int, partition_count: int | None = None
    ) -> Dataset[tuple[T, int]]:
        """Broadcast `value`, and create a dataset of `(value, task_index)`.

        A cluster assigns the tasks round-robin to `partition_count` partitions, by default one per
        worker. Lower indices are scheduled first.
        """

    def describe_jobs(self, description: str) -> AbstractContextManager[None]:
        """Label the jobs that start within the block, if the engine has a user interface."""
        return nullcontext()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: Any) -> None:
        self._cleanup.close()


def group_by_bucket[V](pairs: Iterable[tuple[int, V]]) -> list[tuple[int, list[V]]]:
    """Group `(bucket, value)` pairs by bucket, in order of first appearance."""
    buckets = defaultdict(list)
    for bucket, value in pairs:
        buckets[bucket].append(value)
    return list(buckets.items())
