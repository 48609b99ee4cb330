"""The embedded engine: one partition per thread, with kernels that release the GIL."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from functools import cache, partial
from itertools import groupby
from operator import itemgetter
from typing import Any, cast

from dmspark.engine.driver import THREAD_NAME_PREFIX
from dmspark.engine.embedded.spill import SpillStore, StorageBudget
from dmspark.engine.protocol import Broadcast, Dataset, Engine, PartitionSummary, group_by_bucket

#: A source of values, such as a file or a row group, that one thread at a time advances.
type InputSplit = Callable[[], Iterable[Any]]

#: The fraction of the workers' memory for persisted and shuffled values. Tasks use the rest.
STORAGE_FRACTION = 0.25


class EmbeddedEngine(Engine):
    """Runs tasks on a thread pool in the driver process."""

    name = "embedded"
    shares_driver_memory = True

    def __init__(self, workers: int, memory: int, scratch: str | None = None) -> None:
        super().__init__()
        self.workers = workers
        self.memory = self.max_closure_bytes = memory
        self._scratch = scratch
        self._budget = StorageBudget(int(workers * memory * STORAGE_FRACTION))
        self._pool = ThreadPoolExecutor(workers, THREAD_NAME_PREFIX)
        self._cleanup.callback(self._pool.shutdown, wait=False)

    def scan_splits(self, splits: Sequence[InputSplit]) -> Dataset[Any]:
        """Create a dataset of the values that `splits` yield."""
        return EmbeddedDataset(self, lambda: splits)

    def parallelize[T](self, values: Sequence[T]) -> Dataset[T]:
        return self.scan_splits([lambda: values])

    def broadcast[T](self, value: T, outlives_engine: bool = False) -> Broadcast[T]:
        return Broadcast(value)

    def broadcast_to_tasks[T](
        self, value: T, task_count: int, partition_count: int | None = None
    ) -> Dataset[tuple[T, int]]:
        return self.parallelize([(value, task_index) for task_index in range(task_count)])

    def create_store(self) -> SpillStore:
        """Create a store that shares the job's budget, and is closed with the engine."""
        store = SpillStore(self._budget, self._scratch)
        self._cleanup.callback(store.close)
        return store

    def run_tasks[T](
        self, splits: Sequence[InputSplit], task: Callable[[Iterator[Any]], Iterable[T]]
    ) -> list[T]:
        """Run `task` once per worker, on the values that the worker takes from a shared queue."""
        queue = SplitQueue(splits)
        futures = [self._pool.submit(lambda: list(task(iter(queue)))) for _ in range(self.workers)]
        try:
            for future in wait(futures, return_when=FIRST_EXCEPTION).done:
                future.result()
        except BaseException as error:
            queue.close()
            self.stop_flag[0] = True
            # Ctrl-C does not wait for a kernel to finish its current block.
            if not isinstance(error, KeyboardInterrupt):
                wait(futures)
                self.stop_flag[0] = False
            raise
        return [value for future in futures for value in future.result()]


class SplitQueue:
    """Distributes the values of input splits to threads.

    A thread locks a split only while it reads one value. So when fewer splits than threads remain,
    the chunks of a single compressed file are still parsed in parallel.
    """

    def __init__(self, splits: Sequence[InputSplit]) -> None:
        self._idle_splits = deque(_iterate_split(split) for split in splits)
        self._unfinished_count = len(splits)
        self._condition = threading.Condition()

    def __iter__(self) -> Iterator[Any]:
        while split := self._acquire_split():
            try:
                value = next(split)
            except StopIteration:
                with self._condition:
                    self._unfinished_count -= 1
                    self._condition.notify_all()
                continue
            with self._condition:
                self._idle_splits.appendleft(split)
                self._condition.notify()
            yield value

    def _acquire_split(self) -> Iterator[Any] | None:
        with self._condition:
            self._condition.wait_for(lambda: self._idle_splits or self._unfinished_count <= 0)
            return self._idle_splits.popleft() if self._unfinished_count > 0 else None

    def close(self) -> None:
        """End the iteration in every thread."""
        with self._condition:
            self._unfinished_count = 0
            self._condition.notify_all()


