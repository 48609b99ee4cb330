"""The base class of the pattern results of all families."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import pyarrow as pa

from dmspark.engine import ExecutionOptions
from dmspark.engine.output.options import OutputOptions
from dmspark.engine.output.tables import LazyTable
from dmspark.errors import InputError
from dmspark.mining.apply.match import Matches, MatchOptions, match_patterns
from dmspark.mining.core.family import PatternFamily
from dmspark.mining.core.settings import PatternSettings
from dmspark.mining.core.source import ReadFunction, RecordSource
from dmspark.mining.filtering import FilterableResult
from dmspark.options import expand_option_groups, get_option_fields
from dmspark.results.result import MAX_REPORT_ROWS
from dmspark.results.stats import Stats
from dmspark.sources.options import ReadOptions
from dmspark.sources.saved_options import PATTERN_POLICY, merge_read_options

MAX_PLOTTED_PATTERNS = 20


class PatternResult[Settings: PatternSettings](FilterableResult[Settings], ABC):
    """Frequent patterns, each with its `count` and `support`."""

    #: The option group that locates this family's records in an input.
    record_options_type: ClassVar[type]

    def __init__(
        self,
        table: pa.Table | LazyTable,
        stats: Stats,
        settings: Settings,
        source: RecordSource | None = None,
    ) -> None:
        super().__init__(table, stats, settings)
        #: The input that the patterns were mined from; None for a loaded result.
        self.source = source

    @abstractmethod
    def create_matcher(
        self, read_options: ReadOptions, record_options: Any
    ) -> tuple[PatternFamily, ReadFunction]:
        """Return the family that counts these patterns, and a reader of records with keys."""

    def get_pattern_settings(self) -> PatternSettings:
        """Return the settings under which the patterns were mined."""
        return self.settings

    def get_sort_keys(self) -> list[tuple[str, str]]:
        return [("count", "descending")]

    def format_headline(self) -> str:
        kind = "" if self.settings.kind == "all" else f"{self.settings.kind} "
        return (
            f"{len(self):,} {kind}{self.name} in {self.stats.rows:,} records, "
            f"with a count of {self.settings.threshold:,} or more"
        )

    def describe_filters(self) -> list[str]:
        return self.settings.describe_filters()

    def _match_data(self, data: Any, options: dict[str, Any]) -> Matches:
        """Implement `match`, whose `options` override the saved read options."""

        @expand_option_groups(
            MatchOptions, ReadOptions, self.record_options_type, OutputOptions, ExecutionOptions
        )
        def match(
            match_options: MatchOptions,
            read_options: ReadOptions,
            record_options: Any,
            output_options: OutputOptions,
            execution: ExecutionOptions,
        ) -> Matches:
            family, read = self.create_matcher(read_options, record_options)
            source = RecordSource(data, read, output_options.select_execution(execution))
            return match_patterns(self, family, source, match_options, read_options, output_options)

        # The command accepts the options of all families, so this is an input error.
        for name in options.keys() - get_option_fields(match).keys():
            raise InputError(f"{name} is not an option for matching {self.name}")
        saved = self.settings.saved_read_options
        return match(**merge_read_options(saved, data, options, PATTERN_POLICY))

    def _select_plotted_rows(self, label_column: str) -> dict[str, list[Any]]:
        """Return the most frequent rows by column, preferring patterns of several labels."""
        rows = self.head(MAX_REPORT_ROWS).to_pylist()
        rows.sort(key=lambda row: _has_single_label(row[label_column]))
        rows = rows[:MAX_PLOTTED_PATTERNS]
        return {name: [row[name] for row in rows] for name in self.schema.names}


def _has_single_label(pattern: Any) -> bool:
    return not isinstance(pattern, list) or (len(pattern) == 1 and _has_single_label(pattern[0]))
