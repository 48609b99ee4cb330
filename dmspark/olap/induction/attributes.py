"""The attributes of a summary: how each is read, and the levels of its hierarchy."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from dmspark.columns.dictionary import DictionaryColumn
from dmspark.columns.grouping import encode_column
from dmspark.columns.nulls import to_nullable_arrow
from dmspark.olap.build.dimensions import (
    Dimension,
    create_calendar_dimension,
    create_column_dimension,
)
from dmspark.olap.build.keys import KeyColumn, KeyReader, create_key_reader
from dmspark.olap.build.members import compute_members
from dmspark.olap.induction.generalization import ConceptLevel, get_target_counts
from dmspark.olap.induction.ranges import generate_range_levels
from dmspark.olap.measures.cuboid import Cuboid
from dmspark.sources.hierarchy import Hierarchy
from dmspark.sources.rows import RowBatch
from dmspark.sources.tables import Table
from dmspark.sources.values.column_types import ColumnConverter
from dmspark.sources.values.number_formats import to_floats
from dmspark.sources.values.numbers import create_number_converter

#: The kind of an attribute that has automatic ranges, and the form of its key.
AUTO_RANGE_KIND = "number"


def create_attribute(
    table: Table,
    column: str,
    hierarchies: Mapping[str, Hierarchy],
    chains: Sequence[list[str]],
    has_auto_ranges: bool,
) -> Dimension:
    """Describe an attribute as a dimension at the level where generalization starts."""
    if has_auto_ranges:
        keys = [KeyColumn(column, AUTO_RANGE_KIND)]
        return Dimension(name=column, kind=AUTO_RANGE_KIND, keys=keys, levels=[column])
    attribute = create_column_dimension(column, hierarchies, chains)
    if attribute.kind == "hierarchy":
        # A number starts as the name of its range, which is in the hierarchy's second column.
        return replace(attribute, level=int(hierarchies[column].is_ranges))
    if len(attribute.keys) == 1:
        column_type = table.infer_type(column)
        if column_type.is_temporal and not column_type.invalid_fraction:
            return create_calendar_dimension(column)
    keys, levels = attribute.keys[attribute.level :], attribute.levels[attribute.level :]
    return replace(attribute, keys=keys, levels=levels, level=0)


def create_attribute_readers(
    table: Table, attributes: Sequence[Dimension], hierarchies: Mapping[str, Hierarchy]
) -> dict[KeyColumn, KeyReader]:
    """Create a reader for each key of the attributes."""
    return {
        key: partial(_encode_numbers, create_number_converter(table, key.column))
        if key.form == AUTO_RANGE_KIND
        else create_key_reader(table, key, hierarchies.get(key.column))
        for attribute in attributes
        for key in attribute.keys
    }


def generate_levels(
    cuboid: Cuboid,
    attribute: Dimension,
    hierarchies: Mapping[str, Hierarchy],
    table: Table,
    attribute_threshold: int,
) -> Iterator[ConceptLevel]:
    """Yield the levels of an attribute, finest first."""
    if attribute.kind == AUTO_RANGE_KIND:
        numbers, is_target = cuboid.keys[attribute.keys[0]], get_target_counts(cuboid) > 0
        yield ConceptLevel(attribute.name, numbers)
        for ranges in generate_range_levels(numbers, is_target, attribute_threshold):
            yield ConceptLevel(attribute.name, ranges)
        return
    for level in range(attribute.level, len(attribute.levels)):
        name = attribute.levels[level] if level else attribute.name
        if level and attribute.kind == "calendar":
            name = f"{name}({attribute.name})"
        members = compute_members(
            cuboid, replace(attribute, level=level), hierarchies, table.options
        )
        yield ConceptLevel(name, members.labels)


def _encode_numbers(convert: ColumnConverter, rows: RowBatch) -> DictionaryColumn:
    numbers = to_floats(convert(rows))
    return encode_column(to_nullable_arrow(numbers, ~np.isnan(numbers)))
