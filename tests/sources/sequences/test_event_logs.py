"""Event logs: times, tie-breaking columns and sessions."""

import datetime as dt
from decimal import Decimal
from itertools import groupby, product

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dmspark as dm
from tests.naive.sequences import get_sequence_counts, parse_sequences
from tests.sources.record_views import list_records, list_sequences

LOG_OPTIONS = {"by": "user", "time": "time", "item": "item"}
TIE_OPTIONS = LOG_OPTIONS | {"time": ["time", "tie"]}
A_THEN_B = (("a",), ("b",))
NOON = dt.datetime(2026, 3, 1, 12)


def mine_all(data, **options):
    return get_sequence_counts(dm.mine_sequences(data, min_count=1, **options))


def build_log(times, items="ab", **columns):
    return pa.table({"user": [1] * len(items), "time": times, "item": list(items), **columns})


def test_rows_with_equal_times_are_one_event():
    assert mine_all(build_log([5, 5], "ba"), **LOG_OPTIONS) == mine_all(parse_sequences("ab"))


def test_without_time_each_row_is_an_event_in_input_order():
    rows = {"user": [1, 2, 1, 1], "item": [["b", "c"], ["a"], [], ["a"]]}
    expected = mine_all(parse_sequences("bc a", "a"))
    assert mine_all(rows, by="user", item="item", max_gap=2) == expected
    assert (("b",), ("a",)) not in mine_all(rows, by="user", item="item", max_gap=1)


def test_a_list_valued_field_is_one_event():
    log = build_log([2, 1], ["c", "b|a"])
    assert list_sequences(log, **LOG_OPTIONS, item_separator="|") == ["ab c"]
    assert list_sequences(build_log([2, 1], ["{c}", "{b,a}"]), **LOG_OPTIONS) == ["ab c"]


def test_rows_without_a_key_or_a_time_are_dropped_and_counted(write_input):
    path = write_input("a.csv", "user,time,item\nu,2,b\n,1,x\nu,,y\nv,,y\nu,1,a\n")
    result = dm.mine_sequences(path, min_count=1, **LOG_OPTIONS)
    assert (get_sequence_counts(result), result.stats.rows) == (mine_all(parse_sequences("a b")), 1)
    assert result.stats.dropped == {"rows with no time": 2, "rows with no user": 1}


@pytest.mark.parametrize(
    ("times", "gap", "smaller_gap"),
    [
        ([9, 10], 1, 0.5),
        (["9", "10"], "1", "0"),
        (["009", "010"], 1, 0),
        ([2**62, 2**62 + 3], 3, 2),
        (["1700000000000000001", "1700000000000000003"], 2, 1),
        ([0.1, 0.3], 0.2, 0.19999),
        ([1.7e9 + 0.25, 1.7e9 + 0.5], 0.25, 0.249),
        ([Decimal("1.10"), Decimal("1.35")], "0.25", "0.24"),
        ([dt.date(2026, 2, 28), dt.date(2026, 3, 7)], "1w", "167h"),
        ([NOON, NOON + dt.timedelta(minutes=90)], "1h30m", "5399s"),
        ([NOON, NOON + dt.timedelta(days=1)], dt.timedelta(days=1), pd.Timedelta("23h")),
        (pa.array([5, 6], pa.timestamp("ns", "UTC")), "1ns", 0),
        (
            ["2026-03-01T12:00:00.000000001", "2026-03-01T12:00:00.000000003"],
            pd.Timedelta(2),
            "1ns",
        ),
        ([dt.timedelta(seconds=1), dt.timedelta(seconds=3)], "2 seconds", "1.5s"),
        (["2026-03-01T12:00:00+02:00", "2026-03-01T11:00:00Z"], "1h", "59m"),
        (["28/02/2026", "01/03/2026"], "1d", "23h"),
        (["9:30", "10:00"], "30m", "29m"),
    ],
)
def test_gaps_are_inclusive_and_exact_for_every_time_type(times, gap, smaller_gap, tmp_path):
    log = build_log(times).take([1, 0])
    assert A_THEN_B in mine_all(log, **LOG_OPTIONS, min_gap=gap, max_gap=gap, max_span=gap)
    assert A_THEN_B not in mine_all(log, **LOG_OPTIONS, max_gap=smaller_gap)
    assert A_THEN_B not in mine_all(log, **LOG_OPTIONS, max_span=smaller_gap)
    result = dm.mine_sequences(log, min_count=1, min_length=2, max_gap=gap, **LOG_OPTIONS)
    result.write(tmp_path / "result.parquet")
    assert len(dm.load(tmp_path / "result.parquet").rules(log, **LOG_OPTIONS)) == 1


@pytest.mark.parametrize(
    ("time_format", "times", "gap", "smaller_gap"),
    [
        ("epoch", ["1700000000", "1700000600"], "10m", "599s"),
        ("epoch", [1700000000.25, 1700000000.5], "250ms", "249ms"),
        ("epoch_ms", [1700000000000, 1700000000007], "7ms", "6ms"),
        ("epoch_ns", ["1700000000000000001", "1700000000000000003"], "2ns", "1ns"),
        ("excel", ["45322.25", "45322.5"], "6h", "359m"),
    ],
)
def test_numeric_time_formats_accept_durations(time_format, times, gap, smaller_gap):
    options = LOG_OPTIONS | {"time_format": time_format}
    assert A_THEN_B in mine_all(build_log(times), **options, min_gap=gap, max_gap=gap)
    assert A_THEN_B not in mine_all(build_log(times), **options, max_gap=smaller_gap)


