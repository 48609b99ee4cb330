from collections import Counter
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

import dmspark as dm
from dmspark.report.terminal import format_column, format_table, format_value

WORDS = st.text("ab-茶", min_size=1, max_size=14)
TEXTS = st.lists(WORDS, min_size=1, max_size=4).map(" ".join)
COLUMNS = st.lists(TEXTS, min_size=2, max_size=2) | st.lists(
    st.integers(-(10**18), 10**18), min_size=2, max_size=2
)


@given(st.dictionaries(TEXTS, COLUMNS, min_size=1, max_size=7), TEXTS, st.integers(1, 120))
def test_no_number_is_truncated_and_no_word_is_broken_at_any_width(columns, heading, width):
    printed = format_table(heading, columns, 2, width=width)
    texts = [heading, *columns, *(format_value(v) for values in columns.values() for v in values)]
    expected_words = Counter(" ".join(texts).split())
    assert Counter(printed.split()) >= expected_words
    if width >= 2 * max(map(cell_len, expected_words)) + 3:
        assert max(map(cell_len, printed.splitlines())) <= width


def test_every_section_of_a_wide_pivot_table_repeats_the_row_labels():
    months = [f"month{index:02}" for index in range(14)]
    facts = {"region": ["north"] * 14, "month": months, "sales": [1_234_567.89] * 14}
    cube = dm.build_cube(facts, dimensions=["region", "month"], measures=["sum(sales)"])
    printed = str(cube.pivot("region", "month", "sum_sales"))
    north_lines = [line for line in printed.splitlines() if line.startswith("north")]
    assert len(north_lines) > 1
    assert "".join(north_lines).count("1,234,567.89") == 14
    assert max(map(len, printed.splitlines())) <= 110


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([Decimal("565238.1300"), Decimal("12.5000")], ["565,238.13", "12.50"]),
        ([Decimal("225627.2336"), Decimal("1000"), None], ["225,627.2336", "1,000", ""]),
        ([565238.1299999999, 99.9, 0.1 + 0.2], ["565,238.13", "99.90", "0.30"]),
        ([1234.5678, 0.012345678], ["1,234.57", "0.01235"]),
        ([0.5, 1.0, float("inf")], ["0.5", "1", "inf"]),
    ],
)
def test_money_has_separators_and_two_decimals(values, expected):
    assert format_column(values) == expected


def test_markup_and_control_codes_are_printed_as_text():
    printed = repr(dm.mine_itemsets([["é\x1b[31m", "[bold]x[/]"]], min_count=1))
    assert "[bold]x[/]" in printed
    assert "\\x1b[31m" in printed
    assert "\x1b" not in printed


def test_every_heading_states_the_filters(tmp_path):
    rows = {"order": [1, 1, 2, 2], "item": ["a", "b", "a", "b"], "state": ["WA"] * 3 + ["OR"]}
    filters = {"where": "state=WA", "consequent": "b", "having": "count>0"}
    rules = dm.mine_rules(rows, by="order", item="item", min_count=1, **filters)
    rules.write(tmp_path / "rules.parquet")
    loaded = dm.load(tmp_path / "rules.parquet")
    loaded.write(tmp_path / "rules.html")
    report = (tmp_path / "rules.html").read_text().replace("&gt;", ">")
    notebook_output = loaded._repr_html_().replace("&gt;", ">")
    for text in (str(rules), str(loaded), notebook_output, report, loaded.plot().get_suptitle()):
        for condition in ("state=WA", "consequent in (b)", "count>0"):
            assert condition in " ".join(text.split())
