import datetime
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dmspark as dm
from tests.naive.olap import compute_sql_cube, get_approximate_cells, get_cells, get_finest_cells

SCHEMA = pa.schema(
    {
        "a": pa.string(),
        "b": pa.int64(),
        "c": pa.bool_(),
        "n": pa.int64(),
        "x": pa.float64(),
        "d": pa.decimal128(9, 2),
    }
)
VALUE_STRATEGIES = {
    "a": st.sampled_from(["p", "q", "ALL"]),
    "b": st.sampled_from([-1, 0, 2, 2**40]),
    "c": st.booleans(),
    "n": st.integers(-3, 3),
    "x": st.integers(-40, 40).map(lambda n: n / 10),
    "d": st.integers(-500, 500).map(lambda n: Decimal(n).scaleb(-2)),
}
ROWS = st.fixed_dictionaries(
    {name: st.none() | values | values for name, values in VALUE_STRATEGIES.items()}
)
TABLES = st.lists(ROWS, max_size=30).map(lambda rows: pa.Table.from_pylist(rows, SCHEMA))
MEASURES = {
    "count(*)": "count(*)",
    "count(x)": "count(x)",
    "sum(n)": "sum(n)",
    "sum(x)": "sum(x)",
    "sum(d)": "sum(d)",
    "min(x)": "min(x)",
    "max(d)": "max(d)",
    "min(a)": "min(a)",
    "mean(d)": "avg(d)",
    "variance(x)": "var_samp(x)",
    "stddev_pop(n)": "stddev_pop(n)",
    "median(n)": "median(n)",
    "quantile(x, 0.3)": "quantile_cont(x, 0.3)",
    "count_distinct(a)": "count(distinct a)",
    "count_distinct(x)": "count(distinct x)",
    "mode(n)": "list_min([[-e.value::int, e.key] for e in map_entries(histogram(n))])[2]",
    "top(n, 2)": "coalesce(max(n, 2), [])",
    "bottom(d, 3)": "coalesce(min(d, 3), [])",
}
CUBE_OPTIONS = {"dimensions": list("abc"), "measures": list(MEASURES)}
SALES = {
    "model": ["Chevy"] * 4,
    "year": [1994, 1994, 1995, 1995],
    "colour": ["black", "white"] * 2,
    "units": [50, 40, 85, 115],
}


def compute_expected_cells(table, grouping=None, min_count=0):
    return compute_sql_cube(table, "abc", MEASURES.values(), grouping, min_count)


def generate_table(size):
    generator = np.random.default_rng(1)
    columns = {
        "a": generator.integers(0, 40, size).astype(str),
        "b": generator.integers(0, 30, size) ** 4,
        "c": generator.random(size) < 0.1,
        "n": generator.integers(0, 9, size),
        "x": generator.normal(size=size),
        "d": [Decimal(n).scaleb(-2) for n in generator.integers(0, 999, size).tolist()],
    }
    arrays = [pa.array(values, mask=generator.random(size) < 0.1) for values in columns.values()]
    return pa.table(arrays, list(columns)).cast(SCHEMA)


@settings(max_examples=40)
@given(TABLES, st.none() | st.integers(1, 4))
def test_a_cube_equals_sql(table, min_count):
    cube = dm.build_cube(table, min_count=min_count, **CUBE_OPTIONS)
    assert get_cells(cube) == compute_expected_cells(table, min_count=min_count or 0)


@settings(max_examples=25)
@given(
    TABLES,
    st.sets(st.frozensets(st.sampled_from("abc")), max_size=3),
    st.none() | st.integers(2, 3),
)
def test_grouping_sets_equal_sql(table, grouping_sets, min_count):
    grouping_sets = [sorted(names) for names in grouping_sets | {frozenset("ab"), frozenset("c")}]
    cube = dm.build_cube(table, grouping_sets=grouping_sets, min_count=min_count, **CUBE_OPTIONS)
    grouping = ", ".join(f"({', '.join(names)})" for names in grouping_sets)
    assert get_cells(cube) == compute_expected_cells(
        table, f"grouping sets ({grouping})", min_count or 0
    )


