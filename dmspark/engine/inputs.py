"""Selection of the file listing that belongs to an engine."""

from collections.abc import Sequence

from dmspark.engine.embedded.engine import EmbeddedEngine
from dmspark.engine.files import FileListing
from dmspark.engine.protocol import Engine
from dmspark.errors import InputError
lazy from dmspark.engine.embedded.files import ArrowFileListing
lazy from dmspark.engine.spark.files import SparkFileListing


def list_files(engine: Engine, paths: str | Sequence[str]) -> FileListing:
    """List the union of files, directories, globs and URIs through the engine's file systems."""
    paths = [paths] if isinstance(paths, str) else list(dict.fromkeys(paths))
    if not paths or not all(paths):
        raise InputError("the input path is empty; pass a file, directory, glob or URI")
    if isinstance(engine, EmbeddedEngine):
        return ArrowFileListing(engine, paths)
    return SparkFileListing(engine, paths)
