"""Evaluation of conditions on a table, in each column's type. As in SQL, a null satisfies none."""

import operator
import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmspark.columns.arrays import to_numpy
from dmspark.columns.dictionary import dictionary_encode
from dmspark.columns.nulls import to_mask
from dmspark.columns.strings import match_regex, to_string_array
from dmspark.errors import InputError
from dmspark.sources.rows import NOTE_PREFIX, RowBatch, sum_counts
from dmspark.sources.values.categories import create_rank_converter, rank_categories
from dmspark.sources.values.column_types import ColumnConverter, ColumnSource, ColumnType
from dmspark.sources.values.condition_syntax import ColumnComparison, parse_condition_text
from dmspark.sources.values.number_formats import compare_numbers, parse_number_literal
from dmspark.sources.values.numbers import (
    FALSE_PATTERN,
    TRUE_PATTERN,
    create_number_converter,
    is_numeric_type,
    normalize_column,
    parse_number_column,
)
from dmspark.sources.values.time_formats import TIME_OF_DAY, compile_time_format
from dmspark.sources.values.time_parsing import parse_times
from dmspark.sources.values.times import (
    MICROSECONDS_PER_DAY,
    NUMERIC_TIME_FORMATS,
    create_local_time_converter,
    create_time_of_day_converter,
    create_timestamp_converter,
)
from dmspark_kernels.arrays import Flags

type RowTest = Callable[[RowBatch], Flags]

#: Each comparison for NumPy, and its Arrow function.
COMPARISONS: dict[str, tuple[Callable[[Any, Any], Any], str]] = {
    "=": (operator.eq, "equal"),
    "<": (operator.lt, "less"),
    "<=": (operator.le, "less_equal"),
    ">": (operator.gt, "greater"),
    ">=": (operator.ge, "greater_equal"),
}
#: Text that identifies something, although it parses as a number: 007, or 1E5.
CODE_PATTERN = r"^-?0\d|\d[eE]\d"
YEAR_OR_MONTH = r"[12]\d{3}(-(0[1-9]|1[0-2]))?"
LIST_SEPARATOR = r"\s*[,;|]\s*|\s+(?i:or|and)\s+"


class Predicate(NamedTuple):
    """A compiled condition. `evaluate` needs a batch with the `columns`.

    `text_literals` has each column and value that are compared as text, for `note_case_mismatches`.
    """

    text: str
    columns: list[str]
    evaluate: RowTest
    text_literals: Sequence[tuple[str, list[str]]] = ()

    def note_case_mismatches(self, rows: RowBatch) -> RowBatch:
        """Count the rows whose value equals one of the condition's only if case is ignored."""
        for name, literals in self.text_literals:
            column, exact = dictionary_encode(rows.batch[name]), to_string_array(literals)
            is_mismatch = to_mask(pc.is_in(pc.utf8_lower(column.values), pc.utf8_lower(exact)))
            for code in np.flatnonzero(is_mismatch).tolist():
                if (value := column.values[code].as_py()) not in literals:
                    note = (
                        f'{NOTE_PREFIX}rows have the {name} "{value}", which is in another case '
                        f"in {self.text}; conditions are case-sensitive"
                    )
                    counts = {note: int(np.count_nonzero(column.codes == code))}
                    rows = rows._replace(dropped=sum_counts([rows.dropped, counts]))
        return rows


def compile_condition(
    table: ColumnSource,
    text: str,
    option_name: str = "where",
    compile_comparison: Callable[[ColumnComparison], Predicate | None] | None = None,
) -> Predicate:
    """Compile a condition. `compile_comparison` may override any of its comparisons."""
    alternatives = [
        [
            (compile_comparison and compile_comparison(comparison))
            or _ComparisonCompiler(table, comparison, option_name).compile()
            for comparison in comparisons
        ]
        for comparisons in parse_condition_text(text, option_name)
    ]
    columns = [name for terms in alternatives for term in terms for name in term.columns]
    tests = [
        partial(_combine, np.logical_and, [t.evaluate for t in terms]) for terms in alternatives
    ]
    literals = [pair for terms in alternatives for term in terms for pair in term.text_literals]
    evaluate = partial(_combine, np.logical_or, tests)
    return Predicate(str(text), list(dict.fromkeys(columns)), evaluate, literals)


