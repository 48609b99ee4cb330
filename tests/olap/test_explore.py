import datetime
import html
from pathlib import Path

import pandas as pd
import pytest

import dmspark as dm
from tests.naive.olap import get_cells, get_finest_cells

REGIONS = {
    "city": ["Salem", "Portland", "Bangor", "Perth"],
    "county": ["Marion", "Lincoln", "Lincoln", "Swan"],
    "state": ["OR", "OR", "ME", "WA"],
}
FACTS = {
    "city": ["Salem", "Portland", "Bangor", "Salem", None],
    "day": ["2025-12-31", "2026-01-05", "2026-01-20", "2026-04-01", "2026-04-01"],
    "units": [1, 2, 4, 8, 16],
}
NEW_FACTS = {"city": ["Perth", "Salem"], "day": ["2026-02-01", "2025-03-01"], "units": [32, 64]}


def build_units_cube(*dimensions, facts=FACTS, **options):
    if {"city", "county", "state"} & set(dimensions):
        options["hierarchy"] = {"city": REGIONS}
    return dm.build_cube(facts, dimensions=dimensions, measures="sum(units)", **options)


@pytest.fixture(params=["fresh", "saved"])
def cube(request, tmp_path):
    cube = build_units_cube("city", "quarter(day)")
    cube.write(tmp_path / "cube.parquet")
    return cube if request.param == "fresh" else dm.load(tmp_path / "cube.parquet")


def test_rolling_and_drilling_equal_building_at_that_level(cube):
    assert get_cells(cube.roll_up("city", "state")) == get_cells(
        build_units_cube("state", "quarter(day)")
    )
    assert get_cells(cube.roll_up("quarter(day)")) == get_cells(
        build_units_cube("city", "year(day)")
    )
    assert get_cells(cube.drill_down("quarter_day")) == get_cells(
        build_units_cube("city", "month(day)")
    )
    assert get_cells(cube.roll_up("city").drill_down("county")) == get_cells(cube)
    assert cube.roll_up("city").drill_down("day").dimensions == ["county", "day"]


def test_above_the_coarsest_level_is_all_and_below_the_finest_nothing(cube):
    top = cube.roll_up("city", "state").roll_up("state")
    assert (
        get_cells(top)
        == get_cells(cube.drop("city"))
        == get_cells(build_units_cube("quarter(day)"))
    )
    assert top.drill_down("state").dimensions == ["state", "quarter_day"]
    with pytest.raises(dm.InputError, match="no finer level"):
        cube.drill_down("city")


def test_equal_names_under_different_parents_are_distinct_members():
    counties = build_units_cube("county")
    assert get_finest_cells(counties) == {
        ("Marion",): 9,
        ("Lincoln (OR)",): 2,
        ("Lincoln (ME)",): 4,
        (None,): 16,
    }
    assert get_finest_cells(counties.slice(county="Lincoln (ME)")) == {(): 4}
    with pytest.raises(dm.InputError, match="several members"):
        counties.slice(county="Lincoln")


def test_a_plain_column_of_dates_rolls_up_by_the_calendar():
    assert get_finest_cells(build_units_cube("day").roll_up("day")) == {
        ("2025-12",): 1,
        ("2026-01",): 6,
        ("2026-04",): 24,
    }
    times = {"time": [datetime.datetime(1969, 12, 31, hour) for hour in (1, 23)], "units": [1, 2]}
    assert get_finest_cells(build_units_cube("time", facts=times).roll_up("time")) == {
        (datetime.date(1969, 12, 31),): 3
    }


def test_slice_selects_one_member_and_dice_several(cube):
    assert get_finest_cells(cube.slice(city="Salem")) == {("2025-Q4",): 1, ("2026-Q2",): 8}
    assert get_finest_cells(cube.slice(city=None)) == {("2026-Q2",): 16}
    assert get_finest_cells(cube.dice({"year(day)": 2026}, state=["OR"])) == {
        ("Portland", "2026-Q1"): 2,
        ("Salem", "2026-Q2"): 8,
    }
    with pytest.raises(dm.InputError, match="did you mean Salem"):
        cube.slice(city="Salme")


def test_a_sliced_cube_refreshes_with_its_own_facts_only(cube, tmp_path):
    cube.slice(state="OR").slice(year=2025).drop("day").write(tmp_path / "part.parquet")
    assert get_finest_cells(dm.load(tmp_path / "part.parquet").refresh(NEW_FACTS)) == {
        ("Salem",): 65
    }


