"""Output directories on Spark's Hadoop file systems, for classic sessions and Spark Connect."""

import os
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession, functions

from dmspark.engine.output.directory import DirectoryWriter
from dmspark.engine.output.manifest import MANIFEST_DIRECTORY, Manifest
from dmspark.engine.output.spark_job import run_write_job, validate_row_count
from dmspark.engine.output.spark_table import LazySparkTable
from dmspark.engine.output.tables import LazyTable
from dmspark.engine.output.writer import OutputWriter
from dmspark.engine.paths import is_uri, redact_uri
from dmspark.engine.protocol import Dataset
from dmspark.engine.spark.engine import SparkEngine
from dmspark.engine.spark.file_sources import escape_glob, load_files
from dmspark.engine.spark.session import get_setting, translate_spark_errors
from dmspark.engine.spark.walking import list_hadoop_files
from dmspark.errors import EngineError, InputError

#: The hidden names that Spark, its commit protocols and dmspark create in an output directory.
OWN_HIDDEN_PREFIXES = ("_SUCCESS", "_committed_", "_started_", "_temporary", MANIFEST_DIRECTORY)


class HadoopDirectory(DirectoryWriter):
    """A directory that a classic session's driver commits through Hadoop's FileSystem."""

    def __init__(self, engine: SparkEngine, destination: str, overwrite: bool) -> None:
        super().__init__(destination, overwrite)
        self._engine, session = engine, engine.session
        assert session._jvm
        self._create_path = session._jvm.org.apache.hadoop.fs.Path
        with translate_spark_errors():
            root = self._create_path(_resolve_directory(session, destination))
            configuration = session._jsparkSession.sessionState().newHadoopConf()
            self._filesystem = root.getFileSystem(configuration)
            self._root: str = self._filesystem.makeQualified(root).toString()

    def _resolve_path(self, path: str) -> Any:
        return self._create_path(f"{self._root}/{path}")

    def _list_sizes(self, directory: str) -> dict[str, int]:
        with translate_spark_errors():
            if not self._filesystem.exists(path := self._resolve_path(directory)):
                return {}
            if self._filesystem.getFileStatus(path).isFile():
                raise InputError(f"{self.location} is a file; expected a directory")
            statuses = self._filesystem.listStatus(path)
            return {status.getPath().getName(): status.getLen() for status in statuses}

    def _read_manifest_text(self) -> str | None:
        return _read_manifest_text(self._engine.session, self._root)

    def _write_file(self, path: str, content: bytes) -> None:
        with translate_spark_errors():
            stream = self._filesystem.create(self._resolve_path(path))
            stream.write(content)
            stream.close()

    def _create_directory(self, path: str) -> None:
        with translate_spark_errors():
            self._filesystem.mkdirs(self._resolve_path(path))

    def _move_file(self, source: str, target: str) -> None:
        with translate_spark_errors():
            if not self._filesystem.rename(self._resolve_path(source), self._resolve_path(target)):
                raise EngineError(f"could not rename {source} to {target} in {self.location}")

    def _delete_path(self, path: str) -> None:
        with translate_spark_errors():
            hadoop_path = self._resolve_path(path)
            if not self._filesystem.delete(hadoop_path, True) and self._filesystem.exists(
                hadoop_path
            ):
                raise EngineError(f"could not delete {path} in {self.location}")

    def _write_parts(
        self, datasets: Sequence[Dataset[Any]], schema: pa.Schema
    ) -> tuple[pa.Schema, int, list[Any]]:
        staging_uri = f"{self._root}/{self._staging_directory}"
        return _write_directory(self._engine, datasets, schema, staging_uri, self.location)

    def _open_table(self, directory: str, manifest: Manifest) -> LazyTable:
        return _open_parts(self._engine.session, f"{self._root}/{directory}".rstrip("/"), manifest)


