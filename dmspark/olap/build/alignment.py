"""Reconcile a new load with a cube: value types, hierarchies and dimension tables."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import pyarrow as pa

from dmspark.columns.arrays import combine_chunks
from dmspark.columns.nulls import to_nullable_arrow
from dmspark.errors import InputError
from dmspark.olap.build.base_cuboid import BaseCuboid
from dmspark.olap.build.serialization import (
    cuboid_from_tables,
    cuboid_to_tables,
    hierarchy_to_table,
)
from dmspark.olap.measures.cuboid import Cuboid
from dmspark.olap.measures.numeric import get_decimal_scale
from dmspark.sources.hierarchy import Hierarchy
from dmspark.sources.tables.joins import Join
from dmspark.sources.values.keys import format_keys
from dmspark.sources.values.numbers import MAX_DECIMAL_DIGITS, is_numeric_type


def align_cuboids(base: BaseCuboid, load: Cuboid) -> tuple[Cuboid, Cuboid]:
    """Return the cube's cells and the filtered load's cells, with equal keys and value types."""
    for member_filter in base.filters:
        load = base.apply_filter(load, member_filter)
    keys = list(base.cuboid.keys)
    key_names = {key.stored_name for key in keys}
    old_tables = cuboid_to_tables(base.cuboid, base.measures)
    new_tables = cuboid_to_tables(load.roll_up(keys), base.measures)
    for name, old_table in old_tables.items():
        if "value" not in old_table.column_names or old_table.schema == new_tables[name].schema:
            continue
        old_values, new_values = old_table["value"], new_tables[name]["value"]
        data_type = _choose_common_type(old_values, new_values, is_key=name in key_names)
        try:
            old_tables[name] = _cast_values(old_table, data_type)
            new_tables[name] = _cast_values(new_tables[name], data_type)
        except pa.ArrowException as error:
            raise InputError(
                f"the cube's {name} has type {old_values.type}, but the new facts have "
                f"{new_values.type}: {error}"
            ) from error
    return (
        cuboid_from_tables(old_tables, keys, base.measures),
        cuboid_from_tables(new_tables, keys, base.measures),
    )


def _choose_common_type(
    old_values: pa.ChunkedArray, new_values: pa.ChunkedArray, is_key: bool
) -> pa.DataType:
    """Choose the wider of two numeric types, and otherwise the type that the cube has."""
    data_types = [old_values.type, new_values.type]
    if all(map(pa.types.is_integer, data_types)):
        return pa.int64()
    if all(map(is_numeric_type, data_types)) and not is_key:
        if any(map(pa.types.is_floating, data_types)):
            return pa.float64()
        return pa.decimal128(MAX_DECIMAL_DIGITS, max(map(get_decimal_scale, data_types)))
    return new_values.type if old_values.null_count == len(old_values) else old_values.type


def _cast_values(table: pa.Table, data_type: pa.DataType) -> pa.Table:
    values = combine_chunks(table["value"])
    if values.null_count == len(values):
        values = pa.nulls(len(values), data_type)
    elif data_type == pa.string() and values.type != data_type:
        values = format_keys(values)
    else:
        values = values.cast(data_type, safe=data_type != pa.float64())
    return table.set_column(table.column_names.index("value"), "value", values)


def replace_hierarchies(base: BaseCuboid, hierarchies: Mapping[str, Hierarchy]) -> BaseCuboid:
    """Replace hierarchies, for the existing facts too.

    Facts that were binned by ranges or filtered by a hierarchy cannot be reassigned, so such a
    hierarchy may only gain rows.
    """
    filtered_columns = {member_filter.dimension.column for member_filter in base.filters}
    for column, new in hierarchies.items():
        old = base.hierarchies.get(column)
        if old is None or old.levels != new.levels:
            raise InputError(
                f'the cube has no hierarchy of column "{column}" with the levels of {new.name} '
                f"({', '.join(new.levels)})"
            )
        is_append_only = old.is_ranges or new.is_ranges or column in filtered_columns
        if is_append_only and not _collect_paths(old) <= _collect_paths(new):
            raise InputError(
                f"{new.name} changes or removes rows by which the existing facts were binned or "
                "filtered; build the cube again"
            )
    return replace(base, hierarchies={**base.hierarchies, **hierarchies})


def _collect_paths(hierarchy: Hierarchy) -> set[tuple[str, ...]]:
    return set(zip(*hierarchy_to_table(hierarchy).to_pydict().values(), strict=True))


def replace_joins(base: BaseCuboid, joins: Sequence[Join]) -> BaseCuboid:
    """Replace the dimension tables, which may have gained rows but must be otherwise unchanged."""
    matched_joins = []
    for old in base.joins:
        new = next((join for join in joins if set(old.columns) <= set(join.columns)), None)
        if new is None:
            raise InputError(f"join must list all dimension tables of the cube; add {old.name}")
        new = new.select_columns(old.columns)
        row_indices = new.find_rows(combine_chunks(old.table[0]))
        matched_rows = new.table.take(to_nullable_arrow(row_indices, row_indices >= 0))
        for name in old.columns:
            old_values, new_values = (
                format_keys(combine_chunks(table[name])) for table in (old.table, matched_rows)
            )
            if (row_indices < 0).any() or not new_values.equals(old_values):
                raise InputError(
                    f'{new.name} has changed or lost rows in column "{name}", which invalidates '
                    "the existing facts; build the cube again"
                )
        matched_joins.append(new)
    return replace(base, joins=matched_joins)
