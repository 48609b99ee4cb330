"""The persistence of a cube: loading either format version, and writing without lost updates."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from dmspark.columns.arrays import to_arrow, to_numpy
from dmspark.engine import ExecutionOptions
from dmspark.engine.output.tables import LazyTable
from dmspark.errors import InputError, LimitError
from dmspark.olap.build.aggregation import get_memory_budget
from dmspark.olap.build.base_cuboid import BaseCuboid
from dmspark.olap.build.cell_batches import GROUPING_ID
from dmspark.olap.build.lattice import DriverLimits
from dmspark.olap.build.loads import FactLoad
from dmspark.olap.build.serialization import deserialize_base_cuboid
from dmspark.olap.explore.cell_table import CellTable, CellTableSettings
from dmspark.olap.explore.member_order import select_visible_members
from dmspark.olap.explore.notes import remove_member_notes
from dmspark.olap.explore.refresh import reapply_load
from dmspark.olap.explore.view import CubeView
from dmspark.results.output import PathOrUri, validate_output_path
from dmspark.results.schema import flattened_field, stored_field
from dmspark.results.stats import Stats
lazy from dmspark.olap.explore import cube_files
lazy from dmspark.results import storage

#: The estimated memory for each value of a cell that is loaded to be ranked or pivoted.
LOADED_VALUE_BYTES = 24


@dataclass(frozen=True, kw_only=True)
class CubeSettings(CellTableSettings):
    """The settings in a cube file. They reveal nothing that its cells and heading do not."""

    view: CubeView = flattened_field(CubeView)
    state_file_name: str | None = stored_field("state_file", default=None, omit_default=True)


class PendingChanges(NamedTuple):
    """What has happened to a cube since it was read from, or written to, one file."""

    revision: str
    loads: tuple[FactLoad, ...] = ()
    #: Whether it was also sliced, diced, rolled up or drilled down.
    is_reshaped: bool = False


class StoredCube(CellTable):
    """The cells of a cube, with the base cuboid behind them."""

    name = "cube cells"
    format_version = 2
    settings: CubeSettings

    def __init__(
        self,
        table: pa.Table | LazyTable,
        stats: Stats,
        settings: CubeSettings,
        base: BaseCuboid | InputError,
        execution: ExecutionOptions,
    ) -> None:
        """Create a cube. If it has no base cuboid, `base` is an error that states why."""
        super().__init__(table, stats, settings)
        self._base = base
        self._execution = ExecutionOptions(workers=execution.workers, memory=execution.memory)
        #: By the location of the file.
        self._pending_changes: dict[str, PendingChanges] = {}

    @classmethod
    def from_base(
        cls, base: BaseCuboid, view: CubeView, stats: Stats, execution: ExecutionOptions
    ) -> Self:
        """Compute the visible cells of a base cuboid."""
        stats.rows = base.row_count
        table = view.build_cells(base, get_driver_limits(execution, stats))
        return cls(table, stats, _create_settings(base, view, table), base, execution)

    @classmethod
    def from_output(
        cls, table: LazyTable, stats: Stats, settings: CubeSettings, execution: ExecutionOptions
    ) -> Self:
        """Create a cube of the cells that the workers wrote. It has no base cuboid."""
        missing_base = InputError(
            "a cube that was built with output has only its visible cells; build it again with "
            "the dimensions, where and facts that you need, or query the cells with to_spark()"
        )
        return cls(table, stats, settings, missing_base, execution)

    @classmethod
    def from_stored(cls, stored: storage.StoredResult) -> Self:
        if isinstance(stored.table, LazyTable):
            settings = CubeSettings.from_json(stored.settings)
            return cls.from_output(stored.table, stored.stats, settings, ExecutionOptions())
        if stored.format_version == 1:
            cube = cls._from_version_1(stored)
        else:
            settings = CubeSettings.from_json(stored.settings)
            base: BaseCuboid | InputError = InputError("the cube was saved without a state file")
            if stored.path is not None and settings.state_file_name is not None:
                try:
                    base = cube_files.read_state(stored.path, settings.state_file_name)
                except InputError as error:
                    # A concurrent write deletes the state file after it replaces the cube file.
                    latest = storage.read_stored_result(stored.path)
                    if latest.name == cls.name and latest.settings != stored.settings:
                        return cls.from_stored(latest)
                    base = error
            cube = cls(stored.table, stored.stats, settings, base, ExecutionOptions())
        if stored.path is not None:
            changes = PendingChanges(cube_files.get_revision(stored))
            cube._pending_changes[cube_files.get_location(stored.path)] = changes
        return cube

    @classmethod
    def _from_version_1(cls, stored: storage.StoredResult) -> Self:
        """Restore a cube whose base cuboid is embedded in the cube file."""
        assert isinstance(stored.table, pa.Table)
        if not stored.parts:
            raise InputError("the cube has no base cuboid: another program has rewritten the file")
        description = stored.settings["base"]
        # Version 1 assigned every timestamp to its date in UTC.
        description = description | {"reading": description["reading"] | {"time_zone": "UTC"}}
        base = deserialize_base_cuboid(description, stored.parts)
        view = CubeView.from_json(stored.settings["view"])
        stats = remove_member_notes(stored.stats)
        for join, stored_join in zip(base.joins, description["joins"], strict=True):
            stats.notes = [note.replace(stored_join["name"], join.name) for note in stats.notes]
        settings = _create_settings(base, view, stored.table)
        return cls(stored.table, stats, settings, base, ExecutionOptions())

    def write_parquet(self, path: PathOrUri, overwrite: bool) -> None:
        """Write the cube file and its state file, and retain the loads of concurrent refreshes."""
        validate_output_path(path, overwrite)
        location = cube_files.get_location(path)
        with cube_files.lock_cube_file(path):
            previous = cube_files.read_existing_result(path) if overwrite else None
            changes = self._pending_changes.get(location, PendingChanges(""))
            if changes.loads and previous and cube_files.get_revision(previous) != changes.revision:
                self._rebase_loads(previous, changes, location)
            base = self._base if isinstance(self._base, BaseCuboid) else None
            revision = cube_files.write_cube_files(
                self.to_stored(), base, path, overwrite, previous
            )
        for load in changes.loads:
            load.written_locations.add(location)
        self._pending_changes[location] = PendingChanges(revision)

    def _rebase_loads(
        self, current: storage.StoredResult, changes: PendingChanges, location: str
    ) -> None:
        """Become the cube in `current`, plus the loads that were added to its earlier revision."""
        loads = [load for load in changes.loads if location not in load.written_locations]
        current_cube = self.from_stored(current) if current.name == self.name else None
        own_base = self._require_base()
        if (
            current_cube is None
            or changes.is_reshaped
            or _get_definition(base := current_cube._require_base()) != _get_definition(own_base)
        ):
            raise InputError(
                f"{current.path} has changed since this cube was loaded; nothing was written, "
                "so load it and refresh it again"
            )
        for load in loads:
            base = reapply_load(base, load, self.stats)
        self.stats.add_note(
            "the cube file changed after it was loaded; added the new facts to its latest version"
        )
        merged = self.from_base(base, current_cube.settings.view, self.stats, self._execution)
        self._table, self.settings, self._base = merged._table, merged.settings, base

    def _require_base(self) -> BaseCuboid:
        if isinstance(self._base, InputError):
            raise InputError(f"this operation requires the cube's base cuboid, but {self._base}")
        return self._base

    def _load_cells(
        self, grouping_ids: Collection[int] | None = None, max_cell_count: int | None = None
    ) -> pa.Table:
        """Return a table that has these cuboids, or all. A lazy one must fit the driver."""
        if (table := self.lazy_table) is None:
            return self._table
        if grouping_ids is not None:
            table = table.filter_rows(partial(_mask_cuboids, list(grouping_ids)))
        if max_cell_count is None:
            budget_bytes = get_driver_limits(self._execution, self.stats).budget_bytes
            max_cell_count = budget_bytes // (LOADED_VALUE_BYTES * len(self.schema))
        if len(table) > max_cell_count:
            raise LimitError(
                f"this operation loads {len(table):,} cells, and the driver's memory permits "
                f"{max_cell_count:,}; query the cells with to_spark() instead"
            )
        return table.read_all()

    def _derive_cube(self, base: BaseCuboid, view: CubeView) -> Self:
        """Create the cube that a navigation step yields."""
        cube = self.from_base(base, view, remove_member_notes(self.stats), self._execution)
        for location, changes in self._pending_changes.items():
            cube._pending_changes[location] = changes._replace(is_reshaped=True)
        return cube


def get_driver_limits(execution: ExecutionOptions, stats: Stats) -> DriverLimits:
    """Return the memory and threads that the driver may use for a cube."""
    worker_count = execution.workers or stats.workers or 1
    return DriverLimits(get_memory_budget(execution, worker_count), execution.workers)


def _mask_cuboids(grouping_ids: list[int], cells: pa.RecordBatch) -> pa.Array:
    return to_arrow(np.isin(to_numpy(cells[GROUPING_ID]), grouping_ids))


def _get_definition(base: BaseCuboid) -> tuple[object, ...]:
    """Return what two base cuboids must share for a load of one to be valid for the other."""
    options = base.saved_options["options"] | {"inferred_types": None}
    return base.keys, list(base.cuboid.keys), base.measures, options, base.describe_filters()


def get_member_orders(base: BaseCuboid, view: CubeView) -> dict[str, list[str]]:
    """Return all categories of each ordered dimension, including those that no cell shows."""
    return {
        dimension.name: base.category_orders[key.column]
        for dimension in view.visible_dimensions
        if (key := dimension.get_level_key()) and key.column in base.category_orders
    }


def create_cube_settings(
    base: BaseCuboid, view: CubeView, visible_orders: dict[str, list[str]]
) -> CubeSettings:
    """Create the settings, given the categories that the cells show."""
    filters = base.describe_filters()
    if (view.min_count or 1) > 1:
        filters.append(f"min_count={view.min_count}")
    return CubeSettings(view=view, filters=filters, member_orders=visible_orders)


def _create_settings(base: BaseCuboid, view: CubeView, table: pa.Table) -> CubeSettings:
    visible_orders = select_visible_members(get_member_orders(base, view), table)
    return create_cube_settings(base, view, visible_orders)
