"""The rows in which values pass between Spark stages: a bucket, and a serialized payload."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa

from dmspark.columns.arrays import to_arrow, view_buffer
from dmspark.engine.protocol import PartitionSummary
from dmspark.engine.serialization import deserialize_value, serialize_value
from dmspark.errors import DmsparkError

type BatchIterator = Iterator[pa.RecordBatch]
#: Computes the values of a partition from its Arrow batches.
type PartitionTask[T] = Callable[[BatchIterator], Iterable[T]]

PAYLOAD_DDL = "bucket long, payload binary"
PAYLOAD_SCHEMA = pa.schema([("bucket", pa.int64()), ("payload", pa.binary())])
#: The buckets of a dataset that is not shuffled by key.
VALUE_BUCKET, SUMMARY_BUCKET = 0, 1
#: A DmsparkError is passed on as data, which avoids task retries and a Java stack trace.
ERROR_BUCKET = -1


def create_payload_batch(bucket: int, payload: bytes) -> pa.RecordBatch:
    """Create a batch of one row, without copying `payload`."""
    buffers = [None, pa.py_buffer(np.array([0, len(payload)], np.int32)), pa.py_buffer(payload)]
    columns = [to_arrow(np.array([bucket])), pa.Array.from_buffers(pa.binary(), 1, buffers)]
    return pa.RecordBatch.from_arrays(columns, schema=PAYLOAD_SCHEMA)


def write_pairs(task: PartitionTask[tuple[int, Any]], batches: BatchIterator) -> BatchIterator:
    """Run `task`, and serialize its `(bucket, value)` pairs."""
    try:
        for bucket, value in task(batches):
            yield create_payload_batch(bucket, serialize_value(value))
    except DmsparkError as error:
        yield create_payload_batch(ERROR_BUCKET, serialize_value(error))


def assign_value_bucket(values: Iterable[Any]) -> Iterator[tuple[int, Any]]:
    """Pair every value with `VALUE_BUCKET`."""
    return ((VALUE_BUCKET, value) for value in values)


def separate_summaries(values: Iterable[Any]) -> Iterator[tuple[int, Any]]:
    """Pair the content of each `PartitionSummary` with `SUMMARY_BUCKET`."""
    for value in values:
        is_summary = isinstance(value, PartitionSummary)
        yield (SUMMARY_BUCKET, value.value) if is_summary else (VALUE_BUCKET, value)


def read_values(batches: BatchIterator) -> Iterator[Any]:
    """Deserialize the values, and raise an error that an earlier stage passed on."""
    return (value for _, value in _read_pairs(batches))


def read_buckets(batches: BatchIterator) -> Iterator[tuple[int, list[Any]]]:
    """Deserialize rows that are sorted by bucket into `(bucket, values)`."""
    for bucket, pairs in itertools.groupby(_read_pairs(batches), itemgetter(0)):
        yield bucket, [value for _, value in pairs]


def _read_pairs(batches: BatchIterator) -> Iterator[tuple[int, Any]]:
    for batch in batches:
        for bucket, payload in zip(batch["bucket"].to_pylist(), batch["payload"], strict=True):
            value = deserialize_value(view_buffer(payload.as_buffer(), np.uint8))
            if bucket == ERROR_BUCKET:
                raise value
            yield bucket, value
