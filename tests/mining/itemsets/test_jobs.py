"""mine_itemsets, from input to result."""

import csv
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dmspark as dm
from tests.mining.strategies import basket_strategy, option_strategy
from tests.naive import itemsets as naive
from tests.result_views import compute_digest, get_itemset_counts

PLANS = ["grow", "count"]


def parse_baskets(text):
    """Parse "ab*2 c" as the baskets {a, b}, {a, b} and {c}."""
    groups = [group.partition("*") for group in text.split()]
    return [list(items) for items, _, repeats in groups for _ in range(int(repeats or 1))]


@settings(max_examples=300)
@given(basket_strategy, option_strategy(), st.sampled_from(PLANS), st.integers(1, 3))
def test_any_options_give_the_naive_table(rows, options, plan, workers):
    actual = dm.mine_itemsets(rows, plan=plan, workers=workers, **options)
    assert get_itemset_counts(actual) == naive.mine_itemsets(rows, **options)


@pytest.mark.parametrize("kind", ["all", "closed", "maximal"])
@pytest.mark.parametrize(("labels", "length", "min_count"), [(400, 6, 2), (60, 5, 3), (12, 5, 30)])
def test_sparse_and_repeated_baskets_give_the_naive_table(kind, labels, length, min_count):
    rng = np.random.default_rng(labels)
    distinct_baskets = [(labels * rng.random(length) ** 3).astype(int).tolist() for _ in range(260)]
    rows = [basket for basket in distinct_baskets for _ in range(rng.choice([1, 1, 1, 2, 7]))]
    actual = dm.mine_itemsets(rows, min_count=min_count, kind=kind, max_length=4)
    assert get_itemset_counts(actual) == naive.mine_itemsets(rows, min_count, kind, max_length=4)


def test_long_baskets_give_the_same_table_on_both_plans():
    rng = np.random.default_rng(1)
    rows = [rng.choice(3000, rng.integers(1, 200)).tolist() for _ in range(500)]
    grow_counts, count_plan_counts = (
        get_itemset_counts(dm.mine_itemsets(rows, min_count=4, plan=plan)) for plan in PLANS
    )
    assert grow_counts == count_plan_counts
    assert max(map(len, grow_counts)) > 2


@pytest.mark.parametrize("plan", PLANS)
@pytest.mark.parametrize("kind", ["all", "closed", "maximal"])
def test_spark_gives_the_naive_table_from_any_partitioning(spark, plan, kind):
    rng = np.random.default_rng(2)
    rows = sorted(rng.choice(9, rng.integers(0, 7)).tolist() for _ in range(90))
    partitions = {"all": 1, "closed": 2, "maximal": 7}[kind]
    frame = spark.createDataFrame(pa.table({"items": rows})).repartitionByRange(partitions, "items")
    actual = dm.mine_itemsets(frame, min_count=4, kind=kind, plan=plan)
    assert get_itemset_counts(actual) == naive.mine_itemsets(rows, 4, kind)
    assert (actual.stats.engine, actual.stats.plan) == ("spark", plan)


@pytest.mark.parametrize("plan", PLANS)
@pytest.mark.parametrize(
    ("rows", "options", "expected"),
    [
        (parse_baskets("ab*7 c*18"), {"min_support": 0.28}, {"a": 7, "b": 7, "ab": 7, "c": 18}),
        (parse_baskets("ab*7 c*18"), {"min_support": "29%"}, {"c": 18}),
        (parse_baskets("a*5 b"), {"min_support": 5 / 6}, {"a": 5}),
        (parse_baskets("ab a"), {"min_count": 1}, {"a": 2, "b": 1, "ab": 1}),
        (parse_baskets("aab"), {"min_count": 1}, {"a": 1, "b": 1, "ab": 1}),
        ([["a", None]], {"min_count": 1}, {"a": 1}),
        ([["a"], [], []], {"min_support": 0.5}, {}),
        (parse_baskets("a*3 b*2 c*2 d"), {"top": 2}, {"a": 3, "b": 2, "c": 2}),
    ],
)
def test_known_pitfalls_of_other_miners(plan, rows, options, expected):
    actual = get_itemset_counts(dm.mine_itemsets(rows, plan=plan, **options))
    assert {"".join(items): count for items, count in actual.items()} == expected


def test_textbook_cases():
    actual = get_itemset_counts(dm.mine_itemsets([[1, 3, 4, 5, 8], [1, 3, 5], [2, 6]], min_count=2))
    assert actual == dict.fromkeys(naive.list_subsets([1, 3, 5]), 2)
    assert (
        len(dm.mine_itemsets(parse_baskets("KADB DACEB CABE BAD"), min_support=Fraction(1, 2)))
        == 19
    )


@pytest.mark.parametrize("plan", PLANS)
def test_exceeding_max_patterns_suggests_remedies(plan):
    with pytest.raises(dm.LimitError, match=r"top or max_length.*kind"):
        dm.mine_itemsets([list(range(40))], min_count=1, plan=plan)


