"""A cube that the workers roll up and write equals the cube that the driver builds."""

import datetime
from unittest.mock import patch

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dmspark as dm
from dmspark.olap.build import aggregation
from dmspark.olap.build.holistic_cells import deduplicate_values
from tests.naive.olap import get_approximate_cells, get_cells
from tests.olap.test_build import CUBE_OPTIONS, SALES, TABLES, compute_expected_cells

SQL_GROUPINGS = {
    "cube (a, b, c)": {},
    "rollup (a, b, c)": {"rollup": True},
    "grouping sets ((a, c), (b), (a, b, c))": {"grouping_sets": ["a,c", "b", "a,b,c"]},
}
SALES_OPTIONS = {"dimensions": ["year", "colour"], "measures": ["sum(units)", "count(*)"]}


def limit_buckets(byte_count):
    """Make buckets above `byte_count` pass to the next round, as those of a large cube do."""
    return patch("dmspark.olap.build.shuffle_rounds.choose_bucket_limit", lambda *_: byte_count)


def build_both_cubes(data, directory, bucket_bytes, execution=frozendict(), **options):
    """Return the written cube, after comparing it with the one in memory."""
    expected = dm.build_cube(data, **options)
    with limit_buckets(bucket_bytes):
        cube = dm.build_cube(data, output=f"{directory}/cube/", **options, **execution)
    assert cube.lazy_table is not None
    assert cube.schema == expected.schema
    assert get_cells(cube) == get_approximate_cells(expected)
    assert cube.format_heading() == expected.format_heading()
    assert cube.settings == expected.settings
    return cube


def generate_skewed_facts(row_count):
    """Return facts in which half of the rows have one member of `a`, and `n` repeats."""
    generator = np.random.default_rng(0)
    members = generator.integers(0, 3000, row_count) * generator.integers(0, 2, row_count)
    return pa.table(
        {
            "a": members.astype(str),
            "b": generator.integers(0, 9, row_count),
            "n": generator.integers(0, 9000, row_count),
        }
    )


@settings(max_examples=25)
@given(
    TABLES,
    st.sampled_from(list(SQL_GROUPINGS)),
    st.sampled_from([None, 1, 2, 4]),
    st.sampled_from([600, 3000, 1 << 20]),
)
def test_every_measure_equals_sql(tmp_path_factory, table, grouping, min_count, bucket_bytes):
    output = tmp_path_factory.mktemp("cube")
    options = CUBE_OPTIONS | SQL_GROUPINGS[grouping] | {"min_count": min_count}
    with limit_buckets(bucket_bytes):
        cube = dm.build_cube(table, output=output, **options)
    assert get_cells(cube) == compute_expected_cells(table, grouping, min_count or 0)
    assert cube.schema == dm.build_cube(table, **options).schema


def test_a_cube_beyond_the_memory_budget_needs_output(tmp_path):
    facts = generate_skewed_facts(40_000)
    options = {"dimensions": ["a", "b", "n"], "measures": ["variance(n)"]}
    execution = {"memory": "1MB", "workers": 1}
    with pytest.raises(dm.LimitError, match=r"memory budget.*set output"):
        dm.build_cube(facts, **options, **execution)
    options["grouping_sets"] = ["a,b", "b", "n"]
    build_both_cubes(facts, tmp_path, 1 << 18, execution, **options)


@pytest.mark.parametrize("grouping_sets", [None, [[]]])
def test_repeats_across_fragments_do_not_count_against_a_cell(grouping_sets, tmp_path):
    """The grand total has 9,000 distinct values, in fragments that together exceed `memory`."""
    options = {
        "dimensions": ["b"],
        "measures": ["count_distinct(n)", "median(n)", "top(n, 2)", "min(n)", "variance(n)"],
        "grouping_sets": grouping_sets,
    }
    execution = {"memory": "1MB", "workers": 1}
    target = "dmspark.olap.build.shuffle_rounds.deduplicate_values"
    with patch(target, side_effect=deduplicate_values) as deduplicate:
        build_both_cubes(generate_skewed_facts(120_000), tmp_path, 1 << 19, execution, **options)
    assert deduplicate.called


