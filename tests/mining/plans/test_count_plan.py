"""The count plan: its schedules, counters and memory bounds."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dmspark as dm
from dmspark.mining.core.tries import build_trie, split_trie
from dmspark.mining.itemsets.cubic import CubicCounter
from dmspark.mining.plans.count import lookahead, scheduler
from dmspark.performance.generators.baskets import generate_baskets
from dmspark_kernels.block import Block
from dmspark_kernels.trie import SymbolStrings, compute_parents, materialize_strings
from tests.naive import itemsets as naive
from tests.result_views import get_itemset_counts

basket_strategy = st.lists(st.lists(st.integers(0, 7), max_size=7), min_size=1, max_size=60)
itemset_strategy = st.lists(
    st.sets(st.integers(0, 8), min_size=1).map(sorted), min_size=1, max_size=30
)
schedule_strategy = st.sampled_from(["lookahead", "dic", "levels"])
counter_strategy = st.sampled_from(["auto", "cubes", "bitmaps", "codes"])


def to_symbol_strings(patterns):
    offsets = np.cumsum([0, *map(len, patterns)])
    return SymbolStrings(
        offsets, np.array([item for pattern in patterns for item in pattern], np.int64)
    )


@pytest.fixture(scope="module")
def quest_data():
    table = generate_baskets("T8I4D120KN300L200").to_arrow()
    return table, get_itemset_counts(dm.mine_itemsets(table, min_count=300, plan="grow"))


@settings(max_examples=150)
@given(
    basket_strategy,
    st.integers(1, 6),
    schedule_strategy,
    st.sampled_from([1, 2, 3, 7, 64]),
    counter_strategy,
    st.booleans(),
)
def test_any_schedule_and_row_order_gives_the_naive_table(
    rows, min_count, schedule, slices, counter_name, is_sorted
):
    options = {"schedule": schedule, "slices": slices, "counter": counter_name}
    actual = dm.mine_itemsets(
        sorted(rows) if is_sorted else rows, min_count=min_count, plan="count", **options
    )
    assert get_itemset_counts(actual) == naive.mine_itemsets(rows, min_count)


@settings(max_examples=80)
@given(basket_strategy, st.integers(1, 6), st.integers(2, 6), st.sampled_from([0, 0.5, 1]))
def test_wrong_estimates_change_no_result(rows, min_count, slices, positive_rate):
    rng = np.random.default_rng(0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            scheduler,
            "is_projected_frequent",
            lambda counts, *_: rng.random(len(counts)) < positive_rate,
        )
        actual = dm.mine_itemsets(
            rows, min_count=min_count, plan="count", schedule="dic", slices=slices
        )
    assert get_itemset_counts(actual) == naive.mine_itemsets(rows, min_count)


@settings(max_examples=80)
@given(basket_strategy, st.integers(1, 6), st.integers(1, 3), itemset_strategy)
def test_wrong_predictions_change_no_result(rows, min_count, slices, predictions):
    def predict_patterns(database, problem, *_):
        return [
            to_symbol_strings(
                [
                    [code for code in pattern if code < problem.family.label_count]
                    for pattern in predictions
                ]
            )
        ]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lookahead, "predict_patterns", predict_patterns)
        actual = dm.mine_itemsets(rows, min_count=min_count, plan="count", slices=slices)
    assert get_itemset_counts(actual) == naive.mine_itemsets(rows, min_count)


@settings(max_examples=150)
@given(
    st.lists(
        st.tuples(st.sets(st.integers(0, 8)).map(sorted), st.sampled_from([1, 1, 2, 7, 2**33])),
        max_size=150,
    ),
    itemset_strategy,
    st.sampled_from(["cubes", "sparse", "dense"]),
    st.sampled_from([0, 100, 1 << 20]),
)
def test_every_cubic_method_counts_any_trie_in_any_budget(rows, candidates, method, memory):
    trie, nodes = build_trie(to_symbol_strings(candidates))
    counter = CubicCounter(trie, 9, memory, "auto")
    counter._estimate_costs = lambda block: [
        method != name for name in ("cubes", "sparse", "dense")
    ]
    for section in (rows[:20], rows[20:]):
        offsets, codes = to_symbol_strings([items for items, _ in section])
        weights = np.array([weight for _, weight in section], np.int64)
        counter.add_block(Block(offsets, codes.astype(np.int32), np.empty(0, np.int64), weights))
    expected = [
        sum(weight for items, weight in rows if set(candidate) <= set(items))
        for candidate in candidates
    ]
    assert counter.get_counts()[nodes].tolist() == expected


@given(itemset_strategy, st.integers(1, 9))
def test_a_split_trie_contains_every_pattern_once(patterns, max_nodes):
    trie, _ = build_trie(to_symbol_strings(patterns))
    actual = []
    for _, section in split_trie(trie, max_nodes):
        offsets, symbols = materialize_strings(
            compute_parents(section), section, np.flatnonzero(section.counts)
        )
        actual += [tuple(pattern) for pattern in np.split(symbols, offsets[1:-1]) if len(pattern)]
    assert actual == sorted(set(map(tuple, patterns)))


@pytest.mark.parametrize("counter_name", ["cubes", "bitmaps"])
def test_a_small_budget_splits_the_rounds(quest_data, counter_name):
    table, expected = quest_data
    actual = dm.mine_itemsets(table, min_count=300, memory="1MB", counter=counter_name)
    assert get_itemset_counts(actual) == expected
    assert (actual.stats.plan, actual.stats.kernel) == ("count", "cubic")
    assert max(round_stats.candidates for round_stats in actual.stats.per_round) * 8 <= 1 << 20


def test_lookahead_and_dic_both_save_passes(quest_data):
    table, expected = quest_data
    passes = {}
    for schedule in ("lookahead", "dic", "levels"):
        actual = dm.mine_itemsets(table, min_count=300, plan="count", schedule=schedule)
        assert get_itemset_counts(actual) == expected
        passes[schedule] = actual.stats.passes
    assert passes["levels"] >= max(map(len, expected)) - 1
    assert max(passes["lookahead"], passes["dic"]) < passes["levels"]


def test_predictions_never_count_toward_max_patterns(quest_data):
    table, expected = quest_data
    assert len(
        dm.mine_itemsets(table, min_count=300, plan="count", max_patterns=len(expected))
    ) == len(expected)


def test_a_pattern_that_only_the_last_rows_contain_is_reported(quest_data):
    table, expected = quest_data
    last_rows = pa.table(
        {"items": pa.array([[900, 901, 902, 903, 904]] * 300, pa.list_(pa.int32()))}
    )
    for schedule in ("lookahead", "dic"):
        actual = dm.mine_itemsets(
            pa.concat_tables([table, last_rows]), min_count=300, plan="count", schedule=schedule
        )
        assert get_itemset_counts(actual) == expected | dict.fromkeys(
            naive.list_subsets(range(900, 905)), 300
        )


@pytest.mark.parametrize(
    "options", [{}, {"schedule": "dic", "slices": 2, "max_length": 4, "workers": 9}]
)
def test_spark_counts_by_partition(spark, quest_data, options):
    table, expected = quest_data
    frame = spark.createDataFrame(table).repartition(3)
    actual = dm.mine_itemsets(frame, min_count=300, plan="count", **options)
    max_length = options.get("max_length", 99)
    assert get_itemset_counts(actual) == {
        items: count for items, count in expected.items() if len(items) <= max_length
    }
