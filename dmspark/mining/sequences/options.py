"""The options that only sequences have."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import timedelta
from typing import Any

from dmspark.errors import InputError, LimitError
from dmspark.options import declare_option, ensure_list
from dmspark.rules.ranking import MeasureOptions, RuleRankingOptions
from dmspark.sources.sequences import TimeScale, TimeSpan
from dmspark_kernels.sequences.label_constraints import MAX_CONTAINED_LABELS
from dmspark_kernels.sequences.time_constraints import UNBOUNDED_TIME, TimeConstraints


@dataclass(frozen=True)
class GapOptions:
    """Inclusive time bounds: in positions, in the unit of the time column, or as durations."""

    min_gap: float | str | timedelta | None = declare_option(
        "Minimum time between consecutive events of a pattern: a number, or a duration such as "
        "30m or 7d. Without time, consecutive events are 1 apart."
    )
    max_gap: float | str | timedelta | None = declare_option(
        "Maximum time between consecutive events of a pattern."
    )
    max_span: float | str | timedelta | None = declare_option(
        "Maximum time from the first event of a pattern to its last."
    )

    def __post_init__(self) -> None:
        lower, *upper_bounds = self._parse_spans()
        for upper in filter(None, upper_bounds):
            if lower and lower.is_duration == upper.is_duration and lower.amount > upper.amount:
                raise InputError(
                    f"min_gap={self.min_gap} exceeds {upper.name}={getattr(self, upper.name)}"
                )

    def to_ticks(self, scale: TimeScale) -> TimeConstraints:
        """Convert the bounds to the unit of the records' marks."""
        lower, *upper_bounds = self._parse_spans()
        min_gap = max(scale.to_lower_bound(lower), 1) if lower else 1
        max_gap, max_span = (
            min(scale.to_upper_bound(upper), UNBOUNDED_TIME) if upper else UNBOUNDED_TIME
            for upper in upper_bounds
        )
        return TimeConstraints(min(min_gap, UNBOUNDED_TIME), max_gap, max_span)

    def to_json(self) -> dict[str, Any]:
        """Return the options by name, with a timedelta converted to text."""
        return {
            name: value if isinstance(value, int | float | str | None) else str(span)
            for (name, value), span in zip(vars(self).items(), self._parse_spans(), strict=True)
        }

    def _parse_spans(self) -> list[TimeSpan | None]:
        return [TimeSpan.parse_option(name, value) for name, value in vars(self).items()]


@dataclass(frozen=True)
class SequenceConstraintOptions:
    """The labels that a pattern must contain."""

    starts_with: Sequence[Any] | None = declare_option(
        "Return only the patterns whose first event contains one of these labels."
    )
    ends_with: Sequence[Any] | None = declare_option(
        "Return only the patterns whose last event contains one of these labels."
    )
    contains: Sequence[Any] | None = declare_option(
        "Return only the patterns that contain all of these labels."
    )

    def __post_init__(self) -> None:
        if (label_count := len(ensure_list(self.contains))) > MAX_CONTAINED_LABELS:
            raise LimitError(
                f"contains takes at most {MAX_CONTAINED_LABELS} labels, not {label_count}"
            )

    def to_lists(self) -> dict[str, list[Any]]:
        """Return the labels of each option, by option name."""
        return {name: ensure_list(labels) for name, labels in vars(self).items()}


@dataclass(frozen=True)
class SequenceRuleOptions(MeasureOptions):
    """The options with which `mine_sequences` returns rules instead of patterns."""

    min_confidence: float | str | None = declare_option(
        "Return rules instead of patterns: the minimum fraction of a prefix's records in which the "
        "next event follows. top then counts rules."
    )

    def to_ranking_options(self, top: int | None) -> RuleRankingOptions | None:
        """Return the options of the rules, or None if patterns are requested."""
        if self.min_confidence is not None:
            return RuleRankingOptions(**asdict(self), top=top)
        if self != SequenceRuleOptions():
            raise InputError("sort_by and the other options of rules need min_confidence")
        return None
