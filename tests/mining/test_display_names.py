"""The option `label`: names in the pattern columns, and codes beside them."""

import pytest

import dmspark as dm

NAMES = {30: "APPLE", 20: "MUG", 21: "MUG", 10: "TEA", 99: "POSTAGE"}
RECORDS = [[10, 30, 99], [10, 30, 20, 99], [10, 20, 21], [21, 30]]
ROWS = [
    {
        "order": order,
        "node": index,
        "parent": 0 if index else None,
        "code": code,
        "name": NAMES[code],
    }
    for order, codes in enumerate(RECORDS)
    for index, code in enumerate(codes)
]
DISPLAY_NAMES = NAMES | {20: "MUG (20)", 21: "MUG (21)"}
FAMILIES = {
    "itemsets": (dm.mine_itemsets, {}, "items", "item_codes"),
    "sequences": (dm.mine_sequences, {"time": "node"}, "sequence", "sequence_codes"),
    "subtrees": (dm.mine_subtrees, {"node": "node", "parent": "parent"}, "labels", "label_codes"),
}
all_families = pytest.mark.parametrize("family", FAMILIES)


def mine_family(family, label="name", **options):
    mine_patterns, layout, *_ = FAMILIES[family]
    return mine_patterns(
        ROWS, by="order", item="code", label=label, min_count=1, **layout, **options
    )


def mine_rules(**options):
    options = {"by": "order", "item": "code", "label": "name", "min_count": 2} | options
    return dm.mine_rules(ROWS, **options)


def to_names(codes):
    return list(map(to_names, codes)) if isinstance(codes, list) else DISPLAY_NAMES[codes]


def list_patterns(result, column):
    rows = result.to_arrow().to_pylist()
    normalize = sorted if result.name == "itemsets" else list
    return sorted((normalize(row[column]), row.get("depths"), row["count"]) for row in rows)


@all_families
def test_codes_parallel_the_names_and_equal_the_unlabelled_result(family, engine_options):
    *_, name_column, code_column = FAMILIES[family]
    result = mine_family(family, **engine_options)
    table = result.to_arrow()
    assert table.column_names[:2] == [name_column, code_column]
    assert table[name_column].to_pylist() == to_names(table[code_column].to_pylist())
    expected = list_patterns(mine_family(family, label=None), name_column)
    assert list_patterns(result, code_column) == expected
    assert code_column not in repr(result)


@all_families
@pytest.mark.parametrize(
    ("name", "codes"), [("POSTAGE", [99]), ("MUG", [20, 21]), ("MUG (21)", [21]), (10, [10])]
)
def test_exclude_accepts_a_name_or_a_code(family, name, codes):
    *_, name_column, code_column = FAMILIES[family]
    result = mine_family(family, exclude=[name])
    expected = list_patterns(mine_family(family, label=None, exclude=codes), name_column)
    assert list_patterns(result, code_column) == expected
    assert not result.stats.notes


@pytest.mark.parametrize(
    ("family", "option"),
    [
        ("itemsets", "contains"),
        *(("sequences", name) for name in ("contains", "starts_with", "ends_with")),
    ],
)
def test_constraints_accept_a_name(family, option):
    *_, name_column, code_column = FAMILIES[family]
    result = mine_family(family, **{option: "APPLE"})
    expected = list_patterns(mine_family(family, label=None, **{option: 30}), name_column)
    assert expected
    assert list_patterns(result, code_column) == expected
    assert not result.stats.notes


def test_names_are_case_insensitive_with_ignore_case():
    result = mine_family("itemsets", exclude=["Postage", "mug"], ignore_case=True, max_length=1)
    assert sorted(result.to_arrow()["items"].to_pylist()) == [["APPLE"], ["TEA"]]


@all_families
def test_a_saved_result_matches_input_by_code_or_by_name(family, tmp_path):
    mine_family(family, exclude=["MUG"]).write(tmp_path / "patterns.parquet")
    patterns = dm.load(tmp_path / "patterns.parquet")
    for item in ("code", "name"):
        matches = patterns.match(ROWS, by="order", item=item, **FAMILIES[family][1]).to_arrow()
        assert matches["count"].to_pylist() == patterns.to_arrow()["count"].to_pylist()
        assert FAMILIES[family][-1] in matches.column_names


@pytest.mark.parametrize("basket", [[99], ["99"], ["POSTAGE"]])
def test_recommendations_have_typed_codes(basket, tmp_path):
    mine_rules().write(tmp_path / "rules.parquet")
    table = dm.recommend(tmp_path / "rules.parquet", [basket]).to_arrow()
    assert sorted(table.select(["item", "item_code", "antecedent_codes"]).to_pylist(), key=str) == [
        {"item": "APPLE", "item_code": 30, "antecedent_codes": [99]},
        {"item": "TEA", "item_code": 10, "antecedent_codes": [99]},
    ]


def test_a_shared_name_in_the_input_is_rejected():
    rules = mine_rules()
    assert rules.recommend([["MUG (20)"]]).to_arrow()["item_code"].to_pylist() == [10]
    with pytest.raises(dm.InputError, match=r"'MUG' in the input is ambiguous.*20, 21"):
        rules.recommend([["MUG"]])


@pytest.mark.parametrize("consequent", ["TEA", 10])
def test_rule_options_accept_a_name_or_a_code(consequent):
    rows = mine_rules().to_arrow().to_pylist()
    expected = [row for row in rows if row["consequent_codes"] == [10]]
    actual = mine_rules(consequent=consequent).to_arrow().to_pylist()
    assert expected
    assert sorted(actual, key=str) == sorted(expected, key=str)


def test_sequential_rules_have_code_columns():
    labelled, unlabelled = (
        mine_family("sequences", label=label, min_confidence=0).to_arrow()
        for label in ("name", None)
    )
    for side in ("antecedent", "consequent"):
        assert labelled[side].to_pylist() == to_names(labelled[f"{side}_codes"].to_pylist())
    coded = labelled.drop_columns(["antecedent", "consequent"]).rename_columns(
        unlabelled.column_names
    )
    assert sorted(coded.to_pylist(), key=str) == sorted(unlabelled.to_pylist(), key=str)


@all_families
def test_an_empty_result_has_both_columns(family):
    result = mine_family(family, min_length=9)
    assert result.to_arrow().column_names[:2] == list(FAMILIES[family][2:])
    assert not len(mine_family(family, min_support=1))
