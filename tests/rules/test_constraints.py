import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dmspark as dm
from dmspark.performance.generators.baskets import generate_baskets
from tests.naive import itemsets as naive
from tests.naive import rules as naive_rules
from tests.result_views import get_itemset_counts, get_rule_measures

BASKETS = st.lists(st.lists(st.sampled_from("abcdef"), max_size=6), min_size=1, max_size=20)
ITEM_LISTS = st.lists(st.sampled_from("abcdef"), max_size=3)
KINDS = st.sampled_from(["all", "closed", "maximal"])
PLANS = st.sampled_from(["grow", "count"])
TAXONOMY = pa.table(
    {
        "item": ["a", "b", "c", "d", "e"],
        "group": ["a", "a", "dairy", "dairy", "e"],
        "aisle": ["food", "food", "food", "drink", "drink"],
    }
)
ANCESTORS = {
    "a": ["group=a", "aisle=food"],
    "b": ["group=a", "aisle=food"],
    "c": ["group=dairy (food)", "aisle=food"],
    "d": ["group=dairy (drink)", "aisle=drink"],
    "e": ["group=e", "aisle=drink"],
}
ANCESTORS |= {group: [aisle] for group, aisle in ANCESTORS.values()}


@given(BASKETS, st.integers(1, 3), KINDS, PLANS, ITEM_LISTS)
def test_contains_filters_itemsets_without_changing_counts(baskets, count, kind, plan, contains):
    result = dm.mine_itemsets(baskets, min_count=count, kind=kind, plan=plan, contains=contains)
    unfiltered = naive.mine_itemsets(baskets, count, kind)
    expected = {
        items: itemset_count
        for items, itemset_count in unfiltered.items()
        if set(contains) <= set(items)
    }
    assert get_itemset_counts(result) == expected
    assert get_rule_measures(result.rules()) == naive.derive_rules(baskets, expected, 0.5, 1)


@settings(max_examples=150)
@given(BASKETS, KINDS, PLANS, ITEM_LISTS, ITEM_LISTS, ITEM_LISTS, st.integers(0, 2), st.booleans())
def test_constraints_filter_rules_without_changing_measures(
    baskets, kind, plan, antecedent, consequent, contains, max_consequent, non_redundant
):
    contains = contains[:1]
    unfiltered = naive.derive_rules(
        baskets, naive.mine_itemsets(baskets, 1, kind), 0.25, max_consequent
    )
    expected = {
        (rule_antecedent, rule_consequent): measures
        for (rule_antecedent, rule_consequent), measures in unfiltered.items()
        if set(rule_antecedent) <= set(antecedent or rule_antecedent)
        and set(rule_consequent) <= set(consequent or rule_consequent)
        and set(contains) <= {*rule_antecedent, *rule_consequent}
    }
    expected = naive_rules.remove_redundant_rules(baskets, expected) if non_redundant else expected
    constraints = {"antecedent": antecedent, "consequent": consequent, "contains": contains}
    constraints |= {
        "min_confidence": 0.25,
        "max_consequent": max_consequent,
        "non_redundant": non_redundant,
    }
    mining_options = {"min_count": 1, "kind": kind, "plan": plan}
    assert get_rule_measures(dm.mine_rules(baskets, **mining_options, **constraints)) == expected
    assert (
        get_rule_measures(dm.mine_itemsets(baskets, **mining_options).rules(**constraints))
        == expected
    )


@pytest.mark.parametrize(
    "constraints", [{"consequent": "y"}, {"contains": "y"}, {"antecedent": "x"}]
)
def test_baskets_without_the_required_items_are_not_mined(constraints, engine_options):
    baskets = [[f"item {number}" for number in range(40)], ["x", "y"], ["x"]]
    result = get_rule_measures(dm.mine_rules(baskets, min_count=1, **constraints, **engine_options))
    assert result[("x",), ("y",)] == (1, 0.5, 1.5)


def test_a_rule_that_only_ties_a_more_general_one_is_redundant():
    result = dm.mine_rules([list("abe"), list("be"), ["c"]], min_count=1, non_redundant=True)
    assert {
        antecedent for antecedent, consequent in get_rule_measures(result) if consequent == ("e",)
    } == {("a",), ("b",)}


def test_a_misspelt_item_gets_a_note():
    result = dm.mine_rules([["milk", "tea"]], min_count=1, consequent="mlik")
    assert "consequent: no frequent item is called mlik; did you mean milk?" in result.stats.notes


@given(BASKETS, st.integers(1, 3), KINDS, PLANS)
def test_a_taxonomy_never_pairs_an_item_with_its_ancestor(baskets, count, kind, plan):
    baskets = [row[:3] for row in baskets]
    extended_baskets, expected = naive_rules.mine_multilevel_itemsets(
        baskets, ANCESTORS, count, kind
    )
    result = dm.mine_itemsets(baskets, min_count=count, kind=kind, plan=plan, taxonomy=TAXONOMY)
    assert get_itemset_counts(result) == expected
    assert get_rule_measures(result.rules()) == naive.derive_rules(
        extended_baskets, expected, 0.5, 1
    )


