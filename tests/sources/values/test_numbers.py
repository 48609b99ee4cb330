from decimal import Decimal
from functools import partial

import pytest

from dmspark import InputError
from dmspark.sources.values.numbers import create_number_converter
from tests.sources.tables.reading import read_column

create_exact_converter = partial(create_number_converter, exact=True)


@pytest.mark.parametrize(
    "values",
    [
        ["1234.5", "-2", "1e3"],
        ["1,234.50", "(2)", "1,000"],
        ["1.234,5", "2-", "1.000"],
        ["1 234,5 €", "−2", "+1000"],
        ["$1'234.5", "-$2.00", "1000."],
        ["$ 1,234.50", "$ (2.00)", "$ 1,000.00"],
        ["1,23,450%", "-200%", "1,00,000.0%"],
    ],
)
def test_every_usual_number_format_is_parsed(write_column, values):
    path = write_column(values)
    assert read_column(path, "x", create_number_converter) == [1234.5, -2, 1000]
    assert read_column(path, "x", create_exact_converter) == [Decimal("1234.5"), -2, 1000]


def test_an_accounting_dash_is_zero(write_column):
    assert read_column(write_column(["$ -", "$4.00"]), "x", create_exact_converter) == [0, 4]


@pytest.mark.parametrize("values", [["True", "FALSE", ""], ["yes", "No", ""]])
def test_booleans_are_one_and_zero(write_column, values):
    assert read_column(write_column(values), "x", create_exact_converter) == [1, 0, None]


@pytest.mark.parametrize(
    "values",
    [
        ["9007199254740993", "1.0"],
        ["12345678901234567890.1", "0.000001"],
        ["1700000000000000001", "-9223372036854775808"],
        ["9223372036854775808", "1"],
    ],
)
def test_exact_numbers_lose_no_digit(write_column, values):
    actual = read_column(write_column(values), "x", create_exact_converter)
    assert actual == list(map(Decimal, values))


@pytest.mark.parametrize(("value", "delimiter"), [("1,234", ","), ("1.234", ";")])
def test_an_ambiguous_decimal_mark_needs_the_option(write_column, value, delimiter):
    path = write_column(["5", value], delimiter)
    with pytest.raises(InputError, match=r"line 3.*pass decimal"):
        read_column(path, "x", create_number_converter)
    assert read_column(path, "x", create_number_converter, decimal=value[1]) == [5, 1.234]


def test_percentages_do_not_mix_with_plain_numbers(write_column):
    assert read_column(write_column(["5%", "0"]), "x", create_number_converter) == [0.05, 0]
    with pytest.raises(InputError, match='line 3: "7" in column x has an ambiguous scale'):
        read_column(write_column(["5%", "7"]), "x", create_number_converter)


def test_a_stray_word_is_reported_unless_it_is_missing_or_filtered_out(write_column):
    path = write_column(["1", "n/a"])
    with pytest.raises(InputError, match='line 3: "n/a" in column x is not a number'):
        read_column(path, "x", create_number_converter)
    assert read_column(path, "x", create_number_converter, missing=["n/a"]) == [1, None]
    assert read_column(path, "x", create_exact_converter, where="n=0") == [1]
