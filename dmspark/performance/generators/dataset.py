"""The result type of the generators, and the parser of their size specifications."""

import itertools
import re
from collections.abc import Callable, Iterator
from typing import IO, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from dmspark.errors import InputError

SCALES = {"": 1, "K": 10**3, "M": 10**6, "B": 10**9}


class SyntheticDataset(NamedTuple):
    """One or more batches of generated records, and a function that formats them as text lines."""

    batches: Iterator[pa.RecordBatch]
    format_lines: Callable[[pa.RecordBatch], pa.Array]

    def to_arrow(self) -> pa.Table:
        return pa.Table.from_batches(self.batches)

    def write_text(self, stream: IO[bytes]) -> None:
        for batch in self.batches:
            lines = pc.binary_join_element_wise(
                self.format_lines(batch).cast(pa.string()), "", "\n"
            )
            stream.write(lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()])

    def write_parquet(self, stream: IO[bytes]) -> None:
        first = next(self.batches)
        with pq.ParquetWriter(stream, first.schema) as writer:
            for batch in itertools.chain([first], self.batches):
                writer.write_batch(batch)


def parse_spec(spec: str, letters: str, example: str, **defaults: float) -> list[float]:
    """Return the number after each of `letters`, in order, in a `spec` such as T10I4D100K.

    A letter in `defaults` is optional. Every number must be positive.
    """
    field_patterns = [
        rf"(?:{letter}(\d+(?:\.\d+)?)([KMB]?)\.?){'?' if letter in defaults else ''}"
        for letter in letters
    ]
    match = re.fullmatch("".join(field_patterns), spec.strip().upper())
    if not match:
        raise InputError(f"invalid generator spec {spec!r}; expected a form such as {example}")
    values = [
        defaults[letter] if number is None else float(number) * SCALES[scale]
        for letter, number, scale in zip(
            letters, match.groups()[::2], match.groups()[1::2], strict=True
        )
    ]
    if not all(values):
        raise InputError(f"every number in the generator spec {spec!r} must be above 0")
    return values