def test_a_long_basket_is_one_closed_itemset_and_few_long_ones():
    basket = list(range(40))
    assert get_itemset_counts(dm.mine_itemsets([basket], min_count=1, kind="closed")) == {
        tuple(basket): 1
    }
    assert len(dm.mine_itemsets([basket], min_count=1, min_length=39)) == 41
    assert len(dm.mine_itemsets([basket], min_count=1, max_length=2)) == 40 + 780


def test_top_finds_the_threshold_in_dense_data():
    rows = [list(range(40))] * 3 + [[0, 1, 2]] * 2 + [[0]]
    assert get_itemset_counts(dm.mine_itemsets(rows, top=5)) == naive.mine_itemsets(
        [[0, 1, 2]] * 5 + [[0]]
    )


@pytest.mark.parametrize("plan", PLANS)
def test_max_patterns_is_inclusive(plan):
    assert (
        len(dm.mine_itemsets(parse_baskets("abcd"), min_count=1, max_patterns=15, plan=plan)) == 15
    )
    with pytest.raises(dm.LimitError):
        dm.mine_itemsets(parse_baskets("abcd"), min_count=1, max_patterns=14, plan=plan)


@pytest.mark.parametrize("labels", [[214_575_478, 3], [-5, 2**40], [0.5, 2.0], ["007", "7"]])
def test_labels_retain_their_value_and_type(labels):
    actual = get_itemset_counts(dm.mine_itemsets([labels, labels[::-1]], min_count=2))
    assert actual == dict.fromkeys(naive.list_subsets(labels), 2)
    assert {type(item) for items in actual for item in items} == {type(labels[0])}


def test_many_labels_are_never_made_dense():
    rng = np.random.default_rng(3)
    offsets = np.arange(0, 1_000_001, 4, dtype=np.int32)
    items = rng.integers(0, 350_000, offsets[-1])
    items[:40] = [1, 2, 3, 4] * 10
    actual = dm.mine_itemsets(
        pa.table({"items": pa.ListArray.from_arrays(offsets, items)}), min_count=2, min_length=4
    )
    assert get_itemset_counts(actual) == {(1, 2, 3, 4): 10}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "pass min_support, min_count or top"),
        ({"min_support": 5}, "from 0 to 1"),
        ({"min_support": 0}, "above 0"),
        ({"min_support": "nan"}, "from 0 to 1"),
        ({"min_count": 1.5}, "an integer"),
        ({"top": 3, "kind": "maximal"}, "depends on a threshold"),
        ({"min_count": 1, "kind": "open"}, "one of all, closed, maximal"),
        ({"min_count": 1, "min_length": 3, "max_length": 2}, "exceeds max_length"),
        ({"min_count": 1, "memory": "plenty"}, "such as 512MB"),
    ],
)
def test_an_invalid_option_is_named(options, message):
    with pytest.raises(dm.InputError, match=message):
        dm.mine_itemsets(parse_baskets("ab"), **options)


def test_a_misspelt_option_gets_a_suggestion():
    with pytest.raises(TypeError, match="did you mean min_support"):
        dm.mine_itemsets(parse_baskets("ab"), minsupport=0.5)


@pytest.mark.parametrize("rows", [[], [None]])
def test_no_records_is_an_error(rows):
    with pytest.raises(dm.InputError, match="no record"):
        dm.mine_itemsets(rows, min_count=1)


def test_public_data_gives_the_figures_of_other_miners(data_directory):
    with open(data_directory / "expected.tsv") as file:
        cases = [
            case for case in csv.DictReader(file, delimiter="\t") if case["family"] == "itemsets"
        ]
    assert cases
    for case in cases:
        expected = tuple(int(case[name]) for name in ("patterns", "count_sum", "length_count_sum"))
        options = {"min_count": int(case["min_count"]), "kind": case["kind"]}
        for plan in PLANS if "retail" in case["file"] or "54046" in case["min_count"] else ["auto"]:
            actual = dm.mine_itemsets(data_directory / case["file"], plan=plan, **options)
            assert compute_digest(actual) == expected, (case, plan)


@pytest.mark.parametrize(
    ("file", "options", "rows", "expected"),
    [
        ("groceries.csv", {"min_support": "1%"}, 9835, (333, 82103, 128241)),
        ("groceries.csv", {"min_support": 0.001}, 9835, (13492, 339547, 871161)),
        (
            "Groceries_dataset.csv",
            {"by": ["Member_number", "Date"], "item": "itemDescription", "min_count": 15},
            14963,
            (750, 57418, 77116),
        ),
        (
            "online_retail",
            {"by": "InvoiceNo", "item": "StockCode", "min_support": 0.01},
            25900,
            (1087, 465482, 659777),
        ),
    ],
)
def test_real_files_give_their_known_figures(data_directory, file, options, rows, expected):
    actual = dm.mine_itemsets(data_directory / "files" / file, **options)
    assert (actual.stats.rows, compute_digest(actual)) == (rows, expected)


def test_where_filters_rows_before_grouping(data_directory):
    options = {"by": "InvoiceNo", "item": "StockCode", "where": "Quantity>0", "min_support": 0.01}
    actual = dm.mine_itemsets(data_directory / "files" / "online_retail", **options)
    assert (actual.stats.rows, len(actual)) == (20728, 1840)
    assert any("ignore_case" in note for note in actual.stats.notes)
