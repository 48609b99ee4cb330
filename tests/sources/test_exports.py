"""Exports and conditions as analysts write them, read through whole jobs."""

import pytest

import dmspark as dm
from dmspark import InputError


@pytest.fixture
def write_csv(tmp_path):
    def write_text(text):
        (path := tmp_path / "t.csv").write_text(text, encoding="utf-8")
        return path

    return write_text


def compute_total(data, measure="sum(x)", **options):
    cube = dm.build_cube(data, dimensions=["k"], measures=[measure], **options)
    totals = [row for row in cube.to_arrow().to_pylist() if row["grouping_id"]]
    return list(totals[0].values())[-1], " ".join(cube.stats.notes)


def count_items(data, **options):
    rows = dm.mine_itemsets(data, min_count=1, max_length=1, **options).to_arrow().to_pylist()
    return {row["items"][0]: row["count"] for row in rows}


@pytest.mark.parametrize(
    "text",
    [
        "k,x\na,4\nb,5\nAll,9\n",
        "k;x\na;3,5\nb;5,5\nSumme;9,0\n",
        "k,x\na,4\nb,5\nTotal (2 rows),9\n",
        "k,x\na,4\nb,5\nTotal,9\nAverage,4.5\nMax,5\n",
        "n,region,shop,k,x\n1,n,p,a,4\n2,n,p,b,5\n,,,Total,9\n",
    ],
)
def test_final_summary_rows_are_dropped(write_csv, text):
    total, notes = compute_total(write_csv(text))
    assert total == 9
    assert "total or subtotal rows" in notes


@pytest.mark.parametrize(
    ("text", "expected", "has_note"),
    [
        ("k,x\na,4\nb,5\n,9\n", 18, True),
        ("k,x\na,4\nb,5\nAll,2\n", 11, False),
        ("k,x\nAll,4\nb,5\nAll,9\n", 18, False),
        ("k,x\na,4\nb,5\nAverage,1\n", 10, False),
    ],
)
def test_a_last_row_without_both_label_and_sum_is_retained(write_csv, text, expected, has_note):
    total, notes = compute_total(write_csv(text))
    assert (total, "may be totals" in notes) == (expected, has_note)


@pytest.mark.parametrize(
    ("text", "options", "note"),
    [
        ("k,x\na,$4\nb,€5\n", {}, "mixes the currencies $ €"),
        ("k,x\n7,4\n7.0,5\n", {}, "such as '7' and '7.0' are counted separately"),
        ("k,x\nTea,4\njam,5\n", {"where": "k!=tea"}, '1 rows have the k "Tea"'),
    ],
)
def test_doubtful_values_get_a_note(write_csv, text, options, note):
    total, notes = compute_total(write_csv(text), **options)
    assert total == 9
    assert note in notes


@pytest.mark.parametrize(
    ("where", "expected"), [("t=2026-01", 2), ("t!=2026-01", 5), ("t<=2025", 1), ("t>2026-01", 4)]
)
def test_a_month_or_year_in_a_condition_is_the_whole_period(write_csv, where, expected):
    data = write_csv("k,t,x\na,31/12/2025 23:59,1\na,31/01/2026 23:59,2\na,01/02/2026 00:00,4\n")
    assert compute_total(data, where=where)[0] == expected


@pytest.mark.parametrize(
    ("where", "message"),
    [("k!=origin", "origin is a column"), ("(k=a or k=b) and x>1", "parentheses cannot group")],
)
def test_unsupported_conditions_are_errors(write_csv, where, message):
    data = write_csv("k,origin,x\na,a,1\nb,a,2\n")
    with pytest.raises(InputError, match=message):
        compute_total(data, where=where)
    assert compute_total(data, where="k!='origin'")[0] == 3


def test_an_integer_key_equals_its_float_export(write_csv):
    data = write_csv("o,p\n" + "".join(f"{n},tea\n{n}.0,tea\n" for n in range(50)) + "v1.0,tea\n")
    assert count_items(data, by="o", item="p", workers=2) == {"tea": 51}


def test_keys_that_a_spreadsheet_rounded_get_a_warning(write_csv, caplog):
    count_items(write_csv("o,p\n5.36E+11,tea\n5.36E+11,jam\n"), by="o", item="p")
    assert 'keys such as "5.36E+11"' in caplog.text


def test_gaps_between_a_date_and_a_time_column_span_a_clock_change(write_csv):
    data = write_csv("u,day,clock,e\n1,2026-03-29,01:50,a\n1,2026-03-29,03:10,b\n")
    options = {"by": "u", "time": ["day", "clock"], "item": "e", "min_count": 1, "min_length": 2}
    assert len(dm.mine_sequences(data, max_gap="20m", time_zone="Europe/Paris", **options)) == 1
    assert len(dm.mine_sequences(data, max_gap="79m", **options)) == 0


def test_the_id_column_of_a_short_matrix_is_not_an_item(write_csv):
    data = write_csv("order_id,tea,jam\n1,1,0\n2,0,1\n3,1,1\n")
    with pytest.raises(InputError, match='set by="order_id"'):
        count_items(data, matrix=True)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("['tea', 'jam']\n['tea']\n", {"delimiter": "tab", "header": False, "item": "1"}),
        ('["tea", "jam"]\n["tea"]\n', {"format": "jsonl"}),
    ],
)
def test_lines_of_list_literals_need_the_suggested_options(write_csv, text, options):
    with pytest.raises(InputError, match="list literal on each line"):
        count_items(write_csv(text))
    assert count_items(write_csv(text), **options) == {"tea": 2, "jam": 1}
