"""XES event logs."""

import gzip

import pytest

import dmspark as dm
from tests.naive.sequences import get_sequence_counts
from tests.sources.record_views import list_records, list_sequences


def format_event(activity, minute=None, resource="r"):
    time = (
        f'<date key="time:timestamp" value="2026-03-01T12:{minute:02}:00.000+01:00"/>'
        if minute
        else ""
    )
    return (
        f'<event><string key="concept:name" value="{activity}">'
        '<string key="concept:name" value="nested"/></string>'
        f'<string key="org:resource" value="{resource}"/>{time}</event>'
    )


def format_log(*traces):
    return (
        '<?xml version="1.0"?>\n<log xmlns="http://www.xes-standard.org/">\n'
        '<global scope="event"><string key="concept:name" value="default"/></global>\n'
        + "".join(f"<trace>{''.join(trace)}</trace>\n" for trace in traces)
        + "</log>"
    )


LOG = format_log(
    [format_event("b", 5), format_event("a", 5, "s"), format_event("c", 30)],
    [format_event("a", 1), '<string key="concept:name" value="order 7"/>'],
)


def test_each_trace_is_a_sequence_with_one_event_per_element(write_input, engine_options):
    path = write_input("a.xes.gz", gzip.compress(LOG.encode()))
    assert list_sequences(path, **engine_options) == ["b a c", "a"]
    assert [record[0] for record in list_records("sequences", path)] == [("1",), ("order 7",)]


def test_gaps_use_the_timestamps(write_input):
    result = dm.mine_sequences(write_input("a.xes", LOG), min_count=1, min_length=2, max_gap="24m")
    assert get_sequence_counts(result) == {(("b",), ("a",)): 1}


def test_attributes_are_columns(write_input):
    path = write_input("a.xes", LOG)
    assert list_sequences(path, item="org:resource") == ["r s r", "r"]
    assert list_sequences(path, where="org:resource=r") == ["b c", "a"]
    options = {"by": "org:resource", "time": "time:timestamp", "item": "concept:name"}
    assert list_sequences(path, **options) == ["a b c", "a"]


def test_traces_of_different_files_stay_separate_without_timestamps(write_input, tmp_path):
    write_input("1.xes", format_log([format_event("b"), format_event("a")]))
    write_input("2.xes", format_log([format_event("c")]))
    assert list_sequences(tmp_path) == ["b a", "c"]


def test_a_log_of_several_blocks_is_read_completely(write_input):
    path = write_input("a.xes", format_log(*[[format_event("b", 2), format_event("a", 2)]] * 3000))
    assert list_sequences(path) == ["b a"] * 3000


@pytest.mark.parametrize(
    ("text", "message"), [("<log/>", "no XES trace"), (LOG[:-9], "invalid XML")]
)
def test_an_empty_or_truncated_log_is_rejected(write_input, text, message):
    with pytest.raises(dm.InputError, match=message):
        list_sequences(write_input("a.xes", text))