@pytest.mark.parametrize("workers", [1, 3, 12])
def test_cells_are_independent_of_partitioning_and_memory(workers):
    table = generate_table(20_000)
    cube = dm.build_cube(table, rollup=True, workers=workers, memory="4MB", **CUBE_OPTIONS)
    assert get_cells(cube) == compute_expected_cells(table, "rollup (a, b, c)")


def test_spark_equals_sql(spark):
    table = generate_table(3000)
    frame = spark.createDataFrame(table).repartition(5)
    assert get_cells(dm.build_cube(frame, **CUBE_OPTIONS)) == compute_expected_cells(table)
    assert get_cells(dm.build_cube(frame.limit(0), **CUBE_OPTIONS)) == compute_expected_cells(
        table[:0]
    )


@settings(max_examples=15)
@given(TABLES, TABLES, st.none() | st.integers(2, 3))
def test_a_refreshed_saved_cube_equals_a_rebuild(tmp_path, first, second, min_count):
    path = tmp_path / "cube.parquet"
    dm.build_cube(first, min_count=min_count, **CUBE_OPTIONS).write(path, overwrite=True)
    cube = dm.load(path).refresh(second, again=True)
    assert get_cells(cube) == compute_expected_cells(
        pa.concat_tables([first, second]), min_count=min_count or 0
    )


def test_chevy_sales_match_the_data_cube_paper():
    cube = dm.build_cube(SALES, dimensions=["model", "year", "colour"], measures="sum(units)")
    cells = get_cells(cube)
    assert cube.to_arrow().column_names == ["model", "year", "colour", "grouping_id", "sum_units"]
    assert len(cube) == 18
    assert [cells["Chevy", year, None, 1] for year in (1994, 1995)] == [[90], [200]]
    assert cells[None, None, None, 7] == [290]


def test_null_and_all_and_a_member_named_all_look_different():
    cube = dm.build_cube({"k": ["ALL", None], "v": [1, 2]}, dimensions="k", measures="sum(v)")
    assert get_cells(cube) == {("ALL", 0): [1], (None, 0): [2], (None, 1): [3]}
    assert cube.to_display_columns(cube.head(3)) == {
        "k": ["ALL", '"ALL"', "(null)"],
        "sum_v": [3, 1, 2],
    }


def test_a_cube_of_no_rows_is_its_grand_total(tmp_path):
    (tmp_path / "t.csv").write_text("k,v\n")
    cube = dm.build_cube(tmp_path / "t.csv", dimensions="k", measures=["count(*)", "sum(v)"])
    assert get_cells(cube) == {(None, 1): [0, None]}
    cube.write(tmp_path / "t.html")
    assert get_cells(cube.refresh({"k": [7], "v": [1.5]}))[7, 0] == [1, 1.5]


def test_integer_sums_never_overflow():
    max_int64 = 2**63 - 1
    table = {"k": list("aabb"), "v": [max_int64, 1 - max_int64, max_int64, max_int64]}
    assert get_cells(dm.build_cube(table, dimensions="k", measures="sum(v)")) == {
        ("a", 0): [1],
        ("b", 0): [2 * max_int64],
        (None, 1): [2 * max_int64 + 1],
    }
    table = {"k": list("ab"), "v": [-max_int64, -max_int64]}
    assert get_cells(dm.build_cube(table, dimensions="k", measures="sum(v)"))[None, 1] == [
        -2 * max_int64
    ]
    with pytest.raises(dm.LimitError, match="38 digits"):
        dm.build_cube({"v": [Decimal(6 * 10**37)] * 2}, dimensions=[], measures="sum(v)")


def test_decimals_from_text_add_up_exactly(tmp_path, engine_options):
    (tmp_path / "t.csv").write_text("k,v\n" + "a,0.1\n" * 10 + "a,12345678901234567890.005\n")
    cube = dm.build_cube(tmp_path / "t.csv", dimensions="k", measures="sum(v)", **engine_options)
    assert get_cells(cube)["a", 0] == [Decimal("12345678901234567891.005")]


def test_variance_is_accurate_for_a_large_mean():
    cube = dm.build_cube(
        {"v": [1e12 + n for n in (4, 7, 13, 16)]}, dimensions=[], measures="var(v)"
    )
    assert get_cells(cube) == {(0,): [30]}


