"""The stored form of a base cuboid: a JSON description, and tables by name.

Format version 2 adds the keys "files", "input_kind" and "category_orders", "decimal_comma" to each
entry of "joins", and a description to each entry of "choices".
"""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from dmspark.columns.arrays import combine_chunks
from dmspark.columns.dictionary import dictionary_encode
from dmspark.olap.build.base_cuboid import (
    BaseCuboid,
    LoadRecord,
    MemberFilter,
    describe_member_filter,
)
from dmspark.olap.build.dimensions import Dimension
from dmspark.olap.build.file_digests import FileDigest
from dmspark.olap.build.keys import KeyColumn, decode_keys, encode_keys
from dmspark.olap.build.members import split_member_id
from dmspark.olap.measures.cuboid import ROW_COUNT_STATE, Cuboid
from dmspark.olap.measures.measure import CubeMeasure, collect_state_specs
from dmspark.olap.measures.states import AggregateState, CountState
from dmspark.results.output import get_file_name
from dmspark.sources.hierarchy import Hierarchy
from dmspark.sources.rows import RowBatch, RowOrigin, build_record_batch
from dmspark.sources.tables.joins import Join


def serialize_base_cuboid(base: BaseCuboid) -> tuple[dict[str, Any], dict[str, pa.Table]]:
    """Return the description and the tables of `base`. Neither contains a local path."""
    description = {
        "keys": encode_keys(base.keys),
        "kept": encode_keys(base.cuboid.keys),
        "measures": [measure.to_json() for measure in base.measures],
        "reading": base.saved_options["options"],
        "input_kind": base.saved_options["kind"],
        "joins": [
            {"name": join.name, "on": join.on, "decimal_comma": join.hints_decimal_comma}
            for join in base.joins
        ],
        "hierarchies": {
            column: _strip_directory(hierarchy.name)
            for column, hierarchy in base.hierarchies.items()
        },
        "loads": [load.get_fingerprint() for load in base.loads],
        "files": [
            [[digest.checksum, digest.length, digest.stored_size] for digest in load.file_digests]
            for load in base.loads
        ],
        "choices": [
            [dimension.to_json(), member_ids, text] for dimension, member_ids, text in base.filters
        ],
        "category_orders": dict(base.category_orders),
    }
    tables = cuboid_to_tables(base.cuboid, base.measures)
    tables |= {f"join {index}": join.table for index, join in enumerate(base.joins)}
    tables |= {
        f"hierarchy of {column}": hierarchy_to_table(hierarchy)
        for column, hierarchy in base.hierarchies.items()
    }
    return description, tables


def deserialize_base_cuboid(
    description: Mapping[str, Any], tables: Mapping[str, pa.Table]
) -> BaseCuboid:
    """Restore a base cuboid of either format version."""
    measures = list(map(CubeMeasure.from_json, description["measures"]))
    fingerprints = description["loads"]
    file_lists = description.get("files") or [[]] * len(fingerprints)
    return BaseCuboid(
        cuboid=cuboid_from_tables(tables, decode_keys(description["kept"]), measures),
        keys=decode_keys(description["keys"]),
        measures=measures,
        saved_options={"kind": description.get("input_kind"), "options": description["reading"]},
        joins=[
            Join(
                _strip_directory(join["name"]),
                join["on"],
                tables[f"join {index}"],
                join.get("decimal_comma", False),
            )
            for index, join in enumerate(description["joins"])
        ],
        hierarchies={
            column: _hierarchy_from_table(name, tables[f"hierarchy of {column}"])
            for column, name in description["hierarchies"].items()
        },
        loads=[
            LoadRecord(fingerprint, [FileDigest(*fields) for fields in files])
            for fingerprint, files in zip(fingerprints, file_lists, strict=True)
        ],
        filters=[_decode_filter(*entry) for entry in description["choices"]],
        category_orders=description.get("category_orders", {}),
    )


def cuboid_to_tables(cuboid: Cuboid, measures: Sequence[CubeMeasure]) -> dict[str, pa.Table]:
    """Convert the keys, and the states that `measures` require, to tables."""
    key_tables = {
        key.stored_name: pa.table({"value": column.map_to_arrow(column.values)})
        for key, column in cuboid.keys.items()
    }
    state_tables = {
        spec.name: cuboid.states[spec.name].to_table() for spec in collect_state_specs(measures)
    }
    return key_tables | {ROW_COUNT_STATE: CountState(cuboid.row_counts).to_table()} | state_tables


def cuboid_from_tables(
    tables: Mapping[str, pa.Table], keys: Sequence[KeyColumn], measures: Sequence[CubeMeasure]
) -> Cuboid:
    """Restore the cuboid that `cuboid_to_tables` converted."""
    cell_count = len(tables[ROW_COUNT_STATE])
    empty_states: dict[str, AggregateState] = {ROW_COUNT_STATE: CountState.create_zeros()}
    for spec in collect_state_specs(measures):
        empty_states[spec.name] = spec.create_state(pa.nulls(0, pa.int64()))
    return Cuboid(
        cell_count,
        {key: dictionary_encode(tables[key.stored_name]["value"]) for key in keys},
        {name: state.from_table(tables[name], cell_count) for name, state in empty_states.items()},
    )


def hierarchy_to_table(hierarchy: Hierarchy) -> pa.Table:
    """Return a table with one column per level."""
    level_indices = range(len(hierarchy.levels))
    return pa.table(list(map(hierarchy.get_level_names, level_indices)), hierarchy.levels)


def _hierarchy_from_table(name: str, table: pa.Table) -> Hierarchy:
    columns = {level: combine_chunks(table[level]) for level in table.column_names}
    batch = build_record_batch(columns, len(table))
    return Hierarchy(name, RowBatch(batch, np.arange(len(table)), RowOrigin()))


def _decode_filter(
    stored_dimension: dict[str, Any], member_ids: list[str | None], description: str | None = None
) -> MemberFilter:
    dimension = Dimension.from_json(stored_dimension)
    if description is None:
        labels = [split_member_id(member_id)[0] for member_id in member_ids]
        level_name = dimension.list_level_aliases(dimension.level)[0]
        description = describe_member_filter(level_name, labels)
    return MemberFilter(dimension, member_ids, description)


def _strip_directory(name: str) -> str:
    return get_file_name(name.rstrip("/" + os.sep))
