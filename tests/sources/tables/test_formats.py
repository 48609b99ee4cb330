"""Each file format and frame library gives the same table."""

import datetime
import gzip
import json

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dmspark import InputError
from dmspark.sources.text.files import InputPaths
from dmspark.sources.values.numbers import create_number_converter
from tests.sources.tables.reading import (
    infer_column_type,
    open_test_table,
    read_column,
    read_columns,
    read_orders,
    write_file,
)

CLEAN = "order,product,units\n1,café,2\n1,tea,1\n2,tea,3\n"
ORDERS = {"1": {"café", "tea"}, "2": {"tea"}}
COLUMNS = {"order": [1, 1, 2], "product": ["café", "tea", "tea"], "units": [2, 1, 3]}


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",,\n\n"),
        CLEAN.replace("é", "e\u0301", 1),
        CLEAN.replace("tea", '"\u00a0tea "', 1),
        CLEAN.replace("order,product", "ORDER,Product "),
        CLEAN.rstrip(),
        "\ufeff" + CLEAN,
        "Sales, 2024\nExported by,Till 2,today\n\n" + CLEAN,
        "sep=|\n" + CLEAN.replace(",", "|"),
        CLEAN + CLEAN,
        CLEAN + "\x1a",
        '"order" "product"\n"1" 1 "café"\n"2" 1 "tea"\n"3" 2 "tea"\n',
        '"order","product"\n"a",1,"café"\n"b",1,"tea"\n"c",2,"tea"\n',
    ],
)
def test_a_variant_of_a_csv_file_equals_the_clean_file(tmp_path, text):
    assert read_orders(write_file(tmp_path, text)) == ORDERS


