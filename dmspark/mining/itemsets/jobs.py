"""The jobs `mine_itemsets` and `mine_rules`."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from dmspark.engine import Engine, ExecutionOptions
from dmspark.engine.output.options import OutputOptions
from dmspark.errors import LimitError
from dmspark.mining.apply.recount import suppress_warnings
from dmspark.mining.core.options import PatternOptions, PlanOptions, ThresholdOptions
from dmspark.mining.core.settings import record_read_options
from dmspark.mining.core.source import DisplayNameReader, RecordSource
from dmspark.mining.itemsets.family import ConstrainedItemsetFamily, ItemsetFamily
from dmspark.mining.itemsets.reader import BasketReader
from dmspark.mining.itemsets.result import Itemsets
from dmspark.mining.itemsets.rules import AssociationRules
from dmspark.mining.itemsets.settings import ItemsetSettings
from dmspark.mining.itemsets.taxonomy import Taxonomy
from dmspark.mining.pipeline import (
    DistributedPatterns,
    MiningOutput,
    mine_pattern_dataset,
    mine_patterns,
)
from dmspark.options import declare_option, ensure_list, expand_option_groups
from dmspark.rules.options import ITEM_OPTION_NAMES, AssociationRuleOptions
from dmspark.sources.baskets import BasketOptions, resolve_bins
from dmspark.sources.options import ReadOptions
lazy from dmspark.mining.itemsets.distributed_rules import DistributedItemsets
lazy from dmspark.sources.hierarchy import read_hierarchy

#: The number of itemsets that can be mined in the time that recounting one takes.
RECOUNT_COST_FACTOR = 8
#: Below this number of itemsets, recounting their subsets is faster than any mining.
MIN_ITEMSETS_FOR_REMINING = 50_000


@dataclass(frozen=True)
class ItemsetConstraintOptions:
    """The items that an itemset must contain."""

    contains: Sequence[Any] | None = declare_option(
        "Return only the itemsets that contain all of these items."
    )


@dataclass(frozen=True)
class TaxonomyOptions:
    """The groups of the items."""

    taxonomy: Any = declare_option(
        "A table of items and their groups, finest level first. Groups are mined as additional "
        "items, named column=group."
    )


@expand_option_groups(
    PatternOptions,
    ItemsetConstraintOptions,
    TaxonomyOptions,
    ReadOptions,
    BasketOptions,
    PlanOptions,
    ItemsetFamily,
    OutputOptions,
    ExecutionOptions,
)
def mine_itemsets(
    data: Any,
    options: PatternOptions,
    constraints: ItemsetConstraintOptions,
    taxonomy_options: TaxonomyOptions,
    read_options: ReadOptions,
    basket_options: BasketOptions,
    plan_options: PlanOptions,
    family: ItemsetFamily,
    output_options: OutputOptions,
    execution: ExecutionOptions,
) -> Itemsets:
    """Mine the sets of items that occur together in many baskets.

    At least one of `min_support`, `min_count` and `top` is required.

    Args:
        data: A file, directory, glob or URI; a pandas, Polars, Arrow or Spark table; or a list of
            baskets.

    Returns:
        The frequent itemsets.

    Example:
        >>> baskets = [["tea", "milk"], ["tea", "milk", "jam"], ["tea"]]
        >>> dm.mine_itemsets(baskets, min_count=2, kind="closed").head(2)["items"].to_pylist()
        [['tea'], ['milk', 'tea']]
    """
    options = read_options.normalize_label_case(options, "exclude")
    contains = ensure_list(read_options.normalize_label_case(constraints, "contains").contains)
    with output_options.select_execution(execution).create_engine(data) as engine:
        writer = output_options.open_writer(engine, data)
        reader = _create_reader(engine, data, read_options, basket_options, taxonomy_options)
        constrained = ConstrainedItemsetFamily(
            family.counter, required_groups=[[item] for item in contains], taxonomy=reader.taxonomy
        )
        output = mine_patterns(
            constrained, _create_source(data, reader, engine), options, plan_options, writer
        )
        output.frequent_labels.report_unmatched(output.stats, "contains", contains)
        settings = _build_settings(output, constrained, engine, data, reader)
    source = RecordSource(data, reader, execution)
    return Itemsets(output.table, output.stats, settings, source).commit_output()


@expand_option_groups(
    ThresholdOptions,
    AssociationRuleOptions,
    TaxonomyOptions,
    ReadOptions,
    BasketOptions,
    PlanOptions,
    ItemsetFamily,
    OutputOptions,
    ExecutionOptions,
)
def mine_rules(
    data: Any,
    thresholds: ThresholdOptions,
    rule_options: AssociationRuleOptions,
    taxonomy_options: TaxonomyOptions,
    read_options: ReadOptions,
    basket_options: BasketOptions,
    plan_options: PlanOptions,
    family: ItemsetFamily,
    output_options: OutputOptions,
    execution: ExecutionOptions,
) -> AssociationRules:
    """Mine association rules: baskets that contain the antecedent tend to contain the consequent.

    `min_support` or `min_count` is required. The threshold, `kind` and the length bounds apply to
    the union of a rule's two sides.

    Args:
        data: A file, directory, glob or URI; a pandas, Polars, Arrow or Spark table; or a list of
            baskets.

    Returns:
        The rules.

    Example:
        >>> baskets = [["tea", "milk"], ["tea", "milk", "jam"], ["tea"]]
        >>> rules = dm.mine_rules(baskets, min_count=2, min_confidence=0.9)
        >>> rules.to_arrow().select(["antecedent", "consequent", "confidence"]).to_pylist()
        [{'antecedent': ['milk'], 'consequent': ['tea'], 'confidence': 1.0}]
    """
    thresholds.require_rule_threshold()
    options = PatternOptions(**vars(read_options.normalize_label_case(thresholds, "exclude")))
    item_options = read_options.normalize_label_case(rule_options, *ITEM_OPTION_NAMES)
    with output_options.select_execution(execution).create_engine(data) as engine:
        writer = output_options.open_writer(engine, data)
        reader = _create_reader(engine, data, read_options, basket_options, taxonomy_options)
        constrained = _constrain_to_rules(family, item_options, reader)
        source = _create_source(data, reader, engine)
        if constrained.required_groups or not options.lists_all_subpatterns:
            source = source.persist_records(engine)

        def describe_itemsets(mined: MiningOutput | DistributedPatterns) -> ItemsetSettings:
            for name in ITEM_OPTION_NAMES:
                values = getattr(item_options, name)
                mined.frequent_labels.report_unmatched(mined.stats, name, values)
            return _build_settings(mined, constrained, engine, data, reader)

        if writer:
            mined = mine_pattern_dataset(constrained, source, options, plan_options)
            settings = describe_itemsets(mined)
            stored = DistributedItemsets(engine, mined.batches, mined.schema, settings, mined.stats)
            return stored.write_rules(writer, rule_options, source)
        output = mine_patterns(constrained, source, options, plan_options)
        if _is_remining_worthwhile(output, constrained, options, plan_options):
            constrained, output = _try_remining(output, constrained, source, options, plan_options)
        itemsets = Itemsets(output.table, output.stats, describe_itemsets(output))
        return itemsets.derive_rules(rule_options, source, execution.workers)


def _create_reader(
    engine: Engine,
    data: Any,
    read_options: ReadOptions,
    basket_options: BasketOptions,
    taxonomy_options: TaxonomyOptions,
) -> BasketReader:
    taxonomy = None
    if taxonomy_options.taxonomy is not None:
        hierarchy = read_hierarchy(engine, taxonomy_options.taxonomy, read_options)
        taxonomy = Taxonomy.from_hierarchy(hierarchy, read_options.ignore_case)
    basket_options = resolve_bins(engine, data, read_options, basket_options)
    return BasketReader(read_options, basket_options, taxonomy)


def _create_source(data: Any, reader: BasketReader, engine: Engine) -> RecordSource:
    name_reader = DisplayNameReader.from_options(reader.read_options, reader.basket_options)
    return RecordSource(data, reader, engine, name_reader)


def _constrain_to_rules(
    family: ItemsetFamily, options: AssociationRuleOptions, reader: BasketReader
) -> ConstrainedItemsetFamily:
    """Return the family of the itemsets that can yield a rule under `options`."""
    antecedent, consequent = ensure_list(options.antecedent), ensure_list(options.consequent)
    groups = [antecedent, consequent, *([item] for item in ensure_list(options.contains))]
    return ConstrainedItemsetFamily(
        family.counter,
        required_groups=list(filter(None, groups)),
        allowed_items=antecedent + consequent if antecedent and consequent else [],
        antecedent=antecedent,
        max_consequent=options.max_consequent,
        taxonomy=reader.taxonomy,
        dictionary_encoded=True,
    )


def _is_remining_worthwhile(
    output: MiningOutput,
    family: ConstrainedItemsetFamily,
    options: PatternOptions,
    plan_options: PlanOptions,
) -> bool:
    """Return whether mining without `required_groups` may beat recounting the missing subsets."""
    return (
        bool(family.required_groups)
        and options.lists_all_subpatterns
        and len(output.table) >= MIN_ITEMSETS_FOR_REMINING
        and not plan_options.checkpoint
    )


def _try_remining(
    output: MiningOutput,
    family: ConstrainedItemsetFamily,
    source: RecordSource,
    options: PatternOptions,
    plan_options: PlanOptions,
) -> tuple[ConstrainedItemsetFamily, MiningOutput]:
    """Mine without `required_groups`; return the arguments if that costs more than recounting."""
    max_patterns = min(RECOUNT_COST_FACTOR * len(output.table), options.pattern_limit)
    relaxed = replace(family, required_groups=())
    with suppress(LimitError), suppress_warnings():
        bounded_options = replace(options, max_patterns=max_patterns)
        remined = mine_patterns(relaxed, source, bounded_options, plan_options)
        remined.stats.seconds += output.stats.seconds
        return relaxed, remined._replace(settings=output.settings)
    return family, output


def _build_settings(
    output: MiningOutput | DistributedPatterns,
    family: ConstrainedItemsetFamily,
    engine: Engine,
    data: Any,
    reader: BasketReader,
) -> ItemsetSettings:
    basket_options = _inline_hierarchies(engine, reader)
    return ItemsetSettings.from_base(
        output.settings,
        saved_read_options=record_read_options(
            output.stats, data, reader.read_options, basket_options
        ),
        required_groups=list(family.required_groups),
        taxonomy=reader.taxonomy,
    )


def _inline_hierarchies(engine: Engine, reader: BasketReader) -> BasketOptions:
    """Replace each `hierarchy` source by its columns, so that a saved result needs no file."""
    options = reader.basket_options
    if not options.hierarchy:
        return options
    tables = {}
    for column, source in options.hierarchy.items():
        hierarchy = read_hierarchy(engine, source, reader.read_options)
        tables[column] = {
            name: hierarchy.get_level_names(level).to_pylist()
            for level, name in enumerate(hierarchy.levels)
        }
    return replace(options, hierarchy=tables)