def test_ranges_are_members():
    sizes = {"units": ["..4", "4..10", "10.."], "size": ["small", "large", "large"]}
    cube = build_units_cube("units", hierarchy={"units": sizes})
    assert get_finest_cells(cube) == {("..4",): 3, ("4..10",): 12, ("10..",): 16}
    assert get_finest_cells(cube.roll_up("units").refresh(NEW_FACTS)) == {
        ("small",): 3,
        ("large",): 124,
    }


def test_a_value_that_the_hierarchy_lacks_is_named_until_a_new_one_has_it(cube):
    new_facts = NEW_FACTS | {"city": ["Perth", "Leeds"]}
    with pytest.raises(dm.InputError, match=r'row 2: "Leeds" in column "?city"? is not in'):
        cube.refresh(new_facts)
    regions = {name: [*names, "Leeds"] for name, names in REGIONS.items()}
    assert get_finest_cells(
        cube.refresh(new_facts, hierarchy={"city": regions}).slice(city="Leeds")
    ) == {("2025-Q1",): 64}


def test_pivot_has_totals_and_a_heat_map(cube):
    table = cube.roll_up("city", "state").roll_up("quarter_day").pivot("state", "year_day")
    assert table.to_arrow().to_pydict() == {
        "state": ["ME", "OR", "(null)", "ALL"],
        "2025": [None, 1, None, 1],
        "2026": [4, 10, 16, 30],
        "ALL": [4, 11, 16, 31],
    }
    assert len(table.plot().axes[0].images) == 1


def test_ranks_are_within_cuboids_and_include_ties():
    facts = {"shop": list("aaabb"), "item": list("xyzxy"), "units": [5, 5, 1, 2, 3]}
    cube = build_units_cube("shop", "item", facts=facts)
    assert {key: rank for key, [_, rank] in get_cells(cube.rank()).items() if key[2] == 2} == {
        (None, "y", 2): 1,
        (None, "x", 2): 2,
        (None, "z", 2): 3,
    }
    top_cells = get_cells(cube.top(1, "sum(units)", within="shop"))
    assert {key[:2] for key in top_cells if not key[2]} == {("a", "x"), ("a", "y"), ("b", "y")}
    assert ("a", "z", 0) in get_cells(cube.top(1, ascending=True))


def test_html_is_a_heat_map_in_which_labels_stay_text(tmp_path):
    build_units_cube("a", "b", facts={"a": ["<i>", None], "b": [1, 2], "units": [1, 9]}).write(
        tmp_path / "c.html"
    )
    page = (tmp_path / "c.html").read_text()
    assert "<th>&lt;i&gt;</th>" in page
    assert "<th>(null)</th>" in page
    assert page.count('style="background: #') == 2


def test_facts_with_no_match_stay_and_a_repeated_key_is_an_error():
    states = {"name": ["Salem", "Bangor"], "code": ["OR", "ME"]}
    cube = build_units_cube("code", join=[(states, "city=name")])
    assert get_finest_cells(cube) == {("OR",): 9, ("ME",): 4, (None,): 18}
    assert "2 rows have no match" in cube.stats.notes[0]
    extended_states = {"name": ["Perth", "Salem", "Bangor"], "code": ["WA", "OR", "ME"]}
    assert (
        get_finest_cells(cube.refresh(NEW_FACTS, join=[(extended_states, "city=name")]))["WA",]
        == 32
    )
    with pytest.raises(dm.InputError, match="build the cube again"):
        cube.refresh(NEW_FACTS, join=[(extended_states | {"code": list("xyz")}, "city=name")])
    with pytest.raises(dm.InputError, match=r'row 2: "Salem" in column "?name'):
        build_units_cube("code", join=[(states | {"name": ["Salem"] * 2}, "city=name")])


