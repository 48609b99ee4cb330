"""The cube file shows only visible cells, and concurrent refreshes lose no load."""

import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest

import dmspark as dm
from dmspark.errors import InputError
from dmspark.olap.explore import cube_files
from dmspark.results.storage import read_stored_result
from tests.naive.olap import get_cells, get_finest_cells

VERSION_1_DIRECTORY = Path(__file__).parents[1] / "stored" / "version_1"
SALARIES = {"role": ["clerk"] * 3 + ["director"], "salary": [1, 1, 1, 987_654]}


def make_facts(value):
    return {"k": ["a"], "x": [value]}


@pytest.fixture
def cube_path(tmp_path):
    path = tmp_path / "cubes" / "cube.parquet"
    path.parent.mkdir()
    dm.build_cube(make_facts(1), dimensions="k", measures="sum(x)").write(path)
    return path


def read_total(path):
    return get_finest_cells(dm.load(path))["a",]


def find_state_file(path):
    [state_path] = path.parent.glob(f"{path.name}.*.state")
    return state_path


def test_a_cube_without_its_state_file_prints_but_does_not_refresh(tmp_path):
    options = {"dimensions": "role", "measures": ["sum(salary)", "median(salary)"], "min_count": 3}
    cube = dm.build_cube(SALARIES, **options)
    cube.write(path := tmp_path / "cube.parquet")
    new_facts = {"role": ["director"] * 2, "salary": [0, 0]}
    assert get_cells(dm.load(path).refresh(new_facts))["director", 0] == [987_654, 0]
    assert not read_stored_result(path).parts
    (tmp_path / "recipient").mkdir()
    copy = dm.load(shutil.copy(path, tmp_path / "recipient"))
    assert str(copy) == str(cube)
    assert copy.pivot("role").to_arrow() == cube.pivot("role").to_arrow()
    assert get_cells(copy.top(1)) == get_cells(cube.top(1))
    copy.write(tmp_path / "recipient" / "report.html")
    for operation in (lambda: copy.refresh(new_facts), lambda: copy.roll_up("role")):
        with pytest.raises(dm.InputError, match=find_state_file(path).name):
            operation()


@pytest.mark.parametrize(
    "derive_result",
    [
        lambda facts: dm.build_cube(facts, dimensions="role", min_count=3),
        lambda facts: dm.build_cube(facts, dimensions="role", min_count=3).pivot("role"),
        lambda facts: dm.build_cube(facts, dimensions="role").top(1),
        lambda facts: dm.build_cube(facts, dimensions="role").dice(role="clerk"),
        lambda facts: dm.build_cube(facts, dimensions="role").roll_up("role"),
        lambda facts: dm.build_cube(facts, dimensions="team", levels="role<team"),
        lambda facts: dm.build_cube(facts, dimensions=["role", "team"], grouping_sets=["team"]),
    ],
)
def test_no_output_names_a_member_that_the_cells_omit(derive_result, tmp_path):
    roles = ["clerk"] * 3 + ["director", "DIRECTOR"]
    categories = pd.Categorical(roles, list(dict.fromkeys(roles)), ordered=True)
    result = derive_result(pd.DataFrame({"role": categories, "team": "sales"}))
    for name in ("result.parquet", "result.html"):
        result.write(tmp_path / name)
    parquet_file = pq.ParquetFile(tmp_path / "result.parquet")
    contents = [
        str(parquet_file.metadata.metadata),
        str(parquet_file.read().to_pydict()),
        (tmp_path / "result.parquet").read_bytes().decode("latin-1"),
        (tmp_path / "result.html").read_text(),
    ]
    assert not any("director" in text.lower() for text in contents)


def test_a_report_shows_no_cuboid_outside_the_grouping_sets(tmp_path):
    facts = {"a": list("xxyy"), "b": list("pqpq"), "v": [71_001, 72_002, 73_004, 74_008]}
    cube = dm.build_cube(facts, dimensions=["a", "b"], measures="sum(v)", grouping_sets=["a", "b"])
    cube.write(tmp_path / "report.html")
    report = (tmp_path / "report.html").read_text()
    assert "143,003" in report
    assert not any(f"{value:,}" in report for value in [*facts["v"], sum(facts["v"])])


def test_neither_file_contains_a_local_path(tmp_path):
    for name, text in [
        ("facts", "k,s\na,1\na,2\n"),
        ("groups", "k,g\na,x\n"),
        ("shops", "s,n\n1,y\n"),
    ]:
        (tmp_path / f"{name}.csv").write_text(text)
    dm.build_cube(
        tmp_path / "facts.csv",
        dimensions=["k", "n"],
        hierarchy={"k": tmp_path / "groups.csv"},
        join={tmp_path / "shops.csv": "s"},
    ).write(path := tmp_path / "cube.parquet")
    for file in (path, find_state_file(path)):
        assert tmp_path.name not in str(pq.read_metadata(file).metadata)


def test_a_rewrite_leaves_exactly_one_state_file(cube_path):
    old_state_path = find_state_file(cube_path)
    dm.load(cube_path).refresh(make_facts(10)).write(cube_path, overwrite=True)
    assert sorted(cube_path.parent.iterdir()) == [cube_path, find_state_file(cube_path)]
    assert not old_state_path.exists()


