"""Run statistics of a job, and the `dmspark` logger."""

import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Self

from dmspark.input_files import strip_input_directories
from dmspark.results.schema import StoredRecord, decode_records, encode_records, stored_field
lazy from dmspark.sources.rows import NOTE_PREFIX

#: Notes are logged as warnings, and progress as info messages.
log = logging.getLogger("dmspark")


@dataclass
class RoundStats(StoredRecord):
    """Statistics of one engine job, which counts candidates or searches for patterns.

    Attributes:
        candidates: The number of candidates counted, or of patterns that a search returned.
        rows: The number of records read.
        seconds: Elapsed time.
        bytes_sent: Bytes sent to each worker.
        bytes_returned: Bytes returned by all workers.
        kernel_seconds: CPU time, summed over the tasks.
        slowest_task: CPU time of the slowest task or, on a queue, of the slowest chain of splits.
        driver_seconds: Driver time between the previous round and this one.
    """

    candidates: int = stored_field("candidates")
    rows: int = stored_field("rows")
    seconds: float = stored_field("seconds")
    bytes_sent: int = stored_field("bytes_sent")
    bytes_returned: int = stored_field("bytes_returned")
    kernel_seconds: float = stored_field("kernel_seconds")
    slowest_task: float = stored_field("slowest_task")
    driver_seconds: float = stored_field("driver_seconds", default=0.0)


@dataclass
class Stats(StoredRecord):
    """Run statistics of a job.

    Attributes:
        rows: The number of input records, which is the denominator of every support.
        engine: The engine that ran the job.
        workers: The number of concurrent tasks.
        plan: The mining plan.
        kernel: The search or counting kernel.
        seconds: Elapsed time.
        phases: Elapsed time by phase: read, encode, search, count, schedule and list.
        rounds: The number of counting rounds.
        passes: Records read by all rounds, divided by `rows`.
        per_round: The statistics of each round.
        dropped: The number of input rows dropped, by reason.
        merged: The number of records merged into a duplicate, or without a frequent label.
        notes: The warnings of the job.
        input_files: The files that the job read. They are never stored.
    """

    rows: int = stored_field("rows", default=0)
    engine: str = stored_field("engine", default="")
    workers: int = stored_field("workers", default=0)
    plan: str = stored_field("plan", default="")
    kernel: str = stored_field("kernel", default="")
    seconds: float = stored_field("seconds", default=0.0)
    phases: dict[str, float] = stored_field("phases", default_factory=dict)
    rounds: int = stored_field("rounds", default=0)
    passes: float = stored_field("passes", default=0.0)
    per_round: list[RoundStats] = stored_field(
        "per_round", default_factory=list, encode=encode_records, decode=decode_records(RoundStats)
    )
    dropped: dict[str, int] = stored_field("dropped", default_factory=dict)
    merged: int = stored_field("merged", default=0)
    notes: list[str] = stored_field("notes", default_factory=list)
    input_files: tuple[str, ...] = field(default=(), compare=False, repr=False)

    def add_note(self, text: str) -> None:
        """Append a note and log it as a warning."""
        self.notes.append(text)
        log.warning(text)

    def record_dropped(self, dropped: Mapping[str, int]) -> None:
        """Set the counts of dropped rows, and add a note for each reason.

        A reason that starts with NOTE_PREFIX counts retained rows, so it gets only the note.
        """
        self.dropped = {}
        for reason, count in sorted(dropped.items()):
            if count and reason.startswith(NOTE_PREFIX):
                self.add_note(f"{count:,} {reason.removeprefix(NOTE_PREFIX)}")
            elif count:
                self.dropped[reason] = count
                self.add_note(f"dropped {count:,} {reason}")

    @contextmanager
    def time_phase(self, name: str) -> Iterator[None]:
        """Add the block's elapsed time to phase `name`, excluding that of nested phases."""
        start_time, seconds_before = time.perf_counter(), sum(self.phases.values())
        try:
            yield
        finally:
            nested_seconds = sum(self.phases.values()) - seconds_before
            own_seconds = time.perf_counter() - start_time - nested_seconds
            self.phases[name] = self.phases.get(name, 0.0) + own_seconds

    def add_round(self, round_stats: RoundStats) -> None:
        """Append a completed round, and update `rounds` and `passes`."""
        self.per_round.append(round_stats)
        self.rounds += 1
        self.passes += round_stats.rows / self.rows

    def remove_local_paths(self) -> Self:
        """Return a copy whose notes and drop reasons name input files by base name only."""
        dropped: dict[str, int] = {}
        for reason, count in self.dropped.items():
            portable_reason = strip_input_directories(reason, self.input_files)
            dropped[portable_reason] = dropped.get(portable_reason, 0) + count
        notes = [strip_input_directories(note, self.input_files) for note in self.notes]
        return replace(self, dropped=dropped, notes=notes, input_files=())
