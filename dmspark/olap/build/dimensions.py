"""Dimensions, their levels, and the parsing of `dimensions`, `levels` and `hierarchy`."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from dmspark.errors import InputError
from dmspark.olap.build.calendar import CALENDAR_LEVELS
from dmspark.olap.build.keys import KeyColumn, decode_keys, encode_keys
from dmspark.olap.expressions import parse_call, unquote_name
from dmspark.results.schema import StoredRecord, stored_field
from dmspark.sources.hierarchy import Hierarchy, read_hierarchy
from dmspark.sources.tables import Table
from dmspark.sources.text.layout import normalize_column_name


@dataclass(frozen=True, kw_only=True)
class Dimension(StoredRecord):
    """A dimension at one of its levels."""

    #: The name of the result column.
    name: str = stored_field("name")
    #: The source of the levels: "columns", or the "hierarchy" or "calendar" of the first key.
    kind: str = stored_field("kind")
    keys: list[KeyColumn] = stored_field("keys", encode=encode_keys, decode=decode_keys)
    #: Finest first.
    levels: list[str] = stored_field("levels")
    #: An index into `levels`. At `len(levels)` the dimension is rolled up to ALL, and hidden.
    level: int = stored_field("level", default=0)

    @property
    def is_visible(self) -> bool:
        """Whether the cube has a column for this dimension."""
        return self.level < len(self.levels)

    @property
    def column(self) -> str:
        """The input column of the finest level."""
        return self.keys[0].column

    def get_level_key(self) -> KeyColumn | None:
        """Return the key whose values are the current members, or None if they are derived."""
        if self.kind == "columns":
            return self.keys[self.level]
        return self.keys[0] if self.kind == "hierarchy" and not self.level else None

    def list_level_aliases(self, level: int) -> list[str]:
        """Return the names that refer to a level, in order of preference as a column name."""
        name, column = self.levels[level], self.column
        if self.kind == "columns":
            return [name]
        qualified_names = [f"{name}_{column}", f"{name}({column})"]
        if self.kind == "calendar":
            is_same_name = normalize_column_name(name) == normalize_column_name(column)
            return [*([column] if is_same_name else []), *qualified_names, name]
        return [*([] if level else [column]), name, *qualified_names]

    def find_level(self, name: str) -> int | None:
        """Return the index of the level that `name` refers to, preferring an exact match."""
        for normalize in (str, normalize_column_name):
            for level in range(len(self.levels)):
                if normalize(name) in map(normalize, self.list_level_aliases(level)):
                    return level
        return None


def contains_name(names: Iterable[str], name: str) -> bool:
    """Return whether `names` contains `name`, ignoring case and separators."""
    return normalize_column_name(name) in map(normalize_column_name, names)


def read_hierarchies(table: Table, sources: Any) -> dict[str, Hierarchy]:
    """Read the tables of the `hierarchy` option, keyed by their resolved column names."""
    if not isinstance(sources, Mapping | None):
        raise InputError('hierarchy must map columns to tables, as in {"city": "regions.csv"}')
    return {
        table.resolve_column(column): read_hierarchy(table.engine, source, table.options)
        for column, source in (sources or {}).items()
    }


def parse_level_chain(table: Table, chain: Any) -> list[str]:
    """Resolve one value of the `levels` option to its columns, finest first."""
    names = re.split(r"\s*<\s*", chain.strip()) if isinstance(chain, str) else list(chain)
    if len(names) < 2:
        raise InputError(
            f"invalid levels={chain!r}: expected columns from finest to coarsest, "
            "as in city<state<country"
        )
    return list(dict.fromkeys(map(table.resolve_column, names)))


def parse_dimension(
    table: Table, text: str, hierarchies: Mapping[str, Hierarchy], chains: Sequence[list[str]]
) -> Dimension:
    """Parse a column, a level of a hierarchy, or a calendar level such as `quarter(day)`."""
    function, name, alias = "", text, None
    if not table.has_column(text):
        function, argument, alias = parse_call(text)
        name = unquote_name(argument)
    may_be_level = not function and not table.has_column(name)
    if may_be_level and (column := find_hierarchy_with_level(hierarchies, name)) is not None:
        dimension = create_column_dimension(column, hierarchies, [])
        level = dimension.find_level(name) or 0
        return replace(dimension, name=alias or dimension.levels[level], level=level)
    column = table.resolve_column(name)
    dimension = create_column_dimension(column, hierarchies, chains)
    if not function:
        return replace(dimension, name=alias or column)
    if dimension.kind != "hierarchy" or dimension.find_level(function) is None:
        dimension = create_calendar_dimension(column)
    named_level = dimension.find_level(function)
    if named_level is None or not contains_name([dimension.levels[named_level]], function):
        levels = CALENDAR_LEVELS + (hierarchies[column].levels if column in hierarchies else [])
        raise InputError(
            f'invalid dimension "{text}": {function} is not a level; '
            f"expected one of {', '.join(levels)}"
        )
    qualified_name = f"{dimension.levels[named_level]}_{column}"
    default_name = column if contains_name([column], function) else qualified_name
    return replace(dimension, name=alias or default_name, level=named_level)


def find_hierarchy_with_level(hierarchies: Mapping[str, Hierarchy], level_name: str) -> str | None:
    """Return the only column whose hierarchy has this level, or None if none has."""
    columns = [
        column
        for column, hierarchy in hierarchies.items()
        if contains_name(hierarchy.levels, level_name)
    ]
    if len(columns) > 1:
        raise InputError(
            f'level "{level_name}" is in several hierarchies; '
            f"qualify it, as in {level_name}({columns[0]})"
        )
    return columns[0] if columns else None


def create_column_dimension(
    column: str, hierarchies: Mapping[str, Hierarchy], chains: Sequence[list[str]]
) -> Dimension:
    """Create a column's dimension, with the levels of its hierarchy or level chain, if any."""
    if (hierarchy := hierarchies.get(column)) is not None:
        key = KeyColumn(column, "range" if hierarchy.is_ranges else "value")
        return Dimension(name=column, kind="hierarchy", keys=[key], levels=hierarchy.levels)
    chain = next((chain for chain in chains if column in chain), [column])
    keys = list(map(KeyColumn, chain))
    return Dimension(
        name=column, kind="columns", keys=keys, levels=chain, level=chain.index(column)
    )


def create_calendar_dimension(column: str) -> Dimension:
    """Create the dimension of a column's dates, at the day level."""
    keys = [KeyColumn(column, "day")]
    return Dimension(name=column, kind="calendar", keys=keys, levels=CALENDAR_LEVELS)
