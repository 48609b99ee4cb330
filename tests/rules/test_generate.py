from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dmspark as dm
from tests.naive import itemsets as naive
from tests.result_views import get_rule_measures

SHOP_BASKETS = ["BM", "BDRE", "MDRC", "BMDR", "BMDC"]


def mine_rules_by_text(baskets, **options):
    result = get_rule_measures(
        dm.mine_rules([basket and list(basket) for basket in baskets], **options)
    )
    return {
        f"{''.join(antecedent)}>{''.join(consequent)}": measures
        for (antecedent, consequent), measures in result.items()
    }


@settings(max_examples=200)
@given(
    st.lists(st.lists(st.integers(0, 6), max_size=6), min_size=1, max_size=25),
    st.integers(1, 3),
    st.sampled_from(["all", "closed", "maximal"]),
    st.integers(1, 3),
    st.fractions(0, 1, max_denominator=7),
    st.integers(0, 3),
)
def test_rules_equal_those_of_the_oracle(
    baskets, min_count, kind, min_length, confidence, max_consequent
):
    itemsets = dm.mine_itemsets(baskets, min_count=min_count, kind=kind, min_length=min_length)
    result = itemsets.rules(min_confidence=float(confidence), max_consequent=max_consequent)
    expected = naive.mine_itemsets(baskets, min_count, kind, min_length)
    assert get_rule_measures(result) == naive.derive_rules(
        baskets, expected, confidence, max_consequent
    )


def test_confidence_is_compared_in_integers():
    assert mine_rules_by_text(["ab"] * 3 + ["a", "c"], min_count=1, min_confidence=0.75)["a>b"][
        :2
    ] == (
        3,
        0.75,
    )
    assert "a>b" not in mine_rules_by_text(
        ["ab"] * 3 + ["a"], min_count=1, min_confidence="0.75000000000000000001"
    )


@pytest.mark.parametrize("constraints", [{"kind": "maximal"}, {"min_length": 2}])
def test_missing_subsets_are_recounted(constraints, engine_options):
    result = mine_rules_by_text(
        ["ab", "ab", "a", "a"], min_count=2, **constraints, **engine_options
    )
    assert result == {"a>b": (2, 0.5, 1), "b>a": (2, 1, 1)}


def test_a_loaded_result_that_lacks_counts_requires_data(tmp_path):
    baskets = [["a", "b"], ["a", "b"], ["a"], ["a"]]
    dm.mine_itemsets(baskets, min_count=2, kind="maximal").write(tmp_path / "maximal.parquet")
    loaded = dm.load(tmp_path / "maximal.parquet")
    with pytest.raises(dm.InputError, match="as data"):
        loaded.rules()
    with pytest.raises(dm.InputError, match="the same data"):
        loaded.rules(data=[["a", "b"]] * 4)
    assert get_rule_measures(loaded.rules(data=baskets))[("a",), ("b",)] == (2, 0.5, 1)


def test_empty_baskets_count_in_lift_and_null_ones_do_not():
    assert mine_rules_by_text(["ab", "ab", None, None], min_count=1)["a>b"][2] == 1
    assert mine_rules_by_text(["ab", "ab", [], []], min_count=1)["a>b"][2] == 2


def test_no_itemsets_give_an_empty_table_and_a_note():
    result = dm.mine_itemsets([["a"], ["b"]], min_support=0.9).rules()
    assert len(result) == 0
    assert result.to_arrow().column_names == [
        "antecedent",
        "consequent",
        "count",
        "support",
        "confidence",
        "lift",
    ]
    assert "highest support seen is 0.5" in result.stats.notes[0]


def test_textbook_examples_give_their_published_rules():
    result = mine_rules_by_text(SHOP_BASKETS, min_support=0.4, min_confidence=0, max_consequent=2)
    three_item_rules = {
        rule: measures[1] for rule, measures in result.items() if sorted(rule) == sorted(">MDR")
    }
    assert three_item_rules == {
        "MR>D": 1,
        "DM>R": 2 / 3,
        "DR>M": 2 / 3,
        "R>DM": 2 / 3,
        "D>MR": 0.5,
        "M>DR": 0.5,
    }
    letters = ["KADB", "DACEB", "CABE", "BAD"]
    assert len(mine_rules_by_text(letters, min_support=0.5, min_confidence=0.6)) == 29
    assert (
        len(mine_rules_by_text(letters, min_support=0.5, min_confidence=0.6, max_consequent=None))
        == 45
    )
    students = ["bc"] * 40 + ["b"] * 20 + ["c"] * 35 + [[]] * 5
    assert mine_rules_by_text(students, min_count=1)["b>c"] == (40, 2 / 3, float(Fraction(8, 9)))


def test_top_includes_ties():
    unfiltered = mine_rules_by_text(SHOP_BASKETS, min_count=2)
    min_top_lift = sorted(lift for *_, lift in unfiltered.values())[-3]
    expected = {
        rule: measures for rule, measures in unfiltered.items() if measures[2] >= min_top_lift
    }
    assert mine_rules_by_text(SHOP_BASKETS, min_count=2, top=3, sort_by="lift") == expected


def test_exceeding_max_rules_raises_an_error_that_names_the_options():
    with pytest.raises(dm.LimitError, match="max_consequent"):
        dm.mine_rules([list(range(16))], min_count=1, max_consequent=0, max_rules=100_000)


def test_groceries_give_their_known_rules(data_directory):
    itemsets = dm.mine_itemsets(data_directory / "files" / "groceries.csv", min_support="0.1%")
    assert len(itemsets.rules(min_confidence=0.8)) == 410
    assert len(itemsets.rules(max_consequent=0)) == 5829
    consequents = [consequent for _, consequent in get_rule_measures(itemsets.rules())]
    assert (len(consequents), consequents.count(("whole milk",))) == (5668, 2679)