def test_an_excluded_group_still_links_its_items_to_the_level_above(engine_options):
    result = dm.mine_itemsets(
        [["a"]], min_count=1, taxonomy=TAXONOMY, exclude="group=a", **engine_options
    )
    assert get_itemset_counts(result) == {("a",): 1, ("aisle=food",): 1}


def test_an_item_that_collides_with_a_group_label_is_refused():
    with pytest.raises(dm.InputError, match="an item and a group"):
        dm.mine_itemsets([["group=a"]], min_count=1, taxonomy=TAXONOMY)


def test_a_group_and_an_item_of_the_same_name_are_distinct_in_groceries(data_directory):
    files_directory = data_directory / "files"
    result = get_itemset_counts(
        dm.mine_itemsets(
            files_directory / "groceries.csv",
            min_support=0.05,
            taxonomy=files_directory / "groceries_taxonomy.csv",
        )
    )
    taxonomy_rows = [
        line.split(",")
        for line in (files_directory / "groceries_taxonomy.csv").read_text().splitlines()
    ]
    members = {item for item, group, *_ in taxonomy_rows if group == "sausage"}
    baskets = [
        set(line.split(","))
        for line in (files_directory / "groceries.csv").read_text().splitlines()
    ]
    assert result["sausage",] == sum("sausage" in basket for basket in baskets)
    assert result["group=sausage",] == sum(bool(members & basket) for basket in baskets)
    assert ("group=sausage", "sausage") not in result


def test_groceries_give_their_known_constrained_rules(data_directory):
    groceries = data_directory / "files" / "groceries.csv"
    assert len(dm.mine_rules(groceries, min_support="0.1%", consequent="whole milk")) == 2679
    assert len(dm.mine_rules(groceries, min_support="0.1%", non_redundant=True)) == 5096


def test_the_survey_gives_the_textbook_rule(data_directory):
    result = dm.mine_rules(
        data_directory / "tables" / "IncomeESL.csv",
        columns="all",
        complete=True,
        hierarchy={"income": data_directory / "examples" / "income.csv"},
        min_support=0.1,
        min_confidence=0.8,
        consequent="income",
    )
    antecedent = (
        "householder status=own",
        "language in home=english",
        "occupation=professional/managerial",
    )
    (rule,) = [
        measures
        for (rule_antecedent, _), measures in get_rule_measures(result).items()
        if rule_antecedent == antecedent
    ]
    assert (result.stats.rows, *rule) == (6876, 919, 919 / 1138, pytest.approx(2.139, abs=5e-4))


def test_ignore_case_applies_to_labels_in_options():
    baskets = [["Tea", "MILK", "Jam"], ["tea", "milk"]]
    options = {"min_count": 1, "ignore_case": True, "exclude": "JAM"}
    expected = {(("tea",), ("milk",)): (2, 1, 1)}
    assert get_rule_measures(dm.mine_rules(baskets, **options, consequent="Milk")) == expected
    itemsets = dm.mine_itemsets(baskets, **options, contains="TEA")
    assert get_rule_measures(itemsets.rules(antecedent="Tea")) == expected
    assert len(dm.mine_sequences(baskets, **options, contains="TEA")) == 2
    assert len(dm.mine_subtrees(["Tea(Jam)"], **options)) == 1


def test_a_frequent_consequent_gives_the_same_rules_with_and_without_recounting():
    baskets = [list(range(17)), list(range(1, 17)), list(range(1, 9))]
    mined = dm.mine_rules(baskets, min_count=1, consequent=0)
    recounted = dm.mine_itemsets(baskets, min_count=1, contains=0).rules(consequent=0)
    assert len(mined) == 2**16 - 2**8
    assert get_rule_measures(mined) == get_rule_measures(recounted)


@pytest.mark.parametrize(
    "options", [{"plan": "grow"}, {"plan": "count"}, {"plan": "grow", "memory": "1MB"}]
)
def test_multilevel_itemsets_of_sparse_baskets_exclude_only_ancestor_pairs(options):
    generated = generate_baskets("T5I2D30K").to_arrow()["items"].to_pylist()
    baskets = [[str(item) for item in basket] for basket in generated]
    items = sorted({item for row in baskets for item in row})
    groups = {item: str(int(item) // 3) for item in items}
    taxonomy = pa.table({"item": items, "g": list(groups.values())})
    extended_baskets = [row + [f"g={groups[item]}" for item in row] for row in baskets]
    expected = {
        itemset: count
        for itemset, count in get_itemset_counts(
            dm.mine_itemsets(extended_baskets, min_count=40)
        ).items()
        if not any(f"g={groups.get(item)}" in itemset for item in itemset)
    }
    result = dm.mine_itemsets(baskets, min_count=40, taxonomy=taxonomy, **options)
    assert get_itemset_counts(result) == expected


@pytest.mark.parametrize("plan", ["grow", "count"])
def test_an_antecedent_constraint_bounds_the_mined_length(plan):
    result = dm.mine_rules([list(range(40))], min_count=1, antecedent=[0, 1], plan=plan)
    assert len(result) == 39 + 39 + 38


def test_a_closed_itemset_with_too_many_splits_is_refused():
    with pytest.raises(dm.LimitError, match="max_consequent"):
        dm.mine_rules([list(range(40))], min_count=1, kind="closed", max_consequent=0)
