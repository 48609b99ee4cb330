"""The base cuboid, with everything that exploring and refreshing a cube require."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import pyarrow as pa

from dmspark.olap.build.calendar import try_parse_dates
from dmspark.olap.build.dimensions import Dimension
from dmspark.olap.build.file_digests import FileDigest
from dmspark.olap.build.fingerprints import compute_fingerprint
from dmspark.olap.build.keys import KeyColumn
from dmspark.olap.build.members import LevelMembers, compute_members
from dmspark.olap.measures.cuboid import Cuboid
from dmspark.olap.measures.measure import CubeMeasure
from dmspark.options import ensure_list
from dmspark.sources.hierarchy import Hierarchy
from dmspark.sources.options import ReadOptions
from dmspark.sources.tables.joins import Join


class MemberFilter(NamedTuple):
    """The members that a slice or a dice retains."""

    dimension: Dimension
    member_ids: list[str | None]
    #: The condition as headings show it.
    description: str


class LoadRecord(NamedTuple):
    """What identifies a load that the cube contains."""

    #: The fingerprint or, until it is first needed, the cuboid from which it is computed.
    content: str | Cuboid
    file_digests: list[FileDigest]

    def get_fingerprint(self) -> str:
        """Return the fingerprint of the load's cells."""
        return self.content if isinstance(self.content, str) else compute_fingerprint(self.content)


@dataclass(frozen=True)
class BaseCuboid:
    """The cells at the finest levels, and the definition by which loads are read."""

    #: It lacks the keys of dimensions that were sliced or dropped.
    cuboid: Cuboid
    #: The keys that every load is read with.
    keys: list[KeyColumn]
    measures: list[CubeMeasure]
    #: The output of `serialize_read_options`.
    saved_options: dict[str, Any]
    joins: list[Join]
    hierarchies: Mapping[str, Hierarchy]
    loads: list[LoadRecord]
    filters: list[MemberFilter] = field(default_factory=list)
    #: The categories of each ordered key column, in order.
    category_orders: Mapping[str, list[str]] = field(default_factory=dict)

    @property
    def row_count(self) -> int:
        """The number of facts that pass the filters."""
        return self.cuboid.total_row_count

    @cached_property
    def time_options(self) -> ReadOptions:
        """The saved options that determine the date of a key value."""
        options = self.saved_options["options"]
        names = options.keys() & {"time_format", "time_zone", "inferred_types"}
        return ReadOptions(**{name: options[name] for name in names})

    def describe_filters(self) -> list[str]:
        """Return the `where` conditions, followed by the slices and dices."""
        conditions = map(str, ensure_list(self.saved_options["options"].get("where")))
        return [*conditions, *(member_filter.description for member_filter in self.filters)]

    def compute_members(self, dimension: Dimension, cuboid: Cuboid | None = None) -> LevelMembers:
        """Find the member of each cell of `cuboid`, which defaults to the base cuboid."""
        return compute_members(
            cuboid or self.cuboid, dimension, self.hierarchies, self.time_options
        )

    def try_get_dates(self, key: KeyColumn, cuboid: Cuboid | None = None) -> pa.Array | None:
        """Return the date of each dictionary value of a key, or None if they are not dates."""
        values = (cuboid or self.cuboid).keys[key].values
        if key.form != "value":
            return values if key.form == "day" else None
        return try_parse_dates(values, self.time_options, key.column)

    def add_filter(self, member_filter: MemberFilter) -> BaseCuboid:
        """Restrict the cells, and those of all later loads."""
        cuboid = self.apply_filter(self.cuboid, member_filter)
        return replace(self, cuboid=cuboid, filters=[*self.filters, member_filter])

    def apply_filter(self, cuboid: Cuboid, member_filter: MemberFilter) -> Cuboid:
        """Select the cells of `cuboid` that pass a filter."""
        members = self.compute_members(member_filter.dimension, cuboid)
        return cuboid.filter_cells(members.mask_cells(member_filter.member_ids))


def describe_member_filter(name: str, labels: list[str]) -> str:
    """Format a slice or a dice in the syntax of `where`."""
    return f"{name}={labels[0]}" if len(labels) == 1 else f"{name} in ({', '.join(labels)})"
