"""A command never destroys a file that it reads, and never hides an incomplete write."""

import os
import resource
import subprocess
import sys
from pathlib import Path

import pytest

import dmspark as dm


@pytest.fixture(autouse=True)
def write_inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("facts").mkdir()
    for path in ("facts.csv", "facts/monday.csv"):
        Path(path).write_text("order,product\n1,tea\n1,jam\n2,tea\n")
    Path("new.csv").write_text("order,product\n3,jam\n")
    Path("aisles.csv").write_text("product,aisle\ntea,drinks\njam,pantry\n")
    Path("link.csv").symlink_to("facts.csv")
    Path("notes.json").write_text("{}")
    dm.build_cube("facts.csv", dimensions=["product"]).write("cube.parquet")
    dm.mine_rules("facts.csv", by="order", item="product", min_count=1).write("rules.parquet")


def read_all_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "command_line",
    [
        "cube facts.csv --dimensions product -o facts.csv --overwrite",
        "cube facts.csv --dimensions product -o link.csv --overwrite",
        "cube facts --dimensions product -o facts/monday.csv --overwrite",
        "cube facts.csv --dimensions product -o out.csv --stats facts.csv --overwrite",
        "cube facts --dimensions aisle --hierarchy product=aisles.csv -o aisles.csv --overwrite",
        "cube facts.csv --dimensions aisle --join aisles.csv=product -o aisles.csv --overwrite",
        "rules facts.csv --by order --item product --min-count 1 --taxonomy aisles.csv"
        " -o aisles.csv --overwrite",
        "recommend rules.parquet new.csv -o rules.parquet --overwrite",
        "explore cube.parquet --top 1 -o cube.parquet --overwrite",
        "refresh cube.parquet new.csv --stats notes.json",
        "refresh cube.parquet new.csv -o out.csv --stats cube.parquet --overwrite",
        "refresh cube.parquet new.csv -o new.csv --overwrite",
    ],
)
def test_a_destination_that_would_destroy_a_file_is_refused(run_command, command_line):
    initial_files = read_all_files()
    assert run_command(*command_line.split())[0] == 2
    assert read_all_files() == initial_files


@pytest.mark.parametrize("unbuffered", ["", "1"])
@pytest.mark.parametrize("command_line", ["show many.parquet", "generate baskets T10I4D1K"])
def test_truncated_standard_output_fails_the_command(run_command, command_line, unbuffered):
    dm.mine_itemsets([list("abcdefghij")], min_count=1).write("many.parquet")
    size_limit = len(run_command(*command_line.split())[1]) - 10
    with open("stdout.txt", "wb") as stdout:
        process = subprocess.run(
            [sys.executable, "-m", "dmspark", *command_line.split()],
            stdout=stdout,
            stderr=subprocess.PIPE,
            text=True,
            env=os.environ | {"PYTHONUNBUFFERED": unbuffered, "PYTHONDONTWRITEBYTECODE": "1"},
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size_limit, size_limit)),
        )
    assert process.returncode == 2
    assert process.stderr.startswith("dmspark: cannot write to standard output")
    assert process.stderr.count("\n") == 1
