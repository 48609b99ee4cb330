"""Detection of duplicate rows, whose copies can be in both the training set and the test set."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from dmspark.columns.hashing import partition_by_hash
from dmspark.learn.data.folds import hash_row_contents
from dmspark.learn.data.training_data import TrainingData
from dmspark.sources.rows import RowBatch
from dmspark_kernels.arrays import Hashes

ROWS_PER_BUCKET = 1 << 21


def note_duplicate_rows(training_data: TrainingData) -> None:
    """Add a note if any row equals an earlier one in all features and in the target."""
    names = [*training_data.feature_names, *filter(None, [training_data.target])]
    bucket_count = training_data.statistics.physical_row_count // ROWS_PER_BUCKET + 1
    keyed_hashes = training_data.rows.map_partitions(partial(_hash_batches, names, bucket_count))
    row_count = training_data.row_count
    distinct_counts = keyed_hashes.shuffle_by_key().map_batches(_count_distinct).collect()
    if duplicate_count := row_count - sum(distinct_counts):
        training_data.stats.add_note(
            f"{duplicate_count:,} of {row_count:,} rows duplicate another row in every column "
            "used, and copies can span training and test folds; if they are repeated records and "
            "not separate observations, the measures are too optimistic"
        )


def _hash_batches(
    names: list[str], bucket_count: int, batches: Iterator[RowBatch]
) -> Iterator[tuple[int, Hashes]]:
    for rows in batches:
        hashes = hash_row_contents(rows.batch.select(names))
        for bucket_index, row_indices in partition_by_hash(hashes, bucket_count):
            yield bucket_index, hashes[row_indices]


def _count_distinct(bucket: tuple[int, list[Hashes]]) -> int:
    hashes = np.sort(np.concatenate(bucket[1]))
    return len(hashes) - int(np.count_nonzero(hashes[1:] == hashes[:-1]))
