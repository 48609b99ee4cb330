import csv
import gzip
import io
import json
import math
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dmspark as dm
from dmspark.results import text_formats
from dmspark.results.result import Result
from dmspark.results.schema import EmptySettings
from dmspark.results.stats import Stats
from tests.result_views import get_itemset_counts

ROWS = st.fixed_dictionaries(
    {
        "text": st.none() | st.text('aé"\\,\n\t 1'),
        "real": st.none() | st.floats(allow_nan=False),
        "lists": st.none()
        | st.lists(st.none() | st.lists(st.text('a"\\\x01'), max_size=3), max_size=3),
    }
)


def write_table(table, path):
    Result(table, Stats(), EmptySettings()).write(path)


@pytest.mark.parametrize("file_name", ["out.csv", "out.jsonl", "out.CSV.gz"])
def test_text_formats_preserve_labels_and_sort_by_descending_count(itemsets, tmp_path, file_name):
    itemsets.write(tmp_path / file_name)
    open_file = gzip.open if file_name.endswith("gz") else open
    with open_file(tmp_path / file_name, "rt", encoding="utf-8", newline="") as file:
        if file_name.endswith("jsonl"):
            rows = [json.loads(line) for line in file]
        else:
            rows = [{name: json.loads(row[name]) for name in row} for row in csv.DictReader(file)]
    expected = get_itemset_counts(itemsets)
    assert {tuple(row["items"]): row["count"] for row in rows} == expected
    assert [row["count"] for row in rows] == sorted(expected.values(), reverse=True)


def test_csv_escapes_spreadsheet_formulas(tmp_path):
    values = ["=SUM(A1)", "+x", "-2+3", "@a", " =1", "-5", "plain", None]
    write_table(pa.table({"=name": values, "n": range(8)}), tmp_path / "out.csv")
    with open(tmp_path / "out.csv", newline="") as file:
        actual = [row[0] for row in csv.reader(file)]
    assert actual == ["'=name", "'=SUM(A1)", "'+x", "'-2+3", "'@a", "' =1", "-5", "plain", ""]


def test_json_lines_are_strict_json(tmp_path):
    table = pa.table(
        {"x": [math.inf, -math.inf, math.nan, None], "y": [[[1], []], None, [], [[None]]]}
    )
    write_table(table, tmp_path / "out.jsonl")
    lines = (tmp_path / "out.jsonl").read_text().splitlines()
    rows = [json.loads(line, parse_constant=pytest.fail) for line in lines]
    assert [row["x"] for row in rows] == [math.inf, -math.inf, None, None]
    assert [row["y"] for row in rows] == table["y"].to_pylist()


@pytest.mark.parametrize("extension", ["csv", "jsonl", "parquet", "html"])
def test_an_empty_result_is_written(tmp_path, extension):
    path = tmp_path / f"empty.{extension}"
    dm.mine_itemsets([["a"], ["b"]], min_count=2).rules().write(path)
    assert (b"confidence" in path.read_bytes()) == (extension != "jsonl")


@given(st.lists(ROWS, max_size=9))
def test_text_formats_round_trip(rows):
    schema = {"text": pa.string(), "real": pa.float64(), "lists": pa.list_(pa.list_(pa.string()))}
    table = pa.Table.from_pylist(rows, pa.schema(schema))
    row_order = np.arange(len(rows))[::-1].copy()
    csv_stream, json_stream = io.BytesIO(), io.BytesIO()
    with patch.object(text_formats, "BATCH_ROW_COUNT", 2):
        text_formats.write_csv(table, row_order, csv_stream)
        text_formats.write_json_lines(table, row_order, json_stream)
    assert list(map(json.loads, json_stream.getvalue().splitlines())) == rows[::-1]
    _, *csv_rows = csv.reader(io.StringIO(csv_stream.getvalue().decode()))
    actual = [
        (text.removeprefix("'"), float(real) if real else None, json.loads(lists))
        for text, real, lists in csv_rows
    ]
    assert actual == [(row["text"] or "", row["real"], row["lists"]) for row in rows[::-1]]