def _combine(combine_masks: np.ufunc, tests: Sequence[RowTest], rows: RowBatch) -> Flags:
    return reduce(combine_masks, (test(rows) for test in tests))


class _ComparisonCompiler:
    """Compiles one comparison. The tests that it returns do not refer to the table."""

    def __init__(self, table: ColumnSource, comparison: ColumnComparison, option_name: str) -> None:
        self._table = table
        self._comparison = comparison
        self._option_name = option_name
        self._name = table.resolve_column(comparison.column)
        table.confirm_type(self._name)
        self._stored_type = table.get_type(self._name)
        self._is_string = self._stored_type == pa.string()
        self._is_ordering = comparison.operator[0] in "<>"
        self._operator = comparison.operator if self._is_ordering else "="

    def compile(self) -> Predicate:
        name, comparison = self._name, self._comparison
        literals = comparison.values
        if self._is_string:
            literals = [self._table.normalize_literal(name, x, self._is_ordering) for x in literals]
        tests = {literal: self._compile_typed(literal) for literal in literals}
        all_tests = [test for test in tests.values() if test]
        if other_literals := [literal for literal, test in tests.items() if not test]:
            self._reject_column_operand(other_literals[0])
            all_tests.append(self._compile_stored(other_literals))
        evaluate = partial(_combine, np.logical_or, all_tests)
        if comparison.operator in ("!=", "not in"):
            evaluate = partial(_negate, name, evaluate)
        is_text_equality = other_literals and self._is_string and not self._is_ordering
        text_literals = [(name, other_literals)] if is_text_equality else []
        return Predicate(comparison.text, [name], evaluate, text_literals)

    def _reject_column_operand(self, literal: str) -> None:
        """Raise an InputError if `literal` is the name of a column with some of the same values."""
        table, name = self._table, self._name
        if self._comparison.is_quoted or not self._is_string or not table.has_column(literal):
            return
        other = table.resolve_column(literal)
        if other == name or table.get_type(other) != pa.string():
            return
        sample = table.read_sample([name, other]).batch
        values, other_values = (set(column.drop_null().to_pylist()) for column in sample.columns)
        if literal not in values and not values.isdisjoint(other_values):
            raise self._create_error(
                f"{other} is a column, and a condition compares a column with a constant. For "
                f"numbers, derive the difference and compare it with 0; for text, write '{literal}'"
            )

    def _create_error(self, problem: str) -> InputError:
        return InputError(f"{self._option_name}={self._comparison.text!r}: {problem}")

    def _compile_typed(self, literal: str) -> RowTest | None:
        """Return the test in the inferred type, or None to compare the stored values."""
        name = self._name
        if not literal and not self._is_ordering:
            return lambda rows: to_numpy(rows.batch[name].is_null())
        is_boolean = re.match(TRUE_PATTERN, literal) or re.match(FALSE_PATTERN, literal)
        if self._is_string and not (self._is_ordering or is_boolean or re.search(r"\d", literal)):
            return None
        column_type = self._table.infer_type(name)
        if column_type.kind == "boolean" and (is_boolean or literal in ("0", "1")):
            is_true = literal == "1" or bool(re.match(TRUE_PATTERN, literal))
            if self._is_ordering or not self._is_string:
                convert = create_number_converter(self._table, name)
                return self._compile_range(convert, is_true, is_true)
            pattern = TRUE_PATTERN if is_true else FALSE_PATTERN
            return partial(_test_values, name, partial(match_regex, pattern=pattern))
        if column_type.kind == "ordered" and self._is_ordering:
            (rank,) = rank_categories(column_type.categories, [literal])
            if rank < 0:
                raise self._create_error(f"expected one of {', '.join(column_type.categories)}")
            return self._compile_range(create_rank_converter(self._table, name), rank, rank)
        is_calendar = column_type.is_temporal and not column_type.is_numeric
        if is_calendar and re.fullmatch(YEAR_OR_MONTH, literal):
            bounds = (np.datetime64(literal) + np.arange(2)).astype("datetime64[us]")
            start, end = bounds.astype(np.int64).tolist()
            convert = create_local_time_converter(self._table, name)
            return self._compile_range(convert, start, end - 1)
        number = self._parse_number(literal, column_type)
        prefers_time = column_type.is_temporal and (column_type.time_format or number is None)
        if (prefers_time or number is None) and (test := self._compile_time(literal, column_type)):
            return test
        may_be_numeric = column_type.is_numeric or (self._is_string and not column_type.is_temporal)
        if number is not None and may_be_numeric:
            return self._compile_number(literal, number, column_type)
        expected = {"date": "a date such as 2024-01-31", "time": "a time of day such as 14:30"}.get(
            "date" if column_type.is_temporal else column_type.kind,
            "a number" if column_type.is_numeric or re.fullmatch(r"-?[\d.,]+", literal) else "",
        )
        # Quotes, or other text in the column, show that the order of text is meant.
        is_text_order = column_type.is_numeric and (
            self._comparison.is_quoted or column_type.invalid_fraction > 0
        )
        if expected and (not self._is_string or (self._is_ordering and not is_text_order)):
            raise self._create_error(
                f"{literal!r} is invalid or ambiguous for column {name}; expected {expected}"
            )
        return None

    def _parse_number(self, literal: str, column_type: ColumnType) -> Decimal | None:
        is_list = not self._comparison.is_quoted and re.fullmatch(r"\d+,\d+", literal)
        uses_commas = column_type.decimal_mark == "," or re.search(r",\d{3}$", literal)
        if is_list and column_type.is_numeric and not self._is_ordering and not uses_commas:
            raise self._create_error(
                f"{literal} may be a number or a list; use a decimal point, or in ({literal})"
            )
        mark = self._table.options.decimal or column_type.decimal_mark
        number = parse_number_literal(literal, mark)
        return parse_number_literal(literal) if number is None else number

    def _compile_number(
        self, literal: str, bound: Decimal, column_type: ColumnType
    ) -> RowTest | None:
        name, compare = self._name, COMPARISONS[self._operator][0]
        if is_numeric_type(self._stored_type):
            return partial(_test_typed_numbers, name, compare, bound)
        if column_type.is_percentage and bound and not literal.endswith("%"):
            raise self._create_error(f"column {name} has percentages; write the value with %")
        if self._is_ordering:
            return partial(_test_text_numbers, name, column_type, compare, bound)
        is_quantity = self._table.is_text or column_type.is_percentage
        if not is_quantity or re.search(CODE_PATTERN, literal):
            return None
        return partial(_test_values, name, partial(_equal_numbers, column_type, literal, bound))

    def _compile_time(self, literal: str, column_type: ColumnType) -> RowTest | None:
        table, values = self._table, to_string_array([literal])
        is_untyped = column_type.kind == "string" and self._is_ordering
        if column_type.kind == "time" or is_untyped:
            parsed = parse_times(values, [TIME_OF_DAY])
            if parsed.is_valid[0]:
                time = parsed.microseconds[0]
                return self._compile_range(
                    create_time_of_day_converter(table, self._name), time, time
                )
        is_numeric_time = column_type.is_numeric and table.options.time_format
        if not (column_type.is_temporal or is_untyped or is_numeric_time):
            return None
        parsed = parse_times(values)
        if not parsed.is_valid[0] and table.options.time_format not in NUMERIC_TIME_FORMATS:
            patterns = compile_time_format(column_type.time_format)
            parsed = parse_times(values, patterns, column_type.day_first)
        if parsed.is_ambiguous[0]:
            raise self._create_error(f"{literal} is ambiguous; write the date like 2024-01-31")
        if not parsed.is_valid[0]:
            return None
        first = last = int(parsed.microseconds[0])
        if parsed.utc_offsets is not None:
            instant = first - int(parsed.utc_offsets[0]) * 10**6
            return self._compile_range(
                create_timestamp_converter(table, self._name), instant, instant
            )
        if ":" not in literal and first % MICROSECONDS_PER_DAY == 0:
            last += MICROSECONDS_PER_DAY - 1
        return self._compile_range(create_local_time_converter(table, self._name), first, last)

    def _compile_range(self, convert: ColumnConverter, first: int, last: int) -> RowTest:
        """Compare integers with a literal that denotes all values from `first` to `last`."""
        compare = COMPARISONS[self._operator][0]

        def test_range(rows: RowBatch) -> Flags:
            column = convert(rows)
            values = to_numpy(column)
            return compare(values, np.clip(values, first, last)) & to_numpy(column.is_valid())

        return test_range

    def _compile_stored(self, literals: list[str]) -> RowTest:
        name, function_name = self._name, COMPARISONS[self._operator][1]
        try:
            constants = to_string_array(literals).cast(self._stored_type)
        except pa.ArrowException:
            problem = (
                f"{literals[0]!r} is not a value of column {name}, of type {self._stored_type}"
            )
            raise self._create_error(problem) from None
        if self._is_ordering:
            return partial(
                _test_values,
                name,
                lambda x: to_mask(pc.call_function(function_name, [x, constants[0]])),
            )
        test = partial(_test_values, name, lambda values: to_mask(pc.is_in(values, constants)))
        parts = [] if self._comparison.is_quoted else re.split(LIST_SEPARATOR, literals[0])
        if len(parts) < 2 or not self._is_string or test(self._table.read_sample([name])).any():
            return test
        keyword = "not in" if self._comparison.operator == "!=" else "in"
        problem = (
            f"is part of {self._option_name}={self._comparison.text!r}. For a list, write "
            f"{name} {keyword} ({', '.join(parts)}); for one value, put it in quotes"
        )
        return partial(_test_unless_list, name, to_string_array(parts), problem, test)


