"""mine_sequences, from input to result."""

import csv
import math

import numpy as np
import pyarrow.compute as pc
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dmspark as dm
from tests.naive import sequences as naive
from tests.naive.sequences import get_sequence_counts, parse_sequences

PLANS = [
    {"plan": "grow"},
    {"plan": "count"},
    {"plan": "count", "schedule": "levels"},
    {"plan": "count", "schedule": "dic", "slices": 3},
]
label_strategy = st.sampled_from("abc")
event_strategy = st.dictionaries(
    st.integers(-3, 8), st.sets(label_strategy, min_size=1), min_size=1, max_size=5
)
record_strategy = st.lists(
    event_strategy.map(lambda times: sorted(times.items())), min_size=1, max_size=5
)
gap_strategy = st.fixed_dictionaries(
    {},
    optional={
        "min_gap": st.integers(0, 2),
        "max_gap": st.integers(2, 5),
        "max_span": st.integers(2, 7),
    },
)
label_list_strategy = st.lists(st.sampled_from("abcz"), min_size=1, max_size=2)
constraint_strategy = st.dictionaries(
    st.sampled_from(["starts_with", "ends_with", "contains"]), label_list_strategy
)
kind_strategy = st.sampled_from(["all", "closed", "maximal"])


def to_event_log(records):
    rows = [
        {"user": user, "time": time, "item": label}
        for user, record in enumerate(records)
        for time, event in record
        for label in sorted(event)
    ]
    order = np.random.default_rng(0).permutation(len(rows))
    return {"data": [rows[index] for index in order], "by": "user", "time": "time", "item": "item"}


def compute_digest(result):
    table = result.to_arrow()
    counts = table["count"].to_numpy()
    pattern_indices = pc.list_parent_indices(table["sequence"]).to_numpy()
    sizes = pc.list_value_length(pc.list_flatten(table["sequence"])).to_numpy()
    return len(counts), counts.sum(), counts[pattern_indices] @ sizes


