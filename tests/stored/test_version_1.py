"""Files that commit 32ccad5 stored open whole, and give the answers that they gave then."""

import json
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import dmspark as dm
from tests.stored.scenarios import BASKETS, JOBS, OPERATIONS, convert_to_json_rows

FIXTURE_DIRECTORY = Path(__file__).parent / "version_1"
EXPECTED_ROWS = json.loads((FIXTURE_DIRECTORY / "expected_rows.json").read_text())


@pytest.fixture(params=["as stored", "written again"])
def load_fixture(request, tmp_path):
    def load(name):
        result = dm.load(shutil.copy(FIXTURE_DIRECTORY / f"{name}.parquet", tmp_path))
        if request.param == "as stored":
            return result
        result.write(tmp_path / "copy.parquet")
        return dm.load(tmp_path / "copy.parquet")

    return load


def normalize_rows(rows, column_names):
    """Project onto `column_names`, round floats, and sort, since row order is not promised."""
    text = json.dumps([[row[name] for name in column_names] for row in rows])
    return sorted(json.loads(text, parse_float=lambda digits: round(float(digits), 9)), key=repr)


@pytest.mark.parametrize("name", JOBS)
def test_result_opens_with_its_rows_and_statistics(name, load_fixture, tmp_path):
    stored_table = pq.read_table(FIXTURE_DIRECTORY / f"{name}.parquet")
    stored_statistics = json.loads(stored_table.schema.metadata[b"dmspark"])["stats"]
    result = load_fixture(name)
    actual_table = result.to_arrow().select(stored_table.column_names)
    assert repr(actual_table.to_pylist()) == repr(stored_table.to_pylist())
    assert result.stats.rows == stored_statistics["rows"]
    assert list(result.stats.notes) == stored_statistics["notes"]
    assert str(result)
    result.write(tmp_path / "rows.csv")


@pytest.mark.parametrize("name", JOBS)
def test_result_writes_a_report(name, tmp_path):
    dm.load(FIXTURE_DIRECTORY / f"{name}.parquet").write(tmp_path / "report.html")
    assert "<table" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("key", EXPECTED_ROWS)
def test_operation_gives_the_rows_that_it_gave_in_version_1(key, load_fixture):
    name, operation_name = key.split(".")
    actual_rows = convert_to_json_rows(OPERATIONS[name][operation_name](load_fixture(name)))
    column_names = list(EXPECTED_ROWS[key][0])
    assert normalize_rows(actual_rows, column_names) == normalize_rows(
        EXPECTED_ROWS[key], column_names
    )


def test_profile_gives_an_estimate():
    profile_path = FIXTURE_DIRECTORY / "profile.json"
    estimate = dm.estimate("itemsets", BASKETS, min_count=2, profile=profile_path)
    assert min(estimate.to_arrow()["seconds"].to_pylist()) > 0