class ConnectDirectory(OutputWriter):
    """A directory of a Spark Connect session, which can neither rename nor delete a file.

    Spark's job commit moves the parts into place, and a second job writes the manifest.
    """

    def __init__(self, engine: SparkEngine, destination: str, overwrite: bool) -> None:
        super().__init__(destination, overwrite)
        self._engine, self._session = engine, engine.session
        self._root = destination.rstrip("/")
        self._has_previous_result = self._has_staged_rows = False

    def validate_destination(self) -> None:
        names = set(_list_visible_sizes(self._session, self._root))
        # Overwriting deletes the entire directory. Spark lists no hidden file, but a glob finds it.
        hidden_patterns = ",".join([".*", *_list_complement_globs("_", OWN_HIDDEN_PREFIXES)])
        hidden_glob = f"{escape_glob(self._root)}/{{{hidden_patterns}}}"
        if _load_if_exists(self._session, hidden_glob, "binaryFile") is not None:
            self._validate_replaceable(names, ["a hidden file"])
        if names:
            manifest_text = _read_manifest_text(self._session, self._root)
            own_names = (
                manifest_text and Manifest.from_json(manifest_text, self.location).part_sizes
            )
            self._validate_replaceable(names, names.difference(own_names or ()))
        self._has_previous_result = bool(names)

    def _write_datasets(
        self, datasets: Sequence[Dataset[Any]], schema: pa.Schema
    ) -> tuple[LazyTable, list[Any]]:
        if self._has_previous_result:
            # Compute the rows first, so that an error in them leaves the previous result.
            datasets = [dataset.persist() for dataset in datasets]
            for dataset in datasets:
                dataset.map_partitions(lambda values: [sum(1 for _ in values)]).collect()
        self._has_staged_rows = True
        stored_schema, row_count, summaries = _write_directory(
            self._engine, datasets, schema, self._root, self.location
        )
        part_sizes = _list_visible_sizes(self._session, self._root)
        manifest = Manifest(stored_schema, row_count, part_sizes, b"")
        table = _open_parts(self._session, self._root, manifest)
        table.commit = partial(self._write_manifest, manifest)
        return table, summaries

    def _write_manifest(self, manifest: Manifest, description: bytes) -> LazyTable:
        text = manifest._replace(description=description).to_json()
        with translate_spark_errors():
            frame = self._session.range(1, numPartitions=1).select(functions.lit(text))
            frame.write.text(f"{self._root}/{MANIFEST_DIRECTORY}", compression="none")
        return _open_parts(self._session, self._root, manifest)

    def _discard_staged_rows(self) -> None:
        if not self._has_staged_rows:
            return
        # A partitioned write of no rows empties the directory, and creates no part.
        with translate_spark_errors():
            no_rows = self._session.range(0).withColumn("value", functions.col("id"))
            writer = no_rows.write.option("partitionOverwriteMode", "static").partitionBy("id")
            writer.parquet(self._root, "overwrite")


def open_directory(session: SparkSession, path: str) -> tuple[LazyTable, Manifest]:
    """Return the committed table in the directory `path`, and its manifest."""
    root, location = _resolve_directory(session, path), redact_uri(path)
    manifest = Manifest.from_json(_read_manifest_text(session, root), location)
    manifest.validate_parts(_list_visible_sizes(session, root), location)
    return _open_parts(session, root, manifest), manifest


def _resolve_directory(session: SparkSession, path: str) -> str:
    """Make a local path absolute, since a local session's JVM has its own working directory."""
    if not is_uri(path) and str(get_setting(session, "spark.master")).startswith("local"):
        return os.path.abspath(os.path.expanduser(path))
    return path.rstrip("/")


def _write_directory(
    engine: SparkEngine,
    datasets: Sequence[Dataset[Any]],
    schema: pa.Schema,
    directory: str,
    location: str,
) -> tuple[pa.Schema, int, list[Any]]:
    stored_schema, row_count, summaries = run_write_job(
        engine, datasets, schema, lambda writer: writer.mode("overwrite").save(directory)
    )
    pattern = f"{escape_glob(directory)}/part-*"
    validate_row_count(
        partial(load_files, engine.session, [pattern], "parquet"), row_count, location
    )
    return stored_schema, row_count, summaries


def _open_parts(session: SparkSession, directory: str, manifest: Manifest) -> LazyTable:
    uris = [f"{directory}/{name}" for name in manifest.part_sizes]
    return LazySparkTable.from_files(session, uris, manifest.schema, manifest.row_count)


def _read_manifest_text(session: SparkSession, directory: str) -> str | None:
    pattern = f"{escape_glob(directory)}/{MANIFEST_DIRECTORY}/[!._]*"
    if (frame := _load_if_exists(session, pattern, "text")) is None:
        return None
    with translate_spark_errors():
        return "".join(row[0] for row in frame.collect())


def _list_visible_sizes(session: SparkSession, directory: str) -> dict[str, int]:
    """Return the size of each non-hidden file at any depth, by base name."""
    if (frame := _load_if_exists(session, escape_glob(directory), "binaryFile")) is None:
        return {}
    with translate_spark_errors():
        sizes = {os.path.basename(file.path): file.size for file in list_hadoop_files(frame)}
        # A scan skips empty files.
        return dict.fromkeys(map(os.path.basename, frame.inputFiles()), 0) | sizes


def _load_if_exists(session: SparkSession, pattern: str, file_format: str) -> DataFrame | None:
    with translate_spark_errors():
        try:
            frame = load_files(session, [pattern], file_format)
            return frame if frame.columns else None
        except AnalysisException as error:
            if error.getCondition() != "PATH_NOT_FOUND":
                raise
            return None


def _list_complement_globs(stem: str, prefixes: Iterable[str]) -> list[str]:
    """Return globs for the names that start with `stem`, but with none of `prefixes`."""
    prefixes = [prefix for prefix in prefixes if prefix.startswith(stem)]
    if stem in prefixes:
        return []
    next_characters = sorted({prefix[len(stem)] for prefix in prefixes})
    globs = [stem, f"{stem}[!{''.join(next_characters)}]*"]
    for character in next_characters:
        globs += _list_complement_globs(stem + character, prefixes)
    return globs
