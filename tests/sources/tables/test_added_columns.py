"""The `join`, `derive` and `weight` options."""

from datetime import date
from decimal import Decimal
from fractions import Fraction

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dmspark import InputError
from dmspark.sources.tables.derived import add_inline_expressions
from dmspark.sources.values.numbers import create_number_converter, create_weight_converter
from tests.sources.tables.reading import (
    collect_column,
    count_dropped_rows,
    open_test_table,
    read_column,
    write_file,
)

SALES = "product,Unit Price,qty\n1,2.55,6\n2,0.1,3\n9,1,\n"


def test_joined_and_derived_columns_work_in_conditions(tmp_path, engine_options):
    sales = write_file(tmp_path, SALES, "sales.csv")
    products = write_file(tmp_path, "id;class;cost\n1;10;1,5\n2;20;0,05\n", "products.csv")
    options = {
        "join": [(products, "product=id"), ({"class": [10, 20], "name": ["a", "b"]}, "class")],
        "derive": {"revenue": "qty*unit_price", "margin": "revenue - qty*cost"},
    }
    margins = read_column(sales, "margin", where="name in (a, b)", **options, **engine_options)
    assert margins == [Decimal("6.30"), Decimal("0.15")]


def test_rows_without_a_match_are_retained_and_counted(tmp_path):
    join = {write_file(tmp_path, "product,name\n1,a\n", "names.csv"): "product"}
    sales = write_file(tmp_path, SALES)
    assert read_column(sales, "name", join=join) == ["a", None, None]
    ((note, count),) = count_dropped_rows(sales, join=join).items()
    assert (count, "no match in names.csv by product" in note) == (2, True)


def test_a_repeated_key_of_a_joined_table_is_refused():
    with pytest.raises(InputError, match='row 2: "1" in column k occurs twice'):
        read_column({"k": [1]}, "g", join=[({"k": [1, 1], "g": ["a", "b"]}, "k")])


def test_text_dates_join_in_the_order_that_their_column_shows():
    calendar = {"day": [date(2024, 2, 1), date(2024, 1, 2), date(2024, 1, 31)], "g": list("abc")}
    facts = {"day": ["01/02/2024", "31/01/2024"]}
    assert read_column(facts, "g", join=[(calendar, "day")]) == ["a", "c"]


def test_a_derived_column_can_be_a_join_key():
    options = {"derive": {"k": "year*100+month"}, "join": [({"k": ["202401"], "g": ["a"]}, "k")]}
    assert read_column({"year": [2024], "month": [1]}, "g", **options) == ["a"]


def test_missing_applies_to_operands_and_not_to_results():
    data = {"a": ["-1", "0"], "b": ["5", "1"]}
    assert read_column(data, "d", derive={"d": "a-b"}, missing=["-1"]) == [None, -1]


def test_an_expression_can_stand_for_a_column():
    with open_test_table({"a": [2], "b": [3], "a-b": [7]}) as table:
        table = add_inline_expressions(table, ["a*b", "a-b", "a"])
        assert [collect_column(table, name) for name in ("a*b", "a-b")] == [[6], [7]]


def combine_expressions(children):
    return st.one_of(
        st.tuples(children, st.sampled_from("+-*"), children).map("".join),
        children.map("({})".format),
        children.map("-{}".format),
    )


@settings(max_examples=60)
@given(
    st.recursive(st.sampled_from(["a", "b", "3", "0.25"]), combine_expressions, max_leaves=5),
    st.integers(-999, 999),
    st.decimals(-99, 99, places=2),
)
def test_arithmetic_is_exact(text, integer, decimal):
    operands = {"a": Fraction(integer), "b": Fraction(decimal), "quarter": Fraction(1, 4)}
    expected = eval(text.replace("0.25", "quarter"), operands)
    data = {"a": [integer], "b": [str(decimal)]}
    assert Fraction(read_column(data, "y", derive={"y": text})[0]) == expected


def test_a_quotient_is_a_float_and_null_for_zero():
    assert read_column({"a": [1, 1], "b": [4, 0]}, "y", derive={"y": "a/b"}) == [0.25, None]


def test_wide_decimals_stay_exact_and_overflow_is_an_error():
    large = 10**20 + 1
    assert read_column({"a": [f"{large}.5"]}, "y", derive={"y": "a*2"}) == [2 * large + 1]
    with pytest.raises(InputError, match="overflows"):
        read_column({"a": [2**62]}, "y", derive={"y": "a*2"})


@pytest.mark.parametrize(
    ("derive", "message"),
    [
        ({"y": "a*"}, "incomplete"),
        ({"y": "(a"}, "incomplete"),
        ({"y": "a**2"}, r"unexpected '\*'"),
        ({"y": "c+1"}, "no column c"),
        ({"a": "a+1"}, "already has a column a"),
        ({"y": "k+1"}, 'row 1: "x" in column k is not a number'),
    ],
)
def test_an_invalid_expression_is_reported(derive, message):
    with pytest.raises(InputError, match=message):
        read_column({"a": [1], "k": ["x"]}, "y", create_number_converter, derive=derive)


def read_weights(values):
    with open_test_table({"n": values}, weight="N") as table:
        weight = create_weight_converter(table)
        return collect_column(table, weight.name, lambda rows: pa.array(weight.convert(rows)))


def test_weights_are_non_negative_integers():
    assert read_weights(["0", "2.0", "1e3"]) == [0, 2, 1000]
    for invalid in (-1, 0.5, None, float("inf")):
        with pytest.raises(InputError, match=r"row 2: .* in column n is not a valid weight"):
            read_weights([1.0, invalid])