@pytest.mark.parametrize("measure", ["sum(v)", "max(v)"])
def test_a_non_numeric_value_is_reported_with_its_line(tmp_path, measure):
    (tmp_path / "t.csv").write_text("k,v\na,1\nb,2\nc,many\n")
    with pytest.raises(dm.InputError, match=r't\.csv, line 4: "many" in column "?v'):
        dm.build_cube(tmp_path / "t.csv", dimensions="k", measures=measure)


def test_keys_wider_than_a_word_are_grouped():
    generator = np.random.default_rng(0)
    table = pa.table({f"k{index}": np.tile(generator.permutation(3000), 2) for index in range(8)})
    names = table.column_names
    cube = dm.build_cube(table, dimensions=names, grouping_sets=[names])
    assert cube.to_arrow()["count"].to_pylist() == [2] * 3000


def test_an_oversized_cube_is_rejected_and_its_iceberg_is_not():
    generator = np.random.default_rng(0)
    table = pa.table({f"k{index}": generator.integers(0, 50, 5000) for index in range(30)})
    names = table.column_names
    with pytest.raises(dm.LimitError, match=r"cuboids.*min_count"):
        dm.build_cube(table, dimensions=names)
    with pytest.raises(dm.LimitError, match=r"MB.*min_count"):
        dm.build_cube(table, dimensions=names[:14], memory="100MB")
    assert len(dm.build_cube(table, dimensions=names, min_count=30)) == 1 + 30 * 50


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"measures": "summ(units)"}, "did you mean sum"),
        ({"measures": "top(units)"}, r"like top\(units, 3\)"),
        ({"measures": "sum(units)/sum(year)"}, "single aggregate call"),
        ({"measures": "sum(units*prize)"}, "prize"),
        ({"measures": "sum(units) as model"}, "two columns"),
        ({"dimensions": "decade(year)"}, "not a level"),
        ({"grouping_sets": ["year"]}, "not among the dimensions"),
        ({"hierarchy": {"year": {"year": [1994], "era": ["x"]}}}, "no dimension is year"),
    ],
)
def test_invalid_options_are_reported(options, message):
    with pytest.raises(dm.InputError, match=message):
        dm.build_cube(SALES, **{"dimensions": "model"} | options)


def test_parquet_readers_see_the_cells_of_a_saved_cube(tmp_path, spark):
    path = str(tmp_path / "cube.parquet")
    cube = dm.build_cube(SALES, dimensions=["year"], measures=["sum(units)", "median(units)"])
    cube.write(path)
    rows = cube.to_arrow().to_pylist()
    assert pq.read_table(path).to_pylist() == rows
    assert duckdb.read_parquet(path).to_arrow_table().to_pylist() == rows
    assert spark.read.parquet(path).toArrow().to_pylist() == rows


def test_a_refresh_widens_measures_and_casts_keys_to_the_cube_type(tmp_path):
    options = {"dimensions": ["k", "month(day)"], "measures": ["sum(v)", "median(v)", "max(v)"]}
    first = {"k": [1], "day": [datetime.date(2026, 1, 31)], "v": [2]}
    (tmp_path / "more.csv").write_text("v,day,k\n0.25,2026-01-02,1\n")
    cube = dm.build_cube(first, **options).refresh(tmp_path / "more.csv")
    assert get_approximate_cells(cube)[1, "2026-01", 0] == [Decimal("2.25"), 1.125, 2]


def test_the_same_load_is_rejected_in_any_order_and_another_is_not(engine_options):
    table = pa.table({"k": list("aab"), "v": [0.1, 0.2, 0.7]})
    cube = dm.build_cube(table, dimensions="k", measures="sum(v)")
    swapped = table.set_column(1, "v", pa.array([0.7, 0.2, 0.1]))
    cube = cube.refresh(swapped, **engine_options)
    for load in (table.take([2, 1, 0]), swapped):
        with pytest.raises(dm.InputError, match="in the cube already"):
            cube.refresh(load, **engine_options)
    assert cube.stats.rows == 6


