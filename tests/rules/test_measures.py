import math

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import stats
lazy import pandas as pd
lazy from mlxtend.frequent_patterns import association_rules, fpgrowth

import dmspark as dm
from dmspark.rules.measures import MEASURES, ContingencyTables
from tests.conftest import REPOSITORY_ROOT
from tests.naive import rules as naive

SHOP_BASKETS = [list(basket) for basket in ["BM", "BDRE", "MDRC", "BMDR", "BMDC", "ER", "C"]]
#: The counts of a contingency table: both sides, only the antecedent, only the consequent, neither.
TABLES = st.tuples(st.integers(1, 40), *[st.integers(0, 40)] * 3)


def compute_measure(name, a, b, c, d):
    value = ContingencyTables(np.array([a]), np.array([a + b]), np.array([a + c]), a + b + c + d)[
        name
    ][0]
    return None if math.isnan(value) else value


def read_documented_properties():
    """Parse each measure's range, symmetry and Piatetsky-Shapiro properties from the docs."""
    rows = [
        line.split("|")[1:-1]
        for line in (REPOSITORY_ROOT / "docs/measures.md").read_text().splitlines()
    ]
    return {
        row[0].strip(" `†↓"): [entry.strip() for entry in row[2:]] for row in rows if len(row) == 5
    }


DOCUMENTED_PROPERTIES = {
    name: counts for name, counts in read_documented_properties().items() if name in MEASURES
}


def test_every_measure_is_documented():
    assert list(DOCUMENTED_PROPERTIES) == list(MEASURES)


@given(TABLES)
def test_measures_follow_their_definitions(counts):
    a, b, c, _ = counts
    for name, expected in naive.compute_measures(a, a + b, a + c, sum(counts)).items():
        assert compute_measure(name, *counts) == pytest.approx(expected, abs=1e-12), name


@given(TABLES, st.sampled_from([1, 1, 1000, 100_000]))
def test_tests_of_independence_agree_with_scipy(counts, scale):
    a, b, c, d = counts = [entry * scale for entry in counts]
    fisher = stats.fisher_exact([[a, b], [c, d]], "greater").pvalue
    assert compute_measure("fisher_p", *counts) == pytest.approx(fisher, rel=1e-6, abs=1e-290)
    assume(b + d and c + d)
    test = stats.chi2_contingency([[a, b], [c, d]], correction=False)
    assert compute_measure("chi_square", *counts) == pytest.approx(test.statistic, abs=1e-9)
    assert compute_measure("chi_square_p", *counts) == pytest.approx(
        test.pvalue, rel=1e-6, abs=1e-290
    )


@pytest.mark.parametrize("name", [name for name in DOCUMENTED_PROPERTIES if name != "adjusted_p"])
def test_measures_have_the_range_and_symmetry_that_the_docs_claim(name):
    value_range, symmetric, _ = DOCUMENTED_PROPERTIES[name]
    low, high = (
        float(end.replace("−", "-").replace("∞", "inf").replace("N", "inf"))
        for end in value_range.split(" to ")
    )
    tables = [(a + 1, b, c, d) for a, b, c, d in np.ndindex(4, 4, 4, 4)]
    values = [compute_measure(name, *counts) for counts in tables]
    assert all(low - 1e-12 <= value <= high + 1e-12 for value in values if value is not None)
    swapped = [compute_measure(name, a, c, b, d) for a, b, c, d in tables]
    assert (values == pytest.approx(swapped, abs=1e-12)) == (symmetric == "yes")


@pytest.mark.parametrize("name", [name for name in DOCUMENTED_PROPERTIES if name != "adjusted_p"])
def test_measures_have_just_the_piatetsky_shapiro_properties_that_the_docs_claim(name):
    tables = [(a, b, c, d) for a in (1, 5, 30) for b in (2, 9) for c in (2, 40) for d in (2, 70)]
    independent = [(a * b, a * c, d * b, d * c) for a, b, c, d in tables]

    def compute_changes(*step):
        return np.array(
            [
                compute_measure(name, *np.add(counts, step)) - compute_measure(name, *counts)
                for counts in tables
            ]
        )

    has_property = {
        "1": all(compute_measure(name, *counts) == 0 for counts in independent),
        "2": (compute_changes(1, -1, -1, 1) > 0).all(),
        "3": (compute_changes(0, 1, 0, -1) < 0).all() and (compute_changes(0, 0, 1, -1) < 0).all(),
    }
    assert (
        ", ".join(
            property_number for property_number in has_property if has_property[property_number]
        )
        == DOCUMENTED_PROPERTIES[name][2]
    )


def test_mlxtend_gives_the_same_measures_under_the_same_names():
    one_hot = pd.DataFrame([{item: item in basket for item in "BCDEMR"} for basket in SHOP_BASKETS])
    mlxtend_rules = association_rules(
        fpgrowth(one_hot, 0.1, use_colnames=True), len(one_hot), min_threshold=0
    )
    result = dm.mine_rules(
        SHOP_BASKETS, min_count=1, min_confidence=0, max_consequent=0, measures="all"
    )
    rules_by_sides = {
        (frozenset(row["antecedent"]), frozenset(row["consequent"])): row
        for row in result.to_arrow().to_pylist()
    }
    assert len(rules_by_sides) == len(mlxtend_rules)
    for row in mlxtend_rules.to_dict("records"):
        actual = rules_by_sides[row.pop("antecedents"), row.pop("consequents")]
        assert {name: actual[name] for name in row} == pytest.approx(row, abs=1e-12)


