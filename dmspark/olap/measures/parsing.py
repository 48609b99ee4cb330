"""Parse the `measures` option against the columns of a table."""

import re
from typing import Any, NamedTuple

import pyarrow as pa

from dmspark.errors import InputError
from dmspark.olap.expressions import parse_call, unquote_name
from dmspark.olap.measures.functions import AGGREGATE_FUNCTIONS, FUNCTION_SYNONYMS
from dmspark.olap.measures.measure import CubeMeasure
from dmspark.options import format_suggestion, parse_fraction
from dmspark.sources.tables import Table

OPERATOR_PATTERN = re.compile(r"""[\s"`]*[-+*/()][-+*/()\s"`]*|["`]""")


class MeasureSyntax(NamedTuple):
    """A measure whose argument is not yet resolved to a column."""

    #: As written, so possibly a synonym.
    function: str
    #: A column name or an expression; None for count(*).
    argument: str | None
    parameter: Any = None
    parameter_text: str = ""
    alias: str | None = None

    def format_name(self, column: str, is_expression: bool = False) -> str:
        """Return the result column's name, such as `top_price_3` or `sum_quantity_price`."""
        stem = OPERATOR_PATTERN.sub("_", column).strip("_") if is_expression else column
        name_parts = [self.function, stem, *re.findall(r"\d+", self.parameter_text)]
        return self.alias or "_".join(filter(None, name_parts))


def parse_measure_syntax(text: str) -> MeasureSyntax:
    """Parse `function(argument)` or `function(argument, parameter)`, with an optional alias."""
    function, argument, alias = parse_call(text)
    if not function and argument.lower() == "count":
        function, argument = "count", "*"
    if function == "count" and (distinct_match := re.match(r"(?i)distinct\s+(.+)", argument)):
        function, argument = "count_distinct", distinct_match[1]
    definition = AGGREGATE_FUNCTIONS.get(FUNCTION_SYNONYMS.get(function, function))
    if definition is None:
        raise InputError(
            f'invalid measure "{text}": expected a call such as sum(units), with one of '
            f"{', '.join(AGGREGATE_FUNCTIONS)}{format_suggestion(function, AGGREGATE_FUNCTIONS)}"
        )
    if re.match(r'[^()"`]*\)', argument):
        raise InputError(
            f'invalid measure "{text}": expected a single aggregate call; arithmetic is supported '
            "inside its argument, as in sum(quantity*price)"
        )
    if function == "count" and argument in ("*", ""):
        return MeasureSyntax(function, None, alias=alias)
    if not definition.example_parameter:
        return MeasureSyntax(function, unquote_name(argument), alias=alias)
    argument, _, parameter_text = (part.strip() for part in argument.rpartition(","))
    is_quantile = function == "quantile"
    if not argument or not (is_quantile or re.fullmatch(r"[1-9]\d{0,8}", parameter_text)):
        raise InputError(
            f'invalid measure "{text}": expected a call like '
            f"{function}(units, {definition.example_parameter})"
        )
    parameter = float(parse_fraction(text, parameter_text)) if is_quantile else int(parameter_text)
    return MeasureSyntax(function, unquote_name(argument), parameter, parameter_text, alias)


def resolve_measure(table: Table, syntax: MeasureSyntax, expressions: set[str]) -> CubeMeasure:
    """Bind a measure to a column of `table`. `expressions` names its inline computed columns."""
    function = FUNCTION_SYNONYMS.get(syntax.function, syntax.function)
    if syntax.argument is None:
        return CubeMeasure(name=syntax.format_name(""), function=function)
    column = table.resolve_column(syntax.argument)
    if pa.types.is_nested(data_type := table.get_type(column)):
        raise InputError(
            f'column "{column}" has the nested type {data_type}; {function} requires scalar values'
        )
    value_form = AGGREGATE_FUNCTIONS[function].value_form or _choose_value_form(table, column)
    categories = table.infer_type(column).categories if value_form == "category" else None
    return CubeMeasure(
        name=syntax.format_name(column, column in expressions),
        function=function,
        column=column,
        value_form=value_form,
        parameter=syntax.parameter,
        categories=None if categories is None else list(categories),
    )


def _choose_value_form(table: Table, column: str) -> str:
    """Choose the form in which the values of a column compare correctly."""
    column_type = table.infer_type(column)
    if table.get_type(column) != pa.string():
        return "number" if column_type.is_numeric else "label"
    if column_type.kind == "ordered":
        return "category"
    if not table.is_text:
        return "label"
    if not len(table.read_sample([column]).batch[column].drop_null()):
        # With no evidence, a later non-numeric value is reported, not compared as a string.
        return "number"
    if column_type.kind == "time":
        return "time of day"
    return "number" if column_type.is_numeric else "time" if column_type.is_temporal else "label"
