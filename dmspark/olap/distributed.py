"""Build a cube that the workers roll up and write, so that no cell passes through the driver."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from dmspark.engine import Dataset, Engine, ExecutionOptions
from dmspark.engine.output.writer import OutputWriter
from dmspark.engine.protocol import PartitionSummary
from dmspark.olap.build.aggregation import get_memory_budget
from dmspark.olap.build.base_cuboid import BaseCuboid
from dmspark.olap.build.cell_batches import CellFormatter, unify_cell_schemas
from dmspark.olap.build.distributed_base import (
    DistributedBase,
    MemberFinder,
    collect_ambiguous_names,
    persist_base_cuboid,
)
from dmspark.olap.build.facts import FactSchema, record_read_stats, scan_facts
from dmspark.olap.build.shuffle_rounds import roll_up_by_shuffle
from dmspark.olap.build.traversal import Sublattice
from dmspark.olap.explore.cube import Cube
from dmspark.olap.explore.member_order import select_visible_members
from dmspark.olap.explore.notes import format_unquoted_variant_note
from dmspark.olap.explore.stored_cube import create_cube_settings, get_member_orders
from dmspark.olap.explore.view import CubeView
from dmspark.olap.measures.measure import collect_state_specs
from dmspark.results.stats import Stats, log
from dmspark.sources.tables import Table

#: Below this bound, which is computed with rounding, no sum overflows 64 bits.
MAX_INT64_SUM = 2.0**62


def read_distributed_base(
    table: Table, schema: FactSchema, view: CubeView, stats: Stats
) -> DistributedBase:
    """Aggregate `table` into a base cuboid that stays on the workers."""
    finder = MemberFinder(view.dimensions, schema.hierarchies)
    persist = partial(persist_base_cuboid, table.engine, finder)
    base = scan_facts(table, schema, collect_state_specs(schema.measures), persist)
    record_read_stats(table, base.summary.row_count, base.summary.counters, stats)
    for key in sorted(base.summary.case_variant_keys):
        stats.add_note(format_unquoted_variant_note(key))
    return base


def write_cube(
    engine: Engine,
    writer: OutputWriter,
    base: DistributedBase,
    definition: BaseCuboid,
    view: CubeView,
    stats: Stats,
    execution: ExecutionOptions,
) -> Cube:
    """Write the visible cells, and return the uncommitted cube. `definition` has no cells."""
    finder = MemberFinder(view.dimensions, definition.hierarchies)
    ambiguous_names = collect_ambiguous_names(engine, finder, base)
    empty = finder.label_cells(ambiguous_names, base.empty)
    formatter = CellFormatter.for_cuboid(empty, definition.measures)
    # Large cardinalities first: they partition evenly, and rolling them up shrinks the rest most.
    order = np.argsort(-base.summary.member_counts, stable=True)
    names = [view.dimensions[index].name for index in order]
    cuboid_datasets = roll_up_by_shuffle(
        engine,
        base.cells.map_batches(partial(finder.label_cells, ambiguous_names)),
        Sublattice.create_root(names, view.list_grouping_sets()),
        (base.summary.byte_count, base.summary.row_count),
        view.min_count or 0,
        max(engine.memory, get_memory_budget(execution, engine.workers)),
    )
    no_cells = formatter.create_empty_batch(empty)
    datasets = [cuboids.map_batches(formatter.to_batch) for cuboids in cuboid_datasets]
    datasets = datasets or [engine.parallelize([no_cells])]
    schema = no_cells.schema
    if base.summary.max_integer_sum >= MAX_INT64_SUM:
        schema = unify_cell_schemas([schema, *_collect_schemas(datasets)])
    member_orders = get_member_orders(definition, view)
    log.info("writing the cells")
    with engine.describe_jobs("cube: writing the cells"):
        conform = partial(_conform_batches, schema, member_orders)
        table, seen_members = writer.write_batches(
            [dataset.map_partitions(conform) for dataset in datasets], schema
        )
    visible_members = set().union(*seen_members)
    visible_orders = {
        name: [category for category in categories if (name, category) in visible_members]
        for name, categories in member_orders.items()
    }
    settings = create_cube_settings(definition, view, visible_orders)
    return Cube.from_output(table, stats, settings, execution)


def _collect_schemas(datasets: Sequence[Dataset[pa.RecordBatch]]) -> list[pa.Schema]:
    """Build all cells without writing them, to learn which sums overflow."""
    batches = datasets[0].union(*datasets[1:])
    return batches.map_partitions(lambda values: {batch.schema for batch in values}).collect()


def _conform_batches(
    schema: pa.Schema, member_orders: Mapping[str, Sequence[str]], batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch | PartitionSummary]:
    """Cast to `schema`, and then yield the `(dimension, category)` pairs that the cells show."""
    seen_members: set[tuple[str, str]] = set()
    for batch in batches:
        for name, categories in select_visible_members(member_orders, batch).items():
            seen_members.update((name, category) for category in categories)
        yield batch if batch.schema == schema else batch.cast(schema)
    if seen_members:
        yield PartitionSummary(seen_members)