def test_too_many_distinct_values_in_one_cell_are_refused(tmp_path):
    facts = {"k": np.arange(100_000) % 7, "x": np.arange(100_000)}
    options = {"dimensions": ["k"], "measures": ["median(x)"], "memory": "1MB", "workers": 1}
    with pytest.raises(dm.LimitError, match=r"distinct values.*in one cell.*grouping_sets"):
        dm.build_cube(facts, output=tmp_path / "cube", **options)
    assert not list(tmp_path.rglob("*.parquet"))
    assert len(dm.build_cube(facts, output=tmp_path / "cube", grouping_sets=["k"], **options)) == 7


def test_an_iceberg_of_many_dimensions_is_pruned(tmp_path):
    codes = np.random.default_rng(0).integers(0, 4, (20, 300))
    facts = {f"d{index}": column for index, column in enumerate(codes)}
    build_both_cubes(facts, tmp_path, 20_000, dimensions=list(facts), min_count=40)


@pytest.mark.parametrize("values", [[2**62, 2**62, 1], [2**62, -(2**62), 1]])
def test_a_sum_is_a_decimal_only_if_a_cell_overflows(values, tmp_path):
    facts = {"k": ["a", "b", "c"], "x": values}
    build_both_cubes(facts, tmp_path, 30, dimensions=["k"], measures=["sum(x)"])


def test_members_that_share_a_name_are_qualified_across_partitions(tmp_path, monkeypatch):
    reduce_partition = aggregation.reduce_partition

    def emit_single_cells(*arguments):
        for part in reduce_partition(*arguments):
            for index in range(part.cuboid.cell_count):
                yield part._replace(cuboid=part.cuboid.take_cells(np.array([index])))

    monkeypatch.setattr("dmspark.olap.build.distributed_base.reduce_partition", emit_single_cells)
    facts = {
        "district": [1, 1, 2, None, None],
        "city": ["Oslo", "Rome", "Rome", "Rome", None],
        "product": ["milk", "cheese", "tea", "tea", "milk"],
    }
    products = {
        "product": ["milk", "cheese", "tea"],
        "aisle": ["Dairy", "Dairy", "Hot"],
        "family": ["Drink", "Food", "Drink"],
    }
    options = {"levels": "district<city", "hierarchy": {"product": products}}
    cube = build_both_cubes(facts, tmp_path, 100, dimensions=["district", "aisle"], **options)
    assert get_cells(cube)["1 (Rome)", "Dairy (Food)", 0] == [1]


def test_the_directory_reveals_no_suppressed_or_hidden_value(tmp_path):
    sizes = ["small"] * 3 + ["suppressed size"]
    facts = pd.DataFrame(
        {
            "size": pd.Categorical(
                sizes, ["unused size", "small", "suppressed size"], ordered=True
            ),
            "name": ["shown"] * 2 + ["suppressed name", "Suppressed Name"],
            "street": "hidden street",
            "city": "Oslo",
            "customer": [f"hidden customer {index}" for index in range(4)],
        }
    )
    options = {"levels": "street<city", "measures": ["count_distinct(customer)"], "min_count": 2}
    cube = build_both_cubes(facts, tmp_path, 100, dimensions=["size", "name", "city"], **options)
    assert any("differ only in case" in note for note in cube.stats.notes)
    loaded = dm.load(tmp_path / "cube")
    contents = [repr(loaded.to_stored()._replace(table=None))]
    for path in filter(lambda path: path.is_file(), tmp_path.rglob("*")):
        contents.append(path.read_bytes().decode("latin-1"))
        if path.suffix == ".parquet":
            contents.append(str(pq.read_table(path, read_dictionary=["size", "name"])))
    text = "".join(contents).lower()
    assert "shown" in text
    assert not [word for word in ("suppressed", "hidden", "unused") if word in text]


