import csv
import io
import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest

import dmspark as dm
from dmspark.cli.app import TOOL_COMMANDS
from dmspark.registry import JOBS
from tests.naive import itemsets as naive
from tests.result_views import get_itemset_counts

BASKETS = [["1", "2", "3"], ["1", "2"], ["2", "4"]]


@pytest.fixture(autouse=True)
def write_inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in.dat").write_text("".join(" ".join(basket) + "\n" for basket in BASKETS))
    Path("orders.csv").write_text("order,item\n1,a\n2,b,c,d\n")


def parse_itemset_counts(csv_text):
    rows = csv.DictReader(io.StringIO(csv_text))
    return {tuple(json.loads(row["items"])): int(row["count"]) for row in rows}


def test_every_output_is_written(run_command):
    arguments = "itemsets", "in.dat", "--min-count", "2", "-o", "a.parquet", "-o"
    exit_code, _, stderr = run_command(*arguments, "./a.parquet")
    assert exit_code
    assert "named twice" in stderr
    assert run_command(*arguments, "a.csv")[0] == 0
    assert len(dm.load("a.parquet")) == len(Path("a.csv").read_text().splitlines()) - 1 == 3


def test_a_pipe_receives_every_row_as_csv(run_command):
    arguments = "itemsets", "in.dat", "--min-support", "30%", "--exclude", '3,"x,y"'
    exit_code, stdout, _ = run_command(*arguments)
    expected = naive.mine_itemsets(BASKETS, exclude=["3"])
    assert (exit_code, parse_itemset_counts(stdout)) == (0, expected)


def test_several_inputs_are_mined_as_their_union(run_command, tmp_path):
    Path("more.dat").write_text("1 4\n")
    uri = (tmp_path / "more.dat").as_uri()
    _, stdout, _ = run_command("itemsets", "in.dat", uri, "--min-count", "1")
    assert parse_itemset_counts(stdout) == naive.mine_itemsets([*BASKETS, ["1", "4"]])


def test_preview_prints_the_inferred_types_and_escapes_control_characters(run_command):
    Path("sales.csv").write_text("day;price;note\n31/01/2026;2,50;\x1b[2J\n")
    exit_code, stdout, _ = run_command("preview", "sales.csv")
    rows = [line.split() for line in stdout.splitlines()]
    assert exit_code == 0
    assert ["day", "date"] in rows
    assert ["price", "decimal"] in rows
    assert "\x1b" not in stdout


def test_a_saved_result_prints_the_mined_rows(run_command):
    arguments = "rules", "in.dat", "--min-count", "1"
    assert run_command(*arguments, "-o", "rules.parquet", "--stats", "stats.json")[:2] == (0, "")
    assert run_command("show", "rules.parquet")[1] == run_command(*arguments)[1]
    stats = json.loads(Path("stats.json").read_text())
    assert (stats["rows"], stats["plan"], len(stats["per_round"])) == (3, "grow", stats["rounds"])


def test_a_terminal_receives_the_top_rows():
    primary_fd, secondary_fd = pty.openpty()
    arguments = ["itemsets", "in.dat", "--min-count", "1", "--rows", "2"]
    subprocess.run([sys.executable, "-m", "dmspark", *arguments], stdout=secondary_fd, check=True)
    screen_text = os.read(primary_fd, 10_000).decode()
    assert "9 itemsets in 3 records" in screen_text
    assert "{2}" in screen_text
    assert "and 7 more" in screen_text


@pytest.mark.parametrize(
    ("arguments", "expected_code", "expected_message"),
    [
        ("absent.dat --min-count 1", 2, "absent.dat"),
        ("in.dat", 2, "min_support, min_count or top"),
        ("in.dat --min-support 7", 2, "from 0 to 1"),
        ("in.dat --min-count 1 --max-patterns 3", 3, "max_patterns"),
        ("orders.csv --top 1 --by order --item product", 2, "product"),
        ("orders.csv --top 1 --by order --item item", 2, "line 3"),
        ("in.dat --top 1 --stats in.dat", 2, "exists"),
    ],
)
def test_a_failure_prints_one_message_and_writes_no_file(
    run_command, arguments, expected_code, expected_message
):
    initial_files = sorted(os.listdir())
    exit_code, stdout, stderr = run_command("itemsets", *arguments.split(), "-o", "out.parquet")
    assert (exit_code, stdout, stderr.count("\n")) == (expected_code, "", 1)
    assert expected_message in stderr
    assert sorted(os.listdir()) == initial_files


@pytest.mark.parametrize("file_name", ["generated.dat", "generated.txt.gz", "generated.parquet"])
def test_generated_files_contain_the_baskets_that_a_pipe_receives(run_command, file_name):
    arguments = "generate", "baskets", "T4I2D200N12", "--seed", "3"
    _, stdout, _ = run_command(*arguments)
    assert run_command(*arguments, "-o", file_name)[0] == 0
    expected = naive.mine_itemsets([line.split() for line in stdout.splitlines()], 9)
    actual = get_itemset_counts(dm.mine_itemsets(file_name, min_count=9))
    assert {tuple(sorted(map(str, items))): count for items, count in actual.items()} == expected


@pytest.mark.parametrize("name", [*JOBS, *TOOL_COMMANDS])
def test_every_command_has_help(run_command, name):
    exit_code, stdout, _ = run_command(name, "--help")
    assert (exit_code, stdout.startswith(f"Usage: dmspark {name}")) == (0, True)


@pytest.mark.parametrize("name", JOBS)
def test_every_job_has_a_spark_submit_script(name):
    script = Path(__file__).parents[2] / "jobs" / f"{name}.py"
    assert f'main(["{name}", *sys.argv[1:]])' in script.read_text()


def test_mining_a_file_imports_no_heavy_library():
    job = "dmspark.mine_rules('in.dat', min_count=1).write('out.csv')"
    script = f"import sys, dmspark; {job}; print(*sys.modules)"
    module_names = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"pandas", "pyspark", "matplotlib", "dmspark.learn"} & set(module_names)
