"""Evaluation of a dataset of queries on all values of another dataset, neither of which is small.

The queries form groups, and the values form shards. A task receives one group and one shard.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from dmspark.engine.joins import get_bucket_bytes, join_by_bucket
from dmspark.engine.protocol import Dataset, Engine
from dmspark_kernels.arrays import Counts

#: The values are copied for a further group only for this size of queries.
MIN_GROUP_BYTES = 64 << 10


class Query[Context, Argument](NamedTuple):
    """A unique `key`, an `argument` for every shard, and a `context` that only the answer needs."""

    key: int
    context: Context
    argument: Argument


class CrossJoin[Value]:
    """Joins queries with `values`, which are `(hash, value)` pairs of `size_bytes` in total."""

    def __init__(self, engine: Engine, values: Dataset[tuple[int, Value]], size_bytes: int) -> None:
        self._engine, self._values = engine, values
        self.shard_count = max(1, -(-size_bytes // get_bucket_bytes(engine)))

    def attach_values[T](
        self, pairs: Dataset[tuple[int, T]], size_bytes: int
    ) -> Dataset[tuple[list[Value], T]]:
        """Pair the second element of each `(key, element)` with all values, given one shard."""
        assert self.shard_count == 1
        group_count = self._choose_group_count(size_bytes)
        grouped = pairs.map_batches(lambda pair: (pair[0] % group_count, pair[1]))
        return join_by_bucket(self._copy_values(group_count), grouped).map_partitions(
            lambda buckets: ((values, x) for _, values, elements in buckets for x in elements)
        )

    def sum_over_shards[Context, Argument](
        self,
        queries: Dataset[Query[Context, Argument]],
        size_bytes: int,
        evaluate: Callable[[list[Value], Argument], Counts],
    ) -> Dataset[tuple[Context, Counts]]:
        """Return each query's context, with the sum of `evaluate(shard, argument)`."""
        if self.shard_count == 1:
            pairs = queries.map_batches(lambda query: (query.key, query))
            return self.attach_values(pairs, size_bytes).map_batches(
                lambda joined: (joined[1].context, evaluate(joined[0], joined[1].argument))
            )
        group_count = self._choose_group_count(size_bytes)
        copies = queries.map_partitions(partial(_copy_queries, group_count, self.shard_count))
        joined = join_by_bucket(self._copy_values(group_count), copies)
        answers = joined.map_partitions(partial(_evaluate_queries, evaluate))
        return answers.shuffle_by_key().map_batches(_sum_answers)

    def _choose_group_count(self, size_bytes: int) -> int:
        balanced_count = -(-self._engine.min_shuffle_buckets // self.shard_count)
        balanced_count = min(balanced_count, 1 + size_bytes // MIN_GROUP_BYTES)
        return max(balanced_count, -(-size_bytes // get_bucket_bytes(self._engine)))

    def _copy_values(self, group_count: int) -> Dataset[tuple[int, Value]]:
        shard_count = self.shard_count
        return self._values.map_partitions(
            lambda pairs: (
                (group * shard_count + value_hash % shard_count, value)
                for value_hash, value in pairs
                for group in range(group_count)
            )
        )


def _copy_queries(
    group_count: int, shard_count: int, queries: Iterator[Query[Any, Any]]
) -> Iterator[tuple[int, Query[Any, Any]]]:
    """Send each query to every shard of its group, and its context only to the first."""
    for query in queries:
        first_bucket = query.key % group_count * shard_count
        yield first_bucket, query
        for bucket in range(first_bucket + 1, first_bucket + shard_count):
            yield bucket, query._replace(context=None)


def _evaluate_queries(
    evaluate: Callable[[list[Any], Any], Counts],
    buckets: Iterator[tuple[int, list[Any], list[Query[Any, Any]]]],
) -> Iterator[tuple[int, tuple[Any, Counts]]]:
    for _, values, queries in buckets:
        for key, context, argument in queries:
            if values or context is not None:
                yield key, (context, evaluate(values, argument))


def _sum_answers(bucket: tuple[int, list[tuple[Any, Counts]]]) -> tuple[Any, Counts]:
    (context,) = (context for context, _ in bucket[1] if context is not None)
    return context, sum((counts for _, counts in bucket[1][1:]), bucket[1][0][1])
