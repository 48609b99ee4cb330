"""Sequences as the input of a job."""

from dataclasses import dataclass
from typing import Any

from dmspark.engine import Dataset, Engine
from dmspark.mining.core.display_names import DisplayNames
from dmspark.mining.sequences.options import GapOptions
from dmspark.sources.options import ReadOptions
from dmspark.sources.records import Records
from dmspark.sources.sequences import SequenceOptions, read_sequences
from dmspark_kernels.sequences.time_constraints import NO_TIME_CONSTRAINTS, TimeConstraints


@dataclass
class SequenceReader:
    """The `read` function of a `RecordSource` of sequences.

    The unit of time depends on the input, so reading sets `time_constraints` from `gap_options`.
    """

    read_options: ReadOptions
    sequence_options: SequenceOptions
    gap_options: GapOptions
    with_keys: bool = False
    #: The display names that the input may use in place of codes.
    accepted_names: DisplayNames | None = None
    time_constraints: TimeConstraints = NO_TIME_CONSTRAINTS

    def __call__(self, engine: Engine, data: Any) -> Dataset[Records]:
        records, scale = read_sequences(
            engine, data, self.read_options, self.sequence_options, self.with_keys
        )
        self.time_constraints = self.gap_options.to_ticks(scale)
        if self.accepted_names:
            records = records.map_batches(self.accepted_names.replace_names)
        return records
