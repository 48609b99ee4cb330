"""Recomputation, interruption, checkpoints and skew."""

import logging
import os
import signal
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.sql import functions

import dmspark as dm
from dmspark.mining.core import database
from dmspark.performance.generators.baskets import generate_baskets
from dmspark.sources.grouping import deduplicate_hot_keys
from dmspark.sources.rows import RowBatch, RowOrigin
from dmspark.sources.text import files
from tests.naive import itemsets as naive
from tests.result_views import get_itemset_counts

#: Unlike Spark's rand(), this differs in each evaluation of a partition.
UNSEEDED_RANDOM = "double(java_method('java.lang.Math', 'random'))"


@pytest.fixture(scope="module")
def baskets():
    return generate_baskets("T8I4D20KN100L50").to_arrow()


@contextmanager
def call_on_progress(message_prefix, action):
    """Call `action` whenever a progress message starts with `message_prefix`."""

    class StepHandler(logging.Handler):
        def emit(self, record):
            if record.getMessage().startswith(message_prefix):
                action()

    logger, handler = logging.getLogger("dmspark"), StepHandler()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(logging.NOTSET)


def raise_interrupt():
    raise KeyboardInterrupt


def count_cached_rdds(spark):
    return len(spark.sparkContext._jsc.getPersistentRDDs())


def create_nondeterministic_frame(spark):
    """Create baskets {1, 2, 3}, of which each evaluation selects a different half."""
    rows = spark.range(200_000, numPartitions=2).where(f"{UNSEEDED_RANDOM} < 0.5")
    return rows.selectExpr("array(1, 2, 3) AS items")


@pytest.mark.parametrize("step", ["encoding", "round 2"])
def test_a_nondeterministic_input_stops_the_job(spark, step):
    frame = create_nondeterministic_frame(spark)
    with (
        call_on_progress(step, spark.catalog.clearCache),
        pytest.raises(dm.InputError, match="scratch"),
    ):
        dm.mine_itemsets(frame, min_count=1, plan="count")


def test_scratch_materializes_a_nondeterministic_input(spark, tmp_path):
    frame = create_nondeterministic_frame(spark)
    with call_on_progress(("encoding", "round"), spark.catalog.clearCache):
        result = dm.mine_itemsets(frame, min_count=1, plan="count", scratch=tmp_path)
    expected = dict.fromkeys(naive.list_subsets([1, 2, 3]), result.stats.rows)
    assert get_itemset_counts(result) == expected
    assert not list(tmp_path.iterdir())


def test_partitions_recomputed_in_another_order_change_no_count(spark, baskets):
    shuffled = spark.createDataFrame(baskets).repartition(2)
    shuffled = shuffled.sortWithinPartitions(functions.expr(UNSEEDED_RANDOM))
    options = {"min_count": 400, "max_length": 4}
    with call_on_progress("round", spark.catalog.clearCache):
        result = dm.mine_itemsets(shuffled, plan="count", schedule="dic", slices=2, **options)
    assert get_itemset_counts(result) == get_itemset_counts(dm.mine_itemsets(baskets, **options))


def test_an_interrupted_job_leaves_no_cached_blocks(spark, baskets):
    initial_count = count_cached_rdds(spark)
    with call_on_progress("round 1", raise_interrupt), pytest.raises(KeyboardInterrupt):
        dm.mine_itemsets(baskets, min_count=400, plan="count", spark=spark)
    assert count_cached_rdds(spark) == initial_count


def test_many_tiny_and_empty_partitions_give_the_same_table(spark, baskets):
    sample = baskets.slice(0, 1500)
    frame = spark.createDataFrame(sample).coalesce(1).repartition(2000)
    result = dm.mine_itemsets(frame, min_count=40, plan="count")
    assert get_itemset_counts(result) == get_itemset_counts(dm.mine_itemsets(sample, min_count=40))
    assert max(stats.bytes_returned / stats.candidates for stats in result.stats.per_round) <= 2 * 8


@pytest.mark.parametrize("schedule", ["lookahead", "dic", "levels"])
def test_a_checkpoint_resumes_from_the_last_round(baskets, tmp_path, schedule):
    options = {"min_count": 400, "plan": "count", "schedule": schedule}
    uninterrupted = dm.mine_itemsets(baskets, **options)
    last_round = uninterrupted.stats.rounds
    with call_on_progress(f"round {last_round}", raise_interrupt), pytest.raises(KeyboardInterrupt):
        dm.mine_itemsets(baskets, checkpoint=tmp_path / "saved", **options)
    resumed = dm.mine_itemsets(baskets, checkpoint=tmp_path / "saved", **options)
    assert get_itemset_counts(resumed) == get_itemset_counts(uninterrupted)
    assert (resumed.stats.rounds, last_round > 1) == (1, True)
    assert not (tmp_path / "saved").exists()


