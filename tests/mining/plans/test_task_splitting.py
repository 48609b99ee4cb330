"""Search tasks that split: any budget, on a queue or in rounds, gives the oracle's table."""

import logging
import re
from contextlib import contextmanager

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dmspark as dm
from dmspark.engine.embedded.engine import EmbeddedEngine
from dmspark.mining.plans.search import budget, progress, tasks
from dmspark.mining.plans.search.task_queue import TaskQueue
from dmspark.performance.generators.baskets import generate_baskets
from dmspark.performance.generators.sequences import generate_sequences
from dmspark.performance.generators.trees import generate_trees
from tests.engine.test_faults import call_on_progress, raise_interrupt
from tests.mining.sequences.test_jobs import assert_equals_oracle, case_strategies
from tests.mining.strategies import basket_strategy, option_strategy
from tests.mining.subtrees.test_jobs import format_trees, get_subtree_counts
from tests.naive import itemsets as naive_itemsets
from tests.naive import subtrees as naive_subtrees
from tests.result_views import get_itemset_counts

schedule_strategy = st.fixed_dictionaries(
    {
        "max_steps": st.sampled_from([1, 100, 1000]),
        "chunk_nodes": st.sampled_from([1, 5, 64, 1000]),
        "in_rounds": st.booleans(),
    }
)
GENERATED_CASES = [
    (dm.mine_itemsets, generate_baskets, "T10I5D2KN200L40", {"min_count": 8}),
    (dm.mine_itemsets, generate_baskets, "T10I5D2KN30L40", {"min_count": 40, "kind": "closed"}),
    (dm.mine_sequences, generate_sequences, "C8T1.5S3I1D400N200L30", {"min_count": 6}),
    (dm.mine_subtrees, generate_trees, "D4F3L30T600", {"min_count": 6}),
]
generated_cases = pytest.mark.parametrize(("mine", "generate", "spec", "options"), GENERATED_CASES)


@contextmanager
def force_splits(max_steps=1, chunk_nodes=1 << 16, in_rounds=False):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(budget, "FIRST_BUDGET_STEPS", max_steps)
        patch.setattr(budget, "MANY_WORKERS", 2)
        patch.setattr(tasks, "MAX_CHUNK_NODES", chunk_nodes)
        patch.setattr(EmbeddedEngine, "shares_driver_memory", not in_rounds)
        yield


def list_rows(result):
    return sorted(map(str, result.to_arrow().to_pylist()))


@settings(max_examples=150)
@given(basket_strategy, option_strategy(), schedule_strategy)
def test_itemsets_agree_with_the_oracle(rows, options, schedule):
    with force_splits(**schedule):
        actual = dm.mine_itemsets(rows, plan="grow", workers=3, **options)
    assert get_itemset_counts(actual) == naive_itemsets.mine_itemsets(rows, **options)


@settings(max_examples=50)
@given(st.tuples(*case_strategies), schedule_strategy)
def test_sequences_agree_with_the_oracle(case, schedule):
    with force_splits(**schedule):
        assert_equals_oracle(*case, plan="grow", workers=3)


@settings(max_examples=80)
@given(
    naive_subtrees.forest_strategy(),
    st.integers(1, 3),
    st.booleans(),
    st.sampled_from(["all", "closed", "maximal"]),
    schedule_strategy,
)
def test_subtrees_agree_with_the_oracle(trees, min_count, induced, kind, schedule):
    options = {"min_count": min_count, "induced": induced, "kind": kind}
    with force_splits(**schedule):
        actual = dm.mine_subtrees(format_trees(trees), plan="grow", workers=3, **options)
    assert get_subtree_counts(actual) == naive_subtrees.mine_subtrees(trees, **options)


@generated_cases
@pytest.mark.parametrize("in_rounds", [False, True])
def test_splits_are_repeatable_and_change_no_pattern(mine, generate, spec, options, in_rounds):
    table = generate(spec).to_arrow()
    with force_splits(5000, in_rounds=in_rounds):
        first, second = (mine(table, workers=7, **options) for _ in range(2))
    assert first.to_arrow().equals(second.to_arrow())
    assert list_rows(first) == list_rows(mine(table, workers=1, **options))
    assert len(first) > 200
    assert 1 < first.stats.rounds <= 5 if in_rounds else first.stats.rounds == 1


def test_an_idle_thread_preempts_the_first_tasks_that_are_running():
    first_tasks, stop_flag = budget.create_queued_tasks(np.arange(2), 2), np.zeros(1, bool)
    preempted_keys = []

    def preempt_task(key):
        preempted_keys.append(key)
        stop_flag[0] = True

    queue = TaskQueue(first_tasks, 2, progress.SearchProgress("trees"), stop_flag, preempt_task)
    running_task = next(iter(queue))
    for task in queue:
        queue.complete_task(tasks.TaskReport(task.key, 0, 0, 1, 0.0, 0, None))
    assert preempted_keys == [running_task.key]


