"""The steps that the rules of all pattern families share: their engine and their statistics."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from dmspark.engine import Engine, ExecutionOptions
from dmspark.engine.output.options import OutputOptions
from dmspark.engine.output.writer import OutputWriter
from dmspark.mining.core.source import RecordSource
from dmspark.results.stats import Stats


@contextmanager
def open_rule_output(
    source: RecordSource | None, execution: ExecutionOptions, output_options: OutputOptions
) -> Iterator[tuple[Engine, OutputWriter]]:
    """Open the engine that mined `source`, except as `execution` specifies, and the writer."""
    data = source and source.data
    names_engine = execution.spark is not None or execution.master or execution.remote
    if source and isinstance(source.execution, ExecutionOptions) and not names_engine:
        overrides = {name: value for name, value in vars(execution).items() if value is not None}
        execution = replace(source.execution, **overrides)
    with output_options.select_execution(execution).create_engine(data) as engine:
        writer = output_options.open_writer(engine, data)
        assert writer is not None
        yield engine, writer


def extend_stats(stats: Stats, start_time: float, notes: Iterable[str] = ()) -> Stats:
    """Return a copy of the statistics of mining, plus the time since `start_time` and `notes`."""
    seconds = stats.seconds + time.perf_counter() - start_time
    stats = replace(stats, seconds=seconds, notes=list(stats.notes))
    for note in notes:
        stats.add_note(note)
    return stats
