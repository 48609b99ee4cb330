"""Conditions on the measures of rules, as in `having="lift>2 or fisher_p<=1%"`."""

import operator
import re
from collections.abc import Iterable
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from dmspark.errors import InputError
from dmspark.rules.measures import ContingencyTables, resolve_measure_name
from dmspark.sources.values.condition_syntax import ColumnComparison, parse_condition_text
from dmspark_kernels.arrays import Flags

ORDERING_OPERATORS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


class MeasureComparison(NamedTuple):
    """A comparison of one measure with constants. No constants denote a test for null."""

    measure: str
    operator: str
    constants: list[float]

    def evaluate(self, tables: ContingencyTables) -> Flags:
        """Return a mask of the rules that satisfy it. A null satisfies only `is null`."""
        values = tables[self.measure]
        if self.operator in ORDERING_OPERATORS:
            return ORDERING_OPERATORS[self.operator](values, self.constants[0])
        is_equal = np.isin(values, self.constants) if self.constants else np.isnan(values)
        return is_equal if self.operator in ("=", "in") else ~is_equal & ~np.isnan(values)


class MeasureCondition(NamedTuple):
    """A disjunction of conjunctions of comparisons."""

    alternatives: list[list[MeasureComparison]]

    @property
    def measures(self) -> list[str]:
        """The measures that the condition refers to."""
        return [comparison.measure for terms in self.alternatives for comparison in terms]

    def evaluate(self, tables: ContingencyTables) -> Flags:
        """Return a mask of the rules that satisfy the condition."""
        masks = [
            np.all([comparison.evaluate(tables) for comparison in terms], axis=0)
            for terms in self.alternatives
        ]
        return np.any(masks, axis=0)


def split_conditions(texts: Iterable[object]) -> list[str]:
    """Split each text at the commas that are outside parentheses."""
    pattern = r"(?:\([^()]*\)|[^,])+"
    return [
        part.strip() for text in map(str, texts) for part in re.findall(pattern, text) or [text]
    ]


def parse_measure_condition(text: str, option_name: str = "having") -> MeasureCondition:
    """Parse a condition whose columns are measures and whose values are numbers or percentages."""
    alternatives = parse_condition_text(text, option_name)
    return MeasureCondition(
        [[_compile_comparison(term, option_name) for term in terms] for terms in alternatives]
    )


def _compile_comparison(comparison: ColumnComparison, option_name: str) -> MeasureComparison:
    measure = resolve_measure_name(comparison.column)
    is_null_test = comparison.values == [""] and comparison.operator in ("=", "!=")
    try:
        constants = [] if is_null_test else list(map(_parse_constant, comparison.values))
    except ValueError, ArithmeticError:
        raise InputError(
            f"invalid {option_name}: {comparison.text!r} must compare a measure with a number, "
            "such as lift>=1.5"
        ) from None
    return MeasureComparison(measure, comparison.operator, constants)


def _parse_constant(text: str) -> float:
    """Parse 1.5, 1/3, 5% or inf with a single rounding, as the measures are computed."""
    if "inf" in text.lower():
        return float(text)
    return float(Fraction(text.removesuffix("%")) / (100 if text.endswith("%") else 1))
