"""Add a load to a base cuboid, without counting any fact twice."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmspark.columns.arrays import to_arrow, to_numpy
from dmspark.columns.dictionary import DictionaryColumn
from dmspark.columns.grouping import group_by_keys
from dmspark.columns.nulls import to_mask
from dmspark.errors import InputError
from dmspark.olap.build.alignment import align_cuboids, replace_hierarchies, replace_joins
from dmspark.olap.build.base_cuboid import BaseCuboid, LoadRecord
from dmspark.olap.build.dimensions import Dimension
from dmspark.olap.build.file_digests import FileDigest
from dmspark.olap.build.fingerprints import compute_fingerprint
from dmspark.olap.measures.cuboid import Cuboid, group_cells, merge_cuboids
from dmspark.results.stats import Stats
from dmspark.sources.hierarchy import Hierarchy
from dmspark.sources.tables.joins import Join
from dmspark_kernels.arrays import Flags, Indices

REPEAT_REMEDY = (
    "set replace to a dimension, such as day, to replace the facts of its members in this load, "
    "or set again to add the facts regardless"
)


@dataclass(frozen=True)
class FactLoad:
    """The outcome of reading the input of one refresh."""

    #: None if every input file was skipped.
    cuboid: Cuboid | None
    file_digests: list[FileDigest]
    hierarchies: Mapping[str, Hierarchy]
    #: None if the refresh uses the cube's dimension tables.
    joins: list[Join] | None
    inferred_types: Any
    replaced_dimensions: list[Dimension]
    allow_repeat: bool
    #: The cube files that this process has written the load to.
    written_locations: set[str] = field(default_factory=set)

    @property
    def rejects_repeats(self) -> bool:
        """Whether facts that the cube already has are an error."""
        return not self.allow_repeat and not self.replaced_dimensions


def add_load(base: BaseCuboid, load: FactLoad, stats: Stats) -> BaseCuboid:
    """Return `base` with the facts, hierarchies and dimension tables of `load`."""
    base = replace_hierarchies(base, load.hierarchies)
    if load.joins is not None:
        base = replace_joins(base, load.joins)
    if load.cuboid is None or not load.cuboid.row_counts.any():
        return base
    records = [record._replace(content=record.get_fingerprint()) for record in base.loads]
    fingerprints, fingerprint = (
        [record.content for record in records],
        compute_fingerprint(load.cuboid),
    )
    if load.rejects_repeats and fingerprint in fingerprints:
        raise make_repeated_load_error(fingerprints.index(fingerprint), len(records))
    if load.inferred_types:
        options = base.saved_options["options"] | {"inferred_types": load.inferred_types}
        base = replace(base, saved_options=base.saved_options | {"options": options})
    old_cells, new_cells = align_cuboids(base, load.cuboid)
    if load.replaced_dimensions:
        is_replaced = _mask_shared_members(base, old_cells, new_cells, load.replaced_dimensions)
        stats.add_note(f"replaced {old_cells.row_counts[is_replaced].sum():,} facts of the cube")
        old_cells = old_cells.filter_cells(~is_replaced)
    elif load.rejects_repeats:
        _reject_repeated_days(base, old_cells, new_cells)
    return replace(
        base,
        cuboid=merge_cuboids([old_cells, new_cells]),
        loads=[*records, LoadRecord(fingerprint, load.file_digests)],
    )


def make_repeated_load_error(load_index: int, load_count: int) -> InputError:
    """Create the error for a load that equals an earlier one."""
    return InputError(
        f"these facts are in the cube already, as load {load_index + 1} of {load_count}; "
        "if they are new facts with equal values, set again"
    )


def _mask_shared_members(
    base: BaseCuboid, old_cells: Cuboid, new_cells: Cuboid, dimensions: Sequence[Dimension]
) -> Flags:
    """Return which old cells have a combination of members that a new cell has too."""
    member_columns = []
    for cuboid in (old_cells, new_cells):
        levels = [base.compute_members(dimension, cuboid) for dimension in dimensions]
        member_columns.append(
            [DictionaryColumn(level.compute_member_ids(), level.labels.codes) for level in levels]
        )
    cell_counts = [old_cells.cell_count, new_cells.cell_count]
    _, _, [old_group_ids, new_group_ids] = group_by_keys(member_columns, cell_counts)
    return np.isin(old_group_ids, new_group_ids)


def _reject_repeated_days(base: BaseCuboid, old_cells: Cuboid, new_cells: Cuboid) -> None:
    """Raise if, for some date, the load contains all of the cube's cells with equal measures."""
    is_repeated = None
    for key, column in old_cells.keys.items():
        try:
            dates = base.try_get_dates(key, old_cells)
        except InputError:  # a plain dimension may have ambiguous or invalid dates
            continue
        if dates is None:
            continue
        if is_repeated is None:
            is_repeated = _mask_repeated_cells(base, old_cells, new_cells)
        has_date = column.map_to_numpy(to_numpy(dates.is_valid()), False)
        days = column.map_to_numpy(to_numpy(dates), 0)
        repeated_days = np.setdiff1d(days[has_date & is_repeated], days[has_date & ~is_repeated])
        if len(repeated_days):
            raise InputError(
                f"the load repeats all cells of {key.column}={repeated_days.astype('M8[D]')[0]} "
                f"that the cube has already, as a cumulative export does; {REPEAT_REMEDY}"
            )


def _mask_repeated_cells(base: BaseCuboid, old_cells: Cuboid, new_cells: Cuboid) -> Flags:
    """Return which old cells the load has too, with the same row count and measures."""
    group_count, _, [old_group_ids, new_group_ids] = group_cells([old_cells, new_cells])
    new_index_by_group = np.full(group_count, -1)
    new_index_by_group[new_group_ids] = np.arange(new_cells.cell_count)
    new_indices: Indices = new_index_by_group[old_group_ids]
    is_repeated = new_indices >= 0
    old_matches = old_cells.take_cells(np.flatnonzero(is_repeated))
    new_matches = new_cells.take_cells(new_indices[is_repeated])
    is_equal = old_matches.row_counts == new_matches.row_counts
    for measure in base.measures:
        is_equal &= _mask_equal_values(*map(measure.compute_values, (old_matches, new_matches)))
    is_repeated[is_repeated] = is_equal
    return is_repeated


def _mask_equal_values(left: pa.Array, right: pa.Array) -> Flags:
    """Compare element-wise. Nulls are equal, and floats may differ by rounding."""
    if pa.types.is_list(left.type):
        pairs = zip(left.to_pylist(), right.to_pylist(), strict=True)
        return np.array([left_list == right_list for left_list, right_list in pairs], np.bool_)
    if pa.types.is_floating(left.type):
        is_close = np.isclose(to_numpy(left), to_numpy(right), rtol=1e-9, atol=1e-12)
        is_equal = pc.and_(to_arrow(is_close), pc.and_(left.is_valid(), right.is_valid()))
    else:
        is_equal = pc.equal(left, right)
    return to_mask(is_equal) | to_numpy(pc.and_(left.is_null(), right.is_null()))
