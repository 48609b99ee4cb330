import datetime
import functools
import itertools

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import mutual_info_score

import dmspark as dm
from dmspark.olap.induction.generalization import compute_information_gain
from tests.naive.olap import generalize_rows


@pytest.fixture
def summarize_students(data_directory):
    directory = data_directory / "examples"
    hierarchies = {
        name: directory / f"{name}.csv" for name in ("status", "major", "birth_place", "gpa")
    }
    defaults = {"where": "status=graduate", "attribute_threshold": 4, "relation_threshold": 3}
    return lambda **options: dm.summarize(
        directory / "students.csv", hierarchy=hierarchies, **defaults | options
    )


def get_row_set(summary):
    return {tuple(row.values()) for row in summary.to_arrow().to_pylist()}


def test_graduates_are_characterised(summarize_students, engine_options):
    summary = summarize_students(**engine_options)
    assert summary.to_arrow().column_names == ["major", "birth_place", "gpa", "count", "share"]
    assert get_row_set(summary) == {
        ("art", "Canada", "excellent", 35, 0.35),
        ("science", "Canada", "excellent", 40, 0.4),
        ("science", "foreign", "good", 25, 0.25),
    }
    assert summary.rule.splitlines() == [
        "If status=graduate, then",
        "  origin is Canada and grade is excellent (75%)",
        "  or field is science and origin is foreign and grade is good (25%).",
    ]


def test_a_looser_relation_threshold_stops_at_regions(summarize_students):
    actual = summarize_students(where="stage=graduate", relation_threshold=5).to_arrow()
    assert sorted(actual["count"].to_pylist()) == [10, 10, 15, 30, 35]


@pytest.mark.parametrize("contrast", ["status=undergraduate", "rest"])
def test_graduates_are_discriminated_from_undergraduates(summarize_students, contrast, tmp_path):
    summarize_students(contrast=contrast).write(tmp_path / "s.parquet")
    summary = dm.load(tmp_path / "s.parquet")
    assert {row[3]: row[-1] for row in get_row_set(summary)} == {35: 35 / 55, 40: 40 / 55, 25: 1}
    assert summary.rule.count("d: ") == 3
    assert "(t: 25%, d: 100%)" in summary.rule


def test_disjuncts_are_not_merged_into_a_rule_without_conditions():
    rule = dm.summarize({"size": list("SSSL")}).rule
    assert rule.splitlines() == ["In every row,", "  size is S (75%)", "  or size is L (25%)."]


def test_an_unknown_concept_is_reported(summarize_students):
    with pytest.raises(dm.InputError, match="did you mean graduate"):
        summarize_students(where="status=gradute")


def test_a_value_that_its_hierarchy_lacks_is_reported():
    with pytest.raises(dm.InputError, match=r'row 2: "law" in column "?major"? is not in'):
        dm.summarize({"major": ["art", "law"]}, hierarchy={"major": {"m": ["art"], "f": ["x"]}})


VALUE = st.none() | st.integers(0, 7)


@settings(max_examples=60)
@given(
    st.lists(st.fixed_dictionaries(dict.fromkeys("abc", VALUE)), min_size=1, max_size=40),
    st.integers(1, 6),
    st.integers(1, 12),
)
def test_generalization_equals_the_row_by_row_method(rows, max_values, max_rows):
    hierarchy = {"v": range(8), "pair": [f"p{n // 2}" for n in range(8)], "half": list("llllhhhh")}
    parents = [
        dict(zip(hierarchy[a], hierarchy[b], strict=True))
        for a, b in [("v", "pair"), ("pair", "half")]
    ]
    summary = dm.summarize(
        pa.Table.from_pylist(rows, pa.schema(dict.fromkeys("abc", pa.int64()))),
        hierarchy={"a": hierarchy, "c": {name: hierarchy[name] for name in ("v", "pair")}},
        attribute_threshold=max_values,
        relation_threshold=max_rows,
    )
    actual = {tuple(row.items())[:-2]: row["count"] for row in summary.to_arrow().to_pylist()}
    assert actual == generalize_rows(
        rows, {"a": parents, "b": [], "c": parents[:1]}, max_values, max_rows
    )


@pytest.mark.parametrize(
    ("values", "max_values", "ranges"),
    [
        (range(17, 91), 5, {"0..20", "20..40", "40..60", "60..80", "80..100"}),
        ([0.1, 0.15, 0.29, 0.3, 0.35], 3, {"0.1..0.2", "0.2..0.3", "0.3..0.4"}),
        ([-7, -1, 0, 3], 2, {"-10..0", "0..10"}),
        ([1, 2], 2, {1, 2}),
    ],
)
def test_automatic_ranges_are_round(values, max_values, ranges):
    summary = dm.summarize({"x": list(values)}, auto_ranges="all", attribute_threshold=max_values)
    assert set(summary.to_arrow()["x"].to_pylist()) == ranges


