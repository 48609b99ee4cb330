"""The grow plan on databases that exceed a worker's memory."""

from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dmspark as dm
from dmspark.engine.embedded.engine import EmbeddedEngine
from dmspark.errors import InputError, LimitError
from dmspark.mining.plans.cost_model import CostModel
from dmspark.mining.plans.shards import pair_filter, plan, projection, shuffle
from dmspark.performance.generators.baskets import generate_baskets
from dmspark.performance.generators.sequences import generate_sequences
from dmspark.performance.generators.trees import generate_trees
from dmspark_kernels.block import Block
from dmspark_kernels.shards import selection
from tests.mining.sequences import test_jobs as sequence_tests
from tests.mining.strategies import basket_strategy, option_strategy
from tests.mining.subtrees.test_jobs import format_trees, get_subtree_counts
from tests.naive import itemsets as naive_itemsets
from tests.naive import subtrees as naive_subtrees
from tests.result_views import get_itemset_counts

#: From a size that no projection fits, through a few rows, to the entire database.
shard_bytes_strategy = st.sampled_from([0, 60, 120, 250, 500, 10_000])
kind_strategy = st.sampled_from(["all", "closed", "maximal"])


@contextmanager
def limit_shards(max_shard_bytes):
    """Force shards of `max_shard_bytes`, several shuffle stages, tiny batches and a tiny filter."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(CostModel, "fits_in_memory", lambda *_: False)
        patch.setattr(plan, "get_max_shard_bytes", lambda _: max_shard_bytes)
        patch.setattr(plan, "MIN_SHARDS_PER_WORKER", 1)
        patch.setattr(shuffle, "MAX_FAN_OUT", 3)
        patch.setattr(projection, "BATCH_MATCH_COUNT", 16)
        patch.setattr(selection, "EXTRA_CAPACITY", 2)
        patch.setattr(pair_filter, "MAX_COUNTERS", 16)
        yield {"plan": "grow", "workers": 1}


def list_rows(result):
    table = result.to_arrow()
    return sorted(map(str, table.to_pylist()))


@settings(max_examples=80)
@given(basket_strategy, option_strategy(), shard_bytes_strategy)
def test_sharded_itemsets_equal_the_oracle(rows, options, max_shard_bytes):
    with limit_shards(max_shard_bytes) as plan_options:
        actual = dm.mine_itemsets(rows, **plan_options, **options)
    assert get_itemset_counts(actual) == naive_itemsets.mine_itemsets(rows, **options)


@settings(max_examples=30)
@given(
    basket_strategy, kind_strategy, st.sampled_from([{}, {"contains": [3]}]), shard_bytes_strategy
)
def test_shards_enforce_a_taxonomy_and_required_items(rows, kind, constraints, max_shard_bytes):
    rows = [*rows, [0, 3]]
    taxonomy = {"item": list(range(6)), "group": list("xxyyzz")}
    options = {"min_count": 2, "kind": kind, "taxonomy": taxonomy, **constraints}
    with limit_shards(max_shard_bytes) as plan_options:
        actual = dm.mine_itemsets(rows, **plan_options, **options)
    assert list_rows(actual) == list_rows(dm.mine_itemsets(rows, **options))


@settings(max_examples=100)
@given(
    sequence_tests.record_strategy,
    sequence_tests.gap_strategy,
    st.just({}) | sequence_tests.constraint_strategy,
    kind_strategy,
    st.sampled_from([(1, None), (1, None), (1, 1), (1, 2), (2, 3), (3, None)]),
    shard_bytes_strategy,
)
def test_sharded_sequences_equal_the_oracle(
    records, gaps, constraints, kind, lengths, max_shard_bytes
):
    with limit_shards(max_shard_bytes) as plan_options:
        sequence_tests.assert_equals_oracle(
            records, gaps, constraints, kind, lengths, **plan_options
        )


@settings(max_examples=100)
@given(
    naive_subtrees.forest_strategy(),
    st.integers(1, 3),
    st.booleans(),
    kind_strategy,
    st.none() | st.integers(1, 4),
    shard_bytes_strategy,
)
def test_sharded_subtrees_equal_the_oracle(
    trees, min_count, induced, kind, max_length, max_shard_bytes
):
    options = {"min_count": min_count, "induced": induced, "kind": kind, "max_length": max_length}
    with limit_shards(max_shard_bytes) as plan_options:
        actual = dm.mine_subtrees(format_trees(trees), **options, **plan_options)
    expected = naive_subtrees.mine_subtrees(trees, min_count, induced, kind)
    assert get_subtree_counts(actual) == {
        pattern: count for pattern, count in expected.items() if len(pattern) <= (max_length or 99)
    }


@pytest.mark.parametrize("max_shard_bytes", [0, 60, 10_000])
@pytest.mark.parametrize(
    ("mine_patterns", "records"),
    [
        (dm.mine_itemsets, [list("abcd"), list("abc"), list("bcd")]),
        (dm.mine_sequences, [list("abab"), list("abc"), list("bcab")]),
        (dm.mine_subtrees, ["a(b(a), c)", "a(b, c)", "c(a(b, a))"]),
    ],
)
def test_shards_preserve_weights_and_top(mine_patterns, records, max_shard_bytes):
    table = pa.table({"record": records, "n": [2**33, 3, 5]})
    options = {"item": "record", "weight": "n", "top": 12}
    with limit_shards(max_shard_bytes) as plan_options:
        actual = mine_patterns(table, **options, **plan_options)
    assert list_rows(actual) == list_rows(mine_patterns(table, **options))


@pytest.mark.parametrize("max_shard_bytes", [0, 60, 10_000])
def test_max_patterns_counts_the_patterns_of_the_driver_and_of_all_shards(max_shard_bytes):
    with limit_shards(max_shard_bytes) as plan_options:
        options = {"data": [list("abcdef")], "min_count": 1, **plan_options}
        assert len(dm.mine_itemsets(**options, max_patterns=63)) == 63
        with pytest.raises(LimitError, match="more than 62 itemsets"):
            dm.mine_itemsets(**options, max_patterns=62)


@pytest.mark.parametrize(
    ("mine_patterns", "generate_records", "spec", "options"),
    [
        (dm.mine_itemsets, generate_baskets, "T10I4D40KN40L20", {"kind": "closed"}),
        (dm.mine_sequences, generate_sequences, "C6T2S3I1D15KN60L20", {"max_gap": 3}),
        (dm.mine_subtrees, generate_trees, "D6F4L30T60K", {"induced": True}),
    ],
)
def test_an_oversized_projection_is_projected_again_until_it_fits(
    mine_patterns, generate_records, spec, options, engine_options, monkeypatch
):
    layouts, group_prefixes = [], plan.group_prefixes

    def record_layout(*arguments):
        layouts.append(group_prefixes(*arguments))
        return layouts[-1]

    monkeypatch.setattr(plan, "group_prefixes", record_layout)
    table, options = generate_records(spec).to_arrow(), options | {"min_support": 0.05}
    actual = mine_patterns(table, memory="1MB", plan="grow", **options, **engine_options)
    assert list_rows(actual) == list_rows(mine_patterns(table, **options))
    assert any(layout and layout.level.length > 1 for layout in layouts)
    assert max(round_stats.bytes_sent for round_stats in actual.stats.per_round) < 1.1 * 2**20 / 4


def shuffle_rows(shard_count, checksum_error=0):
    """Send one row from each of `shard_count` blocks to every shard; return the stages too."""
    no_marks, indices = np.empty(0, np.int64), np.arange(shard_count + 1)
    blocks = [
        (Block(indices, np.full(shard_count, code, np.int32), no_marks, indices[1:]), code)
        for code in range(shard_count)
    ]
    with EmbeddedEngine(1, 1 << 30) as engine:
        shards, stages = shuffle.shuffle_to_shards(
            engine.parallelize(blocks),
            sum(range(shard_count)) + checksum_error,
            lambda block: [(block, indices[:-1])],
            shard_count,
            max_shard_bytes=0,
        )
        return dict(shards.collect()), [stage.collect() for stage in stages]


def test_each_shuffle_stage_sends_a_bounded_number_of_messages_per_shard(monkeypatch):
    monkeypatch.setattr(shuffle, "MAX_FAN_OUT", 4)
    shards, stages = shuffle_rows(64)
    assert [sum(len(messages) for _, messages in stage) for stage in stages] == [4 * 64] * 3
    for shard_index in range(64):
        assert sorted(shards[shard_index].codes) == list(range(64))
        assert set(shards[shard_index].weights) == {shard_index + 1}


def test_a_shard_detects_input_that_changed():
    with pytest.raises(InputError, match="the input changed"):
        shuffle_rows(3, checksum_error=1)


@pytest.mark.parametrize(("label_count", "expected_plan"), [(100, "count"), (10_000, "grow")])
def test_auto_chooses_shards_if_counting_pairs_takes_many_passes(label_count, expected_plan):
    table = generate_baskets(f"T4I2D100KN{label_count}L{label_count}").to_arrow()
    actual = dm.mine_itemsets(table, min_count=20, memory="2MB", workers=1)
    assert actual.stats.plan == expected_plan
    assert get_itemset_counts(actual) == get_itemset_counts(dm.mine_itemsets(table, min_count=20))
