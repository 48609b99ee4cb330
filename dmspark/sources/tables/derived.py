"""Computed columns: the `derive` option, and expressions in place of a column name."""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import partial

import numpy as np
import pyarrow as pa

from dmspark.errors import InputError
from dmspark.sources.rows import RowBatch, build_record_batch
from dmspark.sources.tables.extended import ExtendedTable
from dmspark.sources.tables.table import Table
lazy from dmspark.sources.values.column_types import ColumnConverter
lazy from dmspark.sources.values.expressions import (
    Expression,
    evaluate_expression,
    parse_expression,
)
lazy from dmspark.sources.values.numbers import create_number_converter

MAX_DERIVED_COLUMNS = 50


class DerivedTable(ExtendedTable):
    """A table with one computed column."""

    def __init__(self, base: Table, name: str, expression: Expression) -> None:
        self._derived_name = name
        self._operands = {operand: base.resolve_column(operand) for operand in expression.operands}
        converters = {
            operand: create_number_converter(base, column, exact=True)
            for operand, column in self._operands.items()
        }
        self._add_column = partial(_add_derived_column, name, expression, converters)
        empty = {column: pa.nulls(0, base.get_type(column)) for column in self._operands.values()}
        no_rows = RowBatch(build_record_batch(empty, 0), np.empty(0, np.int64), base.origin)
        super().__init__(base, {name: self._add_column(no_rows).batch[name].type})

    def _plan_extension(
        self, columns: list[str]
    ) -> tuple[list[str], Callable[[RowBatch], RowBatch]]:
        if self._derived_name not in columns:
            return columns, lambda rows: rows
        base_columns = [name for name in columns if name != self._derived_name]
        return [*base_columns, *self._operands.values()], self._add_column


def add_derived_columns(table: Table, expressions: Mapping[str, str]) -> Table:
    """Add a column for each expression, which may use the columns before it."""
    if len(expressions) > MAX_DERIVED_COLUMNS:
        raise InputError(f"derive has more than {MAX_DERIVED_COLUMNS} columns")
    for name, text in expressions.items():
        if (name := str(name).strip()) in table.names:
            raise InputError(f"derive: {table.name} already has a column {name}; use another name")
        expression = parse_expression(f"`{text}`" if text in table.names else str(text))
        table = DerivedTable(table, name, expression)
    return table


def add_inline_expressions(table: Table, texts: Iterable[str]) -> Table:
    """Add a column named `text` for each text that has an operator and is not a column name."""
    for text in dict.fromkeys(texts):
        if text != "*" and re.search("[-+*/]", text) and not table.has_column(text):
            table = DerivedTable(table, text, parse_expression(text))
    return table


def _add_derived_column(
    name: str, expression: Expression, converters: Mapping[str, ColumnConverter], rows: RowBatch
) -> RowBatch:
    operands = {operand: convert(rows) for operand, convert in converters.items()}
    return rows.with_column(name, evaluate_expression(expression, operands, len(rows.positions)))
