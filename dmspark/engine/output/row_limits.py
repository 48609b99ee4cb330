"""A limit on the number of rows that the workers write."""

from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa

from dmspark.engine.output.tables import LazyTable
from dmspark.engine.output.writer import OutputWriter
from dmspark.engine.protocol import Dataset, PartitionSummary


def write_limited_rows(
    writer: OutputWriter,
    values: Dataset[Any],
    schema: pa.Schema,
    max_rows: int | None,
    create_error: Callable[[int], Exception],
) -> tuple[LazyTable, list[Any]]:
    """Write `values`, and raise `create_error(max_rows)` if a task or the total has more rows."""

    def check_row_count(row_count: int) -> None:
        if max_rows and row_count > max_rows:
            raise create_error(max_rows)

    def limit_partition(partition: Iterator[Any]) -> Iterator[Any]:
        row_count = 0
        for value in partition:
            row_count += 0 if isinstance(value, PartitionSummary) else len(value)
            check_row_count(row_count)
            yield value

    table, summaries = writer.write_batches([values.map_partitions(limit_partition)], schema)
    check_row_count(len(table))
    return table, summaries