def test_a_date_and_a_time_of_day_column_are_one_time(write_input):
    path = write_input("a.csv", "user,day,time,item\nu,2026-01-02,00:10,b\nu,2026-01-01,23:50,a\n")
    options = LOG_OPTIONS | {"time": ["day", "time"]}
    assert A_THEN_B in mine_all(path, **options, max_gap="20m")
    assert A_THEN_B not in mine_all(path, **options, max_gap="19m")


@pytest.mark.parametrize(
    "tie_breakers",
    [["10", "9", "9", "1"], [2.5, -1.0, -1.0, -7.0], ["y", "x", "x", "w"], [None, 1, 1, 0]],
)
def test_later_time_columns_order_the_events_with_equal_times(tie_breakers, engine_options):
    log = build_log(["2026-03-01 12:00"] * 3 + ["2026-03-01 12:01"], "cabd", tie=tie_breakers)
    assert list_sequences(log, **TIE_OPTIONS, **engine_options) == ["ab c d"]


def test_a_tie_breaker_may_follow_a_date_and_a_time_of_day():
    log = build_log(["9:30", "9:30", "9:00"], "cba", day=["2026-03-01"] * 3, tie=[2, 1, 3])
    assert list_sequences(log, **LOG_OPTIONS | {"time": ["day", "time", "tie"]}) == ["a b c"]


@settings(max_examples=40)
@given(
    st.lists(st.tuples(st.integers(0, 4), st.integers(0, 2), st.sampled_from("ab")), min_size=1),
    st.integers(0, 2),
    st.integers(0, 2),
)
def test_tie_breakers_leave_gaps_unchanged(rows, min_gap, gap_range):
    max_gap = min_gap + gap_range
    expected = {
        ((first[2],), (second[2],))
        for first, second in product(rows, rows)
        if first[:2] < second[:2] and 7 * min_gap <= 7 * (second[0] - first[0]) <= 7 * max_gap
    }
    times, ties, items = zip(*rows, strict=True)
    log = build_log([7 * time - 10 for time in times], items, tie=ties)
    patterns = mine_all(log, **TIE_OPTIONS, min_gap=7 * min_gap, max_gap=7 * max_gap, max_length=2)
    assert {pattern for pattern in patterns if len(pattern) == 2} == expected
    events = groupby(sorted(rows), key=lambda row: row[:2])
    expected_sequence = " ".join("".join(row[2] for row in event) for _, event in events)
    assert list_sequences(log, **TIE_OPTIONS) == [expected_sequence]


def test_more_ties_than_the_marks_can_encode_are_rejected():
    log = build_log([0, 0, 0, 1, 2**60], "abcde", tie=range(5))
    with pytest.raises(dm.LimitError, match="3 events of a sequence have the same time"):
        list_sequences(log, **TIE_OPTIONS)


def test_an_ambiguous_date_needs_time_format(write_input):
    path = write_input("a.csv", "user,time,item\nu,02/01/2026,a\nu,01/02/2026,b\n")
    with pytest.raises(dm.InputError, match="time_format"):
        list_sequences(path, **LOG_OPTIONS)
    assert list_sequences(path, **LOG_OPTIONS, time_format="%d/%m/%Y") == ["a b"]
    assert list_sequences(path, **LOG_OPTIONS, time_format="%m/%d/%Y") == ["b a"]


@pytest.mark.parametrize(
    ("valid", "invalid"), [("2026-01-31", "2026-02-31"), ("17", "soon"), ("9:30", "9")]
)
def test_a_malformed_time_is_reported_with_its_location(write_input, valid, invalid):
    path = write_input("a.csv", f"user,time,item\nu,{valid},a\nu,{invalid},b\nv,{valid},a\n")
    with pytest.raises(dm.InputError, match=f'a.csv, line 3: "{invalid}" in column time'):
        list_sequences(path, **LOG_OPTIONS)


@pytest.mark.parametrize(
    ("times", "options", "message"),
    [
        ([NOON, NOON], {"max_gap": 5}, "needs a unit"),
        ([1, 2], {"max_gap": "5m"}, "without a unit"),
        ([NOON, NOON], {"max_gap": "1M"}, "minutes or months"),
        ([1, 2], {"max_span": -1}, "non-negative"),
        ([1, 2], {"min_gap": "2 fortnights"}, "such as 90s"),
        ([1, 2], {"min_gap": 3, "max_gap": 2}, "min_gap.*max_gap"),
        ([1, float("inf")], {}, "row 2.*finite"),
        ([True, False], {}, "has type bool"),
        ([1, 2], {"time": None, "session_gap": 1}, "needs time"),
    ],
)
def test_an_invalid_gap_or_time_is_rejected(times, options, message):
    with pytest.raises(dm.InputError, match=message):
        mine_all(build_log(times), **LOG_OPTIONS | options)


def test_a_gap_above_session_gap_starts_a_new_sequence(engine_options):
    log = build_log([NOON + dt.timedelta(minutes=minutes) for minutes in (61, 0, 30, 62)], "cabd")
    data = engine_options["spark"].createDataFrame(log) if engine_options else log
    expected = mine_all(parse_sequences("a b", "c d"))
    assert mine_all(data, **LOG_OPTIONS, session_gap="30m") == expected


@pytest.mark.parametrize("options", [LOG_OPTIONS, TIE_OPTIONS])
def test_the_key_of_a_session_includes_its_number(options):
    log = {"user": [7, 8, 7, 8], "time": [0, 0, 9, 5], "item": list("abcd"), "tie": [0] * 4}
    records = list_records("sequences", log, **options, session_gap=5)
    assert [record[0] for record in records] == [(7, 1), (7, 2), (8, 1)]
