"""The `build_cube` job and its options."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from dmspark.engine import ExecutionOptions
from dmspark.engine.output.options import OutputOptions
from dmspark.errors import EngineError, InputError, LimitError
from dmspark.olap.build.aggregation import MemoryBudgetError, get_memory_budget
from dmspark.olap.build.base_cuboid import BaseCuboid, LoadRecord
from dmspark.olap.build.cell_batches import GROUPING_ID
from dmspark.olap.build.dimensions import (
    Dimension,
    contains_name,
    parse_dimension,
    parse_level_chain,
    read_hierarchies,
)
from dmspark.olap.build.facts import FactSchema, read_facts, record_read_stats
from dmspark.olap.build.file_digests import FileHasher, select_digests
from dmspark.olap.build.keys import KeyColumn
from dmspark.olap.build.lattice import validate_full_cube_size
from dmspark.olap.explore.cube import Cube
from dmspark.olap.explore.notes import note_case_variants
from dmspark.olap.explore.view import CubeView
from dmspark.olap.expressions import parse_call, rejoin_calls, split_fields
from dmspark.olap.measures.categories import is_calendar_order
from dmspark.olap.measures.cuboid import Cuboid
from dmspark.olap.measures.parsing import (
    OPERATOR_PATTERN,
    MeasureSyntax,
    parse_measure_syntax,
    resolve_measure,
)
from dmspark.options import declare_option, ensure_list, expand_option_groups, validate_integer
from dmspark.results.stats import Stats
from dmspark.sources.hierarchy import Hierarchy
from dmspark.sources.options import ReadOptions
from dmspark.sources.saved_options import serialize_read_options
from dmspark.sources.tables import Table, open_table
from dmspark.sources.tables.column_names import find_column_index
from dmspark.sources.tables.derived import add_inline_expressions
lazy from dmspark.olap import distributed

#: The number of bits in a non-negative grouping ID.
MAX_DIMENSIONS = 63
RESULT_SIZE_SETTING = "spark.driver.maxResultSize"
OUTPUT_REMEDY = "or set output to a directory, to which the workers write a cube of any size"


@dataclass(frozen=True)
class CubeOptions:
    """The dimensions, measures and cuboids of a cube."""

    dimensions: Sequence[str] | None = declare_option(
        "Columns, hierarchy levels, and day(x), month(x), quarter(x) or year(x) of a date column."
    )
    measures: Sequence[str] | None = declare_option(
        "Aggregates such as sum(units*price), median(price) or count_distinct(order) as orders. "
        "Default: count(*)."
    )
    rollup: bool = declare_option(
        "Build only the cuboids of the first 0, 1, 2, … dimensions.", False
    )
    grouping_sets: Sequence[Any] | None = declare_option(
        'Build only the cuboid of these dimensions, such as model,year, or "" for the grand total. '
        "Repeatable.",
        repeated=True,
    )
    min_count: int | None = declare_option("Suppress the cells that have fewer rows than this.")
    hierarchy: Mapping[str, Any] | None = declare_option(
        "A column's hierarchy table, such as city=regions.csv."
    )
    levels: Sequence[Any] | None = declare_option(
        "Columns that form a hierarchy, finest first, such as city<state<country.", repeated=True
    )

    def __post_init__(self) -> None:
        validate_integer("min_count", self.min_count)
        if self.rollup and self.grouping_sets is not None:
            raise InputError("rollup and grouping_sets are mutually exclusive")
        if self.dimensions is None:
            raise InputError(
                'dimensions is required: pass a list such as ["model", "quarter(day)"]'
            )
        dimension_count = len(ensure_list(self.dimensions))
        if dimension_count > MAX_DIMENSIONS:
            raise LimitError(
                f"dimensions has {dimension_count} entries, and the limit is {MAX_DIMENSIONS}"
            )
        if not self.rollup and self.grouping_sets is None and (self.min_count or 1) == 1:
            validate_full_cube_size(dimension_count)


@expand_option_groups(CubeOptions, ReadOptions, OutputOptions, ExecutionOptions)
def build_cube(
    data: Any,
    cube_options: CubeOptions,
    read_options: ReadOptions,
    output_options: OutputOptions,
    execution: ExecutionOptions,
) -> Cube:
    """Aggregate measures over every combination of dimensions.

    Args:
        data: The facts: a file, directory, glob or URI, or a pandas, Polars, Arrow or Spark table.

    Returns:
        The cube, with a row for each cell. With `output` it has no base cuboid, so it cannot be
        refreshed, sliced or moved to other levels.

    Example:
        >>> facts = {"city": ["Oslo", "Oslo", "Rome"], "units": [2, 1, 4], "price": [5, 7, 3]}
        >>> cube = dm.build_cube(facts, dimensions=["city"], measures=["sum(units*price) as sales"])
        >>> cube.head(3).select(["city", "sales"]).to_pydict()
        {'city': [None, 'Oslo', 'Rome'], 'sales': [29, 17, 12]}
    """
    start_time, stats = time.perf_counter(), Stats()
    dimension_texts = rejoin_calls(ensure_list(cube_options.dimensions))
    measure_texts = rejoin_calls(ensure_list(cube_options.measures)) or ["count(*)"]
    syntaxes = list(map(parse_measure_syntax, measure_texts))
    with (
        _suggest_output(output_options),
        stats.time_phase("read"),
        output_options.select_execution(execution).create_engine(data) as engine,
    ):
        writer = output_options.open_writer(engine, data)
        facts_table = open_table(
            engine, data, read_options, _list_header_names(dimension_texts, syntaxes)
        )
        table = add_inline_expressions(
            facts_table, [syntax.argument for syntax in syntaxes if syntax.argument]
        )
        hierarchies = read_hierarchies(table, cube_options.hierarchy)
        view = _create_view(table, cube_options, dimension_texts, hierarchies)
        expressions = set(table.known_names).difference(facts_table.known_names)
        measures = [resolve_measure(table, syntax, expressions) for syntax in syntaxes]
        _validate_unique_names(
            [dimension.name for dimension in view.dimensions]
            + [measure.name for measure in measures]
        )
        keys = list(dict.fromkeys(key for dimension in view.dimensions for key in dimension.keys))
        schema = FactSchema(keys, measures, hierarchies)

        def create_base(cuboid: Cuboid, loads: list[LoadRecord]) -> BaseCuboid:
            return BaseCuboid(
                cuboid=cuboid,
                keys=keys,
                measures=measures,
                saved_options=serialize_read_options(data, read_options, exclude=("join",)),
                joins=table.get_used_joins(),
                hierarchies=hierarchies,
                loads=loads,
                category_orders=_find_category_orders(table, keys),
            )

        if writer is None:
            budget_bytes = get_memory_budget(execution, engine.workers)
            facts, hashed_files = read_facts(table, schema, budget_bytes, FileHasher(table))
            record_read_stats(table, facts.cuboid.total_row_count, facts.counters, stats)
            note_case_variants(facts.cuboid, view.list_visible_keys(), stats)
            load = LoadRecord(facts.cuboid, select_digests(hashed_files, facts.file_indices))
            base = create_base(facts.cuboid, [load])
        else:
            parts = distributed.read_distributed_base(table, schema, view, stats)
            base = create_base(parts.empty, [])
            with stats.time_phase("cuboids"):
                cube = distributed.write_cube(engine, writer, parts, base, view, stats, execution)
    if writer is None:
        with _suggest_output(output_options), stats.time_phase("cuboids"):
            cube = Cube.from_base(base, view, stats, execution)
    stats.seconds = time.perf_counter() - start_time
    return cube.commit_output()


@contextmanager
def _suggest_output(output_options: OutputOptions) -> Iterator[None]:
    """Name `output` in the errors of a cube that is too large for the driver."""
    try:
        yield
    except MemoryBudgetError as error:
        raise LimitError(f"{error}; {OUTPUT_REMEDY}") from None
    except EngineError as error:
        if output_options.output is not None or RESULT_SIZE_SETTING not in str(error):
            raise
        raise LimitError(
            f"the base cuboid exceeds {RESULT_SIZE_SETTING}; increase that, or use fewer or "
            f"coarser dimensions; {OUTPUT_REMEDY}"
        ) from error


def _list_header_names(dimension_texts: list[str], syntaxes: list[MeasureSyntax]) -> list[str]:
    """List the column names by which a header row is recognized below a title."""
    arguments = [syntax.argument for syntax in syntaxes if syntax.argument]
    return [
        *(parse_call(text).argument for text in dimension_texts),
        *(argument for argument in arguments if not OPERATOR_PATTERN.search(argument)),
    ]


def _create_view(
    table: Table, options: CubeOptions, texts: list[str], hierarchies: Mapping[str, Hierarchy]
) -> CubeView:
    chains = [parse_level_chain(table, chain) for chain in ensure_list(options.levels)]
    dimensions = [parse_dimension(table, text, hierarchies, chains) for text in texts]
    used_columns = {dimension.column for dimension in dimensions if dimension.kind == "hierarchy"}
    for column in hierarchies.keys() - used_columns:
        raise InputError(f"unused hierarchy: no dimension is {column} or one of its levels")
    grouping_sets = None
    if options.rollup:
        grouping_sets = [list(range(size)) for size in range(len(dimensions) + 1)]
    elif options.grouping_sets is not None:
        grouping_sets = [
            [_find_dimension_index(name, texts, dimensions) for name in split_fields(grouping_set)]
            for grouping_set in ensure_list(options.grouping_sets) or [()]
        ]
    min_count = options.min_count and int(options.min_count)
    return CubeView(dimensions=dimensions, grouping_sets=grouping_sets, min_count=min_count)


def _find_dimension_index(name: str, texts: list[str], dimensions: list[Dimension]) -> int:
    """Find a dimension by its column name, or else as it was written in `dimensions`."""
    for names in ([dimension.name for dimension in dimensions], texts):
        if contains_name(names, name):
            return find_column_index(names, name, "the cube")
    raise InputError(f'grouping_sets: "{name}" is not among the dimensions {", ".join(texts)}')


def _validate_unique_names(names: list[str]) -> None:
    for name, count in Counter([GROUPING_ID, *names]).items():
        if count > 1:
            raise InputError(f"two columns of the cube would be named {name}; rename one with `as`")


def _find_category_orders(table: Table, keys: list[KeyColumn]) -> dict[str, list[str]]:
    """Return the declared order of each categorical key, unless it is the calendar's."""
    orders = {key.column: table.get_declared_categories(key.column) for key in keys}
    return {
        column: list(categories)
        for column, categories in orders.items()
        if categories and not is_calendar_order(categories)
    }
