"""The option `weight`: a record of weight n equals n copies of the record."""

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dmspark as dm

weighted_record_strategy = st.lists(
    st.tuples(st.lists(st.sampled_from("abc"), min_size=1, max_size=4), st.integers(0, 5)),
    min_size=1,
    max_size=6,
).filter(lambda records: any(weight for _, weight in records))
BASKETS = {"items": [["a", "b"], ["a"], ["a"], ["c"]], "n": [2**33, 3, 0, 5]}


def to_tables(records, is_tree):
    """Return the weighted table, and the table with each record repeated."""
    values = [
        labels[0] + (f"({', '.join(labels[1:])})" if labels[1:] else "") if is_tree else labels
        for labels, _ in records
    ]
    weights = [weight for _, weight in records]
    repeated = [value for value, weight in zip(values, weights, strict=True) for _ in range(weight)]
    return pa.table({"record": values, "n": weights}), pa.table({"record": repeated})


def list_rows(result):
    return result.stats.rows, sorted(result.to_arrow().to_pylist(), key=str)


@pytest.mark.parametrize(
    ("mine_patterns", "options"),
    [
        (dm.mine_itemsets, {}),
        (dm.mine_rules, {"kind": "maximal"}),
        (dm.mine_sequences, {"max_gap": 2}),
        (dm.mine_sequences, {"min_confidence": 0.2, "kind": "closed"}),
        (dm.mine_subtrees, {}),
    ],
)
@settings(max_examples=20)
@given(weighted_record_strategy, st.sampled_from(["grow", "count"]))
def test_mining_and_matching_equal_those_of_repeated_records(mine_patterns, options, records, plan):
    weighted, repeated = to_tables(records, mine_patterns is dm.mine_subtrees)
    options = options | {"item": "record", "min_support": 0.3, "plan": plan}
    actual = mine_patterns(weighted, weight="n", **options)
    expected = mine_patterns(repeated, **options)
    assert list_rows(actual) == list_rows(expected)
    if hasattr(actual, "match"):
        assert list_rows(actual.match(weighted)) == list_rows(expected.match(repeated))


def test_per_record_results_list_a_weighted_record_once(engine_options):
    itemsets = dm.mine_itemsets(BASKETS, item="items", weight="n", min_count=9, **engine_options)
    matches = itemsets.match(BASKETS, records=True, max_matches=4, **engine_options)
    assert (len(matches), matches.stats.rows) == (4, 2**33 + 8)
    recommendations = itemsets.rules().recommend(BASKETS, **engine_options)
    assert recommendations.to_arrow()["item"].to_pylist() == ["b"]
    assert f"for 3 of {2**33 + 8:,} baskets" in recommendations.format_heading()
