"""Depth-first traversals of a cube's lattice, which hold only one path of cuboids in memory."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dmspark.olap.measures.cuboid import Cuboid, group_cells, merge_cuboids


class Sublattice(NamedTuple):
    """The cuboids that group by all `required` dimensions and by a subset of the `optional`."""

    required: tuple[str, ...]
    optional: tuple[str, ...]
    #: The cuboids to build, or None for all. Some of them has each optional dimension.
    grouping_sets: list[frozenset[str]] | None

    @classmethod
    def create_root(
        cls, names: Sequence[str], grouping_sets: Iterable[Iterable[str]] | None
    ) -> Sublattice:
        """Create the whole lattice, which is split on the dimensions in the order of `names`."""
        if grouping_sets is None:
            return cls((), tuple(names), None)
        return cls._from_sets((), names, list(map(frozenset, grouping_sets)))

    @classmethod
    def _from_sets(
        cls, required: tuple[str, ...], names: Sequence[str], sets: list[frozenset[str]]
    ) -> Sublattice:
        used_names = frozenset().union(*sets)
        return cls(required, tuple(name for name in names if name in used_names), sets)

    @property
    def key_names(self) -> tuple[str, ...]:
        """The dimensions of the finest cuboid."""
        return self.required + self.optional

    def split_first(self) -> list[Sublattice]:
        """Return the cuboids with the first optional dimension, and those without it, if any."""
        name, others = self.optional[0], self.optional[1:]
        choices = [(*self.required, name), self.required]
        if self.grouping_sets is None:
            return [Sublattice(required, others, None) for required in choices]
        children = []
        for required in choices:
            sets = [names for names in self.grouping_sets if (name in names) == (name in required)]
            if sets:
                children.append(self._from_sets(required, others, sets))
        return children

    def list_refinements(self) -> list[Sublattice]:
        """Partition all cuboids but the coarsest by their first optional dimension."""
        refinements, remaining = [], [self]
        while remaining and remaining[0].optional:
            refinement, *remaining = remaining[0].split_first()
            refinements.append(refinement)
        return refinements


def iterate_cuboids(cells: Cuboid, sublattice: Sublattice) -> Iterator[Cuboid]:
    """Yield each cuboid of `sublattice`, given its finest cuboid."""
    if not sublattice.optional:
        yield cells
        return
    for child in sublattice.split_first():
        has_same_keys = len(child.key_names) == len(sublattice.key_names)
        yield from iterate_cuboids(
            cells if has_same_keys else cells.roll_up(child.key_names), child
        )


def iterate_iceberg(cells: Cuboid, sublattice: Sublattice, min_count: int) -> Iterator[Cuboid]:
    """Yield the cells that reach `min_count` by cuboid, as in Beyer and Ramakrishnan's BUC."""
    cuboids, cells, refinements = prune_cells(cells, sublattice, min_count)
    yield from cuboids
    for refinement in refinements:
        yield from iterate_iceberg(cells, refinement, min_count)


def prune_cells(
    cells: Cuboid, sublattice: Sublattice, min_count: int
) -> tuple[list[Cuboid], Cuboid, list[Sublattice]]:
    """Group by the required dimensions, and drop the groups below `min_count`.

    Returns:
        The coarsest cuboid if it is to be built, the remaining cells, and what to build from them.
    """
    required, _, grouping_sets = sublattice
    projected = cells.select_keys(required)
    _, _, [group_ids] = grouping = group_cells([projected])
    merged = merge_cuboids([projected], grouping)
    is_frequent = merged.row_counts >= min_count
    if not is_frequent.any():
        return [], cells, []
    is_built = grouping_sets is None or frozenset(required) in grouping_sets
    cuboids = [merged.take_cells(np.flatnonzero(is_frequent))] if is_built else []
    if sublattice.optional and not is_frequent.all():
        cells = cells.take_cells(np.flatnonzero(is_frequent[group_ids]))
    return cuboids, cells, sublattice.list_refinements()