def _negate(name: str, test: RowTest, rows: RowBatch) -> Flags:
    return ~test(rows) & to_numpy(rows.batch[name].is_valid())


def _test_values(name: str, match_values: Callable[[pa.Array], Flags], rows: RowBatch) -> Flags:
    column = rows.batch[name]
    if not pa.types.is_dictionary(column.type):
        return match_values(column)
    encoded = dictionary_encode(column)
    return encoded.map_to_numpy(match_values(encoded.values), False)


def _test_unless_list(
    name: str, parts: pa.Array, problem: str, test: RowTest, rows: RowBatch
) -> Flags:
    is_part = _test_values(name, lambda values: to_mask(pc.is_in(values, parts)), rows)
    rows.reject_invalid(name, is_part, problem)
    return test(rows)


def _test_typed_numbers(
    name: str, compare: Callable[[Any, Any], Any], bound: Decimal, rows: RowBatch
) -> Flags:
    column = rows.batch[name]
    if pa.types.is_decimal(column.type):
        encoded = dictionary_encode(column)
        signs = compare_numbers(encoded.values.cast(pa.string()), bound)
        return encoded.map_to_numpy(compare(signs, 0), False)
    is_exact = pa.types.is_integer(column.type) and bound == bound.to_integral_value()
    # NumPy compares a Python number in the column's precision, so 0.1 equals a float32 0.1.
    is_match = compare(to_numpy(column), int(bound) if is_exact else float(bound))
    return is_match & to_numpy(column.is_valid())


def _test_text_numbers(
    name: str,
    column_type: ColumnType,
    compare: Callable[[Any, Any], Any],
    bound: Decimal,
    rows: RowBatch,
) -> Flags:
    column = parse_number_column(name, column_type, rows)
    return column.map_to_numpy(compare(compare_numbers(column.values, bound), 0), False)


def _equal_numbers(
    column_type: ColumnType, literal: str, number: Decimal, values: pa.Array
) -> Flags:
    """Match text by value, so that 17850 equals 17850.0, but 7 does not equal 007."""
    is_equal = compare_numbers(normalize_column(column_type, values), number) == 0
    is_equal &= ~match_regex(values, CODE_PATTERN)
    return is_equal | to_mask(pc.is_in(values, to_string_array([literal])))