def test_foodmart_snowflake_matches_published_totals(data_directory, engine_options, tmp_path):
    directory = data_directory / "tables" / "foodmart"
    keys = {"product": "product_id", "product_class": "product_class_id", "time_by_day": "time_id"}
    dm.build_cube(
        directory / "sales_fact_1997.csv",
        join={directory / f"{name}.csv": key for name, key in keys.items()},
        levels="product_category<product_department<product_family",
        dimensions=["product_department", "quarter(the_date)"],
        measures="sum(unit_sales)",
        where="the_year=1997",
        **engine_options,
    ).write(tmp_path / "cube.parquet")
    cube = dm.load(tmp_path / "cube.parquet")
    cells = get_cells(cube)
    assert cells[None, None, 3] == [266_773]
    assert cells["Dairy (Drink)", None, 1] == [4186]
    assert cells["Dairy (Food)", None, 1] == [12_885]
    assert get_cells(cube.roll_up("product_department"))["Drink", None, 1] == [24_597]
    with pytest.raises(dm.InputError, match="in the cube already"):
        cube.refresh(directory / "sales_fact_1997.csv")


def test_commands_build_explore_and_refresh(run_command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("1.csv").write_text('k,day,v\na,2026-01-01,1\n"b,c",2026-02-01,2\n')
    Path("2.csv").write_text("k,day,v\na,2026-02-09,4\n")
    Path("3.csv").write_text("k,day,v\na,2026-02-09,four\n")
    cube_arguments = "--dimensions", "k,year(day)", "--measures", "sum(v),quantile(v,0.5)"
    assert run_command("cube", "1.csv", *cube_arguments, "-o", "c.parquet")[0] == 0
    assert run_command("refresh", "c.parquet", "2.csv")[0] == 0
    saved_bytes = Path("c.parquet").read_bytes()
    assert [run_command("refresh", "c.parquet", name)[0] for name in ("2.csv", "3.csv")] == [2, 2]
    assert Path("c.parquet").read_bytes() == saved_bytes
    steps = "--drill-down", "year_day=month", "--dice", 'k=a,"b,c"', "--pivot", "k,month"
    assert run_command("explore", "c.parquet", *steps)[1].splitlines() == [
        '"k","2026-01","2026-02","ALL"',
        '"a",1,4,5',
        '"b,c",,2,2',
        '"ALL",1,6,7',
    ]
    top_cells = run_command("explore", "c.parquet", "--slice", "year=2026", "--top", 1)[1]
    assert top_cells.splitlines()[1:] == [",1,7,2,1", '"a",0,5,2.5,1']


@pytest.mark.parametrize(
    "derive_result",
    [
        lambda cube: cube,
        lambda cube: cube.roll_up("quarter_day"),
        lambda cube: cube.pivot("quarter_day"),
        lambda cube: cube.top(1),
    ],
)
def test_every_heading_and_report_states_the_filters(derive_result, tmp_path):
    cube = build_units_cube("state", "quarter(day)", where="units<16")
    result = derive_result(cube.slice(state="OR").dice(year=[2025, 2026]))
    result.write(tmp_path / "result.parquet")
    result = dm.load(tmp_path / "result.parquet")
    result.write(tmp_path / "result.html")
    for text in (str(result), html.unescape((tmp_path / "result.html").read_text())):
        assert "units<16; state=OR; year in (2025, 2026)" in " ".join(text.split())


def test_a_printed_pivot_has_every_digit():
    facts = {"r": ["north"] * 14, "c": [f"month{n}" for n in range(14)], "units": [1234567.89] * 14}
    text = str(build_units_cube("r", "c", facts=facts).pivot("r", "c"))
    assert text.count("1,234,567.89") == 28
    assert text.count("17,283,950.46") == 2


@pytest.mark.parametrize(
    ("members", "expected"),
    [
        (["March", "April", "January"], ["January", "March", "April"]),
        (["Fri", "Mon", "Wed"], ["Mon", "Wed", "Fri"]),
        (pd.Categorical(["high", "low"], ["low", "mid", "high"], ordered=True), ["low", "high"]),
    ],
)
def test_members_are_listed_in_calendar_or_category_order(members, expected, tmp_path):
    dm.build_cube(pd.DataFrame({"m": members}), dimensions="m").write(tmp_path / "cube.parquet")
    cube = dm.load(tmp_path / "cube.parquet")
    assert cube.head(len(cube))["m"].to_pylist() == [None, *expected]
    assert cube.pivot(columns="m").to_arrow().column_names == [*expected, "ALL"]


def test_a_pivot_computes_cuboids_that_the_grouping_sets_lack():
    full, partial = (
        build_units_cube("state", "year(day)", grouping_sets=sets) for sets in (None, ["state"])
    )
    assert (
        partial.pivot("year_day", "state").to_arrow() == full.pivot("year_day", "state").to_arrow()
    )
