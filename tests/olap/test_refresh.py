"""A refresh counts every fact once: redelivered files, cumulative exports and replacement."""

import gzip
from decimal import Decimal

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dmspark as dm
from tests.engine.test_s3 import bucket, endpoint  # noqa: F401
from tests.naive.olap import get_cells, get_finest_cells

HEADER = "day,k,x\n"
MONDAY, TUESDAY, WEDNESDAY = "2026-03-02,a,1\n", "2026-03-03,a,10\n", "2026-03-04,b,100\n"


@pytest.fixture
def write_files(tmp_path):
    def write_directory(name, rows_by_file):
        for file_name, rows in rows_by_file.items():
            path = tmp_path / name / file_name
            path.parent.mkdir(parents=True, exist_ok=True)
            content = (HEADER + rows).encode()
            path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)
        return tmp_path / name

    return write_directory


def build_sum_cube(data, dimensions=("k",), **options):
    return dm.build_cube(data, dimensions=dimensions, measures="sum(x)", **options)


def reload_cube(cube, directory):
    cube.write(directory / "cube.parquet", overwrite=True)
    return dm.load(directory / "cube.parquet")


def test_redelivered_files_are_skipped_with_a_note(write_files, tmp_path, engine_options):
    first = write_files("first", {"1.csv": MONDAY, "2.csv": TUESDAY})
    cube = reload_cube(build_sum_cube(first, **engine_options), tmp_path)
    second = write_files("second", {"copy of 2.csv.gz": TUESDAY, "3.csv": WEDNESDAY})
    cube = cube.refresh(second, **engine_options)
    assert get_finest_cells(cube) == {("a",): 11, ("b",): 100}
    assert any("skipped copy of 2.csv.gz" in note for note in cube.stats.notes)


def test_a_load_of_only_known_files_adds_nothing_unless_again_is_set(write_files):
    directory = write_files("first", {"1.csv": MONDAY, "2.csv": TUESDAY})
    cube = build_sum_cube(directory)
    assert get_cells(cube.refresh(directory / "2.csv")) == get_cells(cube)
    assert get_finest_cells(cube.refresh(directory / "2.csv", again=True)) == {("a",): 21}
    with pytest.raises(dm.InputError, match="in the cube already, as load 1"):
        cube.refresh(directory)


def test_equal_content_in_another_partition_is_new(write_files):
    directory = write_files("facts", {"shop=1/0.csv": MONDAY})
    cube = build_sum_cube(directory, ["shop"])
    write_files("facts", {"shop=2/0.csv": MONDAY})
    assert get_finest_cells(cube.refresh(directory)) == {("1",): 1, ("2",): 1}


def test_other_rows_of_a_loaded_file_are_new(write_files):
    cube = build_sum_cube(write_files("first", {"1.csv": MONDAY}))
    second = write_files("second", {"2.csv": TUESDAY + WEDNESDAY})
    cube = cube.refresh(second, where="k=a").refresh(second, where="k=b")
    assert get_finest_cells(cube) == {("a",): 11, ("b",): 100}


def test_a_file_with_only_a_header_does_not_block_later_files(write_files):
    cube = build_sum_cube(write_files("first", {"0.csv": "", "1.csv": MONDAY}))
    assert get_finest_cells(cube.refresh(write_files("second", {"2.csv": TUESDAY}))) == {("a",): 11}


def test_an_appended_file_is_rejected_even_without_a_date_dimension(write_files):
    directory = write_files("export", {"all.csv": MONDAY})
    cube = build_sum_cube(directory)
    write_files("export", {"all.csv": MONDAY + TUESDAY})
    with pytest.raises(dm.InputError, match=r"all\.csv.*cumulative.*replace.*again"):
        cube.refresh(directory)


@pytest.mark.parametrize("dimension", ["day", "month(day)"])
def test_a_cumulative_export_is_rejected_and_can_replace_its_days(dimension):
    first = {
        "day": ["2026-03-01", "2026-03-02", "2026-03-02"],
        "k": list("aab"),
        "x": [5, 0.1, 0.2],
    }
    export = {
        "day": ["2026-03-03", "2026-03-02", "2026-03-02"],
        "k": list("aba"),
        "x": [4, 0.2, 0.1],
    }
    cube = build_sum_cube(first, [dimension, "k"])
    with pytest.raises(dm.InputError, match=r"day=2026-03-02.*replace.*again"):
        cube.refresh(export)
    assert get_cells(cube.refresh(export, replace="day"))[None, None, 3] == [pytest.approx(9.3)]
    assert get_cells(cube.refresh(export, again=True))[None, None, 3] == [pytest.approx(9.6)]


def test_late_facts_of_a_loaded_day_are_added():
    cube = build_sum_cube({"day": ["2026-03-02"] * 2, "k": ["a", "b"], "x": [1, 2]}, ["day", "k"])
    cube = cube.refresh({"day": ["2026-03-02"] * 2, "k": ["a", "c"], "x": [1, 4]})
    assert get_cells(cube)[None, None, 3] == [8]


FACT_ROWS = st.lists(
    st.fixed_dictionaries(
        {
            "sold": st.sampled_from(["2026-01-01", "2026-01-02", "2026-02-01"]),
            "k": st.sampled_from(["a", "b", None]),
            "x": st.integers(0, 3),
        }
    ),
    min_size=1,
    max_size=8,
)
MEMBER_GETTERS = {
    "sold": lambda row: row["sold"],
    "month": lambda row: row["sold"][:7],
    ("day", "k"): lambda row: (row["sold"], row["k"]),
}


