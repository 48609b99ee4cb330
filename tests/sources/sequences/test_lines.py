"""Sequences from SPMF, cSPADE and plain lines, and from list columns."""

import pytest

import dmspark as dm
from tests.naive.sequences import get_sequence_counts, parse_sequences
from tests.sources.record_views import list_sequences

A_THEN_B = (("a",), ("b",))


def mine_all(data, **options):
    return get_sequence_counts(dm.mine_sequences(data, min_count=1, **options))


@pytest.mark.parametrize(
    "text",
    [
        "2 1 -1 3 -1 -2\n3 -1 1 -1 -2\n",
        "@CONVERTED_FROM_TEXT\n@ITEM=9=milk, whole\n# note\n1 2 2 -1 3 -2\r\n\r\n3 -1  1 -1 -2",
        "@ITEM=7=1\n@ITEM=-1=|\n7 2 -1 3 -1 -2\n@ITEM=8=3\n3 -1 7 -1 -2\n",
        "1,2,-1,3,-1,-2\n3,-1,1,-1,-2,\n",
        "<0> 1 2 -1 <7> 3 -1 -2\n<5> 3 -1 <6> 1 -1 -2\n",
        "2 20 1 1\n1 15 1 3\n2 9 1 3\n1 10 2 1 2\n",
        "```\n2 1 -1 3 -1 -2\n3 -1 1 -1 -2\n```\n",
    ],
)
def test_spmf_and_cspade_text_give_the_same_sequences(write_input, text):
    assert mine_all(write_input("a.txt", text)) == mine_all(parse_sequences("12 3", "3 1"))


def test_a_label_may_start_with_a_comment_character(write_input):
    path = write_input("a.txt", "# tags, by post\n#sale -1 @ann -1 -2\n")
    assert mine_all(path) == mine_all([["#sale", "@ann"]])


@pytest.mark.parametrize(
    "text", ["a b a\nb c\n", "a,b,a\nb,c,\n,,\n", '"a,b,a"\n"b,c"\n', "a,b,a\nb,c\n(2 rows)\n"]
)
def test_a_plain_line_has_one_event_per_label(write_input, text):
    expected = mine_all(parse_sequences("a b a", "b c"))
    assert mine_all(write_input("a.txt", text)) == mine_all([list("aba"), list("bc")]) == expected


@pytest.mark.parametrize(
    ("text", "gap"),
    [
        ("a -1 -1 b -1 -2\n", 2),
        ("<3> a -1 <10> b -1 -2\n", 7),
        ("s 3 1 a\ns 10 1 b\n", 7),
        ("s 0.1 1 a\ns 0.4 1 b\n", 0.3),
    ],
)
def test_text_formats_preserve_their_times(write_input, text, gap):
    path = write_input("a.txt", text)
    assert A_THEN_B in mine_all(path, max_gap=gap)
    assert A_THEN_B not in mine_all(path, max_gap=gap * 0.99)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 -1 -2\n\n1 -1 2 -1\n", "line 3.*must end with -2"),
        ("1 -1 -2\n1 -1 -2 3 -1 -2\n", "line 2.*continues"),
        ("1 -1 -2\n1 -1-2\n", 'line 2: "-1-2"'),
        ("<1> 1 -1 -2\n<4> 1 -1 <3> 2 -1 -2\n", "line 2.*earlier"),
        ("<1> 1 -1 -2\n<4> 1 -1 2 -1 -2\n", "line 2.*no <time>"),
        ("1 1 1 a\n1 2 1 b\n1 3 2 c\n", "line 3.*cSPADE"),
        ("1 1 1 a\n1 2 1 b\n1\n", "line 3.*cSPADE"),
        ("1 1 1 a\n1 2 1 b\n1 x 1 c\n", 'line 3: "x"'),
    ],
)
def test_a_malformed_line_is_reported_with_its_location(write_input, text, message):
    with pytest.raises(dm.InputError, match=f"a.txt, {message}"):
        list_sequences(write_input("a.txt", text))


def test_an_event_log_is_not_read_as_lines(write_input):
    with pytest.raises(dm.InputError, match="set by, time and item"):
        list_sequences(write_input("a.csv", "user,time,item\nu,1,a\nu,2,b\nv,1,a\n"))


def test_a_short_header_is_rejected_and_the_suggestion_works(write_input):
    path = write_input("a.csv", "pages\na,b\nb,a,c\n")
    with pytest.raises(dm.InputError, match="header=True"):
        list_sequences(path)
    assert list_sequences(path, header=True) == ["a b", "b a c"]


def test_duplicates_nulls_and_empty_events_add_no_label_and_keep_their_position(engine_options):
    data = [[["a", "a", None], [], None, ["b"]], None, []]
    result = dm.mine_sequences(data, min_count=1, max_gap=3, **engine_options)
    assert get_sequence_counts(result) == {(("a",),): 1, (("b",),): 1, A_THEN_B: 1}
    assert result.stats.rows == 2
    assert A_THEN_B not in mine_all(data, max_gap=2)


def test_a_text_field_is_split_into_events():
    assert list_sequences({"path": ["b > a", "c"]}, item_separator=">") == ["b a", "c"]
    assert list_sequences({"path": ["['b', 'a']"], "id": [1]}, item="path") == ["b a"]


def test_ignore_case_applies_to_labels_and_to_label_options():
    data = parse_sequences("A b", "a B")
    assert mine_all(data, ignore_case=True, starts_with="A", ends_with="B") == {A_THEN_B: 2}
