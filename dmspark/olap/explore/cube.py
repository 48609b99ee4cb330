"""The result of `build_cube`, with the operations that need no access to the facts."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from dmspark.columns.arrays import to_arrow, to_numpy
from dmspark.engine import ExecutionOptions
from dmspark.errors import InputError, LimitError
from dmspark.olap.build.base_cuboid import BaseCuboid, MemberFilter, describe_member_filter
from dmspark.olap.build.cell_batches import compute_grouping_id
from dmspark.olap.build.lattice import GroupingSet
from dmspark.olap.build.loads import add_load
from dmspark.olap.build.members import split_member_id
from dmspark.olap.explore.cell_table import RANK_COLUMN, CellTable, CellTableSettings, append_ranks
from dmspark.olap.explore.crosstab import build_crosstab, select_pivot_cells
from dmspark.olap.explore.member_order import format_member, select_visible_members
from dmspark.olap.explore.notes import remove_member_notes
from dmspark.olap.explore.pivot import MAX_REPORT_SHAPE, Pivot, PivotSettings
from dmspark.olap.explore.refresh import RefreshOptions, read_load
from dmspark.olap.explore.stored_cube import StoredCube, get_driver_limits
from dmspark.olap.explore.view import CubeView, list_pivot_sets
from dmspark.olap.measures.parsing import parse_measure_syntax
from dmspark.options import ensure_list, expand_option_groups, validate_integer
from dmspark.results.stats import Stats
from dmspark.sources.options import ReadOptions
from dmspark.sources.tables.column_names import find_column_index
lazy from dmspark.report import markup

MAX_REPORTED_CELLS = 2000
#: A cube with an `output` has no heat map if that would load more cells than this.
MAX_OVERVIEW_CELLS = 100_000


class Cube(StoredCube):
    """Measures aggregated over combinations of dimensions. Each operation returns a new result.

    Example:
        >>> cube = dm.build_cube({"city": ["Oslo", "Oslo", "Rome"]}, dimensions=["city"])
        >>> cube.dimensions, cube.measures, len(cube)
        (['city'], ['count'], 3)
    """

    def roll_up(self, dimension: str, to: str | None = None) -> Cube:
        """Move a dimension to a coarser level. Above its coarsest level it is hidden.

        Args:
            dimension: The name of a dimension, or of one of its levels.
            to: The target level, or "all". Default: the next coarser level.

        Returns:
            The cube at the new level.

        Example:
            >>> cube = dm.build_cube("examples/shop.csv", dimensions=["month(day)"])
            >>> cube.roll_up("month_day").dimensions
            ['quarter_day']
        """
        base = self._require_base()
        return self._derive_cube(base, self.settings.view.change_level(base, dimension, 1, to))

    def drill_down(self, dimension: str, to: str | None = None) -> Cube:
        """Move a dimension to a finer level.

        Args:
            dimension: The name of a dimension, or of one of its levels.
            to: The target level. Default: the next finer level.

        Returns:
            The cube at the new level.

        Example:
            >>> cube = dm.build_cube("examples/shop.csv", dimensions=["year(day)"])
            >>> cube.drill_down("year_day", to="month").dimensions
            ['month_day']
        """
        base = self._require_base()
        return self._derive_cube(base, self.settings.view.change_level(base, dimension, -1, to))

    def slice(self, members: Mapping[str, Any] | None = None, /, **named: Any) -> Cube:
        """Retain the facts of one member of each named dimension or level.

        Args:
            members: One member for each name, where None is the null member.
            **named: The same as keyword arguments.

        Returns:
            The filtered cube, without the dimensions that were sliced at their current level.

        Example:
            >>> facts = {"city": ["Oslo", "Oslo", "Rome"], "year": [2025, 2026, 2026]}
            >>> cube = dm.build_cube(facts, dimensions=["city", "year"]).slice(city="Oslo")
            >>> cube.dimensions, cube.stats.rows
            (['year'], 2)
        """
        base, view = self._require_base(), self.settings.view
        for name, value in {**(members or {}), **named}.items():
            index, dimension = view.find_dimension(base, name)
            member_ids = base.compute_members(dimension).find_member_ids(value, name)
            if len(member_ids) > 1:
                paths = "; ".join(" < ".join(split_member_id(member)) for member in member_ids)
                raise InputError(
                    f'"{value}" matches several members of {name} ({paths}); '
                    "pass the label that the cube shows, or use dice"
                )
            description = describe_member_filter(name, [format_member(value)])
            base = base.add_filter(MemberFilter(dimension, member_ids, description))
            if dimension == view.dimensions[index]:
                view = view.remove_dimension(index)
        return self._derive_cube(_remove_unused_keys(base, view), view)

    def dice(self, members: Mapping[str, Any] | None = None, /, **named: Any) -> Cube:
        """Retain the facts of the listed members of each named dimension or level.

        Args:
            members: One or more members for each name, where None is the null member.
            **named: The same as keyword arguments.

        Returns:
            The filtered cube, with the same dimensions.

        Example:
            >>> cube = dm.build_cube({"year": [2024, 2025, 2026]}, dimensions=["year"])
            >>> cube.dice(year=[2025, 2026]).stats.rows
            2
        """
        base = unfiltered = self._require_base()
        for name, selection in {**(members or {}), **named}.items():
            _, dimension = self.settings.view.find_dimension(base, name)
            level = unfiltered.compute_members(dimension)
            values = [None] if selection is None else ensure_list(selection)
            member_ids = [
                member for value in values for member in level.find_member_ids(value, name)
            ]
            description = describe_member_filter(name, list(map(format_member, values)))
            base = base.add_filter(MemberFilter(dimension, member_ids, description))
        return self._derive_cube(base, self.settings.view)

    def drop(self, *dimensions: str) -> Cube:
        """Remove dimensions permanently, from the base cuboid too.

        Args:
            *dimensions: The names of the dimensions.

        Returns:
            The cube over the other dimensions.

        Example:
            >>> facts = {"city": ["Oslo"], "year": [2026]}
            >>> dm.build_cube(facts, dimensions=["city", "year"]).drop("year").dimensions
            ['city']
        """
        base, view = self._require_base(), self.settings.view
        for name in (name for names in dimensions for name in ensure_list(names)):
            view = view.remove_dimension(view.find_dimension(base, name)[0])
        return self._derive_cube(_remove_unused_keys(base, view), view)

    def pivot(
        self,
        rows: str | Sequence[str] = (),
        columns: str | Sequence[str] = (),
        measure: str | None = None,
    ) -> Pivot:
        """Cross-tabulate one measure, with totals.

        Args:
            rows: The dimensions whose members label the rows.
            columns: The dimensions whose members label the columns.
            measure: The measure's name or definition. Default: the first measure.

        Returns:
            The pivot table.

        Example:
            >>> facts = {"city": ["Oslo", "Oslo", "Rome"], "year": [2025, 2026, 2026]}
            >>> cube = dm.build_cube(facts, dimensions=["city", "year"])
            >>> cube.pivot("city", "year").to_arrow()["2026"].to_pylist()
            [1, 1, 2]
        """
        row_names, column_names = map(self._resolve_visible_dimensions, (rows, columns))
        if len({*row_names, *column_names}) < len(row_names) + len(column_names):
            raise InputError("rows and columns must not name a dimension twice")
        view, measure_index = self.settings.view, self._find_measure_index(measure)
        grouping_sets = view.list_grouping_sets()
        required_sets = set(map(frozenset, list_pivot_sets(row_names, column_names)))
        if grouping_sets is None or required_sets.issubset(map(frozenset, grouping_sets)):
            measure_name = self.measures[measure_index]
            cells = self._select_pivot_cells(row_names, column_names, measure_name)
        else:
            base, limits = self._require_base(), get_driver_limits(self._execution, self.stats)
            definition = base.measures[measure_index]
            cells = view.build_pivot_cells(base, row_names, column_names, definition, limits)
        return self._create_pivot(cells, row_names, column_names, None)

    def rank(
        self, by: str | None = None, within: str | Sequence[str] = (), ascending: bool = False
    ) -> CellTable:
        """Rank the cells of each cuboid by a measure. Tied cells have the same rank.

        Args:
            by: The measure's name or definition. Default: the first measure.
            within: Dimensions whose members are ranked separately.
            ascending: Whether the smallest value has rank 1.

        Returns:
            The cells, with an additional column `rank`.

        Example:
            >>> cube = dm.build_cube({"city": ["Oslo", "Oslo", "Rome"]}, dimensions=["city"])
            >>> cube.rank().head(3).select(["city", "rank"]).to_pydict()
            {'city': [None, 'Oslo', 'Rome'], 'rank': [1, 1, 2]}
        """
        partition = list(self._resolve_visible_dimensions(within))
        measure_name = self.measures[self._find_measure_index(by)]
        settings = CellTableSettings(
            rank_partition=partition,
            filters=self.settings.filters,
            member_orders=self.settings.member_orders,
        )
        table = append_ranks(self._load_cells(), measure_name, partition, ascending)
        return CellTable(table, remove_member_notes(self.stats), settings)

    def top(
        self,
        n: int,
        by: str | None = None,
        within: str | Sequence[str] = (),
        ascending: bool = False,
    ) -> CellTable:
        """Select the cells of rank `n` or better in each cuboid, including ties.

        Args:
            n: The largest rank to retain.
            by: The measure's name or definition. Default: the first measure.
            within: Dimensions whose members are ranked separately.
            ascending: Whether the smallest value has rank 1.

        Returns:
            The selected cells, with an additional column `rank`.

        Example:
            >>> cube = dm.build_cube({"city": ["Oslo", "Oslo", "Rome"]}, dimensions=["city"])
            >>> cube.top(1).head(3)["city"].to_pylist()
            [None, 'Oslo']
        """
        validate_integer("top", n)
        ranked = self.rank(by, within, ascending)
        ranks = ranked.to_arrow()[RANK_COLUMN]
        table = ranked.to_arrow().filter(
            to_arrow((to_numpy(ranks) <= n) & to_numpy(ranks.is_valid()))
        )
        measure_name = self.measures[self._find_measure_index(by)]
        condition = f"{'bottom' if ascending else 'top'} {n} by {measure_name}"
        settings = replace(
            ranked.settings,
            filters=[*self.settings.filters, condition],
            member_orders=select_visible_members(self.settings.member_orders, table),
        )
        return CellTable(table, ranked.stats, settings)

    @expand_option_groups(RefreshOptions, ReadOptions, ExecutionOptions)
    def refresh(
        self,
        data: Any,
        refresh_options: RefreshOptions,
        read_options: ReadOptions,
        execution: ExecutionOptions,
    ) -> Cube:
        """Add new facts, which are read with the cube's saved options unless others are given.

        Files whose content the cube has already are skipped. If the result is written back to the
        file that the cube was loaded from, the loads of concurrent refreshes are retained.

        Args:
            data: The new facts: files, a URI, or a pandas, Polars, Arrow or Spark table.

        Returns:
            The cube of the old and the new facts.

        Example:
            >>> cube = dm.build_cube({"day": ["2026-01-01"], "n": [1]}, dimensions=["day"])
            >>> cube.refresh({"day": ["2026-01-02"], "n": [5]}).stats.rows
            2
        """
        start_time, stats = time.perf_counter(), Stats()
        base, view = self._require_base(), self.settings.view
        load = read_load(base, view, data, (refresh_options, read_options, execution), stats)
        cube = Cube.from_base(add_load(base, load, stats), view, stats, execution)
        for location, changes in self._pending_changes.items():
            cube._pending_changes[location] = changes._replace(loads=(*changes.loads, load))
        stats.seconds = time.perf_counter() - start_time
        return cube

    def build_report_sections(self) -> list[markup.Html]:
        cells = self.to_display_columns(self.head(MAX_REPORTED_CELLS))
        overview = self._build_overview()
        return [
            *(overview.build_report_sections() if overview is not None else []),
            markup.render_table(cells, len(self)),
        ]

    def build_figures(self) -> dict[str, Any]:
        overview = self._build_overview()
        return overview.build_figures() if overview is not None else {}

    def _build_overview(self) -> Pivot | None:
        """Pivot the visible cuboid that is nearest to two dimensions, by the first measure."""
        grouping_sets = self.settings.view.list_grouping_sets() or [tuple(self.dimensions[:2])]
        names = min(grouping_sets, key=lambda names: (not names, abs(len(names) - 2)))
        row_count = max(len(names) - 1, 1)
        rows, columns = names[:row_count], names[row_count:]
        try:
            cells = self._select_pivot_cells(rows, columns, self.measures[0], MAX_OVERVIEW_CELLS)
        except LimitError:
            return None
        return self._create_pivot(cells, rows, columns, MAX_REPORT_SHAPE)

    def _select_pivot_cells(
        self,
        rows: GroupingSet,
        columns: GroupingSet,
        measure_name: str,
        max_cell_count: int | None = None,
    ) -> pa.Table:
        grouping_ids = [
            compute_grouping_id(self.dimensions, names) for names in list_pivot_sets(rows, columns)
        ]
        cells = self._load_cells(grouping_ids, max_cell_count)
        return select_pivot_cells(cells, rows, columns, measure_name)

    def _create_pivot(
        self,
        cells: pa.Table,
        rows: GroupingSet,
        columns: GroupingSet,
        max_shape: tuple[int, int] | None,
    ) -> Pivot:
        member_orders = self.settings.member_orders
        table, is_truncated = build_crosstab(cells, rows, columns, member_orders, max_shape)
        settings = PivotSettings(
            row_dimensions=list(rows),
            column_dimensions=list(columns),
            measure_name=cells.column_names[-1],
            is_truncated=is_truncated,
            filters=self.settings.filters,
        )
        return Pivot(table, remove_member_notes(self.stats), settings)

    def _resolve_visible_dimensions(self, names: str | Sequence[str]) -> GroupingSet:
        view = self.settings.view
        base = self._base if isinstance(self._base, BaseCuboid) else None
        column_names = []
        for name in ensure_list(names):
            index, dimension = view.find_dimension(base, name)
            if dimension != view.dimensions[index]:
                raise InputError(
                    f"the cube does not show level {name}; roll up or drill down to it first"
                )
            column_names.append(dimension.name)
        return tuple(column_names)

    def _find_measure_index(self, name: str | None) -> int:
        """Find a measure by its column name, or by its definition such as `sum(units)`."""
        if name is None:
            return 0
        if name not in self.measures and str(name).endswith(")"):
            syntax = parse_measure_syntax(name)
            name = syntax.format_name(syntax.argument or "")
            if name not in self.measures:
                name = syntax.format_name(syntax.argument or "", is_expression=True)
        return find_column_index(self.measures, name, "the cube")


def _remove_unused_keys(base: BaseCuboid, view: CubeView) -> BaseCuboid:
    used_keys = {key for dimension in view.dimensions for key in dimension.keys}
    return replace(
        base, cuboid=base.cuboid.roll_up(key for key in base.cuboid.keys if key in used_keys)
    )
