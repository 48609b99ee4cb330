"""Derive the cuboids of a cube from its finest cuboid, on the driver."""

import itertools
import math
import random
import threading
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dmspark.engine.driver import map_on_driver
from dmspark.errors import LimitError
from dmspark.olap.build.aggregation import make_budget_error
from dmspark.olap.build.cell_batches import CellFormatter, compute_grouping_id, unify_cell_schemas
from dmspark.olap.build.traversal import Sublattice, iterate_iceberg, prune_cells
from dmspark.olap.measures.cuboid import Cuboid
from dmspark.olap.measures.measure import CubeMeasure

MAX_CUBOIDS = 1 << 16
SIZE_REMEDY = "set min_count, rollup or grouping_sets, or use fewer or coarser dimensions"
#: The number of cuboids from which the size of a large cube is estimated.
SAMPLED_CUBOID_COUNT = 24
#: Below this cell count, contention outweighs the gain from threads.
MIN_PARALLEL_CELLS = 1 << 15

#: The dimensions that a cuboid groups by, in the cube's order.
type GroupingSet = tuple[str, ...]


class DriverLimits(NamedTuple):
    """The driver resources that a cube may use."""

    budget_bytes: int
    max_threads: int | None


def validate_full_cube_size(dimension_count: int) -> None:
    """Reject a full cube that has too many cuboids."""
    if 2**dimension_count > MAX_CUBOIDS:
        raise LimitError(
            f"the full cube of {dimension_count} dimensions has {2**dimension_count:,} cuboids, "
            f"and the limit is {MAX_CUBOIDS:,}; {SIZE_REMEDY}"
        )


class LatticeBuilder:
    """Builds the cuboids of `finest`, whose keys are named after the dimensions."""

    def __init__(
        self, finest: Cuboid, measures: Sequence[CubeMeasure], limits: DriverLimits
    ) -> None:
        self._finest = finest
        self._formatter = CellFormatter.for_cuboid(finest, measures)
        self._budget_bytes, self._max_threads = limits
        self._names: GroupingSet = tuple(finest.keys)
        self._batches: dict[int, pa.RecordBatch] = {}
        self._used_bytes = 0
        self._lock = threading.Lock()

    def build_table(
        self, grouping_sets: Sequence[GroupingSet] | None, min_count: int | None
    ) -> pa.Table:
        """Build the cells with `min_count` rows or more, of `grouping_sets` or of all cuboids."""
        if min_count and min_count > 1:
            self._build_iceberg(grouping_sets, min_count)
        else:
            self._build_by_level(self._list_all_sets() if grouping_sets is None else grouping_sets)
            if min_count and not self._finest.row_counts.any():
                self._batches.clear()
        batches = [self._batches[grouping_id] for grouping_id in sorted(self._batches)]
        batches = batches or [self._formatter.create_empty_batch(self._finest)]
        schema = unify_cell_schemas([batch.schema for batch in batches])
        conformed = [batch if batch.schema == schema else batch.cast(schema) for batch in batches]
        return pa.Table.from_batches(conformed, schema)

    def _list_all_sets(self) -> list[GroupingSet]:
        validate_full_cube_size(len(self._names))
        return [
            grouping_set
            for size in range(len(self._names) + 1)
            for grouping_set in itertools.combinations(self._names, size)
        ]

    def _build_by_level(self, grouping_sets: Sequence[GroupingSet]) -> None:
        """Build the largest grouping sets first, and each cuboid from its smallest parent."""
        self._validate_estimated_size(grouping_sets)
        is_full_cube = len(grouping_sets) == 2 ** len(self._names)
        parents = {0: self._finest}
        for _, level_sets in itertools.groupby(sorted(grouping_sets, key=len, reverse=True), len):
            is_large = max(parent.cell_count for parent in parents.values()) >= MIN_PARALLEL_CELLS
            children = map_on_driver(
                partial(self._build_from_parent, parents),
                level_sets,
                self._max_threads if is_large else 1,
            )
            if is_full_cube:
                parents.pop(0, None)
                self._account_bytes(-sum(parent.nbytes for parent in parents.values()))
                parents.clear()
            parents.update(children)

    def _build_from_parent(
        self, parents: dict[int, Cuboid], grouping_set: GroupingSet
    ) -> tuple[int, Cuboid]:
        grouping_id = compute_grouping_id(self._names, grouping_set)
        adjacent_ids = [
            grouping_id ^ 1 << bit for bit in range(len(self._names)) if grouping_id >> bit & 1
        ]
        candidates = [parents[parent_id] for parent_id in adjacent_ids if parent_id in parents] or [
            parent for parent_id, parent in parents.items() if not parent_id & ~grouping_id
        ]
        cuboid = min(candidates, key=lambda parent: parent.cell_count)
        if grouping_id:
            cuboid = cuboid.roll_up(grouping_set)
            self._account_bytes(cuboid.nbytes)
        self._emit_cuboid(cuboid)
        return grouping_id, cuboid

    def _validate_estimated_size(self, grouping_sets: Sequence[GroupingSet]) -> None:
        """Reject a cube early if a sample of its cuboids shows that it exceeds the budget."""
        finest = self._finest
        cell_bytes = 8 * (1 + len(self._formatter.measures)) + sum(
            key.values.nbytes / max(len(key.values), 1) for key in finest.keys.values()
        )
        member_counts = {name: len(key.values) + 1 for name, key in finest.keys.items()}
        max_cell_count = sum(
            min(finest.cell_count, math.prod(member_counts[name] for name in grouping_set))
            for grouping_set in grouping_sets
        )
        may_exceed_budget = max_cell_count * cell_bytes > self._budget_bytes
        if may_exceed_budget and len(grouping_sets) > 2 * SAMPLED_CUBOID_COUNT:
            keys_only = Cuboid(finest.cell_count, finest.keys, {})
            cell_counts = map_on_driver(
                lambda grouping_set: keys_only.roll_up(grouping_set).cell_count,
                random.Random(0).sample(grouping_sets, SAMPLED_CUBOID_COUNT),
                self._max_threads,
            )
            # The median underestimates the mean, and is robust against one large cuboid.
            if np.median(cell_counts) * len(grouping_sets) * cell_bytes > self._budget_bytes:
                raise make_budget_error(self._budget_bytes, SIZE_REMEDY)

    def _build_iceberg(self, grouping_sets: Sequence[GroupingSet] | None, min_count: int) -> None:
        """Refine only the cells that reach `min_count`, with a task for each first dimension."""
        root = Sublattice.create_root(self._names, grouping_sets)
        totals, cells, refinements = prune_cells(self._finest, root, min_count)

        def build_refinement(refinement: Sublattice) -> None:
            for cuboid in iterate_iceberg(cells, refinement, min_count):
                self._emit_cuboid(cuboid)

        for total in totals:
            self._emit_cuboid(total)
        map_on_driver(build_refinement, refinements, self._max_threads)

    def _account_bytes(self, byte_count: int) -> None:
        with self._lock:
            self._used_bytes += byte_count
        if self._used_bytes > self._budget_bytes:
            raise make_budget_error(self._budget_bytes, SIZE_REMEDY)

    def _emit_cuboid(self, cuboid: Cuboid) -> None:
        batch = self._formatter.to_batch(cuboid)
        self._batches[compute_grouping_id(self._names, cuboid.keys)] = batch
        self._account_bytes(batch.get_total_buffer_size())
        if len(self._batches) > MAX_CUBOIDS:
            raise LimitError(f"the cube has more than {MAX_CUBOIDS:,} cuboids; increase min_count")
