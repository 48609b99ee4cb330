"""The description of its input that every learning result carries: row counts and filters."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from dmspark.errors import InputError
from dmspark.options import ensure_list
from dmspark.results.result import Result
from dmspark.results.schema import StoredRecord, stored_field
from dmspark.results.stats import Stats
from dmspark.sources.saved_options import describe_inferences
from dmspark.sources.tables import Table


@dataclass(frozen=True, kw_only=True)
class InputFilterSettings(StoredRecord):
    #: The `where` conditions of the input.
    filters: Sequence[str] = stored_field("filters", default=(), omit_default=True, decode=tuple)


class FilteredResult[Settings: InputFilterSettings](Result[Settings]):
    """A result whose headings state the `where` conditions of its input."""

    def describe_filters(self) -> list[str]:
        return [*super().describe_filters(), *self.settings.filters]


def get_filters(table: Table) -> tuple[str, ...]:
    """Return the `where` conditions of a table."""
    return tuple(map(str, ensure_list(table.options.where)))


def record_input(
    stats: Stats,
    table: Table,
    row_count: int,
    dropped: Mapping[str, int],
    allow_empty: bool = False,
) -> None:
    """Record the outcome of reading `table` in `stats`, or raise InputError if it had no rows."""
    if not row_count and not allow_empty:
        causes = "".join(f"; dropped {n:,} {reason}" for reason, n in dropped.items() if n)
        raise InputError(f"{table.name} has no rows{causes}")
    stats.rows = row_count
    stats.record_dropped(dropped)
    for note in describe_inferences(table.options):
        stats.add_note(note)
