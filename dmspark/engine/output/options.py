"""The options of distributed output, and the selection of a writer from them."""

import os
from dataclasses import dataclass, replace
from typing import Any

from dmspark.engine.embedded.engine import EmbeddedEngine
from dmspark.engine.options import ExecutionOptions
from dmspark.engine.paths import TABLE_PREFIX, is_distributed_location, redact_uri
from dmspark.engine.protocol import Engine
from dmspark.engine.spark.session import is_classic_session, is_spark_frame, translate_spark_errors
from dmspark.errors import InputError
from dmspark.input_files import register_input_files
from dmspark.options import declare_option
lazy from dmspark.engine.output.arrow_directory import ArrowDirectory
lazy from dmspark.engine.output.catalog import CatalogTable
lazy from dmspark.engine.output.spark_directory import ConnectDirectory, HadoopDirectory
lazy from dmspark.engine.output.writer import OutputWriter
lazy from dmspark.engine.spark.engine import SparkEngine


@dataclass(frozen=True)
class OutputOptions:
    """The destination of a result that the workers write themselves."""

    output: str | os.PathLike[str] | None = declare_option(
        "A directory (a path or URI that ends in /) or table:db.name, to which the workers write "
        "the result as Parquet. The result then reads its rows from there.",
        command=False,
    )
    overwrite: bool = declare_option(
        "Whether output may replace a previous result.", False, command=False
    )

    def __post_init__(self) -> None:
        if self.output is not None and not is_distributed_location(self.destination):
            raise InputError(
                f"output={redact_uri(self.destination)!r} is neither a directory, which ends in /, "
                "nor table:db.name; to save a single file, call write on the result"
            )

    @property
    def destination(self) -> str:
        """The value of `output` as text. A path object cannot end in /, so that is implied."""
        if isinstance(self.output, os.PathLike) and not os.path.splitext(self.output)[1]:
            return os.path.join(self.output, "")
        return os.fspath(self.output or "")

    def select_execution(self, execution: ExecutionOptions) -> ExecutionOptions:
        """Return `execution`, with a Spark session if the destination is a catalog table."""
        if not self.destination.startswith(TABLE_PREFIX):
            return execution
        return replace(execution, spark=execution.get_session(self.destination))

    def open_writer(self, engine: Engine, data: Any = None) -> OutputWriter | None:
        """Return the writer, or None without `output`. An occupied destination is refused.

        Args:
            engine: The engine of the datasets that will be written.
            data: The job's input. A DataFrame or a catalog table must be passed to be protected
                from `overwrite`; files are protected once the job has listed them.
        """
        if self.output is None:
            return None
        writer: OutputWriter
        if isinstance(engine, EmbeddedEngine):
            writer = ArrowDirectory(self.destination, self.overwrite)
        else:
            assert isinstance(engine, SparkEngine)
            if self.overwrite:
                _register_frame_files(engine, data)
            if self.destination.startswith(TABLE_PREFIX):
                writer = CatalogTable(engine, self.destination, self.overwrite)
            elif is_classic_session(engine.session):
                writer = HadoopDirectory(engine, self.destination, self.overwrite)
            else:
                writer = ConnectDirectory(engine, self.destination, self.overwrite)
        writer.validate_destination()
        return writer


def _register_frame_files(engine: SparkEngine, data: Any) -> None:
    with translate_spark_errors():
        if isinstance(data, str) and data.startswith(TABLE_PREFIX):
            data = engine.session.table(data.removeprefix(TABLE_PREFIX))
        if is_spark_frame(data):
            register_input_files(data.inputFiles())
