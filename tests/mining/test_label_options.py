"""Option values that match no label, and the filters that headings state."""

import pytest

import dmspark as dm

RECORDS = [["Bag", "milk", "tea"], ["Bag", "milk", "tea"], ["milk", "jam"]]
TREES = ["Bag(milk, tea)", "Bag(milk, tea)", "milk(jam)"]


@pytest.mark.parametrize(
    ("mine_patterns", "data", "option"),
    [
        (dm.mine_itemsets, RECORDS, "exclude"),
        (dm.mine_itemsets, RECORDS, "contains"),
        *(
            (dm.mine_rules, RECORDS, name)
            for name in ("exclude", "antecedent", "consequent", "contains")
        ),
        *(
            (dm.mine_sequences, RECORDS, name)
            for name in ("exclude", "starts_with", "ends_with", "contains")
        ),
        (dm.mine_subtrees, TREES, "exclude"),
    ],
)
def test_an_unmatched_value_is_reported_once_with_the_nearest_label(mine_patterns, data, option):
    notes = mine_patterns(data, min_count=2, **{option: ["mlik"]}).stats.notes
    (note,) = [note for note in notes if "mlik" in note]
    assert note.startswith(f"{option}:")
    assert "did you mean milk" in note


def test_excluding_an_infrequent_label_needs_no_note():
    assert not dm.mine_itemsets(RECORDS, min_count=2, exclude=["jam"]).stats.notes


def test_exclude_is_checked_when_labels_are_counted_by_shuffle():
    baskets = [["common", f"rare{index}"] for index in range(20_000)]
    result = dm.mine_itemsets(baskets, min_count=2, memory="1MB", exclude=["rare7", "comon"])
    (note,) = result.stats.notes
    assert "comon; did you mean common" in note


def test_excluding_a_column_name_suggests_one_of_its_items():
    result = dm.mine_itemsets({"size": ["S", "S"]}, columns="all", min_count=2, exclude="size")
    assert "did you mean size=S" in result.stats.notes[0]


def test_exclude_in_another_case_is_rejected_and_both_remedies_work():
    with pytest.raises(dm.InputError, match=r"'bag'.*'Bag'.*ignore_case"):
        dm.mine_itemsets(RECORDS, min_count=2, exclude=["bag"])
    for options in ({"exclude": ["Bag"]}, {"exclude": ["bag"], "ignore_case": True}):
        result = dm.mine_itemsets(RECORDS, min_count=2, max_length=1, **options)
        assert sorted(result.to_arrow()["items"].to_pylist()) == [["milk"], ["tea"]]


def test_headings_state_the_filters_before_and_after_saving(tmp_path):
    rows = {"order": [1, 1, 2, 2], "item": list("abab"), "state": ["WA", "WA", "OR", "OR"]}
    options = {"by": "order", "item": "item", "where": "state=WA", "min_count": 1}
    itemsets = dm.mine_itemsets(rows, contains="a", **options)
    rules = dm.mine_rules(rows, consequent="b", **options)
    sequences = dm.mine_sequences(rows, max_gap=3, starts_with="a", **options)
    expected_filters = [
        (itemsets, "state=WA; contains a"),
        (itemsets.rules(), "state=WA; contains a"),
        (itemsets.match(rows, where="state=OR"), "state=OR"),
        (rules, "state=WA; consequent in (b)"),
        (rules.recommend(rows), "state=WA"),
        (sequences, "state=WA; gap<=3; starts with a"),
        (sequences.rules(), "state=WA; gap<=3; starts with a"),
        (dm.mine_subtrees(TREES, top=1, exclude="tea", max_length=2), "excludes tea; length<=2"),
    ]
    for result, expected in expected_filters:
        result.write(tmp_path / "result.parquet", overwrite=True)
        assert result.format_heading().endswith(f"(filter: {expected})")
        assert dm.load(tmp_path / "result.parquet").format_heading() == result.format_heading()