def test_a_checkpoint_refuses_another_job_and_preserves_unrelated_files(tmp_path):
    rows, same_labels = [[1, 2, 3], [1, 2, 3], [4], [4]], [[1, 2, 4], [1, 2, 3], [3], [4]]
    (tmp_path / "notes.txt").write_text("unrelated")
    with call_on_progress("round 2", raise_interrupt), pytest.raises(KeyboardInterrupt):
        dm.mine_itemsets(rows, min_count=2, plan="count", checkpoint=tmp_path)
    for other_rows, min_count, difference in [
        (rows[:3], 2, "input"),
        (same_labels, 2, "input"),
        (rows, 1, "thresholds"),
    ]:
        with pytest.raises(dm.InputError, match=f"different {difference}"):
            dm.mine_itemsets(other_rows, min_count=min_count, plan="count", checkpoint=tmp_path)
    resumed = dm.mine_itemsets(rows, min_count=2, plan="count", checkpoint=tmp_path)
    assert get_itemset_counts(resumed) == naive.mine_itemsets(rows, 2)
    assert os.listdir(tmp_path) == ["notes.txt"]


RUN_CLI_WITH_PROGRESS = """
import logging, sys
from dmspark.cli import main

logging.getLogger("dmspark").addHandler(logging.StreamHandler(sys.stdout))
main(sys.argv[1:])
"""


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_an_intractable_search(tmp_path, signal_number):
    # No 40 items are frequent together, and proving that takes about 2**39 steps.
    matrix = np.random.default_rng(0).random((3000, 90)) < 0.8
    table = pa.table({"items": [np.flatnonzero(row) for row in matrix]})
    pq.write_table(table, tmp_path / "in.parquet")
    dm.mine_itemsets(tmp_path / "in.parquet", min_count=2000)
    arguments = "itemsets in.parquet --min-count 9 --min-length 40 --scratch . --memory 16MB"
    command = [sys.executable, "-c", RUN_CLI_WITH_PROGRESS, *arguments.split(), "-o", "out.csv"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert any(line.startswith("searching") for line in process.stdout)
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(1)
            process.send_signal(signal_number)
            assert process.wait(60) == 130
        finally:
            process.kill()
    assert os.listdir(tmp_path) == ["in.parquet"]


@pytest.mark.parametrize("plan", ["count", "grow"])
@pytest.mark.parametrize("schedule", ["lookahead", "dic"])
def test_counts_may_exceed_32_bits(monkeypatch, plan, schedule):
    weight, convert_to_block = 2**31 + 1, database.convert_to_block

    def convert_with_weight(records):
        block, labels = convert_to_block(records)
        return block._replace(weights=block.weights * weight), labels

    monkeypatch.setattr(database, "convert_to_block", convert_with_weight)
    rows = [[1, 2, 3, 4, 5]] * 3 + [[1, 2, 6], [2, 6], []]
    result = dm.mine_itemsets(rows, min_count=2 * weight, plan=plan, schedule=schedule)
    expected = {items: count * weight for items, count in naive.mine_itemsets(rows, 2).items()}
    assert get_itemset_counts(result) == expected


def test_labels_that_exceed_memory_are_counted_by_a_shuffle(engine_options):
    items = np.arange(120_000).astype(str)
    items[:36] = ["a", "B", "b"] * 12
    table = pa.table({"items": pa.ListArray.from_arrays(np.arange(0, len(items) + 1, 3), items)})
    result = dm.mine_itemsets(table, min_count=2, memory="8MB", exclude="a", **engine_options)
    assert get_itemset_counts(result) == {("B",): 12, ("b",): 12, ("B", "b"): 12}
    assert "'B' and 'b'" in result.stats.notes[0]


def test_a_hot_key_is_one_basket():
    indices = np.arange(1_000_000)
    table = pa.table({"order": np.where(indices < 10, indices // 2, -1), "product": indices % 2})
    result = dm.mine_itemsets(table, by="order", item="product", min_count=1, memory="4MB")
    assert get_itemset_counts(result) == {(0,): 6, (1,): 6, (0, 1): 6}


def test_a_hot_key_in_alternate_rows_is_deduplicated():
    indices = np.arange(1 << 16)
    batch = pa.record_batch({"order": np.where(indices % 2, -1, indices), "product": indices % 4})
    deduplicated = deduplicate_hot_keys(["order"], RowBatch(batch, indices, RowOrigin()))
    assert len(deduplicated.positions) == len(indices) // 2 + 2


def test_a_line_beyond_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_LINE_LENGTH", 1000)
    (tmp_path / "long.dat").write_text("1 2\n" + "3 " * 200_000)
    with pytest.raises(dm.LimitError, match=r"line 2 .* 1,000 characters"):
        dm.mine_itemsets(tmp_path / "long.dat", min_count=1)
