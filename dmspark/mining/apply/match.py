"""Matching of mined patterns against other data: their counts, or the records that contain them."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from dmspark.engine.output.options import OutputOptions
from dmspark.engine.output.tables import LazyTable
from dmspark.mining.core.family import PatternFamily
from dmspark.mining.core.settings import PatternSettings, report_inferences
from dmspark.mining.core.source import RecordSource
from dmspark.options import declare_option, ensure_list, validate_integer
from dmspark.results.result import Result
from dmspark.results.schema import StoredRecord, stored_field
from dmspark.results.stats import Stats
from dmspark.sources.options import ReadOptions
lazy from dmspark.mining.apply.match_job import MatchJob

DEFAULT_MAX_MATCHES = 20_000_000


@dataclass(frozen=True)
class MatchOptions:
    """The form of the result of `match`."""

    records: bool = declare_option(
        "List which records contain which patterns, instead of counting.", False
    )
    max_matches: int | None = declare_option(
        "With records: fail with a limit error if there are more rows than this. Default: "
        f"{DEFAULT_MAX_MATCHES:,}, or no limit if the output is a directory or a table."
    )

    def __post_init__(self) -> None:
        validate_integer("max_matches", self.max_matches)


@dataclass(frozen=True, kw_only=True)
class MatchSettings(StoredRecord):
    """The stored settings of `Matches`."""

    family_name: str = stored_field("patterns")
    lists_records: bool = stored_field("records")
    where: Sequence[str] = stored_field("where", default=(), omit_default=True)


class Matches(Result[MatchSettings]):
    """Mined patterns, evaluated on other data.

    The columns are those of the pattern, then `count`, `support` and `mined_support`, in the row
    order of the mined result. With `records=True` they are the record's key, `pattern` (the row
    index in the mined result) and those of the pattern.

    Example:
        >>> itemsets = dm.mine_itemsets([["a", "b"], ["a"]], min_count=2)
        >>> itemsets.match([["a"], ["c"]]).to_arrow().to_pylist()
        [{'items': ['a'], 'count': 1, 'support': 0.5, 'mined_support': 1.0}]
    """

    name = "matches"
    unprinted_columns = ("item_codes", "sequence_codes", "label_codes")
    #: The `to_display_columns` of the mined result; None after loading.
    format_patterns: Callable[[pa.Table], Any] | None = None

    def get_sort_keys(self) -> list[tuple[str, str]]:
        if not self.settings.lists_records:
            return [("count", "descending")]
        names = self.schema.names
        return [(name, "ascending") for name in names[: names.index("pattern") + 1]]

    def format_headline(self) -> str:
        name = self.settings.family_name
        rows = f"matches of {name}" if self.settings.lists_records else f"{name} counted"
        return f"{len(self):,} {rows} in {self.stats.rows:,} records"

    def describe_filters(self) -> list[str]:
        return list(self.settings.where)

    def to_display_columns(self, rows: pa.Table) -> dict[str, list[Any]]:
        return self.format_patterns(rows) if self.format_patterns else rows.to_pydict()


def match_patterns[Settings: PatternSettings](
    mined: Result[Settings],
    family: PatternFamily,
    source: RecordSource,
    options: MatchOptions,
    read_options: ReadOptions,
    output_options: OutputOptions,
) -> Matches:
    """Evaluate the patterns of `mined` on `source`, whose records must have keys."""
    start_time, stats = time.perf_counter(), Stats(plan="count")
    table: pa.Table | LazyTable
    with source.open_engine() as engine, engine.describe_jobs(f"matching {mined.name}"):
        job = MatchJob(engine, mined, family, source._replace(execution=engine), stats)
        if writer := output_options.open_writer(engine, source.data):
            with writer.discard_on_failure():
                if options.records:
                    table, has_match = job.write_records(writer, options.max_matches)
                else:
                    table, has_match = job.write_counts(writer)
        elif options.records:
            table, has_match = job.collect_records(options.max_matches or DEFAULT_MAX_MATCHES)
        else:
            table, has_match = job.collect_counts()
    report_inferences(stats, read_options)
    if len(mined) and not has_match:
        stats.add_note(f"no record contains any of the {mined.name}: check the read options")
    stats.seconds = time.perf_counter() - start_time
    where = tuple(map(str, ensure_list(read_options.where)))
    settings = MatchSettings(family_name=mined.name, lists_records=options.records, where=where)
    matches = Matches(table, stats, settings)
    matches.format_patterns = mined.to_display_columns
    return matches.commit_output()
