"""The output of each tree reader, and its conversion to `Records`."""

from typing import NamedTuple

from dmspark.columns.labels import normalize_labels
from dmspark.sources.options import ReadOptions
from dmspark.sources.records import Records
from dmspark.sources.rows import RowOrigin
from dmspark_kernels.arrays import Indices


class TreeBatch(NamedTuple):
    """Trees with unnormalized labels, and the position of each tree in the input.

    With `retains_blank_labels`, a blank label was written on purpose, as `""` in bracket text.
    """

    records: Records
    positions: Indices
    retains_blank_labels: bool = False


def convert_to_records(options: ReadOptions, origin: RowOrigin | None, batch: TreeBatch) -> Records:
    """Normalize the labels; with an `origin`, use positions as the keys of trees that have none."""
    records = batch.records
    keys = None if origin is None else records.keys
    if origin is not None and keys is None:
        keys = origin.build_record_keys(batch.positions)
    labels = normalize_labels(
        records.labels, options.missing, options.ignore_case, batch.retains_blank_labels
    )
    return records._replace(labels=labels, keys=keys)
