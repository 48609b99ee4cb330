from datetime import datetime

import pyarrow as pa
import pytest

from dmspark.sources.values.categories import rank_calendar_names
from dmspark.sources.values.numbers import create_number_converter
from dmspark.sources.values.times import create_timestamp_converter
from tests.sources.tables.reading import infer_column_type, open_test_table, read_column


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (["1", "-2", ""], "integer"),
        (["1,234,567", "$5"], "integer"),
        (["n/a", "n/a", "n/a", "1"], "integer"),
        (["2,5", "3"], "decimal"),
        (["5%"], "decimal"),
        (["1e-3", "2.5"], "float"),
        (["007", "12"], "string"),
        (["85123A", "84406B", "C536379", "1", "2", "3", "4"], "string"),
        (["TRUE", "false"], "boolean"),
        (["31.01.2024"], "date"),
        (["20240131"], "date"),
        (["2024-01-31 10:00", "2024-02-01"], "timestamp"),
        (["9:05", "2:30 PM"], "time"),
        (["Mar", "Jan"], "ordered"),
        (["sunday", "friday"], "ordered"),
        (["May", "Mary"], "string"),
        ([""], "string"),
    ],
)
def test_the_kind_of_a_text_column(write_column, values, kind):
    assert infer_column_type(write_column(values), "x").kind == kind


def test_the_end_of_a_column_resolves_its_start(write_column, engine_options):
    path = write_column(["1,234"] * 40_000 + ["0,5"])
    assert read_column(path, "x", create_number_converter, **engine_options)[0] == 1.234
    path = write_column(["01/02/2024"] * 40_000 + ["01/13/2024"])
    days = read_column(path, "x", create_timestamp_converter, **engine_options)
    assert days[0] == datetime(2024, 1, 2)


def test_a_column_that_starts_empty_is_inferred_from_its_values(write_column):
    column_type = infer_column_type(write_column([""] * 60_000 + ["2,5"]), "x")
    assert (column_type.kind, column_type.decimal_mark) == ("decimal", ",")


def test_saved_types_resolve_only_what_new_data_leaves_ambiguous():
    with open_test_table({"x": ["1.234,5"], "d": ["31/01/2024"]}) as table:
        assert [table.infer_type(name).kind for name in "xd"] == ["decimal", "date"]
    options = {"inferred_types": dict(table.options.inferred_types)}
    assert options["inferred_types"] == {
        "x": {"kind": "decimal", "decimal_mark": ","},
        "d": {"kind": "date", "day_first": True},
    }
    assert read_column({"x": ["2.000"]}, "x", create_number_converter, **options) == [2000]
    assert read_column({"x": ["2.000", "0.5"]}, "x", create_number_converter, **options) == [2, 0.5]
    days = read_column({"d": ["01/02/2024"]}, "d", create_timestamp_converter, **options)
    assert days == [datetime(2024, 2, 1)]


@pytest.mark.parametrize(
    ("values", "missing"),
    [
        (["2,5", "-200,0"], "-200"),
        (["2.5", "-200"], "-200.00"),
        ([2, -200], "-200.0"),
        (["31/01/2024", "01/01/1900"], "1900-01-01"),
        (["007", "7"], "7"),
        (["17000000000000000", "17000000000000001"], "17000000000000001"),
    ],
)
def test_missing_matches_by_typed_value(values, missing):
    assert read_column({"x": values}, "x", missing=[missing]) == [values[0], None]


def test_calendar_names_rank_in_calendar_order():
    assert rank_calendar_names(pa.array(["Sept", None, "FEB", "may"])).tolist() == [8, -1, 1, 4]
    assert rank_calendar_names(pa.array(["Sunday", "Tues"])).tolist() == [6, 1]
    assert rank_calendar_names(pa.array(["May", "Monday"])) is None
    assert rank_calendar_names(pa.array([1, 2])) is None
