"""The visible part of a base cuboid: the level of each dimension, and the set of cuboids."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from dmspark.errors import InputError
from dmspark.olap.build.base_cuboid import BaseCuboid
from dmspark.olap.build.calendar import CALENDAR_LEVELS
from dmspark.olap.build.cell_batches import GROUPING_ID
from dmspark.olap.build.dimensions import Dimension, contains_name
from dmspark.olap.build.keys import KeyColumn
from dmspark.olap.build.lattice import DriverLimits, GroupingSet, LatticeBuilder
from dmspark.olap.measures.cuboid import ROW_COUNT_STATE, Cuboid, merge_cuboids
from dmspark.olap.measures.measure import CubeMeasure, collect_state_specs
from dmspark.options import format_suggestion
from dmspark.results.schema import StoredRecord, decode_records, encode_records, stored_field
from dmspark.results.stats import log


@dataclass(frozen=True, kw_only=True)
class CubeView(StoredRecord):
    """The definition of a cube's visible cells. It contains no member and no value."""

    dimensions: list[Dimension] = stored_field(
        "dimensions", encode=encode_records, decode=decode_records(Dimension)
    )
    #: Each cuboid as indices into `dimensions`, or None for the full cube.
    grouping_sets: list[list[int]] | None = stored_field("sets")
    min_count: int | None = stored_field("min_count")

    @property
    def visible_dimensions(self) -> list[Dimension]:
        """The dimensions that are not rolled up to ALL."""
        return [dimension for dimension in self.dimensions if dimension.is_visible]

    def list_grouping_sets(self) -> list[GroupingSet] | None:
        """Return the distinct cuboids by dimension names, or None for the full cube."""
        if not self.grouping_sets:
            return None
        named_sets = (
            tuple(
                dimension.name
                for index, dimension in enumerate(self.dimensions)
                if index in indices and dimension.is_visible
            )
            for indices in self.grouping_sets
        )
        return list(dict.fromkeys(named_sets))

    def list_visible_keys(self) -> list[KeyColumn]:
        """Return the keys of which the cells show every value."""
        if (self.min_count or 1) > 1:
            return []
        grouping_sets = self.list_grouping_sets()
        return [
            key
            for dimension in self.visible_dimensions
            if (key := dimension.get_level_key())
            if grouping_sets is None or any(dimension.name in names for names in grouping_sets)
        ]

    def build_cells(self, base: BaseCuboid, limits: DriverLimits) -> pa.Table:
        """Compute the table of visible cells."""
        builder = _create_builder(base, self.visible_dimensions, base.measures, limits)
        return builder.build_table(self.list_grouping_sets(), self.min_count)

    def build_pivot_cells(
        self,
        base: BaseCuboid,
        rows: GroupingSet,
        columns: GroupingSet,
        measure: CubeMeasure,
        limits: DriverLimits,
    ) -> pa.Table:
        """Compute the body and the totals of a pivot table, whatever the grouping sets are."""
        by_name = {dimension.name: dimension for dimension in self.visible_dimensions}
        builder = _create_builder(base, [by_name[n] for n in rows + columns], [measure], limits)
        return builder.build_table(list_pivot_sets(rows, columns), self.min_count)

    def find_dimension(self, base: BaseCuboid | None, name: str) -> tuple[int, Dimension]:
        """Return the index of the dimension that `name` refers to, and it at the named level."""
        for index, dimension in enumerate(self.dimensions):
            if dimension.name == name and dimension.is_visible:
                return index, dimension
        names = [dimension.name for dimension in self.dimensions]
        indices = [index for index, other in enumerate(names) if other == name] or [
            index for index, other in enumerate(names) if contains_name([other], name)
        ]
        if len({names[index] for index in indices}) > 1:
            candidates = " or ".join(names[index] for index in indices)
            raise InputError(f'dimension name "{name}" is ambiguous; write {candidates}')
        if indices:
            dimension = self.dimensions[indices[0]]
            return indices[0], replace(
                dimension, level=min(dimension.level, len(dimension.levels) - 1)
            )
        with_calendars = (add_calendar_levels(base, dimension) for dimension in self.dimensions)
        for dimensions in (self.dimensions, with_calendars):
            for index, dimension in enumerate(dimensions):
                if (level := dimension.find_level(name)) is not None:
                    return index, replace(dimension, level=level)
        raise InputError(
            f'the cube has no dimension or level "{name}" (its dimensions are {", ".join(names)})'
            + format_suggestion(str(name), names)
        )

    def change_level(
        self, base: BaseCuboid, name: str, step: int, level_name: str | None
    ) -> CubeView:
        """Move a dimension up (`step` 1) or down (`step` -1), by one level or to `level_name`."""
        index, named = self.find_dimension(base, name)
        dimension = self.dimensions[index]
        if step > 0 and dimension.is_visible:
            dimension = add_calendar_levels(base, dimension)
        all_level = len(dimension.levels)
        level: int | None = dimension.level + step
        if level_name is not None:
            is_all = contains_name(["all"], level_name)
            level = all_level if is_all else dimension.find_level(level_name)
        elif named.kind == dimension.kind and (named.level - dimension.level) * step > 0:
            level = named.level
        if level is None or not 0 <= level <= all_level or (level - dimension.level) * step <= 0:
            requested = f"{'coarser' if step > 0 else 'finer'} level {level_name or ''}".strip()
            current = [*dimension.levels, "ALL"][max(dimension.level, 0)]
            raise InputError(
                f"dimension {name} has no {requested}: its current level is {current}, "
                f"of {' < '.join(dimension.levels)} < ALL"
            )
        before, after = self.dimensions[:index], self.dimensions[index + 1 :]
        others = [other for other in before + after if other.is_visible]
        dimension = replace(dimension, level=level)
        if any(replace(other, name=dimension.name) == dimension for other in others):
            if step < 0:
                raise InputError(f"level {dimension.levels[level]} is a dimension already")
            dimension = replace(dimension, level=all_level)
        if dimension.is_visible:
            used_names = {GROUPING_ID, *(other.name for other in others)}
            used_names.update(measure.name for measure in base.measures)
            aliases = [
                alias for alias in dimension.list_level_aliases(level) if alias not in used_names
            ]
            if not aliases:
                raise InputError(f"the cube has a column named {dimension.levels[level]} already")
            dimension = replace(dimension, name=aliases[0])
        return replace(self, dimensions=[*before, dimension, *after])

    def remove_dimension(self, index: int) -> CubeView:
        """Remove a dimension from the view and from its grouping sets."""
        grouping_sets = self.grouping_sets and [
            [other - (other > index) for other in indices if other != index]
            for indices in self.grouping_sets
        ]
        dimensions = self.dimensions[:index] + self.dimensions[index + 1 :]
        return replace(self, dimensions=dimensions, grouping_sets=grouping_sets)


