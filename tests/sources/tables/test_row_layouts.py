"""Headers, units, footers and totals never count silently as records."""

import pytest

from dmspark import InputError
from dmspark.sources.tables.delimited import UNITS_REASON
from dmspark.sources.tables.summary_rows import (
    FOOTER_REASON,
    SHORT_ROW_NOTE,
    TOTAL_NOTE,
    TOTAL_REASON,
)
from tests.sources.tables.reading import count_dropped_rows, read_column, read_columns, write_file

HEADER, BODY = "k,shop,x\n", "a,s1,1\na,s2,2\nb,s1,4\n"
EXPECTED = {"k": ["a", "a", "b"], "shop": ["s1", "s2", "s1"], "x": ["1", "2", "4"]}


@pytest.mark.parametrize(
    ("text", "dropped"),
    [
        (HEADER + BODY + "(3 rows)\n", {FOOTER_REASON: 1}),
        (HEADER + BODY + "\n3 rows selected.\n", {FOOTER_REASON: 1}),
        (HEADER + BODY + "Source: ERP,,\n* provisional,,\n", {FOOTER_REASON: 2}),
        (HEADER + BODY + "\nConfidential\n", {FOOTER_REASON: 1}),
        (HEADER + BODY + "Rows:,3,\n", {FOOTER_REASON: 1}),
        (HEADER + "# exported today\n" + BODY, {FOOTER_REASON: 1}),
        ("```csv\n" + HEADER + BODY + "```\n", {FOOTER_REASON: 1}),
        ("|k|shop|x|\n|:--|---|--:|\n|a|s1|1|\n|a|s2|2|\n|b|s1|4|\n", {FOOTER_REASON: 1}),
        (
            " k | shop | x\n---+------+---\n" + BODY.replace(",", " | ") + "(3 rows)\n",
            {FOOTER_REASON: 2},
        ),
        (HEADER + ",,kg\n" + BODY, {UNITS_REASON: 1}),
        (HEADER + "text,text,(EUR)\n" + BODY, {UNITS_REASON: 1}),
        (HEADER + BODY + "Total,,7\n", {TOTAL_REASON: 1}),
        (HEADER + BODY + ",TOTAL:,7\n", {TOTAL_REASON: 1}),
        (HEADER + "Total,,7\n" + BODY, {TOTAL_REASON: 1}),
        (HEADER + BODY + "Sum,,7\n\nPage 1 of 1\n", {TOTAL_REASON: 1, FOOTER_REASON: 1}),
        (
            HEADER + "a,s1,1\na,s2,2\na Total,,3\nb,s1,4\nb Total,,4\nGrand Total,,7\n",
            {TOTAL_REASON: 3},
        ),
        (HEADER + "a,s1,1\na,s2,2\nSubtotal,,3\nb,s1,4\nSubtotal,,4\n", {TOTAL_REASON: 2}),
    ],
)
def test_a_row_that_is_not_data_is_dropped_and_counted(tmp_path, text, dropped):
    path = write_file(tmp_path, text)
    assert read_columns(path) == EXPECTED
    assert count_dropped_rows(path) == dropped


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("k,x\na,1\nb,2\nTotal,3\n", ["a", "b"]),
        ("k,x\na,1\na,2\na Total,3\nb,4\nb Total,4\n", ["a", "a", "b"]),
        ("k\na\nb\n(2 rows)\n", ["a", "b"]),
        ("```\nk\na\nb\n```\n", ["a", "b"]),
    ],
)
def test_summary_rows_of_narrow_tables_are_dropped(tmp_path, text, expected):
    assert read_columns(write_file(tmp_path, text))["k"] == expected


@pytest.mark.parametrize(
    ("text", "notes"),
    [
        ("k,x\nShell,5\nTotal,4\nBP,2\n", {}),
        ("k,x\nShell,5\nBP,2\nTotal,4\n", {TOTAL_NOTE: 1}),
        ("k,x\nColgate,1\nColgate Total,1\nCrest,2\n", {}),
        ("k,year,x\nF,1,2\nM,1,3\nTotal,1,5\nF,2,1\nM,2,1\nTotal,2,2\n", {TOTAL_NOTE: 2}),
        ("k,x\na,n/a\nb,2\nc,3\n", {}),
        ("k,x\na,pending\nb,2\nc,3\n", {}),
        ("k,x\na,1\nb,2\nwhite metal lantern,\n", {}),
        ("k,x\na,1\nb,2\nc\n", {SHORT_ROW_NOTE: 1}),
    ],
)
def test_a_row_that_may_be_data_is_retained(tmp_path, text, notes):
    path = write_file(tmp_path, text)
    assert read_column(path, "k") == [line.split(",")[0] for line in text.splitlines()[1:]]
    assert count_dropped_rows(path) == notes


def test_totals_are_found_in_a_file_of_many_chunks(tmp_path):
    groups = [f"g{group},1\n" * 700 + f"g{group} Total,700\n" for group in range(20)]
    path = write_file(tmp_path, "k,x\n" + "".join(groups) + "Grand Total,14000\n")
    assert read_column(path, "x", memory="1MB") == ["1"] * 14_000


def test_without_a_header_the_columns_are_numbered(tmp_path, engine_options):
    write_file(tmp_path, "10,tea\n10,tea\n", "a.csv")
    write_file(tmp_path, "11,jam\n", "b.csv")
    expected = {"1": ["10", "10", "11"], "2": ["tea", "tea", "jam"]}
    assert read_columns(tmp_path, header=False, **engine_options) == expected


def test_a_first_row_that_looks_like_data_needs_the_header_option(tmp_path):
    path = write_file(tmp_path, "10,tea\n11,jam\n12,tea\n")
    with pytest.raises(InputError, match=r"line 1 looks like data.*header=False"):
        read_columns(path)
    assert list(read_columns(path, header=True)) == ["10", "tea"]
    assert list(read_columns(write_file(tmp_path, "k,2023,2024\na,1,2\nb,3,4\n"))) == [
        "k",
        "2023",
        "2024",
    ]


def test_a_short_header_is_an_error_and_not_a_title(tmp_path):
    path = write_file(tmp_path, "k,shop\n" + BODY)
    with pytest.raises(InputError, match="line 2 has 3 fields, and the header has 2"):
        read_columns(path)


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.tsv", 'o\tp\n1\t"Big box\n2\ttea\n3\tpipe 5"\n', ['"Big box', "tea", 'pipe 5"']),
        ("a.tsv", 'o\tp\n1\t"two\n\tlines"\n2\ttea\n', ["two\n\tlines", "tea"]),
        ("a.csv", 'o,p\n1,"pipe 5\\", red"\n2,"a\\\\b"\n', ['pipe 5", red', "a\\b"]),
        ("a.csv", 'o,p\n1,"C:\\"\n2,"say ""hi"""\n', ["C:\\", 'say "hi"']),
    ],
)
def test_quotes_follow_the_convention_of_the_file(tmp_path, name, text, expected):
    assert read_column(write_file(tmp_path, text, name), "p") == expected