def mine_first_rule(baskets, **options):
    rules = dm.mine_rules(list(map(list, baskets)), min_count=1, antecedent="a", **options)
    return rules.to_arrow().to_pylist()[0]


def test_a_division_by_zero_is_infinite_and_zero_by_zero_is_null():
    assert mine_first_rule(["ab", "a", "c"], measures="odds ratio")["odds_ratio"] == math.inf
    assert mine_first_rule(["ab", "b"], measures="conviction")["conviction"] is None
    assert mine_first_rule(["ab", "c"], measures="conviction")["conviction"] == math.inf


@pytest.mark.parametrize("method", ["bh", "holm"])
def test_correction_counts_every_rule_whatever_its_confidence(method):
    unfiltered = dm.mine_rules(
        SHOP_BASKETS * 9, min_count=1, min_confidence=0, correction=method
    ).to_pandas()
    adjust_p_values = stats.false_discovery_control if method == "bh" else naive.adjust_by_holm
    assert list(unfiltered.adjusted_p) == pytest.approx(adjust_p_values(list(unfiltered.fisher_p)))
    filtered = dm.mine_rules(
        SHOP_BASKETS * 9, min_count=1, correction=method, having="adjusted_p<=5%"
    )
    expected = unfiltered[(unfiltered.confidence >= 0.5) & (unfiltered.adjusted_p <= 0.05)]
    assert sorted(filtered.to_pandas().adjusted_p) == sorted(expected.adjusted_p) != []


def test_filters_are_inclusive_and_exact():
    rows = ["ab"] * 3 + ["a"] * 2 + ["b"] * 2 + [""] * 3
    assert (
        mine_first_rule(rows, min_lift=1.2, having=["leverage >= 0.05", "count=3"])["lift"] == 1.2
    )
    assert not len(dm.mine_rules(list(map(list, rows)), min_count=1, having="lift>1.2"))


@pytest.mark.parametrize(("name", "ascending"), [("fisher_p", True), ("conviction", False)])
def test_top_ranks_by_any_measure_with_nulls_last(name, ascending):
    itemsets = dm.mine_itemsets([[*basket, "x"] for basket in SHOP_BASKETS], min_count=2)
    unfiltered = itemsets.rules(measures=name).to_pandas()[name].sort_values(ascending=ascending)
    top_values = itemsets.rules(sort_by=name, top=7).to_pandas()[name]
    assert list(top_values) == list(unfiltered[: len(top_values)])
    assert unfiltered.iloc[6] == top_values.iloc[-1] != unfiltered.iloc[len(top_values)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"measures": "convicton"}, "did you mean conviction"),
        ({"having": "lift"}, "expected a condition"),
        ({"min_lift": "high"}, "invalid min_lift"),
        ({"having": "lift>"}, "with a number"),
        ({"sort_by": "adjusted_p"}, "requires correction"),
    ],
)
def test_an_invalid_measure_or_condition_is_refused(options, message):
    with pytest.raises(dm.InputError, match=message):
        dm.mine_rules(SHOP_BASKETS, min_count=1, **options)


def test_sequential_rules_have_the_measures_that_need_no_table():
    rows = [[["a"], ["b"]]] * 3 + [[["b"], ["a"]], [["c"]]]
    result = dm.mine_sequences(rows, min_count=1, min_confidence=0, having="conviction>0.5")
    rules = result.to_arrow().to_pylist()
    assert sorted(rule["confidence"] for rule in rules) == [0.25, 0.75]
    for rule in rules:
        base_rate = rule["confidence"] / rule["lift"]
        assert rule["conviction"] == pytest.approx((1 - base_rate) / (1 - rule["confidence"]))
    with pytest.raises(dm.InputError, match="sequential rules"):
        dm.mine_sequences(rows, min_count=1).rules(measures="fisher_p")


@given(TABLES, st.integers(1, 40))
def test_expected_counts_replace_the_base_rate_only_in_the_flagged_measures(counts, base_count):
    a, b, c, _ = counts
    record_count = sum(counts) + 41
    joint, antecedent, consequent = np.array([[a], [a + b], [a + c]])
    expected_counts = antecedent * base_count / record_count
    actual = ContingencyTables(joint, antecedent, consequent, record_count, None, expected_counts)
    for name, measure in MEASURES.items():
        if not measure.requires_contingency_table:
            base_counts = np.array([base_count]) if measure.uses_base_rate else consequent
            expected = ContingencyTables(joint, antecedent, base_counts, record_count)[name]
            assert actual.take(np.array([0]))[name] == pytest.approx(expected, abs=1e-9), name


@pytest.mark.parametrize(
    ("having", "query"),
    [
        ("lift>2 or count>=3 and confidence<80%", "lift > 2 or (count >= 3 and confidence < 0.8)"),
        ("count in (1, 3)", "count in (1, 3)"),
        ("Yule's Q not in (1, -1)", "abs(yules_q) < 1"),
        ("antecedent support = 3/7", "`antecedent support` == 3 / 7"),
        ("conviction is null", "conviction.isna()"),
        ("conviction != inf", "conviction < 1e300"),
    ],
)
def test_having_uses_the_grammar_of_where(having, query):
    itemsets = dm.mine_itemsets([[*basket, "x"] for basket in SHOP_BASKETS], min_count=1)
    unfiltered = itemsets.rules(measures="all").to_pandas()
    filtered = itemsets.rules(measures="all", having=having).to_pandas()
    assert 0 < len(filtered) == len(unfiltered.query(query)) < len(unfiltered)
    assert len(filtered.query(query)) == len(filtered)
