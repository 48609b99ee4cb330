"""The options that select association rules."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from dmspark.options import declare_option, ensure_list, validate_integer
from dmspark.rules.ranking import RuleRankingOptions

#: The options whose values are items.
ITEM_OPTION_NAMES = ("antecedent", "consequent", "contains")


@dataclass(frozen=True)
class AssociationRuleOptions(RuleRankingOptions):
    """Constraints on association rules. As an item, `income` matches every `income=value`."""

    max_consequent: int | None = declare_option(
        "Maximum number of items in a consequent; 0 for no limit.", 1
    )
    antecedent: Sequence[Any] | None = declare_option("Items that an antecedent may contain.")
    consequent: Sequence[Any] | None = declare_option("Items that a consequent may contain.")
    contains: Sequence[Any] | None = declare_option(
        "Items that every rule must contain, on either side."
    )
    non_redundant: bool = declare_option(
        "Drop a rule unless it is more confident than every rule with the same consequent and a "
        "subset of its antecedent.",
        False,
    )
    correction: Literal["none", "bh", "holm"] = declare_option(
        "Multiple-testing correction, Benjamini-Hochberg or Holm. It adds the columns fisher_p "
        "and adjusted_p.",
        "none",
    )
    max_rules: int | None = declare_option(
        "Fail if there are more rules than this. Default: max_patterns, or no limit with output."
    )

    def __post_init__(self) -> None:
        if self.correction != "none":
            measures = [*ensure_list(self.measures), "fisher_p", "adjusted_p"]
            object.__setattr__(self, "measures", measures)
        for name in ITEM_OPTION_NAMES:
            object.__setattr__(self, name, ensure_list(getattr(self, name)))
        super().__post_init__()
        validate_integer("max_consequent", self.max_consequent, 0)
        validate_integer("max_rules", self.max_rules)

    def explain_unavailable_measure(self, measure: str) -> str | None:
        if measure == "adjusted_p" and self.correction == "none":
            return 'requires correction="bh" or correction="holm"'
        return None