def test_preemption_changes_neither_the_patterns_nor_their_order(monkeypatch):
    table, run_task = generate_trees("D4F3L30T600").to_arrow(), tasks.SearchableDatabase.run_task
    expected, keys = dm.mine_subtrees(table, min_count=6, workers=1), []

    def preempt_after_each_trie(database, task, *arguments):
        keys.append(task.key)
        for output in run_task(database, task, *arguments):
            database.preempt_task(task.key, 1)
            yield output

    monkeypatch.setattr(tasks.SearchableDatabase, "run_task", preempt_after_each_trie)
    monkeypatch.setattr(tasks, "MAX_CHUNK_NODES", 20)
    assert dm.mine_subtrees(table, min_count=6, workers=1).to_arrow().equals(expected.to_arrow())
    assert len(keys) > 10


def test_spark_splits_tasks_in_rounds_and_runs_a_small_search_as_one(spark):
    table = generate_baskets("T10I5D2KN200L40").to_arrow()
    small = dm.mine_itemsets(table, min_count=8, spark=spark)
    with force_splits(5000):
        divided = dm.mine_itemsets(table, min_count=8, spark=spark)
    assert small.stats.rounds == 1 < divided.stats.rounds <= 5
    assert list_rows(divided) == list_rows(small) == list_rows(dm.mine_itemsets(table, min_count=8))


@pytest.mark.parametrize("is_sparse", [False, True])
def test_perfect_extensions_do_not_overrun_a_chunk(is_sparse, monkeypatch):
    rows = [list(range(15))] + [[item] for item in range(100, 400)] * is_sparse
    sizes, run_task = [], tasks.SearchableDatabase.run_task

    def record_sizes(*arguments):
        for output in run_task(*arguments):
            if not isinstance(output, tasks.TaskReport):
                sizes.append(len(output.counts))
            yield output

    monkeypatch.setattr(tasks.SearchableDatabase, "run_task", record_sizes)
    monkeypatch.setattr(tasks, "MAX_CHUNK_NODES", 1024)
    actual = dm.mine_itemsets(rows, min_count=1, workers=1)
    assert len(get_itemset_counts(actual)) == 2**15 - 1 + 300 * is_sparse
    assert max(sizes) <= 1024 * 1.1


@generated_cases
def test_a_checkpoint_resumes_between_rounds(mine, generate, spec, options, tmp_path):
    table, directory = generate(spec).to_arrow(), tmp_path / "saved"
    messages = []

    def interrupt_second_round():
        messages.append(None)
        if len(messages) == 2:
            raise_interrupt()

    with force_splits(1000):
        with (
            call_on_progress("searching: ", interrupt_second_round),
            pytest.raises(KeyboardInterrupt),
        ):
            mine(table, checkpoint=directory, workers=3, **options)
        reversed_rows = table.take(list(range(len(table)))[::-1])
        resumed = mine(reversed_rows, checkpoint=directory, workers=2, **options)
    assert list_rows(resumed) == list_rows(mine(table, **options))
    assert resumed.stats.plan == "grow"
    assert 1 <= resumed.stats.rounds <= 3
    assert not directory.exists()


def test_a_checkpoint_refuses_other_records_with_the_same_label_counts(tmp_path):
    rows, same_labels = [[1, 2, 3], [1, 2, 3], [4], [4]], [[1, 2, 4], [1, 2, 3], [3], [4]]
    with call_on_progress("listing", raise_interrupt), pytest.raises(KeyboardInterrupt):
        dm.mine_itemsets(rows, min_count=2, checkpoint=tmp_path)
    with pytest.raises(dm.InputError, match="different input"):
        dm.mine_itemsets(same_labels, min_count=2, checkpoint=tmp_path)


@pytest.mark.parametrize("in_rounds", [False, True])
def test_progress_has_the_fraction_the_patterns_and_the_time(in_rounds, caplog, monkeypatch):
    monkeypatch.setattr(progress, "MIN_INTERVAL_SECONDS", 0)
    table = generate_baskets("T10I5D2KN200L40").to_arrow()
    with force_splits(5000, in_rounds=in_rounds), caplog.at_level(logging.INFO, "dmspark"):
        result = dm.mine_itemsets(table, min_count=8, workers=3)
    pattern = r"searching: about \d\d?% done, ([\d,]+) itemsets so far, \d+:\d\d:\d\d remaining"
    counts = [int(text.replace(",", "")) for text in re.findall(pattern, caplog.text)]
    assert counts == sorted(counts)
    assert 0 < counts[-1] <= len(result)
