"""The stored settings of itemsets and association rules."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from dmspark.mining.core.settings import PatternSettings, describe_label_filter
from dmspark.mining.itemsets.taxonomy import Taxonomy
from dmspark.results.schema import flattened_field, stored_field
from dmspark.rules.settings import AssociationRuleSettings


@dataclass(frozen=True, kw_only=True)
class ItemsetSettings(PatternSettings):
    """The settings of `Itemsets`."""

    #: Every itemset has at least one item from each group.
    required_groups: Sequence[Sequence[Any]] = stored_field("needs", default=())
    taxonomy: Taxonomy | None = stored_field(
        "taxonomy",
        default=None,
        omit_default=True,
        encode=Taxonomy.to_json,
        decode=Taxonomy.from_json,
    )

    @property
    def has_all_subsets(self) -> bool:
        """Whether every subset of an itemset in the result is also in the result."""
        is_constrained = (self.min_length or 1) > 1 or self.required_groups or self.row_filters
        return self.kind == "all" and not is_constrained

    def describe_filters(self) -> list[str]:
        required_items = [item for group in self.required_groups for item in group]
        return super().describe_filters() + describe_label_filter("contains", required_items)


@dataclass(frozen=True, kw_only=True)
class ItemsetRuleSettings(AssociationRuleSettings):
    """The settings of `AssociationRules`: those of the rules, and those of their itemsets."""

    patterns: ItemsetSettings = flattened_field(ItemsetSettings)

    def describe_filters(self) -> list[str]:
        # The options of mine_rules add required groups, which the rule filters already state.
        rule_groups = [self.antecedent, self.consequent, *([item] for item in self.contains)]
        groups = [group for group in self.patterns.required_groups if group not in rule_groups]
        patterns = ItemsetSettings.from_base(self.patterns, required_groups=groups)
        return patterns.describe_filters() + super().describe_filters()