@pytest.mark.parametrize("special_value", ["x", "", None, " é "])
def test_long_columns_of_text_are_grouped_by_every_byte(special_value):
    words = [
        special_value,
        *("a" * before + "b" + "a" * after for before in range(20) for after in range(9)),
    ]
    column = pa.array(words * 60)[len(words) :]
    cube = dm.build_cube({"k": column}, dimensions="k", grouping_sets=["k"])
    assert get_cells(cube) == {(word, 0): [59] for word in words}


def test_ignore_case_merges_members_and_labels():
    options = {"dimensions": "k", "measures": "count_distinct(k)", "ignore_case": True}
    assert get_cells(dm.build_cube({"k": ["Oslo", "OSLO"]}, **options)) == {
        ("oslo", 0): [1],
        (None, 1): [1],
    }


def test_members_that_differ_in_case_get_a_note():
    [note] = dm.build_cube({"k": ["Oslo", "Bergen", "OSLO"]}, dimensions="k").stats.notes
    assert "'OSLO' and 'Oslo'" in note


@pytest.mark.parametrize("last_value", ["2", "2.125", "2.500", "2e-4", "1" * 25])
def test_a_sum_of_text_has_the_largest_scale_in_the_column(tmp_path, last_value, engine_options):
    path = tmp_path / "facts.csv"
    path.write_text("key,x\n" + "a,1.5\n" * 50_000 + f"a,{last_value}\n")
    cube = dm.build_cube(path, dimensions=[], measures=["sum(x)"], **engine_options)
    assert list(map(str, cube.to_arrow()["sum_x"])) == [
        str(Decimal("75000.0") + Decimal(last_value))
    ]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("Shell,a,1.5\nEsso,a,2\nTotal,,3.5\n", 3.5),
        ("Shell,a,1.5\nEsso,a,2\nTotal,a,4.5\n", 8),
        ("x,a,1\nx,b,2\nx Total,,3\ny,a,4\ny Total,,4\nGrand Total,,7\n", 7),
    ],
)
def test_rows_of_totals_are_not_facts_but_a_member_named_total_is(tmp_path, rows, expected):
    (tmp_path / "t.csv").write_text("k,shop,v\n" + rows)
    cube = dm.build_cube(tmp_path / "t.csv", dimensions="k", measures="sum(v)")
    assert get_cells(cube)[None, 1] == [expected]


@settings(max_examples=25)
@given(TABLES, st.data())
def test_a_weighted_row_equals_repeated_rows(table, data):
    weights = data.draw(st.lists(st.integers(0, 3), min_size=len(table), max_size=len(table)))
    weighted = table.append_column("w", pa.array(weights, pa.int64()))
    repeated = table.take(np.repeat(np.arange(len(table)), np.array(weights, np.int64)))
    cube = dm.build_cube(weighted, weight="w", **CUBE_OPTIONS)
    assert get_cells(cube) == compute_expected_cells(repeated)


def test_weighted_sums_never_overflow(engine_options):
    facts = {"v": [2**62, -3], "w": [2**10, 5]}
    cube = dm.build_cube(facts, dimensions=[], measures="sum(v)", weight="w", **engine_options)
    assert get_cells(cube) == {(0,): [2**72 - 15]}


@settings(max_examples=15)
@given(TABLES)
def test_inline_expressions_equal_sql(table):
    measures = ["sum(n*d)", "max((n + 1) * x)", "top(n-2, 1)"]
    sql_measures = ["sum(n*d)", "max((n + 1) * x)", "coalesce(max(n-2, 1), [])"]
    cube = dm.build_cube(table, dimensions=["a"], measures=measures)
    assert cube.measures == ["sum_n_d", "max_n_1_x", "top_n_2_1"]
    assert get_cells(cube) == compute_sql_cube(table, "a", sql_measures)


def test_an_expression_over_text_is_exact_in_every_load(tmp_path, engine_options):
    (tmp_path / "1.csv").write_text("k,Quantity,Unit Price\na,3,0.10\na,-1,2.55\n")
    (tmp_path / "2.csv").write_text("k,Quantity,Unit Price\na,7,0.001\n")
    measure = 'sum(Quantity*"Unit Price")'
    cube = dm.build_cube(tmp_path / "1.csv", dimensions="k", measures=measure, **engine_options)
    cube.write(tmp_path / "cube.parquet")
    cube = dm.load(tmp_path / "cube.parquet").refresh(tmp_path / "2.csv", **engine_options)
    assert cube.pivot("k", measure=measure).to_arrow()[1][0].as_py() == Decimal("-2.243")