@settings(max_examples=30)
@given(FACT_ROWS, FACT_ROWS, st.sampled_from(list(MEMBER_GETTERS)))
def test_replacing_equals_a_rebuild_without_the_replaced_facts(old_rows, new_rows, replace):
    options = {"dimensions": ["month(sold)", "k"], "measures": ["sum(x)", "median(x)", "max(x)"]}
    get_member = MEMBER_GETTERS[replace]
    replaced_members = set(map(get_member, new_rows))
    rows = [row for row in old_rows if get_member(row) not in replaced_members] + new_rows
    cube = dm.build_cube(old_rows, **options).refresh(new_rows, replace=replace)
    assert get_cells(cube) == get_cells(dm.build_cube(rows, **options))
    assert get_cells(cube.refresh(new_rows, replace=replace)) == get_cells(cube)


def test_the_decimal_mark_and_the_day_order_are_saved(tmp_path):
    (tmp_path / "1.tsv").write_text("day\tx\n25/01/2026\t1.234,50\n")
    (tmp_path / "2.tsv").write_text("day\tx\n02/01/2026\t2.000\n")
    cube = reload_cube(build_sum_cube(tmp_path / "1.tsv", ["month(day)"]), tmp_path)
    assert get_finest_cells(cube.refresh(tmp_path / "2.tsv")) == {("2026-01",): Decimal("3234.5")}


def test_weight_and_derived_columns_are_saved(tmp_path):
    facts = {"k": ["a"], "price": [2], "n": [3]}
    cube = reload_cube(build_sum_cube(facts, weight="n", derive={"x": "price+1"}), tmp_path)
    assert get_finest_cells(cube.refresh(facts | {"n": [10]})) == {("a",): 39}


def test_a_saved_cube_on_s3_refreshes_and_retains_a_concurrent_load(bucket):  # noqa: F811
    bucket.write_text("facts/1.csv", HEADER + MONDAY)
    build_sum_cube(bucket.get_uri("facts/")).write(uri := bucket.get_uri("cube.parquet"))
    bucket.write_text("facts/2.csv", HEADER + TUESDAY)
    loads = [bucket.get_uri("facts/"), {"k": ["a"], "x": [100]}]
    for cube in [dm.load(uri).refresh(data) for data in loads]:
        cube.write(uri, overwrite=True)
    assert get_cells(dm.load(uri).roll_up("k")) == {(0,): [111]}
    assert sum(key.endswith(".state") for key in bucket.list_keys()) == 1


@pytest.mark.parametrize("extension", ["csv", "parquet"])
def test_both_engines_recognize_each_others_files(extension, tmp_path, spark, monkeypatch):
    """Spark reads the CSV file in several splits."""
    monkeypatch.setattr("dmspark.engine.spark.files.MAX_UNSPLIT_INPUT_BYTES", 0)
    write = pq.write_table if extension == "parquet" else pyarrow.csv.write_csv
    facts = pa.table({"k": ["a"] * 60_000, "x": range(60_000), "unused": ["u" * 100] * 60_000})
    write(facts, tmp_path / f"0.{extension}")
    cube = build_sum_cube(tmp_path, spark=spark)
    write(pa.concat_tables([facts, facts[:5]]), tmp_path / f"1.{extension}")
    if extension == "csv":
        with pytest.raises(dm.InputError, match=r"1\.csv.*cumulative"):
            build_sum_cube(tmp_path / "0.csv").refresh(tmp_path / "1.csv", spark=spark)
        write(facts[:5], tmp_path / "1.csv")
    expected = get_cells(build_sum_cube(tmp_path))
    assert get_cells(cube.refresh(tmp_path)) == expected


@settings(max_examples=40)
@given(st.lists(st.text("ab", max_size=18), min_size=1, max_size=4), st.data())
def test_only_files_with_equal_lines_are_skipped(tmp_path_factory, first_values, data):
    changed_values = [*first_values[1:], data.draw(st.text("ab", max_size=18))]
    second_values = data.draw(st.sampled_from([first_values, changed_values]))
    directory = tmp_path_factory.mktemp("facts")
    (directory / "0.csv").write_text("k,x,u\n" + "".join(f"a,1,{u}\n" for u in first_values))
    cube = build_sum_cube(directory)
    (directory / "1.csv").write_text("k,x,u\r\n" + "\r\n".join(f"a,1,{u}" for u in second_values))
    (directory / "2.csv").write_text("k,x,u\nb,1,\n")
    copy_count = 1 if sorted(first_values) == sorted(second_values) else 2
    expected = {("a",): copy_count * len(first_values), ("b",): 1}
    assert get_finest_cells(cube.refresh(directory)) == expected


def test_json_arrays_are_skipped_like_lines(tmp_path):
    (tmp_path / "0.json").write_text('[{"k": "a", "x": 1}]')
    cube = build_sum_cube(tmp_path)
    (tmp_path / "1.json").write_text('[{"k": "a", "x": 2}]')
    assert get_finest_cells(cube.refresh(tmp_path)) == {("a",): 3}


def test_parquet_files_are_skipped_like_text_files(tmp_path, engine_options):
    for index, value in enumerate([1, 10]):
        pq.write_table(pa.table({"k": ["a"], "x": [value]}), tmp_path / f"{index}.parquet")
    cube = build_sum_cube(tmp_path / "0.parquet", **engine_options)
    assert get_finest_cells(cube.refresh(tmp_path, **engine_options)) == {("a",): 11}
