"""The result of `mine_itemsets`, and the derivation of rules from it."""

import time
from contextlib import ExitStack
from typing import Any

from dmspark.engine import ExecutionOptions
from dmspark.engine.output.options import OutputOptions
from dmspark.mining.apply.match import Matches, MatchOptions
from dmspark.mining.apply.rule_output import extend_stats, open_rule_output
from dmspark.mining.apply.saved_read_options import with_saved_read_options
from dmspark.mining.core.source import RecordSource
from dmspark.mining.itemsets.family import ItemsetFamily
from dmspark.mining.itemsets.reader import BasketReader
from dmspark.mining.itemsets.rules import AssociationRules, build_rule_result
from dmspark.mining.itemsets.settings import ItemsetSettings
from dmspark.mining.itemsets.subset_counts import LazySubsetCounter, apply_label_settings
from dmspark.mining.result import PatternResult
from dmspark.options import expand_option_groups, forward_option_groups
from dmspark.results.stats import log
from dmspark.rules.generate import RuleGenerator
from dmspark.rules.itemset_table import ItemsetTable
from dmspark.rules.options import AssociationRuleOptions
from dmspark.sources.baskets import BasketOptions
from dmspark.sources.options import ReadOptions
lazy from dmspark.mining.itemsets.distributed_rules import DistributedItemsets
lazy from dmspark.report.pattern_plots import plot_itemsets


class Itemsets(PatternResult[ItemsetSettings]):
    """Frequent itemsets.

    The columns are `items` (ascending), `count` and `support`. With `label`, `items` contains the
    names and `item_codes` the corresponding codes.

    Example:
        >>> dm.mine_itemsets([["a", "b"], ["a"]], min_count=2).to_arrow().to_pylist()
        [{'items': ['a'], 'count': 2, 'support': 1.0}]
    """

    name = "itemsets"
    record_options_type = BasketOptions
    unprinted_columns = (ItemsetFamily.code_column,)

    @forward_option_groups(
        MatchOptions, ReadOptions, BasketOptions, OutputOptions, ExecutionOptions
    )
    def match(self, data: Any, **options: Any) -> Matches:
        """Count these itemsets in other baskets, or list the baskets that contain them.

        Args:
            data: The baskets. They are read as the mined input was, except as `options` specify.

        Returns:
            The new counts or, with `records=True`, one row per basket and itemset.

        Example:
            >>> itemsets = dm.mine_itemsets([["a", "b"], ["a"]], min_count=2)
            >>> itemsets.match([["a"], ["a", "c"], ["c"]]).to_arrow()["count"].to_pylist()
            [2]
        """
        return self._match_data(data, options)

    @with_saved_read_options
    @expand_option_groups(
        AssociationRuleOptions, ReadOptions, BasketOptions, OutputOptions, ExecutionOptions
    )
    def rules(
        self,
        data: Any = None,
        *,
        options: AssociationRuleOptions,
        read_options: ReadOptions,
        basket_options: BasketOptions,
        output_options: OutputOptions,
        execution: ExecutionOptions,
    ) -> AssociationRules:
        """Derive the association rules that split these itemsets in two.

        Closed, maximal or filtered itemsets lack the counts of some subsets, so the input is
        counted again.

        Args:
            data: The mined input. Only a loaded result that lacks counts needs it.

        Returns:
            The rules.

        Example:
            >>> itemsets = dm.mine_itemsets([["a", "b"], ["a"]], min_count=1)
            >>> itemsets.rules(min_confidence=0.9).to_arrow()["antecedent"].to_pylist()
            [['b']]
        """
        source = self.source
        if data is not None:
            reader = BasketReader(read_options, basket_options, self.settings.taxonomy)
            source = RecordSource(data, reader, execution)
        if output_options.output is None:
            return self.derive_rules(options, source, execution.workers, report_unmatched=True)
        with open_rule_output(source, execution, output_options) as (engine, writer):
            batches = self.scan_batches(engine)
            itemsets = DistributedItemsets(engine, batches, self.schema, self.settings, self.stats)
            return itemsets.write_rules(writer, options, source, report_unmatched=True)

    def derive_rules(
        self,
        options: AssociationRuleOptions,
        source: RecordSource | None,
        worker_count: int | None,
        report_unmatched: bool = False,
    ) -> AssociationRules:
        """Derive rules, with any missing subset counts from `source`."""
        start_time, settings, row_count = time.perf_counter(), self.settings, self.stats.rows
        log.info(f"deriving rules from {len(self):,} itemsets")
        table = ItemsetTable.from_arrow(self.to_arrow(), worker_count)
        apply_label_settings(table, settings, self.schema)
        with ExitStack() as stack:
            count_subsets = None
            if not settings.has_all_subsets:
                count_subsets = LazySubsetCounter(table, row_count, source, stack)
            max_rules = options.max_rules or settings.max_patterns
            generator = RuleGenerator(
                table, row_count, options, max_rules, worker_count, count_subsets
            )
            rules = generator.generate_rules()
        notes = table.describe_unmatched_options(options) if report_unmatched else []
        stats = extend_stats(self.stats, start_time, notes)
        return build_rule_result(rules, stats, options, settings, len(self))

    def create_matcher(
        self, read_options: ReadOptions, record_options: BasketOptions
    ) -> tuple[ItemsetFamily, BasketReader]:
        reader = BasketReader.from_settings(self.settings, read_options, record_options)
        return ItemsetFamily(), reader

    def build_figures(self) -> dict[str, Any]:
        rows = self._select_plotted_rows("items")
        caption = "Frequent itemsets, those of several labels first."
        return {caption: plot_itemsets(rows["items"], rows["count"])}
