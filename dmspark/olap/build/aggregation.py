"""Aggregate the rows of a table into a base cuboid, on either engine."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dmspark.columns.hashing import partition_by_hash
from dmspark.engine import Dataset, Engine, ExecutionOptions
from dmspark.engine.resources import get_memory_limit
from dmspark.errors import LimitError
from dmspark.olap.build.file_digests import LineSpan
from dmspark.olap.measures.cuboid import Cuboid, merge_cuboids
from dmspark.options import parse_byte_size
from dmspark.sources.rows import RowBatch, build_record_batch, sum_counts
from dmspark.sources.tables import Table

#: A partition buffers at least this many cells between merges, if memory allows.
MIN_BUFFERED_CELLS = 1 << 20


class MemoryBudgetError(LimitError):
    """A cube does not fit the driver."""


class PartialCuboid(NamedTuple):
    """The cuboid of some of the rows."""

    cuboid: Cuboid
    #: Counts to add up across partitions, such as dropped rows by reason.
    counters: Mapping[str, int] = {}
    #: The input files that contributed rows.
    file_indices: frozenset[int] = frozenset()
    #: The hashes of the text that was read.
    line_spans: Mapping[tuple[int, int], LineSpan] = {}


def get_memory_budget(execution: ExecutionOptions, worker_count: int) -> int:
    """Return the bytes that a cube may use on the driver."""
    if execution.memory is None:
        return get_memory_limit() // 2
    return worker_count * parse_byte_size("memory", execution.memory)


def make_budget_error(budget_bytes: int, remedy: str) -> MemoryBudgetError:
    """Create the error for a cube that exceeds its memory budget."""
    return MemoryBudgetError(
        f"the cube exceeds its memory budget of {budget_bytes / 2**20:,.0f} MB; {remedy}, "
        "or increase memory"
    )


def aggregate_partials(
    engine: Engine,
    partials: Dataset[PartialCuboid],
    create_empty: Callable[[], PartialCuboid],
    budget_bytes: int,
) -> PartialCuboid:
    """Merge the single-row cells of all batches into one cuboid on the driver."""
    merged = (
        partials.map_partitions(partial(reduce_partition, engine.memory, budget_bytes))
        .map_partitions(partial(_split_into_buckets, engine.reduce_bucket_count))
        .reduce_by_key(lambda _, bucket_partials: _merge_partials(bucket_partials))
    )
    return merged[0] if len(merged) == 1 else _merge_partials(merged or [create_empty()])


def create_empty_batch(table: Table, columns: Sequence[str]) -> RowBatch:
    """Create a batch of no rows, with the types of `columns`."""
    arrays = {name: pa.nulls(0, table.get_type(name)) for name in columns}
    return RowBatch(build_record_batch(arrays, 0), np.empty(0, np.int64), table.origin)


def _merge_partials(partials: Sequence[PartialCuboid]) -> PartialCuboid:
    cuboids, counters, file_indices, line_spans = zip(*partials, strict=True)
    return PartialCuboid(
        merge_cuboids(cuboids),
        sum_counts(counters),
        frozenset().union(*file_indices),
        {key: span for spans in line_spans for key, span in spans.items()},
    )


def reduce_partition(
    task_bytes: int, budget_bytes: int, partials: Iterator[PartialCuboid]
) -> Iterator[PartialCuboid]:
    """Merge periodically, and emit a merged cuboid once it is too large to stay buffered."""
    buffered: list[PartialCuboid] = []
    buffered_cells = buffered_bytes = emitted_bytes = 0
    merge_threshold = MIN_BUFFERED_CELLS
    for part in partials:
        buffered.append(part)
        buffered_cells += part.cuboid.cell_count
        buffered_bytes += part.cuboid.nbytes
        if buffered_cells < merge_threshold and buffered_bytes < task_bytes // 4:
            continue
        buffered = [_merge_partials(buffered)]
        buffered_cells, buffered_bytes = buffered[0].cuboid.cell_count, buffered[0].cuboid.nbytes
        merge_threshold = max(MIN_BUFFERED_CELLS, 8 * buffered_cells)
        if emitted_bytes + buffered_bytes > budget_bytes:
            remedy = "use fewer or coarser dimensions, or fewer holistic measures such as median"
            raise make_budget_error(budget_bytes, remedy)
        if buffered_bytes > task_bytes // 8:
            yield buffered.pop()
            emitted_bytes += buffered_bytes
            buffered_cells = buffered_bytes = 0
    if buffered:
        yield _merge_partials(buffered)


def _split_into_buckets(
    bucket_count: int, partials: Iterator[PartialCuboid]
) -> Iterator[tuple[int, PartialCuboid]]:
    """Partition cells by key hash. Only bucket 0, which is always emitted, gets the counters."""
    for part in partials:
        if bucket_count == 1:
            yield 0, part
            continue
        for bucket, indices in partition_by_hash(part.cuboid.hash_keys(), bucket_count):
            cuboid = part.cuboid.take_cells(indices)
            yield bucket, PartialCuboid(cuboid) if bucket else part._replace(cuboid=cuboid)