def test_a_loaded_cube_prints_pivots_ranks_and_reports(tmp_path):
    facts = SALES | {"year": ["Feb", "Feb", "Apr", "Apr"]}
    expected = dm.build_cube(facts, **SALES_OPTIONS)
    dm.build_cube(facts, output=tmp_path / "cube", **SALES_OPTIONS)
    cube = dm.load(tmp_path / "cube")
    assert repr(cube) == repr(expected)
    assert cube.pivot("year", "colour").to_arrow() == expected.pivot("year", "colour").to_arrow()
    assert repr(cube.top(1)) == repr(expected.top(1))
    cube.write(tmp_path / "cube.html")
    cube.write(tmp_path / "cube.parquet")
    assert "290" in (tmp_path / "cube.html").read_text()
    assert get_cells(dm.load(tmp_path / "cube.parquet")) == get_cells(expected)


@pytest.mark.parametrize(
    "operation",
    [
        lambda cube: cube.roll_up("year"),
        lambda cube: cube.drill_down("year"),
        lambda cube: cube.slice(year=1994),
        lambda cube: cube.dice(year=[1994]),
        lambda cube: cube.drop("year"),
        lambda cube: cube.refresh(SALES),
        lambda cube: cube.pivot("colour"),
    ],
)
def test_operations_on_the_base_cuboid_name_the_cause(operation, tmp_path):
    cube = dm.build_cube(SALES, output=tmp_path / "cube", rollup=True, **SALES_OPTIONS)
    with pytest.raises(dm.InputError, match="built with output has only its visible cells"):
        operation(cube)


def test_operations_do_not_load_more_cells_than_memory_permits(tmp_path):
    facts = {"a": np.arange(60_000), "b": np.arange(60_000) % 2}
    options = {"dimensions": ["a", "b"], "memory": "1MB", "workers": 1}
    cube = dm.build_cube(facts, output=tmp_path / "cube", **options)
    with pytest.raises(dm.LimitError, match=r"loads 120,003 cells.*to_spark"):
        cube.rank()
    assert cube.pivot("b").to_arrow()["count"].to_pylist() == [30_000, 30_000, 60_000]
    cube.write(tmp_path / "cube.html")
    assert "120,003 cells" in (tmp_path / "cube.html").read_text()


def test_the_command_writes_a_directory(run_command, tmp_path):
    pq.write_table(pa.table(SALES), facts := tmp_path / "sales.parquet")
    arguments = "cube", facts, "--dimensions", "year", "-o", f"{tmp_path}/cube/"
    assert run_command(*arguments)[0] == 0
    assert get_cells(dm.load(tmp_path / "cube")) == {(1994, 0): [2], (1995, 0): [2], (None, 1): [4]}
    exit_code, _, message = run_command("explore", tmp_path / "cube", "--roll-up", "year")
    assert (exit_code, "built with output" in message) == (2, True)
    assert "overwrite" in run_command(*arguments)[2]


def test_spark_writes_the_same_cube(spark, tmp_path):
    facts = generate_skewed_facts(3000)
    days = [datetime.date(2026, 1 + index % 2, 1) for index in range(len(facts))]
    pq.write_table(facts.append_column("day", pa.array(days)), path := tmp_path / "facts.parquet")
    options = {
        "dimensions": ["a", "month(day)"],
        "levels": "a<b",
        "measures": ["sum(n)", "median(n)", "top(n, 2)", "max(day)", "stddev(n)", "count(*)"],
        "min_count": 2,
    }
    cube = build_both_cubes(path, tmp_path, 100_000, {"spark": spark}, **options)
    assert cube.to_spark().count() == len(cube)
    assert repr(cube.pivot("month_day")) == repr(dm.build_cube(path, **options).pivot("month_day"))
