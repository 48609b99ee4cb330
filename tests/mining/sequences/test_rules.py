"""Sequential rules, and their lift."""

from fractions import Fraction

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dmspark as dm
from dmspark.mining.plans.count import rounds
from tests.mining.sequences.test_jobs import (
    constraint_strategy,
    gap_strategy,
    kind_strategy,
    record_strategy,
    to_event_log,
)
from tests.naive import sequences as naive
from tests.naive.sequences import parse_sequences


def get_rule_measures(result):
    rows = result.to_arrow().to_pylist()
    measures = {
        (tuple(map(tuple, row["antecedent"])), tuple(row["consequent"])): (
            row["count"],
            row["confidence"],
            row["lift"],
        )
        for row in rows
    }
    assert len(measures) == len(rows)
    return measures


def approximate_measures(rules):
    return {rule: pytest.approx(measures) for rule, measures in rules.items()}


@settings(max_examples=120)
@given(
    record_strategy,
    gap_strategy,
    st.just({}) | constraint_strategy,
    kind_strategy,
    st.sampled_from(["0", "2/3", "1"]),
)
def test_rules_equal_the_oracle_under_any_filter(records, gaps, constraints, kind, confidence):
    frequent = naive.mine_sequences(records, 2, **gaps)
    selected = naive.filter_by_labels(naive.filter_by_kind(frequent, kind), **constraints)
    all_rules = naive.derive_rules(records, frequent, Fraction(confidence), **gaps)
    expected = {rule: all_rules[rule] for rule in all_rules if (*rule[0], rule[1]) in selected}
    options = {"kind": kind, "min_confidence": confidence, **gaps, **constraints}
    actual = dm.mine_sequences(**to_event_log(records), min_count=2, **options)
    assert get_rule_measures(actual) == approximate_measures(expected)


def test_rules_counted_in_several_rounds_equal_the_oracle(engine_options, monkeypatch):
    monkeypatch.setattr(rounds, "get_max_candidates", lambda engine: 12)
    sequences = parse_sequences("a b x ab a", "b a a b y", "ab b a z b", "a b")
    records = list(map(naive.time_by_position, sequences))
    patterns = dm.mine_sequences(sequences, min_count=2, max_gap=2, **engine_options)
    frequent = naive.mine_sequences(records, 2, max_gap=2)
    expected = naive.derive_rules(records, frequent, 0, max_gap=2)
    assert get_rule_measures(patterns.rules(min_confidence=0)) == approximate_measures(expected)


@pytest.fixture(scope="module")
def independent_events():
    """Return a log of irregular length and timing, whose labels are drawn independently."""
    rng = np.random.default_rng(0)
    users = np.repeat(np.arange(40_000), rng.integers(1, 14, 40_000))
    times = np.cumsum(rng.choice([1, 1, 2, 5], len(users)))
    pages = rng.choice(3, len(users), p=[0.5, 0.3, 0.2])
    return pa.table({"user": users, "time": times, "page": pages})


@pytest.mark.parametrize(
    "gaps",
    [
        {},
        {"max_gap": 1},
        {"min_gap": 3},
        {"max_span": 4},
        {"min_gap": 2, "max_gap": 5, "max_span": 7},
    ],
)
def test_independent_events_have_a_lift_of_one(independent_events, gaps):
    options = {"by": "user", "time": "time", "item": "page", "min_count": 1500, "max_length": 3}
    patterns = dm.mine_sequences(independent_events, **options, **gaps)
    rules = patterns.rules(min_confidence=0, measures=["added_value", "conviction"]).to_arrow()
    assert len(rules) > 15
    assert rules["lift"].to_numpy() == pytest.approx(1, abs=0.07)
    assert rules["added_value"].to_numpy() == pytest.approx(0, abs=0.02)
    assert np.median(rules["conviction"]) == pytest.approx(1, abs=0.03)


def test_dependent_events_have_a_lift_far_from_one():
    sequences = parse_sequences("a b c d", "c a b d", "d c a b", "a b d c", "c d a b")
    rules = get_rule_measures(dm.mine_sequences(sequences, min_count=1, min_confidence=0))
    assert rules[(("a",),), ("b",)] == (5, 1, pytest.approx(4))
    assert rules[(("a",),), ("c",)][2] < 1


def test_a_loaded_result_needs_data_for_lift_and_for_missing_counts(tmp_path):
    sequences = parse_sequences("a b c", "a b c", "a c", "b")
    mined = {}
    for kind in ("all", "maximal"):
        mined[kind] = dm.mine_sequences(sequences, min_count=2, max_gap=1, kind=kind)
        mined[kind].write(tmp_path / f"{kind}.parquet")
    loaded = dm.load(tmp_path / "all.parquet")
    assert get_rule_measures(loaded.rules(sequences)) == get_rule_measures(mined["all"].rules())
    rules = loaded.rules()
    assert rules.to_arrow()["lift"].to_pylist() == [None] * 3
    assert "lift is null" in rules.stats.notes[-1]
    for options in ({"min_lift": 1}, {"sort_by": "leverage"}):
        with pytest.raises(dm.InputError, match="as data"):
            loaded.rules(**options)

    maximal = dm.load(tmp_path / "maximal.parquet")
    with pytest.raises(dm.InputError, match="as data"):
        maximal.rules()
    with pytest.raises(dm.InputError, match="same data"):
        maximal.rules(parse_sequences("a b c", "a b x c", "a c", "b"))
    maximal.rules(sequences).write(tmp_path / "rules.parquet")
    assert "a → b" in repr(dm.load(tmp_path / "rules.parquet"))


def test_rules_of_a_deleted_input_have_null_lift_and_a_note(tmp_path):
    path = tmp_path / "visits.txt"
    path.write_text("a b\na b\n")
    patterns = dm.mine_sequences(path, min_count=2)
    path.unlink()
    rules = patterns.rules()
    assert get_rule_measures(rules) == {((("a",),), ("b",)): (2, 1, None)}
    assert "visits.txt" in rules.stats.notes[-1]
    with pytest.raises(dm.InputError, match=r"visits\.txt"):
        patterns.rules(min_lift=1)


def test_top_counts_rules_when_min_confidence_is_set():
    sequences = parse_sequences("a b", "a b", "a b", "a", "c d", "c d")
    rules = dm.mine_sequences(sequences, min_count=2, min_confidence=0.1, top=1)
    assert rules.to_arrow()["antecedent"].to_pylist() == [[["c"]]]
