"""Input past a limit is refused quickly, and malformed input never crashes a parser."""

import gzip
import os
import subprocess
import sys
from pathlib import Path

import openpyxl
import pytest

from dmspark import LimitError
from dmspark.sources.tables import column_names
from dmspark.sources.text.files import MAX_LINE_FIELDS
from tests.sources.tables.reading import open_test_table, read_column, read_columns, write_file


def test_column_lookup_normalizes_each_name_once(tmp_path, monkeypatch):
    normalized_names = []
    normalize = column_names.normalize_column_name
    monkeypatch.setattr(
        column_names,
        "normalize_column_name",
        lambda name: normalized_names.append(name) or normalize(name),
    )
    names = [f"Column {number}" for number in range(2000)]
    path = write_file(tmp_path, ",".join(names) + "\n" + ",".join("1" * len(names)) + "\n")
    with open_test_table(path) as table:
        assert [table.resolve_column(name.upper()) for name in names] == names
    assert len(normalized_names) == 2 * len(names)


@pytest.mark.parametrize("reference", ["XFD6000", "B1048576"])
def test_a_workbook_with_a_distant_stray_cell_is_refused(tmp_path, reference):
    workbook = openpyxl.Workbook()
    workbook.active.append(["k"])
    workbook.active[reference] = 1
    workbook.save(path := tmp_path / "stray.xlsx")
    with pytest.raises(LimitError, match="mostly empty sheet"):
        read_columns(path)


def test_formatting_of_distant_empty_cells_is_harmless(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active["A1"], workbook.active["A2"] = "k", "a"
    workbook.active["XFD6000"].number_format = "0.00"
    workbook.save(path := tmp_path / "styled.xlsx")
    assert read_columns(path) == {"k": ["a"]}


def test_a_line_with_millions_of_fields_is_refused(tmp_path):
    content = gzip.compress(b"k,x\n" + b"," * (2 * MAX_LINE_FIELDS) + b"\n", 1)
    with pytest.raises(LimitError, match="line 2 has more than 4,194,304 fields"):
        read_columns(write_file(tmp_path, content, "commas.csv.gz"))


@pytest.mark.parametrize("template", ["{}", '{{"k":1}}\n{{"k":2,"x":{}}}\n'])
def test_deeply_nested_json_is_refused(tmp_path, template):
    path = write_file(tmp_path, template.format("[" * 100_000 + "]" * 100_000), "deep.json")
    with pytest.raises(LimitError, match="nested more than 100 levels"):
        read_columns(path)


def test_json_at_the_nesting_limit_is_read(tmp_path):
    text = f'{{"k":"{"[" * 500}","x":{"[" * 99}{"]" * 99}}}\n'
    assert read_column(write_file(tmp_path, text, "deep.jsonl"), "k") == ["[" * 500]


def test_mutated_input_gives_a_result_or_an_input_error(tmp_path):
    process = subprocess.run(
        [sys.executable, Path(__file__).with_name("mutation.py"), tmp_path, "200"],
        env=os.environ | {"NUMBA_BOUNDSCHECK": "1"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert process.returncode == 0, process.stderr
    accepted_count, rejected_count = map(int, process.stdout.split())
    assert min(accepted_count, rejected_count) > 100