def test_a_renamed_or_copied_cube_finds_its_state_and_never_deletes_another(cube_path):
    copy_path = Path(shutil.copy(cube_path, cube_path.with_name("copy.parquet")))
    dm.load(copy_path).refresh(make_facts(10)).write(copy_path, overwrite=True)
    state_path = find_state_file(cube_path)
    state_path.rename(state_path.with_name(state_path.name.replace("cube", "moved")))
    moved_path = cube_path.rename(cube_path.with_name("moved.parquet"))
    assert get_finest_cells(dm.load(moved_path).refresh(make_facts(100))) == {("a",): 101}
    assert get_finest_cells(dm.load(copy_path).refresh(make_facts(100))) == {("a",): 111}


def test_a_corrupt_state_file_is_reported(cube_path):
    content = bytearray(find_state_file(cube_path).read_bytes())
    content[len(content) // 2] ^= 1
    find_state_file(cube_path).write_bytes(content)
    with pytest.raises(dm.InputError, match="corrupt"):
        dm.load(cube_path).refresh(make_facts(10))


def test_a_failed_write_leaves_both_files_unchanged(cube_path, monkeypatch):
    contents = {path: path.read_bytes() for path in cube_path.parent.iterdir()}
    write_stored_result = cube_files.write_stored_result

    def fail_on_cube_file(stored, stream):
        if not stored.parts:
            raise InputError("the disk is full")
        write_stored_result(stored, stream)

    monkeypatch.setattr(cube_files, "write_stored_result", fail_on_cube_file)
    with pytest.raises(dm.InputError, match="disk is full"):
        dm.load(cube_path).refresh(make_facts(10)).write(cube_path, overwrite=True)
    assert {path: path.read_bytes() for path in cube_path.parent.iterdir()} == contents


def test_a_load_that_races_with_a_write_gets_the_new_revision(cube_path):
    stale = read_stored_result(cube_path)
    cube = dm.load(cube_path)
    cube.refresh(make_facts(10)).write(cube_path, overwrite=True)
    assert get_finest_cells(type(cube).from_stored(stale).refresh(make_facts(100))) == {("a",): 111}


def test_concurrent_refreshes_in_threads_lose_no_load(cube_path):
    values = [10, 100, 1000, 10_000]
    barrier = threading.Barrier(len(values), timeout=120)

    def refresh_cube(value):
        cube = dm.load(cube_path).refresh(make_facts(value))
        barrier.wait()
        cube.write(cube_path, overwrite=True)

    with ThreadPoolExecutor(len(values)) as pool:
        list(pool.map(refresh_cube, values))
    assert read_total(cube_path) == 11_111
    assert len(os.listdir(cube_path.parent)) == 2


def test_concurrent_refresh_commands_lose_no_load(cube_path, tmp_path):
    processes = []
    for value in (10, 100):
        (path := tmp_path / f"{value}.csv").write_text(f"k,x\na,{value}\n")
        command = [sys.executable, "-m", "dmspark", "refresh", cube_path, path]
        processes.append(subprocess.Popen(command, stderr=subprocess.DEVNULL))
    assert [process.wait() for process in processes] == [0, 0]
    assert read_total(cube_path) == 111


def test_concurrent_refreshes_of_one_file_count_it_once(cube_path, tmp_path):
    (tmp_path / "new.csv").write_text("k,x\na,10\n")
    for cube in [dm.load(cube_path).refresh(tmp_path / "new.csv") for _ in range(2)]:
        cube.write(cube_path, overwrite=True)
    assert read_total(cube_path) == 11


def test_successive_refreshes_can_be_written_one_by_one(cube_path):
    first = dm.load(cube_path).refresh(make_facts(10))
    second = first.refresh(make_facts(100))
    for cube in (first, second):
        cube.write(cube_path, overwrite=True)
    assert read_total(cube_path) == 111


def test_a_reshaped_cube_does_not_overwrite_a_concurrent_refresh(cube_path):
    reshaped = dm.load(cube_path).refresh(make_facts(10)).dice(k="a")
    dm.load(cube_path).refresh(make_facts(100)).write(cube_path, overwrite=True)
    with pytest.raises(dm.InputError, match="has changed"):
        reshaped.write(cube_path, overwrite=True)
    assert read_total(cube_path) == 101


def test_the_refresh_command_preserves_links_modes_and_other_files(
    cube_path, tmp_path, run_command
):
    (facts_path := tmp_path / "new.csv").write_text("k,x\na,10\n")
    (other_path := tmp_path / "other.json").write_text("unrelated")
    (link_path := tmp_path / "link.parquet").symlink_to(cube_path)
    cube_path.chmod(0o600)
    assert run_command("refresh", link_path, facts_path, "--stats", other_path)[0] == 2
    assert (other_path.read_text(), read_total(cube_path)) == ("unrelated", 1)
    assert run_command("refresh", link_path, facts_path)[0] == 0
    assert (link_path.is_symlink(), read_total(link_path)) == (True, 11)
    assert {path.stat().st_mode & 0o777 for path in cube_path.parent.iterdir()} == {0o600}


def test_writing_a_version_1_cube_moves_its_state_out_of_the_file(tmp_path):
    path = Path(shutil.copy(VERSION_1_DIRECTORY / "sliced_cube.parquet", tmp_path))
    assert read_stored_result(path).parts
    dm.load(path).write(path, overwrite=True)
    stored = read_stored_result(path)
    assert (stored.format_version, stored.parts) == (2, {})
    assert "filter: aisle=pantry" in str(dm.load(path).drill_down("month_day"))


def test_a_rewritten_version_1_cube_is_reported(tmp_path):
    pq.write_table(pq.read_table(VERSION_1_DIRECTORY / "cube.parquet"), tmp_path / "cube.parquet")
    with pytest.raises(dm.InputError, match="rewritten"):
        dm.load(tmp_path / "cube.parquet")