def assert_equals_oracle(records, gaps, constraints, kind, lengths, **plan_options):
    min_count = max(2, len(records) // 2)
    expected = naive.filter_by_kind(naive.mine_sequences(records, min_count, **gaps), kind)
    expected = {
        pattern: count
        for pattern, count in naive.filter_by_labels(expected, **constraints).items()
        if lengths[0] <= naive.count_items(pattern) <= (lengths[1] or math.inf)
    }
    options = {
        "min_length": lengths[0],
        "max_length": lengths[1],
        **gaps,
        **constraints,
        **plan_options,
    }
    assert (
        get_sequence_counts(
            dm.mine_sequences(**to_event_log(records), min_count=min_count, kind=kind, **options)
        )
        == expected
    )


case_strategies = (
    record_strategy,
    gap_strategy,
    st.just({}) | constraint_strategy,
    kind_strategy,
    st.sampled_from([(1, None), (2, 4), (1, 2)]),
)


@pytest.mark.parametrize("plan", PLANS)
@settings(max_examples=60)
@given(*case_strategies)
def test_every_plan_agrees_with_the_oracle(plan, records, gaps, constraints, kind, lengths):
    assert_equals_oracle(records, gaps, constraints, kind, lengths, **plan)


@pytest.mark.parametrize("plan", ["grow", "count"])
@settings(max_examples=2)
@given(record_strategy.filter(lambda drawn: len(drawn) > 3), gap_strategy.filter(bool))
def test_spark_agrees_with_the_oracle(spark, plan, records, gaps):
    assert_equals_oracle(records, gaps, {}, "closed", (1, None), plan=plan, spark=spark)


@settings(max_examples=40)
@given(record_strategy, gap_strategy, st.integers(1, 12))
def test_top_returns_the_most_frequent_and_their_ties(records, gaps, top):
    all_patterns = naive.mine_sequences(records, 1, 3, **gaps)
    cutoff = sorted(all_patterns.values())[-top:][0]
    result = dm.mine_sequences(**to_event_log(records), top=top, max_length=3, **gaps)
    assert get_sequence_counts(result) == {
        pattern: count for pattern, count in all_patterns.items() if count >= cutoff
    }


def test_the_threshold_rounds_up():
    result = dm.mine_sequences(parse_sequences("a b", "c d", "c d"), min_support=0.5)
    assert get_sequence_counts(result) == {(("c",),): 2, (("d",),): 2, (("c",), ("d",)): 2}


@pytest.mark.parametrize("plan", PLANS)
def test_a_later_match_can_satisfy_a_gap_that_the_first_violates(plan):
    result = dm.mine_sequences(parse_sequences("a a a b"), min_count=1, max_gap=1, **plan)
    assert get_sequence_counts(result)[("a",), ("b",)] == 1


@pytest.mark.parametrize("plan", PLANS)
def test_a_pattern_two_labels_longer_makes_one_not_maximal_under_a_gap(plan):
    data = parse_sequences("a d", "a d", "a b c d", "a b c d")
    assert (("a",), ("d",)) in get_sequence_counts(
        dm.mine_sequences(data, min_count=2, max_gap=1, **plan)
    )
    maximal = dm.mine_sequences(data, min_count=2, max_gap=1, kind="maximal", **plan)
    assert get_sequence_counts(maximal) == {(("a",), ("b",), ("c",), ("d",)): 2}


def test_there_is_no_hidden_limit_on_the_span():
    data = parse_sequences("a 0 1 2 3 4 5 6 7 8 9 b", "a c d e f g h i j k l b")
    assert get_sequence_counts(dm.mine_sequences(data, min_count=2))[("a",), ("b",)] == 2


def test_an_excluded_or_rare_label_retains_its_position():
    data = parse_sequences("a x b", "a x b", "a r b")
    for gap, count in [(1, None), (2, 3)]:
        result = dm.mine_sequences(data, min_count=2, max_gap=gap, exclude="x")
        assert get_sequence_counts(result).get((("a",), ("b",))) == count


@pytest.mark.parametrize("options", [{}, {"plan": "count"}, {"max_gap": 1}, {"kind": "maximal"}])
def test_a_pattern_may_be_thousands_of_events_long(options):
    result = dm.mine_sequences([[7] * 5000] * 2, min_count=2, **options)
    lengths = pc.list_value_length(result.to_arrow()["sequence"]).to_pylist()
    assert sorted(lengths) == ([5000] if "kind" in options else list(range(1, 5001)))


def test_exceeding_max_patterns_suggests_remedies():
    with pytest.raises(dm.LimitError, match="max_length"):
        dm.mine_sequences([list(range(40))], min_count=1, max_patterns=10_000)


def test_constraints_prune_a_search_that_could_not_finish():
    data = [list(range(60))] * 2
    assert len(dm.mine_sequences(data, min_count=2, starts_with=55)) == 2**4
    assert len(dm.mine_sequences(data, min_count=2, ends_with=4)) == 2**4
    assert len(dm.mine_sequences(data, min_count=2, contains=list(range(3, 60)))) == 2**3


def test_textbook_examples():
    first = get_sequence_counts(
        dm.mine_sequences(parse_sequences("2 135 12", "123 135", "26"), min_count=2)
    )
    assert len(first) == 19
    assert {(("1", "3"), ("1",)), (("2",), ("1", "3", "5"))} <= first.keys()
    customers = parse_sequences("3 69", "12 3 467", "357", "3 47 9", "9")
    assert len(dm.mine_sequences(customers, min_count=2)) == 11
    assert set(get_sequence_counts(dm.mine_sequences(customers, min_count=2, kind="maximal"))) == {
        (("3",), ("6",)),
        (("3",), ("9",)),
        (("3",), ("4", "7")),
    }


@pytest.mark.parametrize("plan", ["grow", "count"])
def test_published_figures_under_time_constraints(data_directory, plan):
    def mine_digest(file, **options):
        return compute_digest(dm.mine_sequences(data_directory / file, plan=plan, **options))

    assert mine_digest("sequences/zaki.txt", min_count=2)[0] == 18
    assert mine_digest("sequences/zaki.txt", min_count=2, max_gap=5)[0] == 11
    clicks = {"file": "sequences/MSNBC.txt.gz", "min_count": 1590}
    assert mine_digest(**clicks, max_gap=1) == (82, 415479, 760152)
    assert mine_digest(**clicks, max_gap=2) == (386, 1297389, 3937588)
    assert mine_digest(**clicks, min_gap=2, max_span=4) == (134, 614718, 1093109)
    shop = {"file": "files/Groceries_dataset.csv", "min_count": 39, "item": "itemDescription"}
    shop |= {"by": "Member_number", "time": "Date"}
    assert mine_digest(**shop) == (1224, 116018, 202686)
    assert mine_digest(**shop, max_gap="30d") == (255, 43042, 52272)


def list_public_cases(data_directory):
    with (data_directory / "expected.tsv").open() as lines:
        rows = [
            row for row in csv.DictReader(lines, delimiter="\t") if row["family"] == "sequences"
        ]
    for row in rows:
        figures = tuple(int(row[name]) for name in ("patterns", "count_sum", "length_count_sum"))
        yield (
            data_directory / row["file"],
            {"min_count": int(row["min_count"]), "kind": row["kind"]},
            figures,
        )


def test_public_data_gives_the_figures_of_other_miners(data_directory):
    cases = list(list_public_cases(data_directory))
    assert cases
    for file, options, figures in cases:
        assert compute_digest(dm.mine_sequences(file, **options)) == figures, (file.name, options)


def test_the_count_plan_gives_the_same_on_public_data(data_directory, engine_options):
    file, options, figures = next(
        case for case in list_public_cases(data_directory) if "kosarak" in case[0].name
    )
    result = dm.mine_sequences(file, plan="count", **options, **engine_options)
    assert (compute_digest(result), result.stats.kernel) == (figures, "sm-tree")
