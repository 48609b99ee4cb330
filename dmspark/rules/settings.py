"""The stored form of the options that selected a result's rules."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

from dmspark.results.schema import StoredRecord, stored_field
from dmspark.rules.ranking import RuleRankingOptions


@dataclass(frozen=True, kw_only=True)
class RuleSettings(StoredRecord):
    """The `RuleRankingOptions` of rules of any family."""

    min_confidence: float | str = stored_field("min_confidence")
    min_lift: float | None = stored_field("min_lift")
    having: Sequence[str] = stored_field("having")
    measures: Sequence[str] = stored_field("measures")
    sort_by: str = stored_field("sort_by")
    top: int | None = stored_field("top")

    @classmethod
    def from_options(cls, options: RuleRankingOptions, **subclass_fields: Any) -> Self:
        """Copy the fields of `options`, which have the same names here."""
        return cls(**asdict(options), **subclass_fields)

    def describe_filters(self) -> list[str]:
        """Return the conditions, other than the confidence threshold, that every rule meets."""
        filters = [] if self.min_lift is None else [f"lift>={self.min_lift}"]
        filters += map(str, self.having)
        return filters + ([f"top {self.top:,} by {self.sort_by}"] if self.top else [])


@dataclass(frozen=True, kw_only=True)
class AssociationRuleSettings(RuleSettings):
    """The `AssociationRuleOptions` of rules between itemsets."""

    max_consequent: int | None = stored_field("max_consequent")
    antecedent: Sequence[Any] = stored_field("antecedent")
    consequent: Sequence[Any] = stored_field("consequent")
    contains: Sequence[Any] = stored_field("contains")
    non_redundant: bool = stored_field("non_redundant")
    correction: str = stored_field("correction")
    max_rules: int | None = stored_field("max_rules")

    def describe_filters(self) -> list[str]:
        sides = {"antecedent": self.antecedent, "consequent": self.consequent}
        filters = [
            f"{side} in ({', '.join(map(str, names))})" for side, names in sides.items() if names
        ]
        if self.contains:
            filters.append(f"contains {', '.join(map(str, self.contains))}")
        if self.non_redundant:
            filters.append("non-redundant")
        return filters + super().describe_filters()
