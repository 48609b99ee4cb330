"""Multiple-testing correction of any number of rules, by a range partition of their p-values.

An adjusted p-value depends on the rank of the p-value, and on a running maximum or minimum. Each
interval of p-values computes both from its own tests and a `PValueContext` of four numbers.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from dmspark.columns.arrays import to_arrow
from dmspark.engine import Dataset, Engine, PartitionSummary
from dmspark.engine.joins import (
    choose_bucket_count,
    get_bucket_bytes,
    group_indices,
    hash_arrays,
    join_by_bucket,
)
from dmspark.rules.correction import (
    PValueContext,
    PValueCorrection,
    PValueCounts,
    merge_p_value_counts,
)
from dmspark.rules.distributed.chunks import UnadjustedRules
from dmspark.rules.generate import create_rule_limit_error
from dmspark.rules.measures import MeasureValues
from dmspark.rules.options import AssociationRuleOptions
from dmspark_kernels.arrays import Offsets, lengths_to_offsets

#: The number of quantiles that summarize the p-values of a batch, and of a partition.
QUANTILE_COUNT = 256
#: The memory for one p-value while an interval is merged.
P_VALUE_BYTES = 32

type Interval = tuple[int, PValueCounts]


def adjust_rules(
    engine: Engine,
    tests: Dataset[PValueCounts],
    rules: Dataset[UnadjustedRules],
    rule_bytes: int,
    options: AssociationRuleOptions,
) -> Dataset[pa.RecordBatch]:
    """Return the `rules`, of about `rule_bytes` each, that meet the conditions after correction."""
    tests, samples = tests.map_partitions(_attach_quantiles).persist_with_summaries(on_disk=True)
    boundaries = _choose_boundaries(engine, samples.collect())
    shuffled = tests.map_partitions(partial(_partition_tests, boundaries)).shuffle_by_key()
    intervals, summaries = shuffled.map_partitions(_merge_intervals).persist_with_summaries(
        on_disk=True
    )
    test_counts = np.zeros(len(boundaries) + 1, np.int64)
    for interval_index, test_count in summaries.collect():
        test_counts[interval_index] = test_count
    if options.max_rules and test_counts.sum() > options.max_rules:
        raise create_rule_limit_error(options.max_rules, is_testing=True)
    contexts = _compute_contexts(options.correction, intervals, lengths_to_offsets(test_counts))

    # Any number of rules may share one p-value, so a large interval gets several buckets.
    bucket_offsets = lengths_to_offsets(1 + test_counts * rule_bytes // get_bucket_bytes(engine))

    def copy_corrections(values: Iterator[Interval]) -> Iterator[tuple[int, PValueCorrection]]:
        for index, interval_tests in values:
            correction = PValueCorrection(options.correction, interval_tests, contexts[index])
            for bucket in range(bucket_offsets[index], bucket_offsets[index + 1]):
                yield bucket, correction

    joined = join_by_bucket(
        intervals.map_partitions(copy_corrections),
        rules.map_partitions(partial(_partition_rules, boundaries, bucket_offsets)),
    )
    return joined.map_partitions(partial(_build_batches, options))


def _attach_quantiles(tests: Iterator[PValueCounts]) -> Iterator[PValueCounts | PartitionSummary]:
    samples = []
    for batch in tests:
        if len(batch.p_values):
            samples.append(_compute_quantiles([(batch.p_values, len(batch.p_values))]))
            yield batch
    if samples:
        yield PartitionSummary(_compute_quantiles(samples))


def _compute_quantiles(
    samples: list[tuple[MeasureValues, int]], quantile_count: int = QUANTILE_COUNT
) -> tuple[MeasureValues, int]:
    """Merge samples, each paired with the number of values that it represents, into one."""
    values = np.concatenate([sample for sample, _ in samples])
    weights = np.concatenate([np.full(len(sample), size / len(sample)) for sample, size in samples])
    levels = (np.arange(quantile_count) + 0.5) / quantile_count
    quantiles = np.quantile(values, levels, method="inverted_cdf", weights=weights)
    return quantiles, sum(size for _, size in samples)


def _choose_boundaries(engine: Engine, samples: list[tuple[MeasureValues, int]]) -> MeasureValues:
    if not samples:
        return np.empty(0)
    total_bytes = P_VALUE_BYTES * sum(size for _, size in samples)
    return np.unique(_compute_quantiles(samples, choose_bucket_count(engine, total_bytes))[0])


def _partition_tests(
    boundaries: MeasureValues, tests: Iterator[PValueCounts]
) -> Iterator[Interval]:
    for p_values, test_counts in tests:
        for index, indices in group_indices(np.searchsorted(boundaries, p_values)):
            yield index, PValueCounts(p_values[indices], test_counts[indices])


def _merge_intervals(
    buckets: Iterator[tuple[int, list[PValueCounts]]],
) -> Iterator[Interval | PartitionSummary]:
    for index, parts in buckets:
        tests = merge_p_value_counts(parts)
        yield index, tests
        yield PartitionSummary((index, int(tests.test_counts.sum())))


def _compute_contexts(
    method: str, intervals: Dataset[Interval], test_offsets: Offsets
) -> list[PValueContext]:
    """Return the context of each interval, given the number of tests before each."""
    smaller_counts, larger_counts = test_offsets[:-1], test_offsets[-1] - test_offsets[1:]

    def find_extremes(interval: Interval) -> tuple[int, float, float]:
        index, tests = interval
        context = PValueContext(smaller_counts[index], larger_counts[index])
        adjusted = PValueCorrection(method, tests, context).adjusted_p_values
        return index, adjusted[0], adjusted[-1]

    minima, maxima = np.ones(len(smaller_counts)), np.zeros(len(smaller_counts))
    for index, minimum, maximum in intervals.map_batches(find_extremes).collect():
        minima[index], maxima[index] = minimum, maximum
    lower_bounds = np.maximum.accumulate(np.append(0, maxima[:-1]))
    upper_bounds = np.minimum.accumulate(np.append(minima[1:], 1)[::-1])[::-1]
    fields = zip(smaller_counts, larger_counts, lower_bounds, upper_bounds, strict=True)
    return list(map(PValueContext._make, fields))


def _partition_rules(
    boundaries: MeasureValues, bucket_offsets: Offsets, rules: Iterator[UnadjustedRules]
) -> Iterator[tuple[int, UnadjustedRules]]:
    for sides, tables in rules:
        salt = hash_arrays(tables.joint_counts, tables.antecedent_counts)
        for index, indices in group_indices(np.searchsorted(boundaries, tables["fisher_p"])):
            start, stop = bucket_offsets[index : index + 2].tolist()
            part = UnadjustedRules(sides.take(to_arrow(indices)), tables.take(indices))
            yield start + salt % (stop - start), part


def _build_batches(
    options: AssociationRuleOptions,
    buckets: Iterator[tuple[int, list[Any], list[UnadjustedRules]]],
) -> Iterator[pa.RecordBatch]:
    for _, (correction,), parts in buckets:
        for sides, unadjusted_tables in parts:
            tables = replace(unadjusted_tables, adjust_p_values=correction)
            indices = np.flatnonzero(options.evaluate_conditions(tables))
            selected = sides.take(to_arrow(indices))
            columns = dict(zip(selected.column_names, selected.columns, strict=True))
            measures = options.build_measure_columns(tables.take(indices))
            yield pa.RecordBatch.from_pydict(columns | measures)
