"""The conditions that select the target class and the contrasting class."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from dmspark.columns.strings import normalize_text
from dmspark.errors import InputError
from dmspark.olap.build.dimensions import contains_name
from dmspark.options import format_suggestion
from dmspark.sources.hierarchy import Hierarchy
from dmspark.sources.rows import RowBatch
from dmspark.sources.tables import Table
from dmspark.sources.tables.column_names import find_column_index
from dmspark.sources.values.condition_syntax import ColumnComparison
from dmspark.sources.values.conditions import Predicate, compile_condition
from dmspark_kernels.arrays import Flags

#: The value of `contrast` that selects all rows outside the target class.
REST_KEYWORD = "rest"
EQUALITY_OPERATORS = ("=", "in")
INEQUALITY_OPERATORS = ("!=", "not in")


class ClassConditions(NamedTuple):
    """Each class is the conjunction of its predicates."""

    target: list[Predicate]
    #: None if there is no contrasting class.
    contrast: list[Predicate] | None

    @property
    def columns(self) -> list[str]:
        """The columns that the predicates read."""
        return _collect_columns(self.target + (self.contrast or []))

    def select_rows(self, rows: RowBatch) -> tuple[RowBatch, Flags]:
        """Return the rows of either class, and which of them are in the target class."""
        is_target = is_selected = _evaluate_all(self.target, rows)
        if self.contrast is not None:
            is_selected = is_target | _evaluate_all(self.contrast, rows)
        if is_selected.all():
            return rows, is_target
        return rows.take_rows(np.flatnonzero(is_selected)), is_target[is_selected]


def compile_classes(
    table: Table,
    where: Sequence[str],
    contrast: Sequence[str],
    hierarchies: Mapping[str, Hierarchy],
) -> ClassConditions:
    """Compile both classes. A `where` condition also restricts a contrast on other columns."""
    compile_concept = partial(_compile_concept_comparison, table, hierarchies)
    target = [compile_condition(table, text, "where", compile_concept) for text in where]
    if not contrast:
        return ClassConditions(target, None)
    if not target:
        raise InputError("contrast requires where, which selects the target class")
    if len(contrast) == 1 and contains_name(contrast, REST_KEYWORD):
        return ClassConditions(target, [])
    own = [compile_condition(table, text, "contrast", compile_concept) for text in contrast]
    contrast_columns = set(_collect_columns(own))
    shared = [predicate for predicate in target if contrast_columns.isdisjoint(predicate.columns)]
    # If the contrast shared every condition of the target, it would have no rows of its own.
    return ClassConditions(target, own + (shared if len(shared) < len(target) else []))


def _collect_columns(predicates: Sequence[Predicate]) -> list[str]:
    return [column for predicate in predicates for column in predicate.columns]


def _evaluate_all(predicates: Sequence[Predicate], rows: RowBatch) -> Flags:
    mask = np.ones(len(rows.positions), np.bool_)
    for predicate in predicates:
        mask &= predicate.evaluate(rows)
    return mask


def _compile_concept_comparison(
    table: Table, hierarchies: Mapping[str, Hierarchy], comparison: ColumnComparison
) -> Predicate | None:
    """Compile a comparison with concepts or levels of a hierarchy; None for an ordinary one."""
    column, level = _resolve_level(table, comparison.column, hierarchies)
    is_membership = comparison.operator in EQUALITY_OPERATORS + INEQUALITY_OPERATORS
    hierarchy = hierarchies.get(column)
    if hierarchy is None or (level is None and not (is_membership and all(comparison.values))):
        return None
    if not is_membership:
        raise InputError(
            f'invalid condition "{comparison.text}": concepts are unordered; use = or in'
        )
    levels = range(len(hierarchy.levels)) if level is None else [level]
    names = np.array([hierarchy.get_level_names(index).to_pylist() for index in levels], object)
    is_descendant = np.zeros(len(hierarchy), np.bool_)
    for value in comparison.values:
        is_match = (names == normalize_text(value)).any(axis=0)
        if not is_match.any():
            is_typed = hierarchy.is_ranges or not table.is_text
            if level is None and is_typed and not is_descendant.any():
                return None
            raise InputError(
                f'invalid condition "{comparison.text}": {value} is not in {hierarchy.name}'
                + format_suggestion(value, names.ravel())
            )
        is_descendant |= is_match
    find_hierarchy_rows = hierarchy.create_row_finder(table, column)
    # The last entry serves row index -1: as in SQL, null satisfies no comparison.
    is_selected = np.append(is_descendant == (comparison.operator in EQUALITY_OPERATORS), False)
    return Predicate(comparison.text, [column], lambda rows: is_selected[find_hierarchy_rows(rows)])


def _resolve_level(
    table: Table, name: str, hierarchies: Mapping[str, Hierarchy]
) -> tuple[str, int | None]:
    """Return the column that `name` refers to, and the level if it names one of a hierarchy."""
    if not table.has_column(name):
        for column, hierarchy in hierarchies.items():
            if contains_name(hierarchy.levels, name):
                return column, find_column_index(hierarchy.levels, name, hierarchy.name)
    return table.resolve_column(name), None
