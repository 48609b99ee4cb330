"""Reference implementations: cubes by DuckDB, and induction row by row."""

from collections import Counter

import duckdb
import pytest


def compute_sql_cube(table, dimensions, measures, grouping=None, min_count=0):
    """Return the cells in the form of `get_cells`. `measures` are SQL expressions."""
    names = ", ".join(dimensions)
    query = (
        f"select {names}, grouping_id({names}), {', '.join(measures)} from facts "
        f"group by {grouping or f'cube ({names})'} having count(*) >= {min_count}"
    )
    rows = duckdb.from_arrow(table).query("facts", query).fetchall()
    key_width = len(dimensions) + 1
    return {row[:key_width]: list(map(_approximate_float, row[key_width:])) for row in rows}


def _approximate_float(value):
    return pytest.approx(value, rel=1e-9, abs=1e-9) if isinstance(value, float) else value


def get_cells(cube):
    """Return the measures of each cell, keyed by its members and its grouping ID."""
    rows = list(zip(*cube.to_arrow().to_pydict().values(), strict=True))
    key_width = len(cube.dimensions) + 1
    cells = {row[:key_width]: list(row[key_width:]) for row in rows}
    assert len(cells) == len(rows)
    return cells


def get_finest_cells(cube):
    """Return the only measure of each cell in which no dimension is rolled up."""
    return {key[:-1]: value for key, [value] in get_cells(cube).items() if not key[-1]}


def get_approximate_cells(cube):
    """Return `get_cells` with a tolerance for floats that were added in another order."""
    return {key: list(map(_approximate_float, values)) for key, values in get_cells(cube).items()}


def generalize_rows(rows, hierarchies, attribute_threshold, relation_threshold):
    """Count the generalized rows. `hierarchies[name]` has one child-to-parent dict per level."""
    columns = {name: [row[name] for row in rows] for name in hierarchies}
    remaining_levels = {name: list(levels) for name, levels in hierarchies.items()}

    def ascend_level(name):
        if remaining_levels[name]:
            parents = remaining_levels[name].pop(0)
            columns[name] = [parents.get(value) for value in columns[name]]
        else:
            del columns[name]

    def count_rows():
        return Counter(
            tuple((name, column[index]) for name, column in columns.items())
            for index in range(len(rows))
        )

    for name in hierarchies:
        while len(set(columns.get(name, ()))) > attribute_threshold:
            ascend_level(name)
    while len(count_rows()) > relation_threshold:
        ascend_level(max(columns, key=lambda name: len(set(columns[name]))))
    return dict(count_rows())