def test_the_command_prints_the_rule(run_command, tmp_path):
    (tmp_path / "t.csv").write_text("k,size,id\na,S,1\na,L,2\na,L,3\nb,M,4\n")
    options = "--where", "k=a", "--contrast", "k=b", "--attribute-threshold", 2
    code, out, err = run_command("summarize", tmp_path / "t.csv", *options)
    assert (code, len(out.splitlines())) == (0, 3)
    assert "removed id" in err
    assert "size is one of L, S (t: 100%, d: 100%)" in err


def test_spark_counts_repeated_rows_itself_to_the_same_result(spark):
    table = pa.table({"k": list("aab") * 1000, "v.1": [0, 1, 1, None, 2] * 600})
    options = {"where": "k=a", "contrast": "rest"}
    frame = spark.createDataFrame(table)
    assert get_row_set(dm.summarize(frame, **options)) == get_row_set(
        dm.summarize(table, **options)
    )
    with pytest.raises(dm.InputError, match=r'row (3|6|9|12|15): "b" in column "?k'):
        dm.summarize(frame, hierarchy={"k": {"k": ["a"], "group": ["x"]}})


def test_a_contrast_retains_the_attribute_that_discriminates():
    rows = [
        {"kind": f"k{kind}", "colour": colour, "size": size, "group": "a" if kind < 5 else "b"}
        for kind, colour, size in itertools.product(range(8), "rgb", "SML")
    ]
    summary = dm.summarize(rows, where="group=a", contrast="rest", relation_threshold=15)
    table = summary.to_arrow()
    assert table.column_names[:2] == ["kind", "size"]
    assert set(table["d_weight"].to_pylist()) == {1}
    assert set(table["base_rate"].to_pylist()) == {5 / 8}
    assert "(t: 100%, d: 100%) vs base rate 62.5%" in summary.rule
    assert "removed colour (least relevant" in summary.stats.notes[0]


def test_information_gain_equals_scikit_learn():
    generator = np.random.default_rng(0)
    codes = generator.integers(-1, 5, 200).astype(np.int32)
    is_target = generator.random(200) < (codes + 1) / 6
    actual = compute_information_gain(codes, is_target.astype(np.int64), np.ones(200, np.int64))
    assert actual == pytest.approx(mutual_info_score(codes, is_target) / np.log(2))


def test_dates_generalize_through_the_calendar(tmp_path):
    dates = [datetime.date(2026, 1, 1) + datetime.timedelta(days) for days in range(365)]
    (tmp_path / "t.csv").write_text("sold\n" + "".join(f"{date:%d/%m/%Y}\n" for date in dates))
    summary = dm.summarize(tmp_path / "t.csv")
    assert {row[:2] for row in get_row_set(summary)} == {
        ("2026-Q1", 90),
        ("2026-Q2", 91),
        ("2026-Q3", 92),
        ("2026-Q4", 92),
    }
    assert "quarter(sold) is 2026-Q1" in summary.rule


def test_a_condition_lists_concepts(summarize_students):
    expected = summarize_students(where="status=graduate")
    assert get_row_set(summarize_students(where="stage not in (undergraduate)")) == get_row_set(
        expected
    )
    assert "filter: status=graduate" in str(expected)


def test_a_weighted_row_equals_repeated_rows(engine_options):
    options = {"where": "k=a", "contrast": "rest", **engine_options}
    weighted = dm.summarize(
        {"k": list("aaba"), "v": list("xyxz"), "n": [3, 1, 2, 0]}, weight="n", **options
    )
    repeated = dm.summarize({"k": list("aaaabb"), "v": list("xxxyxx")}, **options)
    assert get_row_set(weighted) == get_row_set(repeated)


def test_foodmart_washington_is_discriminated_by_store_type(data_directory):
    directory = data_directory / "tables" / "foodmart"
    keys = {"product": "product_id", "product_class": "product_class_id"}
    keys |= {"store": "store_id", "time_by_day": "time_id"}
    summarize_sales = functools.partial(
        dm.summarize,
        directory / "sales_fact_1997.csv",
        join={directory / f"{name}.csv": key for name, key in keys.items()},
        levels="product_category<product_department<product_family",
        where="store_state=WA",
        contrast="rest",
    )
    rule = summarize_sales(
        attributes=["store_type", "product_category", "the_date", "low_fat"]
    ).rule
    assert "store_type is Mid-Size Grocery (t: 8.95%, d: 100%) vs base rate 47%" in rule
    assert (
        "product_family is Food"
        in summarize_sales(attributes=["store_type", "product_category"]).rule
    )
