import pyarrow as pa
import pytest

import dmspark as dm
from dmspark.rules.label_matching import describe_unmatched_labels

ORDERS = {
    "order": [1, 1, 1, 2, 2, 2],
    "sku": [30, 20, 10, 30, 20, 10],
    "name": ["JAM", "TEA", "TEA", "JAM", "TEA", "TEA"],
}
CODES = {"JAM": 30, "TEA (20)": 20, "TEA (10)": 10}


def mine_named_rules(**options):
    return dm.mine_rules(ORDERS, by="order", item="sku", label="name", min_count=1, **options)


@pytest.mark.parametrize("kind", ["all", "maximal"])
def test_codes_are_aligned_with_display_names(kind, tmp_path):
    mine_named_rules(kind=kind, max_consequent=2).write(tmp_path / "rules.parquet")
    rules = dm.load(tmp_path / "rules.parquet")
    table = rules.to_arrow()
    sides = ["antecedent", "antecedent_codes", "consequent", "consequent_codes"]
    assert table.column_names[:4] == sides
    assert len(table) == (12 if kind == "all" else 6)
    for row in table.to_pylist():
        for side in ("antecedent", "consequent"):
            assert row[f"{side}_codes"] == [CODES[name] for name in row[side]]
    assert "_codes" not in str(rules)


def test_rules_without_display_names_have_no_code_columns():
    rules = dm.mine_rules(ORDERS, by="order", item="sku", min_count=1)
    assert rules.to_arrow().column_names[:3] == ["antecedent", "consequent", "count"]


@pytest.mark.parametrize(
    ("consequent", "expected"), [("JAM", {30}), (20, {20}), ("TEA (10)", {10}), ("TEA", {10, 20})]
)
def test_an_option_accepts_a_code_a_name_or_a_shared_name(consequent, expected):
    rules = mine_named_rules(consequent=consequent)
    assert {code for (code,) in rules.to_arrow()["consequent_codes"].to_pylist()} == expected
    assert rules.stats.notes == []


@pytest.mark.parametrize(
    ("name", "hint"),
    [
        ("WHOLE MILK", "; did you mean whole milk?"),
        ("milk", "; did you mean whole milk?"),
        ("yoghurt", "; did you mean yogurt?"),
        ("incme", "; did you mean income?"),
        ("zzz", ""),
    ],
)
def test_an_unmatched_value_is_reported_with_the_nearest_label(name, hint):
    labels = pa.array(["income=high", "silk", "whole milk", "yogurt"])
    notes = describe_unmatched_labels("consequent", ["income", name, "yogurt"], labels)
    assert notes == [f"consequent: no frequent item is called {name}{hint}"]


@pytest.mark.parametrize("option", ["antecedent", "consequent", "contains"])
def test_every_item_option_reports_an_unmatched_value_once(option):
    baskets, options = [["milk", "tea"]], {option: "Milk"}
    for rules in (
        dm.mine_rules(baskets, min_count=1, **options),
        dm.mine_itemsets(baskets, min_count=1).rules(**options),
    ):
        (note,) = [note for note in rules.stats.notes if note.startswith(f"{option}:")]
        assert note.endswith("Milk; did you mean milk?")