def test_a_column_whose_name_has_an_operator_is_not_an_expression():
    cube = dm.build_cube({"a": [5], "b": [1], "a-b": [9]}, dimensions=[], measures="sum(a-b)")
    assert cube.to_arrow()["sum_a-b"].to_pylist() == [9]


def test_booleans_in_text_sum_and_clock_times_compare_as_times(tmp_path):
    (tmp_path / "t.csv").write_text("paid,start\nTrue,9:05\nFalse,10:30\nTrue,14:00\n")
    cube = dm.build_cube(tmp_path / "t.csv", dimensions=[], measures=["sum(paid)", "min(start)"])
    assert get_cells(cube) == {(0,): [2, datetime.time(9, 5)]}


def test_measures_follow_the_order_of_categories_in_every_load(tmp_path):
    levels = ["low", "mid", "high"]
    facts = pd.DataFrame({"m": pd.Categorical(["mid", "low", "high"], levels, ordered=True)})
    cube = dm.build_cube(facts[:2], dimensions=[], measures=["max(m)", "min(m)", "top(m, 2)"])
    cube.write(tmp_path / "cube.parquet")
    cube = dm.load(tmp_path / "cube.parquet")
    assert get_cells(cube.refresh({"m": ["high"]})) == {(0,): ["high", "low", ["high", "mid"]]}
    with pytest.raises(dm.InputError, match=r'"extreme".*ordered categories'):
        cube.refresh({"m": ["extreme"]})


def test_the_maximum_of_month_names_is_the_latest_month():
    cube = dm.build_cube({"m": ["May", "August", "January"]}, dimensions=[], measures="max(m)")
    assert get_cells(cube) == {(0,): ["August"]}
    assert get_cells(cube.refresh({"m": ["Dec"]})) == {(0,): ["Dec"]}


@pytest.mark.parametrize(
    ("value", "options", "expected"),
    [
        (pd.Timestamp("2026-01-31 23:30", tz="America/New_York"), {}, "2026-01"),
        (pd.Timestamp("2026-01-31 23:30", tz="America/New_York"), {"time_zone": "UTC"}, "2026-02"),
        ("2026-02-01T00:30:00+09:00", {}, "2026-02"),
        ("2026-02-01T00:30:00+09:00", {"time_zone": "UTC"}, "2026-01"),
        (1769902200, {"time_format": "epoch", "time_zone": "Asia/Tokyo"}, "2026-02"),
    ],
)
def test_calendar_levels_use_the_time_zone(value, options, expected):
    facts = pd.DataFrame({"t": [value]})
    assert get_finest_cells(dm.build_cube(facts, dimensions="month(t)", **options)) == {
        (expected,): 1
    }
    cube = dm.build_cube(facts, dimensions="t", **options).roll_up("t", to="month")
    assert get_finest_cells(cube.refresh(facts, again=True)) == {(expected,): 2}


def test_hierarchy_keys_match_by_typed_value():
    hierarchy = {"code": {"code": ["4006381333931", "2.50"], "group": ["x", "y"]}}
    cube = dm.build_cube({"code": [4006381333931.0, 2.5]}, dimensions="group", hierarchy=hierarchy)
    assert get_finest_cells(cube) == {("x",): 1, ("y",): 1}


def test_columns_that_differ_only_in_case_are_distinct_dimensions():
    facts, dimensions = {"Type": ["a", "a"], "type": ["x", "y"]}, ["Type", "type"]
    for name, cell_count in [("Type", 1), ("type", 2)]:
        assert (
            len(dm.build_cube(facts, dimensions=dimensions, grouping_sets=[[name]])) == cell_count
        )
    cube = dm.build_cube(facts, dimensions=dimensions)
    assert cube.slice(type="x").dimensions == ["Type"]
    with pytest.raises(dm.InputError, match="ambiguous"):
        cube.drop("TYPE")
