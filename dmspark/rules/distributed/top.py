"""Selection of the `top` best rules of a dataset, for any pattern family."""

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from dmspark.columns.arrays import to_arrow
from dmspark.engine import Dataset
from dmspark.rules.measures import MeasureValues
from dmspark.rules.ranking import RuleRankingOptions


def select_top_rules(
    rules: Dataset[pa.RecordBatch], options: RuleRankingOptions
) -> Dataset[pa.RecordBatch]:
    """Return the `options.top` best rules and their ties. Only the cutoff reaches the driver."""
    if not (top := options.top):
        return rules
    rules, _ = rules.persist_with_summaries(on_disk=True)

    def select_partition_keys(batches: Iterator[pa.RecordBatch]) -> list[tuple[int, MeasureValues]]:
        return [(0, _select_best_keys(top, map(partial(_get_sort_keys, options), batches)))]

    def find_cutoff(bucket: tuple[int, list[MeasureValues]]) -> float:
        return float(_select_best_keys(top, bucket[1]).max(initial=-np.inf))

    keys = rules.map_partitions(select_partition_keys).shuffle_by_key()
    cutoff = max(keys.map_batches(find_cutoff).collect(), default=np.nan)
    if np.isnan(cutoff):
        return rules
    return rules.map_batches(
        lambda batch: batch.filter(to_arrow(_get_sort_keys(options, batch) <= cutoff))
    )


def _get_sort_keys(options: RuleRankingOptions, batch: pa.RecordBatch) -> MeasureValues:
    """Return the keys, with NaN for a null measure, which NumPy sorts last."""
    values = batch[options.sort_by].to_numpy(zero_copy_only=False)
    return options.to_sort_keys(values.astype(np.float64))


def _select_best_keys(top: int, key_arrays: Iterable[MeasureValues]) -> MeasureValues:
    """Return the `top` smallest keys, buffering at most about twice as many."""
    buffered, buffered_count = [np.empty(0)], 0
    for keys in key_arrays:
        buffered.append(keys)
        buffered_count += len(keys)
        if buffered_count > 2 * top:
            buffered = [np.partition(np.concatenate(buffered), top - 1)[:top]]
            buffered_count = top
    return np.sort(np.concatenate(buffered))[:top]
