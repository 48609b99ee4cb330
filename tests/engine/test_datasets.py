"""The Dataset protocol, on both engines."""

import os
import subprocess
import sys

import numpy as np
import pytest

import dmspark as dm
from dmspark.engine import ExecutionOptions, PartitionSummary
from dmspark.engine.protocol import MAX_FAN_IN


def test_persisted_values_beyond_the_budget_are_writable_aligned_arrays(engine):
    arrays = [np.full(100_001, number, np.int32) for number in range(5)]
    persisted = engine.parallelize(arrays).repartition().persist()
    properties = persisted.map_batches(
        lambda array: (int(array.sum()), array.flags.writeable, array.flags.aligned)
    )
    expected = [(100_001 * number, True, True) for number in range(5)]
    for _ in range(2):
        assert sorted(properties.collect()) == expected


def test_shuffle_and_reduce_group_values_by_bucket(engine):
    pairs = engine.parallelize([(number % 3, number) for number in range(10)])
    expected = [(0, [0, 3, 6, 9]), (1, [1, 4, 7]), (2, [2, 5, 8])]
    shuffled = pairs.shuffle_by_key().collect()
    assert sorted((bucket, sorted(values)) for bucket, values in shuffled) == expected
    assert sorted(pairs.reduce_by_key(lambda bucket, values: (bucket, sorted(values)))) == expected


def test_summaries_are_persisted_separately_and_reduced(engine):
    def append_summary(numbers):
        numbers = list(numbers)
        return [*numbers, PartitionSummary(sum(numbers))]

    dataset = engine.parallelize(range(10)).map_partitions(append_summary)
    values, summaries = dataset.persist_with_summaries()
    assert summaries.reduce_values(sum) == 45
    assert sorted(values.collect()) == list(range(10))
    assert values.map_partitions(lambda _: []).reduce_values(sum) is None


def test_a_value_beyond_the_closure_limit_reaches_every_task(engine):
    engine.max_closure_bytes = 1 << 16
    tasks = engine.broadcast_to_tasks(np.arange(50_000), 5)
    checks = tasks.map_batches(lambda task: (task[1], np.array_equal(task[0], np.arange(50_000))))
    assert sorted(checks.collect()) == [(task_index, True) for task_index in range(5)]


@pytest.mark.parametrize("element_count", [10, 500_000])
def test_a_process_deserializes_a_broadcast_once(engine, element_count):
    handle = engine.broadcast({"array": np.arange(element_count), "visits": []})

    def visit_value(_):
        value = handle.get_value()
        value["visits"].append(1)
        return os.getpid(), value["array"].flags.writeable, value["array"][-1], len(value["visits"])

    tasks = engine.broadcast_to_tasks(None, 6, partition_count=6)
    process_ids, is_writable, last_values, visit_counts = zip(
        *tasks.map_batches(visit_value).collect(), strict=True
    )
    assert all(is_writable)
    assert set(last_values) == {element_count - 1}
    assert max(visit_counts) == max(map(process_ids.count, process_ids))


def test_spark_jobs_are_described_and_the_callers_description_is_restored(spark_engine):
    def get_description(_):
        from pyspark import TaskContext

        return TaskContext.get().getLocalProperty("spark.job.description")

    context = spark_engine.session.sparkContext
    context.setJobDescription("nightly")
    try:
        with spark_engine.describe_jobs("round 2"):
            descriptions = spark_engine.parallelize([0]).map_batches(get_description).collect()
        assert descriptions == ["nightly | dmspark: round 2"]
        assert context.getLocalProperty("spark.job.description") == "nightly"
    finally:
        context.setJobDescription(None)


def test_an_input_error_in_a_task_reaches_the_driver_unchanged(engine):
    def raise_input_error(value):
        raise dm.InputError("line 7 is invalid")

    persisted = engine.parallelize([1, 2]).map_batches(raise_input_error).persist()
    with pytest.raises(dm.InputError, match=r"^line 7 is invalid$"):
        persisted.map_batches(lambda value: (0, value)).shuffle_by_key().collect()


def test_shares_driver_memory_tells_whether_values_are_passed_by_reference(engine):
    value = [1]
    assert (engine.parallelize([value]).collect()[0] is value) == engine.shares_driver_memory


@pytest.mark.parametrize(
    ("workers", "expected"), [(MAX_FAN_IN, 1), (MAX_FAN_IN + 1, MAX_FAN_IN + 1)]
)
def test_partial_results_are_partitioned_only_beyond_the_fan_in(workers, expected):
    with ExecutionOptions(workers=workers).create_engine() as engine:
        assert engine.reduce_bucket_count == expected


SPILL_UNDER_FILE_SIZE_LIMIT = """
import resource, sys
import numpy as np
import dmspark as dm
from dmspark.engine import ExecutionOptions

try:
    with ExecutionOptions(workers=2, memory="1MB", scratch=sys.argv[1]).create_engine() as engine:
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
        engine.parallelize([np.zeros(int(sys.argv[2]))] * 5000).persist().collect()
except dm.EngineError as error:
    print(error)
"""


@pytest.mark.parametrize("array_length", [100, 100_000], ids=["buffered", "unbuffered"])
def test_a_failed_spill_raises_an_error_that_names_the_directory(tmp_path, array_length):
    command = [sys.executable, "-c", SPILL_UNDER_FILE_SIZE_LIMIT, tmp_path, str(array_length)]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.stdout.startswith(f"cannot spill to {tmp_path}: File too large; set scratch")
    assert (process.stderr, list(tmp_path.iterdir())) == ("", [])


def test_union_applies_the_maps_of_each_operand(engine):
    doubled = engine.parallelize(range(5)).map_batches(lambda value: 2 * value)
    persisted = engine.parallelize([100, 101]).persist()
    negated = engine.parallelize([7]).map_batches(lambda value: -value)
    assert sorted(doubled.union(persisted, negated).collect()) == [-7, 0, 2, 4, 6, 8, 100, 101]
