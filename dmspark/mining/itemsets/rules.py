"""The result of `mine_rules`."""

from typing import Any

import pyarrow as pa

from dmspark.engine import ExecutionOptions
from dmspark.engine.output.options import OutputOptions
from dmspark.engine.output.tables import LazyTable
from dmspark.mining.apply.saved_read_options import with_saved_read_options
from dmspark.mining.core.source import RecordSource
from dmspark.mining.filtering import FilterableResult
from dmspark.mining.itemsets.reader import BasketReader
from dmspark.mining.itemsets.recommend import Recommendations, RecommendOptions, recommend_items
from dmspark.mining.itemsets.settings import ItemsetRuleSettings, ItemsetSettings
from dmspark.options import expand_option_groups
from dmspark.results.stats import Stats
from dmspark.rules.options import AssociationRuleOptions
from dmspark.rules.result import Rules
from dmspark.sources.baskets import BasketOptions
from dmspark.sources.options import ReadOptions


class AssociationRules(Rules[ItemsetRuleSettings], FilterableResult[ItemsetRuleSettings]):
    """Association rules between itemsets.

    The columns are `antecedent`, `consequent`, `count`, `support`, `confidence`, `lift`, and any
    further measures. With `label`, `antecedent_codes` and `consequent_codes` follow their sides.

    Example:
        >>> rules = dm.mine_rules([["a", "b"], ["a"]], min_count=1, min_confidence=0.9)
        >>> rules.to_arrow().select(["antecedent", "consequent", "lift"]).to_pylist()
        [{'antecedent': ['b'], 'consequent': ['a'], 'lift': 1.0}]
    """

    @with_saved_read_options
    @expand_option_groups(
        RecommendOptions, ReadOptions, BasketOptions, OutputOptions, ExecutionOptions
    )
    def recommend(
        self,
        data: Any,
        options: RecommendOptions,
        read_options: ReadOptions,
        basket_options: BasketOptions,
        output_options: OutputOptions,
        execution: ExecutionOptions,
    ) -> Recommendations:
        """Recommend for each basket the best items that it lacks.

        Args:
            data: The baskets. They are read as the mined input was, except as the options specify.

        Returns:
            One row per basket and item, with the rule that recommends it. For a Spark DataFrame,
            the rows are computed only when they are used.

        Example:
            >>> rules = dm.mine_rules([["tea", "milk"], ["tea", "milk"], ["jam"]], min_count=2)
            >>> rules.recommend([["tea"]]).to_arrow()["item"].to_pylist()
            ['milk']
        """
        reader = BasketReader.from_settings(self.settings.patterns, read_options, basket_options)
        source = RecordSource(data, reader, output_options.select_execution(execution))
        return recommend_items(self, source, options, output_options)

    def get_pattern_settings(self) -> ItemsetSettings:
        """Return the settings under which the itemsets were mined."""
        return self.settings.patterns


def build_rule_result(
    rules: pa.Table | LazyTable,
    stats: Stats,
    options: AssociationRuleOptions,
    settings: ItemsetSettings,
    itemset_count: int,
) -> AssociationRules:
    """Return the committed result for the `rules` of `itemset_count` itemsets."""
    if itemset_count and not len(rules):
        stats.add_note(
            f"none of the {itemset_count:,} itemsets gives a rule with a confidence of "
            f"{options.min_confidence} that meets the other options: lower min_confidence or "
            "the threshold"
        )
    rule_settings = ItemsetRuleSettings.from_options(options, patterns=settings)
    return AssociationRules(rules, stats, rule_settings).commit_output()
