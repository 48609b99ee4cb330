"""The stored settings of sequential patterns and rules."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from dmspark.mining.core.settings import PatternSettings, describe_label_filter
from dmspark.mining.sequences.options import GapOptions
from dmspark.results.schema import flattened_field, stored_field
from dmspark.rules.settings import RuleSettings


@dataclass(frozen=True, kw_only=True)
class SequenceSettings(PatternSettings):
    """The settings of `Sequences`."""

    min_gap: float | str | None = stored_field("min_gap")
    max_gap: float | str | None = stored_field("max_gap")
    max_span: float | str | None = stored_field("max_span")
    starts_with: Sequence[Any] = stored_field("starts_with")
    ends_with: Sequence[Any] = stored_field("ends_with")
    contains: Sequence[Any] = stored_field("contains")

    @property
    def gap_options(self) -> GapOptions:
        """The time constraints under which the patterns were counted."""
        return GapOptions(self.min_gap, self.max_gap, self.max_span)

    def describe_filters(self) -> list[str]:
        bounds = {"gap>=": self.min_gap, "gap<=": self.max_gap, "span<=": self.max_span}
        return [
            *super().describe_filters(),
            *(f"{prefix}{bound}" for prefix, bound in bounds.items() if bound is not None),
            *describe_label_filter("starts with", self.starts_with),
            *describe_label_filter("ends with", self.ends_with),
            *describe_label_filter("contains", self.contains),
        ]


@dataclass(frozen=True, kw_only=True)
class SequenceRuleSettings(RuleSettings):
    """The settings of `SequenceRules`: those of the rules, and those of their patterns."""

    patterns: SequenceSettings = flattened_field(SequenceSettings)

    def describe_filters(self) -> list[str]:
        return self.patterns.describe_filters() + super().describe_filters()
