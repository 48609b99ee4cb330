"""The stored settings that the results of all pattern families share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from dmspark.mining.core.display_names import DisplayNames
from dmspark.options import ensure_list
from dmspark.results.schema import StoredRecord, stored_field
from dmspark.results.stats import Stats
from dmspark.sources.options import ReadOptions
from dmspark.sources.saved_options import (
    describe_inferences,
    serialize_read_options,
    strip_local_paths,
)


@dataclass(frozen=True, kw_only=True)
class PatternSettings(StoredRecord):
    """The `PatternOptions` of a job, and what is needed to read other data in the same way."""

    min_support: float | str | None = stored_field("min_support")
    min_count: int | None = stored_field("min_count")
    kind: str = stored_field("kind")
    min_length: int | None = stored_field("min_length")
    max_length: int | None = stored_field("max_length")
    exclude: Sequence[Any] = stored_field("exclude")
    max_patterns: int = stored_field("max_patterns")
    top: int | None = stored_field("top")
    #: The count that a pattern needed, after `min_support` and `top` were resolved.
    threshold: int = stored_field("threshold")
    #: The output of `serialize_read_options`.
    saved_read_options: Mapping[str, Any] = stored_field(
        "read", default_factory=lambda: {"kind": None, "options": {}}, encode=strip_local_paths
    )
    codes_by_name: Mapping[str, str] | None = stored_field("names", default=None, omit_default=True)
    #: The conditions that `filter` applied to the finished result.
    row_filters: Sequence[str] = stored_field("filters", default=(), omit_default=True)

    @classmethod
    def from_base(cls, base: PatternSettings, **fields: Any) -> Self:
        """Copy the fields of `base`, and add or override `fields`."""
        return cls(**vars(base) | fields)

    @property
    def ignore_case(self) -> bool:
        """Whether the labels were converted to lower case."""
        return bool(self.get_read_option("ignore_case"))

    @property
    def display_names(self) -> DisplayNames | None:
        """The names that the result shows in place of codes, if the option `label` was set."""
        if self.codes_by_name is None:
            return None
        return DisplayNames(self.codes_by_name, self.ignore_case)

    def get_read_option(self, name: str) -> Any:
        """Return a saved read option, or None if it had its default value."""
        return self.saved_read_options["options"].get(name)

    def describe_filters(self) -> list[str]:
        """Return the conditions, other than the threshold, on the input and the patterns."""
        filters = list(map(str, ensure_list(self.get_read_option("where"))))
        filters += describe_label_filter("excludes", self.exclude)
        if (self.min_length or 1) > 1:
            filters.append(f"length>={self.min_length}")
        if self.max_length:
            filters.append(f"length<={self.max_length}")
        return [*filters, *self.row_filters]


def report_inferences(stats: Stats, read_options: ReadOptions) -> None:
    """Add a note for each value format that reading the input had to infer."""
    for note in describe_inferences(read_options):
        stats.add_note(note)


def record_read_options(
    stats: Stats, data: Any, read_options: ReadOptions, record_options: Any
) -> dict[str, Any]:
    """Report the inferences of a finished read, and return its `saved_read_options`."""
    report_inferences(stats, read_options)
    return serialize_read_options(data, read_options, record_options)


def describe_label_filter(verb: str, labels: Sequence[Any]) -> list[str]:
    """Return a filter such as "contains a, b", or none if `labels` is empty."""
    return [f"{verb} {', '.join(map(str, labels))}"] if labels else []
