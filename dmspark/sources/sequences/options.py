"""Options that locate the sequences in an input."""

from collections.abc import Sequence
from dataclasses import dataclass

from dmspark.errors import InputError
from dmspark.options import declare_option, ensure_list
from dmspark.sources.item_options import validate_item_options
from dmspark.sources.sequences.time_scale import TimeSpan


@dataclass(frozen=True)
class SequenceOptions:
    """Sequence layout; by default a sequence is a line of text or a row of the only list column."""

    by: Sequence[str] | None = declare_option(
        "The columns that identify a sequence in an event log."
    )
    item: str | None = declare_option("The item column; without by, a column of lists.")
    item_separator: str | None = declare_option(
        "Split each field of item at this string, such as |. An empty string disables splitting."
    )
    label: str | None = declare_option("With by and item: the column of the items' display names.")
    time: Sequence[str] | None = declare_option(
        "With by: a column of numbers, dates or timestamps, or a date and a time-of-day column. "
        "Further columns order the events with equal times. Default: the order of the rows."
    )
    session_gap: float | str | None = declare_option(
        "Start a new sequence when the time since the previous event exceeds this."
    )

    def __post_init__(self) -> None:
        validate_item_options(self.by, self.item, self.label, self.item_separator)
        if ensure_list(self.time) and not ensure_list(self.by):
            raise InputError("time needs by, the columns that identify a row's sequence")
        TimeSpan.parse_option("session_gap", self.session_gap)
