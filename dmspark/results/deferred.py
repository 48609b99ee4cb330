"""Results whose rows are a Spark DataFrame that has not been computed."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple, Self

import pyarrow as pa

from dmspark.engine import Dataset, PartitionSummary
from dmspark.results.result import Result
from dmspark.results.schema import StoredRecord
from dmspark.results.stats import Stats
lazy from dmspark.engine.output.spark_table import LazySparkTable
lazy from dmspark.results.storage import StoredResult


class DeferredJob[Settings](NamedTuple):
    """The ways to run a job whose engine persists nothing.

    Attributes:
        values: The record batches, and the `PartitionSummary` values.
        schema: The schema of the batches.
        describe: Returns the statistics and the settings, given the content of the summaries.
        collect: Computes the whole result in the driver's memory.
    """

    values: Dataset[pa.RecordBatch | PartitionSummary]
    schema: pa.Schema
    describe: Callable[[list[Any]], tuple[Stats, Settings]]
    collect: Callable[[], Result[Any]]


class DeferrableResult[Settings: StoredRecord = Any](Result[Settings]):
    """A result that can postpone its job: `to_spark` runs nothing, and `len` collects no rows."""

    _job: DeferredJob[Settings] | None = None

    @classmethod
    def from_job(cls, job: DeferredJob[Settings]) -> Self:
        """Create a result without running `job`."""
        result = cls.__new__(cls)
        batches = job.values.map_partitions(
            lambda values: (value for value in values if not isinstance(value, PartitionSummary))
        )
        result._set_table(LazySparkTable.from_dataset(batches, job.schema))
        result._job = job
        return result

    def __len__(self) -> int:
        return super().__len__() if self._job is None else self._description[0]

    def to_stored(self) -> StoredResult:
        if self._job is None:
            return super().to_stored()
        # Collecting first restores the row order, and yields the statistics in the same job.
        table = self.to_arrow()
        return super().to_stored()._replace(table=table)

    @cached_property
    def stats(self) -> Stats:  # type: ignore[override]
        return self._description[1]

    @cached_property
    def settings(self) -> Settings:  # type: ignore[override]
        return self._description[2]

    @cached_property
    def _table(self) -> pa.Table:
        if self._job is None:
            return super()._table
        collected = self._job.collect()
        vars(self).setdefault("_description", (len(collected), collected.stats, collected.settings))
        return collected.to_arrow()

    @cached_property
    def _description(self) -> tuple[int, Stats, Settings]:
        """The row count, statistics and settings, from a job that discards the rows."""
        assert self._job is not None

        def summarize_partition(values: Any) -> list[tuple[int, list[Any]]]:
            row_count, summaries = 0, []
            for value in values:
                if isinstance(value, PartitionSummary):
                    summaries.append(value.value)
                else:
                    row_count += len(value)
            return [(row_count, summaries)]

        partitions = self._job.values.map_partitions(summarize_partition).collect()
        summaries = [summary for _, summaries in partitions for summary in summaries]
        return sum(row_count for row_count, _ in partitions), *self._job.describe(summaries)
