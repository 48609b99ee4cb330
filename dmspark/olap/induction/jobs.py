"""The `summarize` job and its options."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from dmspark.columns.arrays import to_arrow
from dmspark.engine import ExecutionOptions
from dmspark.errors import InputError
from dmspark.olap.build.aggregation import get_memory_budget
from dmspark.olap.build.dimensions import Dimension, parse_level_chain, read_hierarchies
from dmspark.olap.induction.attributes import (
    create_attribute,
    create_attribute_readers,
    generate_levels,
)
from dmspark.olap.induction.classes import ClassConditions, compile_classes
from dmspark.olap.induction.counting import count_class_rows
from dmspark.olap.induction.generalization import (
    GeneralizedRelation,
    generalize_relation,
    get_target_counts,
)
from dmspark.olap.induction.result import Summary, SummarySettings
from dmspark.olap.induction.rule import Disjunct, format_rule
from dmspark.options import declare_option, ensure_list, expand_option_groups, validate_integer
from dmspark.results.stats import Stats
from dmspark.sources.hierarchy import Hierarchy
from dmspark.sources.options import ReadOptions
from dmspark.sources.saved_options import describe_inferences
from dmspark.sources.tables import Table, open_table

RESULT_COLUMNS = {"count", "share", "contrast_count", "d_weight"}
BASE_RATE_COLUMN = "base_rate"


@dataclass(frozen=True)
class InductionOptions:
    """The attributes of a summary, their hierarchies, and the degree of generalization."""

    attributes: Sequence[str] | None = declare_option(
        "The columns to describe. Default: all that where, contrast and weight do not name."
    )
    contrast: Sequence[str] | None = declare_option(
        "A condition that selects the contrasting class, or rest. Repeatable, like where.",
        repeated=True,
    )
    hierarchy: Mapping[str, Any] | None = declare_option(
        "A column's hierarchy table, such as major=major.csv."
    )
    levels: Sequence[Any] | None = declare_option(
        "Columns that form a hierarchy, finest first, such as city<state<country.", repeated=True
    )
    auto_ranges: Sequence[str] | None = declare_option(
        "The numeric columns, or all, to generalize by round ranges."
    )
    attribute_threshold: int = declare_option("The maximum distinct values of an attribute.", 8)
    relation_threshold: int = declare_option("The maximum number of result rows.", 30)

    def __post_init__(self) -> None:
        validate_integer("attribute_threshold", self.attribute_threshold or 0)
        validate_integer("relation_threshold", self.relation_threshold or 0)


@expand_option_groups(InductionOptions, ReadOptions, ExecutionOptions)
def summarize(
    data: Any, options: InductionOptions, read_options: ReadOptions, execution: ExecutionOptions
) -> Summary:
    """Describe a class of rows by a few generalized rows, and by the rule that they state.

    `where` selects the class, and may name a concept at any level of a hierarchy.

    Args:
        data: A file, directory, glob or URI, or a pandas, Polars, Arrow or Spark table.

    Returns:
        The generalized relation of the class.

    Example:
        >>> rows = {"left": ["yes", "yes", "no", "no"], "plan": ["trial", "trial", "trial", "paid"]}
        >>> dm.summarize(rows, where="left=yes", contrast="rest").rule.splitlines()[1]
        '  plan is trial (t: 100%, d: 66.7%) vs base rate 50%.'
    """
    start_time = time.perf_counter()
    where, contrast = ensure_list(read_options.where), ensure_list(options.contrast)
    max_values = options.attribute_threshold
    with execution.create_engine(data) as engine:
        stats = Stats(engine=engine.name, workers=engine.workers)
        header_names = [*ensure_list(options.attributes), *ensure_list(options.hierarchy)]
        table = open_table(engine, data, replace(read_options, where=None), header_names)
        hierarchies = read_hierarchies(table, options.hierarchy)
        classes = compile_classes(table, where, contrast, hierarchies)
        attributes = _select_attributes(table, options, classes, hierarchies)
        key_uses = Counter(key for attribute in attributes for key in attribute.keys)
        flat_keys = {
            attribute.keys[0]
            for attribute in attributes
            if attribute.kind == "columns" and sum(key_uses[key] for key in attribute.keys) == 1
        }
        readers = create_attribute_readers(table, attributes, hierarchies)
        budget_bytes = get_memory_budget(execution, engine.workers)
        cuboid, discarded_columns = count_class_rows(
            table, classes, readers, flat_keys, max_values, budget_bytes, stats
        )
    for note in describe_inferences(table.options):
        stats.add_note(note)
    stats.rows = int(get_target_counts(cuboid).sum())
    if not stats.rows:
        raise InputError(
            f"no row satisfies {' and '.join(where)}" if where else "there are no rows"
        )
    levels = {
        attribute.name: iter(())
        if attribute.name in discarded_columns
        else generate_levels(cuboid, attribute, hierarchies, table, max_values)
        for attribute in attributes
    }
    relation = generalize_relation(cuboid, levels, max_values, options.relation_threshold)
    _note_removed_attributes(relation, options, stats)
    if contrast and cuboid.row_counts.sum() == stats.rows:
        stats.add_note(f"no row outside the target class satisfies {' and '.join(contrast)}")
    summary = _create_summary(relation, where, contrast, stats)
    stats.seconds = time.perf_counter() - start_time
    return summary


def _select_attributes(
    table: Table,
    options: InductionOptions,
    classes: ClassConditions,
    hierarchies: Mapping[str, Hierarchy],
) -> list[Dimension]:
    chains = [parse_level_chain(table, chain) for chain in ensure_list(options.levels)]
    columns = list(dict.fromkeys(map(table.resolve_column, ensure_list(options.attributes))))
    if not columns:
        excluded = {*classes.columns, *map(table.resolve_column, ensure_list(table.options.weight))}
        excluded.update(column for chain in chains for column in chain[1:])
        columns = [
            name
            for name in table.names
            if name not in excluded and not pa.types.is_nested(table.get_type(name))
        ]
    reserved_names = RESULT_COLUMNS | ({BASE_RATE_COLUMN} if options.contrast else set())
    for name in reserved_names.intersection(columns):
        raise InputError(f'the result has its own column "{name}"; omit it from attributes')
    chained_columns = {column for chain in chains for column in chain}
    flat_columns = [name for name in columns if name not in hierarchies.keys() | chained_columns]
    ranged_columns = _select_ranged_columns(table, options, flat_columns)
    return [
        create_attribute(table, column, hierarchies, chains, column in ranged_columns)
        for column in columns
    ]


def _select_ranged_columns(
    table: Table, options: InductionOptions, flat_columns: Sequence[str]
) -> set[str]:
    """Resolve `auto_ranges` among the attributes that have no hierarchy."""
    if ensure_list(options.auto_ranges) in (["all"], [True]):
        column_types = {name: table.infer_type(name) for name in flat_columns}
        return {
            name
            for name, column_type in column_types.items()
            if column_type.is_numeric and not column_type.invalid_fraction
        }
    columns = set(map(table.resolve_column, ensure_list(options.auto_ranges or None)))
    for name in columns.difference(flat_columns):
        raise InputError(f'auto_ranges: column "{name}" has a hierarchy, or is not an attribute')
    return columns


def _note_removed_attributes(
    relation: GeneralizedRelation, options: InductionOptions, stats: Stats
) -> None:
    if relation.too_detailed:
        stats.add_note(
            f"removed {', '.join(relation.too_detailed)}: more distinct values than "
            f"attribute_threshold={options.attribute_threshold}, and no coarser level"
        )
    if relation.displaced:
        criterion = "least relevant to the contrast" if options.contrast else "most distinct values"
        stats.add_note(
            f"removed {', '.join(relation.displaced)} ({criterion}) to meet "
            f"relation_threshold={options.relation_threshold}"
        )


def _qualify_level_names(level_names: Mapping[str, str]) -> dict[str, str]:
    """Write a level as `level(attribute)` if another column has the same name."""
    uses = Counter([*level_names.values(), *RESULT_COLUMNS, BASE_RATE_COLUMN])
    return {
        attribute: name if uses[name] == 1 or name == attribute else f"{name}({attribute})"
        for attribute, name in level_names.items()
    }


def _create_summary(
    relation: GeneralizedRelation, where: list[str], contrast: list[str], stats: Stats
) -> Summary:
    cuboid, level_names = relation.cuboid, _qualify_level_names(relation.level_names)
    target_counts, row_counts = get_target_counts(cuboid), cuboid.row_counts
    base_rate = stats.rows / int(row_counts.sum())
    columns = {name: key.map_to_arrow(key.values) for name, key in cuboid.keys.items()}
    domains = {
        level_names[name]: frozenset(column.unique().to_pylist())
        for name, column in columns.items()
    }
    columns |= {"count": to_arrow(target_counts), "share": to_arrow(target_counts / stats.rows)}
    if contrast:
        columns["contrast_count"] = to_arrow(row_counts - target_counts)
        columns[BASE_RATE_COLUMN] = to_arrow(np.full(len(row_counts), base_rate))
        columns["d_weight"] = to_arrow(target_counts / row_counts)
    table = pa.table(columns).filter(to_arrow(target_counts > 0))
    settings = SummarySettings(
        attributes=list(level_names), where=where, contrast=contrast, level_names=level_names
    )
    disjuncts = [
        Disjunct(
            tuple(frozenset([row[name]]) for name in level_names),
            row["count"],
            row["contrast_count"] if contrast else 0,
        )
        for row in Summary(table, stats, settings).head(len(table)).to_pylist()
    ]
    rule = format_rule(domains, disjuncts, where, contrast, base_rate)
    return Summary(table, stats, replace(settings, rule=rule))
