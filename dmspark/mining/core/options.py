"""The threshold and plan options that all pattern families share."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from dmspark.errors import InputError
from dmspark.options import declare_option, ensure_list, parse_fraction, validate_integer
from dmspark.results.output import PathOrUri

#: A candidate's uncounted slices are the bits of one 64-bit word.
MAX_SLICES = 64
DEFAULT_MAX_PATTERNS = 20_000_000
#: The limit of a job with `output`. Small multiples of it fit in 64 bits.
UNLIMITED_PATTERNS = 1 << 56


@dataclass(frozen=True)
class ThresholdOptions:
    """The conditions that a pattern must satisfy."""

    min_support: float | str | None = declare_option(
        "Minimum fraction of records that contain a pattern, such as 0.01 or 1%."
    )
    min_count: int | None = declare_option("Minimum number of records that contain a pattern.")
    kind: Literal["all", "closed", "maximal"] = declare_option(
        "closed: no super-pattern has the same count. maximal: no super-pattern is frequent.", "all"
    )
    min_length: int | None = declare_option("Minimum number of labels in a pattern.")
    max_length: int | None = declare_option("Maximum number of labels in a pattern.")
    exclude: Sequence[Any] | None = declare_option("Labels to remove before mining.")
    max_patterns: int | None = declare_option(
        "Fail with a limit error if there are more patterns than this. Default: "
        f"{DEFAULT_MAX_PATTERNS:,}, or no limit if the output is a directory or a table."
    )

    def __post_init__(self) -> None:
        for name in ("min_count", "max_patterns"):
            validate_integer(name, getattr(self, name))
        if self.min_support is not None and parse_fraction("min_support", self.min_support) == 0:
            raise InputError("min_support must be above 0; use min_count=1 to find every pattern")
        _validate_length_bounds(self.min_length, self.max_length)

    @property
    def pattern_limit(self) -> int:
        """The value of `max_patterns` for a result in memory."""
        return self.max_patterns or DEFAULT_MAX_PATTERNS

    @property
    def has_threshold(self) -> bool:
        """Whether `min_support` or `min_count` is set."""
        return self.min_support is not None or self.min_count is not None

    @property
    def lists_all_subpatterns(self) -> bool:
        """Whether `kind` and `min_length` retain every frequent sub-pattern of a pattern."""
        return self.kind == "all" and (self.min_length or 1) == 1

    def compute_min_count(self, row_count: int) -> int:
        """Return the lowest count that satisfies both `min_support` and `min_count`."""
        support = 0 if self.min_support is None else parse_fraction("min_support", self.min_support)
        return max(math.ceil(support * row_count), int(self.min_count or 1))

    def require_rule_threshold(self) -> None:
        """Raise InputError if no threshold is set; `top` counts rules, so it cannot be one."""
        if not self.has_threshold:
            raise InputError("rules require a threshold: pass min_support or min_count")


@dataclass(frozen=True)
class PatternOptions(ThresholdOptions):
    """The thresholds, plus `top` as an alternative or addition to them."""

    top: int | None = declare_option(
        "Return this many of the most frequent patterns, plus those that tie with the last."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        validate_integer("top", self.top)
        if not self.has_threshold and self.top is None:
            raise InputError("a threshold is required: pass min_support, min_count or top")
        if not self.has_threshold and self.kind == "maximal":
            raise InputError('kind="maximal" depends on a threshold: pass min_support or min_count')


@dataclass(frozen=True)
class FilterOptions:
    """Conditions on finished patterns or rules. As a label, `income` matches any `income=value`."""

    contains: Sequence[Any] | None = declare_option("Labels that a pattern or rule must all have.")
    antecedent: Sequence[Any] | None = declare_option("Labels that an antecedent may contain.")
    consequent: Sequence[Any] | None = declare_option("Labels that a consequent may contain.")
    having: Sequence[str] | str | None = declare_option(
        "Conditions on the measure columns, such as lift>2 or support>=1%.", repeated=True
    )
    min_length: int | None = declare_option(
        "Minimum length of a pattern, or of a rule's two sides."
    )
    max_length: int | None = declare_option(
        "Maximum length of a pattern, or of a rule's two sides."
    )

    def __post_init__(self) -> None:
        _validate_length_bounds(self.min_length, self.max_length)

    def describe_conditions(self) -> list[str]:
        """Return the conditions that are set, as a heading states them."""
        templates = {
            "contains": "contains {}",
            "antecedent": "antecedent in ({})",
            "consequent": "consequent in ({})",
            "having": "{}",
            "min_length": "length>={}",
            "max_length": "length<={}",
        }
        return [
            template.format(", ".join(map(str, values)))
            for name, template in templates.items()
            if (values := ensure_list(getattr(self, name)))
        ]


@dataclass(frozen=True)
class PlanOptions:
    """The execution strategy. None of these options changes a result."""

    plan: Literal["auto", "count", "grow"] = declare_option(
        "count partitions the data; grow copies it to every worker and partitions the search.",
        "auto",
    )
    schedule: Literal["lookahead", "dic", "levels"] = declare_option(
        "When the count plan adds candidates: as predicted from a sample (lookahead), in mid-pass "
        "(dic), or one length per pass (levels).",
        "lookahead",
    )
    slices: int | None = declare_option("Number of rounds in one pass of the count plan.")
    checkpoint: PathOrUri | None = declare_option(
        "Directory in which each round is saved, so that an interrupted run resumes."
    )
    profile: Any = declare_option("A profile from calibrate, with the rates that plan=auto uses.")

    def __post_init__(self) -> None:
        validate_integer("slices", self.slices)
        if (self.slices or 1) > MAX_SLICES:
            raise InputError(f"slices must be at most {MAX_SLICES}, not {self.slices}")


def _validate_length_bounds(min_length: int | None, max_length: int | None) -> None:
    validate_integer("min_length", min_length)
    validate_integer("max_length", max_length)
    if max_length and (min_length or 1) > max_length:
        raise InputError(f"min_length={min_length} exceeds max_length={max_length}")