@pytest.mark.parametrize(("encoding", "location"), [("cp1252", ", line 2"), ("utf-16", "")])
def test_another_encoding_needs_the_option(tmp_path, engine_options, encoding, location):
    path = write_file(tmp_path, CLEAN.encode(encoding))
    with pytest.raises(InputError, match=f"orders.csv{location} is not utf-8.*set encoding"):
        read_orders(path, **engine_options)
    assert read_orders(path, encoding=encoding, **engine_options) == ORDERS


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "order,produce\n1,a\n", "no column product.*did you mean produce"),
        ("a.csv", "order,product,product\n1,a,b\n", "2 columns named product"),
        ("a.csv", CLEAN + "3,a,b,c\n", "line 5 has 4 fields"),
        ("a.csv", " \n\n", "contains no data"),
        ("a.csv.gz", gzip.compress(CLEAN.encode(), mtime=0)[:-12], "cannot be read"),
        ("a.parquet", CLEAN, "cannot be read"),
        ("a.xlsx", CLEAN, "cannot be read as a workbook"),
        ("a.jsonl", '{"order":1,"product":"a"}\n\n{"order":\n', "line 3 is not JSON"),
        ("a.jsonl", '{"order":1,"product":"a"}\n\n{"order":1,"product":2}\n', "line 3"),
        ("a.arff", "@attribute order real\n@attribute product {a}\n@data\n1\n", "line 4 has 1"),
    ],
)
def test_invalid_input_is_reported_with_its_cause(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        read_orders(write_file(tmp_path, content, name))


def test_a_missing_path_is_reported(tmp_path, engine_options):
    with pytest.raises(InputError, match=r"no such file or directory: .*nothing\.csv"):
        read_orders(tmp_path / "nothing.csv", **engine_options)


def test_a_directory_gives_its_visible_files_and_partition_columns(tmp_path, engine_options):
    write_file(tmp_path, "order,product\n1,café\n", "day=mon/a b.csv")
    write_file(tmp_path, gzip.compress(b"Product,order\ntea,1\n"), "day=mon/b[1].csv.gz")
    write_file(tmp_path, "order,product\n2,tea\n", "day=tue/a.csv")
    for hidden_name in ("_SUCCESS", ".a.csv.crc", "_temporary/a.csv"):
        write_file(tmp_path, "junk", hidden_name)
    write_file(tmp_path, "", "day=tue/empty.csv")
    assert read_orders(tmp_path, **engine_options) == ORDERS
    assert read_column(f"{tmp_path}/day=*/a*.csv", "day", **engine_options) == ["mon", "tue"]


def test_a_list_of_paths_is_the_union_of_their_files(tmp_path, engine_options):
    first = write_file(tmp_path, "k\na\n", "1/a.csv")
    second = write_file(tmp_path, "k\nb\n", "2/b.csv")
    write_file(tmp_path, "k\nc\n", "3/c.csv")
    paths = [first, second.parent, tmp_path / "1" / "*.csv"]
    assert read_column(paths, "k", **engine_options) == ["a", "b"]
    assert read_column(InputPaths([f"file://{first}", f"file://{second}"]), "k") == ["a", "b"]
    assert read_column([str(first)], "items") == [str(first)]


def test_a_uri_may_have_wildcards(tmp_path):
    write_file(tmp_path, CLEAN, "2024/a.csv")
    assert read_orders(f"file://{tmp_path}/*/*.csv") == ORDERS


def test_a_directory_of_mixed_formats_is_refused(tmp_path):
    write_file(tmp_path, CLEAN)
    write_file(tmp_path, "{}", "notes.json")
    with pytest.raises(InputError, match="different formats"):
        read_orders(tmp_path)


def test_parquet_rows_keep_their_order_and_partitions(tmp_path, engine_options):
    table = pa.table({"day": [1] * 6 + [2], "a.b": range(7)})
    pq.write_to_dataset(table, tmp_path, ["day"], row_group_size=2)
    assert read_column(tmp_path, "a.b", **engine_options) == list(range(7))
    assert read_column(tmp_path, "a.b", where="day>1", **engine_options) == [6]


class ForeignFrame:
    """A frame of a library that offers only the Arrow PyCapsule interface."""

    def __arrow_c_stream__(self, requested_schema=None):
        return pa.table(COLUMNS).__arrow_c_stream__(requested_schema)


@pytest.mark.parametrize(
    "frame",
    [
        COLUMNS,
        pa.table(COLUMNS),
        pa.record_batch(COLUMNS),
        pa.table(COLUMNS).to_pylist(),
        pd.DataFrame(COLUMNS).assign(unused=[1, "a", object()]),
        pd.DataFrame(COLUMNS).astype({"product": "category"}).set_index("order"),
        pl.DataFrame(COLUMNS),
        pl.DataFrame(COLUMNS).with_columns(pl.col("product").cast(pl.Categorical)).lazy(),
        {name: pl.Series(values) for name, values in COLUMNS.items()},
        ForeignFrame(),
    ],
)
def test_frames_of_every_library_give_the_same_table(frame):
    assert read_orders(frame) == ORDERS


@pytest.mark.parametrize(
    "series",
    [
        pl.Series([["café", "tea"], ["tea"]]),
        pd.DataFrame(COLUMNS).groupby("order")["product"].unique(),
        [("café", "tea"), frozenset(["tea"])],
        [np.array(["café", "tea"]), np.array(["tea"])],
    ],
)
def test_a_series_of_collections_is_a_list_column(series):
    assert read_columns(series) == {"items": [["café", "tea"], ["tea"]]}


def test_declared_categories_keep_their_order():
    levels = ["low", "mid", "high"]
    frames = [
        pd.DataFrame({"m": pd.Categorical(["high", "low"], levels, ordered=True)}),
        pl.DataFrame({"m": pl.Series(["high", "low"], dtype=pl.Enum(levels))}),
    ]
    for frame in frames:
        assert infer_column_type(frame, "m").categories == tuple(levels)
        assert read_column(frame, "m", where="m>=mid") == ["high"]


def test_spark_frames_and_catalog_tables_are_read(spark):
    frame = spark.createDataFrame(pa.table(COLUMNS))
    frame.createOrReplaceTempView("orders_to_read")
    assert read_orders(frame) == ORDERS
    assert read_column("table:orders_to_read", "units", where="product=tea", spark=spark) == [1, 3]
    with pytest.raises(InputError, match="table:absent cannot be read"):
        read_orders("table:absent", spark=spark)


@pytest.mark.parametrize("name", ["orders.jsonl", "orders.json"])
def test_json_rows_keep_their_types_and_unused_keys_may_vary(tmp_path, name):
    rows = pa.table(COLUMNS).to_pylist()
    for row, other in zip(rows, [1, "a", float("nan")], strict=True):
        row["other"] = other
    text = json.dumps(rows, indent=1) if name.endswith("json") else "\n".join(map(json.dumps, rows))
    path = write_file(tmp_path, text, name)
    assert read_orders(path) == ORDERS
    assert read_column(path, "units") == [2, 1, 3]


@pytest.mark.parametrize("small_input_bytes", [0, 1 << 30])
def test_json_keys_and_types_after_the_sample_are_found(tmp_path, monkeypatch, small_input_bytes):
    monkeypatch.setattr("dmspark.sources.tables.json_lines.SMALL_INPUT_BYTES", small_input_bytes)
    text = '{"x":1,"y":null,"id":1}\n' * 15_000 + f'{{"x":0.5,"y":7,"z":"a","id":{2**64 - 1}}}\n'
    path = write_file(tmp_path, text, "late.jsonl")
    assert read_column(path, "x", create_number_converter)[-2:] == [1, 0.5]
    assert read_column(path, "id", create_number_converter)[-1] == 2**64 - 1
    assert read_column(path, "y")[-2:] == [None, 7]
    assert read_column(path, "z")[-2:] == [None, "a"]
    with open_test_table(path) as table:
        assert table.names == ["x", "y", "id", "z"]


def test_json_integers_beyond_int64_stay_exact(tmp_path):
    ids = [2**64 - 2, 2**64 - 1]
    path = write_file(tmp_path, "".join(f'{{"id":{value}}}\n' for value in ids), "ids.jsonl")
    assert read_column(path, "id") == ids
    assert read_column({"id": ids}, "id") == ids


def test_a_workbook_is_read_from_the_sheet_with_the_columns(tmp_path, engine_options):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Read me first"])
    sheet = workbook.create_sheet("Orders")
    day = datetime.date(2024, 1, 31)
    rows = [["order", "product", "day"], [1, "café", day], [None, "tea"], [2, "tea"]]
    for row in [["Sales"], [], *rows]:
        sheet.append(row)
    sheet.merge_cells("A4:A5")
    workbook.save(path := tmp_path / "orders.xlsx")
    assert read_orders(path, **engine_options) == ORDERS
    assert read_column(path, "day") == ["2024-01-31", None, None]
    with pytest.raises(InputError, match="Sheet, Orders; choose one with sheet"):
        read_columns(path)
    with pytest.raises(InputError, match='row 4: "café"'):
        read_column(path, "product", create_number_converter, sheet="orders")


@pytest.mark.parametrize(
    "rows",
    [
        "t, 'it\\'s, b', 0\n% remark\n?,\"c d\",2.5\n",
        "t\t'it\\'s, b'\t0 % it's checked\n?,\t'c d' , 2.5\t% twice\n",
        "{0 t, 1 'it\\'s, b'}\n{0 ?, 1\t\"c d\", 2 2.5} % remark\n",
    ],
)
def test_arff_has_dense_and_sparse_rows_with_comments(tmp_path, rows):
    header = "@RELATION r\n@attribute 'in stock' {f,t}\n@ATTRIBUTE b string\n@attribute n real\n"
    expected = {"in stock": ["t", None], "b": ["it's, b", "c d"], "n": ["0", "2.5"]}
    assert read_columns(write_file(tmp_path, f"{header}@data\n{rows}", "r.arff")) == expected


def test_line_numbers_and_quoted_line_breaks_survive_chunking(tmp_path):
    rows = [f'{number},"a\n\nb {number}"\n' for number in range(20_000)]
    path = write_file(tmp_path, "n,note\n" + "".join(rows) + "oops,c\n")
    assert read_column(path, "note", memory="1MB")[:-1] == [f"a\n\nb {n}" for n in range(20_000)]
    with pytest.raises(InputError, match='line 60002: "oops"'):
        read_column(path, "n", create_number_converter, memory="1MB")


def test_spark_numbers_the_lines_of_a_file_that_it_splits(tmp_path, spark, monkeypatch):
    monkeypatch.setattr("dmspark.engine.spark.files.MAX_UNSPLIT_INPUT_BYTES", 0)
    lines = [f"{number},{'x' * 100}\r\n" for number in range(90_000)]
    path = write_file(tmp_path, "\ufeffn,note\r\n" + "".join(lines) + "oops,c\r\n")
    numbers = read_column(path, "n", create_number_converter, missing="oops", spark=spark)
    assert numbers == [*range(90_000), None]
    with pytest.raises(InputError, match='line 90002: "oops"'):
        read_column(path, "n", create_number_converter, spark=spark)