def _iterate_split(split: InputSplit) -> Iterator[Any]:
    """Defer opening `split` until a worker requests its first value."""
    yield from split()


class EmbeddedDataset[T](Dataset[T]):
    """Input splits, and the fused maps that each thread applies to their values."""

    def __init__(
        self,
        engine: EmbeddedEngine,
        get_splits: Callable[[], Sequence[InputSplit]],
        task: Callable[[Iterator[Any]], Iterable[T]] = iter,
        store: SpillStore | None = None,
    ) -> None:
        self._engine = engine
        self._get_splits = get_splits
        self._task = task
        self._store = store

    def map_partitions[U](self, function: Callable[[Iterator[T]], Iterable[U]]) -> Dataset[U]:
        return EmbeddedDataset(
            self._engine, self._get_splits, lambda values: function(iter(self._task(values)))
        )

    def shuffle_by_key[V](self: Dataset[tuple[int, V]]) -> Dataset[tuple[int, list[V]]]:
        assert isinstance(self, EmbeddedDataset)
        store = self._engine.create_store()

        def load_bucket(bucket: int, loaders: list[Callable[[], V]]) -> list[tuple[int, list[V]]]:
            return [(bucket, [load_value() for load_value in loaders])]

        def write_shuffle() -> list[InputSplit]:
            pairs = self.map_batches(lambda pair: (pair[0], store.add_value(pair[1]))).collect()
            return [partial(load_bucket, *bucket) for bucket in group_by_bucket(pairs)]

        return EmbeddedDataset(self._engine, cache(write_shuffle), store=store)

    def persist(self) -> Dataset[T]:
        return self.persist_with_summaries()[0]

    def persist_with_summaries(self, on_disk: bool = False) -> tuple[Dataset[Any], Dataset[Any]]:
        store = self._engine.create_store()

        def store_value(value: Any) -> Any:
            return value if isinstance(value, PartitionSummary) else store.add_value(value)

        get_entries = cache(self.map_batches(store_value).collect)

        def load_values() -> Iterator[Any]:
            return (entry() for entry in get_entries() if not isinstance(entry, PartitionSummary))

        def load_summaries() -> list[Any]:
            return [entry.value for entry in get_entries() if isinstance(entry, PartitionSummary)]

        def materialize_split(split: InputSplit) -> list[InputSplit]:
            # Compute the entries on the driver thread: from a task, that would deadlock the pool.
            get_entries()
            return [split]

        return (
            EmbeddedDataset(self._engine, partial(materialize_split, load_values), store=store),
            EmbeddedDataset(self._engine, partial(materialize_split, load_summaries)),
        )

    def unpersist(self) -> None:
        if self._store:
            self._store.close()

    def repartition(self) -> Dataset[T]:
        return self

    def union(self, *others: Dataset[Any]) -> Dataset[Any]:
        datasets = cast(list[EmbeddedDataset[Any]], [self, *others])

        def tag_values(index: int, split: InputSplit) -> Iterator[tuple[int, Any]]:
            return ((index, value) for value in split())

        def get_splits() -> list[InputSplit]:
            return [
                partial(tag_values, index, split)
                for index, dataset in enumerate(datasets)
                for split in dataset._get_splits()
            ]

        def run_tasks(tagged_values: Iterator[tuple[int, Any]]) -> Iterator[Any]:
            for index, pairs in groupby(tagged_values, itemgetter(0)):
                yield from datasets[index]._task(value for _, value in pairs)

        return EmbeddedDataset(self._engine, get_splits, run_tasks)

    def collect(self) -> list[T]:
        return self._engine.run_tasks(self._get_splits(), self._task)

    def reduce_by_key[V, U](
        self: Dataset[tuple[int, V]], merge: Callable[[int, list[V]], U]
    ) -> list[U]:
        assert isinstance(self, EmbeddedDataset)
        buckets = self._engine.parallelize(group_by_bucket(self.collect()))
        return buckets.map_batches(lambda bucket: merge(*bucket)).collect()