def list_pivot_sets(rows: GroupingSet, columns: GroupingSet) -> list[GroupingSet]:
    """Return the distinct cuboids of a pivot table: its body, its margins and its grand total."""
    return list(dict.fromkeys([rows + columns, rows, columns, ()]))


def add_calendar_levels(base: BaseCuboid | None, dimension: Dimension) -> Dimension:
    """Give a plain column of dates or timestamps the calendar's levels."""
    if base is None or dimension.kind != "columns" or len(dimension.keys) > 1:
        return dimension
    if (dates := base.try_get_dates(dimension.keys[0])) is None:
        return dimension
    # Level -1 stands for timestamps that are finer than a day.
    level = 0 if len(dates.unique()) == len(dates) else -1
    return replace(dimension, kind="calendar", levels=CALENDAR_LEVELS, level=level)


def _create_builder(
    base: BaseCuboid,
    dimensions: Sequence[Dimension],
    measures: Sequence[CubeMeasure],
    limits: DriverLimits,
) -> LatticeBuilder:
    log.info("building the cuboids")
    keys = {dimension.name: base.compute_members(dimension).labels for dimension in dimensions}
    state_names = [ROW_COUNT_STATE, *(spec.name for spec in collect_state_specs(measures))]
    states = {name: base.cuboid.states[name] for name in state_names}
    finest = Cuboid(base.cuboid.cell_count, keys, states)
    has_all_base_keys = set(map(id, base.cuboid.keys.values())) <= set(map(id, keys.values()))
    if not (keys and has_all_base_keys):
        finest = merge_cuboids([finest])
    return LatticeBuilder(finest, measures, limits)
