"""Output to a table of Spark's catalog.

The rows go to a staging table. The commit stores the manifest in its properties, and renames it.
"""

import re
import uuid
from collections.abc import Sequence
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark.sql import SparkSession

from dmspark.engine.output.manifest import Manifest
from dmspark.engine.output.spark_job import run_write_job, validate_row_count
from dmspark.engine.output.spark_table import LazySparkTable
from dmspark.engine.output.tables import LazyTable
from dmspark.engine.output.writer import OutputWriter
from dmspark.engine.paths import TABLE_PREFIX
from dmspark.engine.protocol import Dataset
from dmspark.engine.spark.engine import SparkEngine
from dmspark.engine.spark.session import get_setting, translate_spark_errors
from dmspark.errors import InputError

IDENTIFIER = r"(?:\w+|`[^`]+`)"
TABLE_NAME = re.compile(rf"(?P<namespace>(?:{IDENTIFIER}\.){{0,2}})(?P<table>{IDENTIFIER})")
PROPERTY_PREFIX = "dmspark.manifest."
#: The Hive metastore limits a property's value to 4,000 characters.
MAX_PROPERTY_LENGTH = 4000


class CatalogTable(OutputWriter):
    """A managed table, in the session's default format."""

    def __init__(self, engine: SparkEngine, destination: str, overwrite: bool) -> None:
        super().__init__(destination, overwrite)
        self._engine, self._session = engine, engine.session
        self._namespace, self._name = _parse_table_name(destination)
        self._staging_name = f"{self._namespace}dmspark_staging_{uuid.uuid4().hex}"

    def validate_destination(self) -> None:
        with translate_spark_errors():
            catalog, namespace = self._session.catalog, self._namespace.removesuffix(".")
            if namespace and not catalog.databaseExists(namespace):
                raise InputError(f"cannot write {self.location}: no such database: {namespace}")
            if not catalog.tableExists(self._name):
                return
            manifest_text = _read_manifest_text(self._session, self._name)
            frame = self._session.table(self._name)
            is_unchanged_result = (
                manifest_text is not None
                and Manifest.from_json(manifest_text, self.location).row_count == frame.count()
            )
            self._validate_replaceable(frame.inputFiles(), [] if is_unchanged_result else ["data"])

    def _write_datasets(
        self, datasets: Sequence[Dataset[Any]], schema: pa.Schema
    ) -> tuple[LazyTable, list[Any]]:
        table_format = get_setting(self._session, "spark.sql.sources.default") or "parquet"
        read_staging_table = partial(self._session.table, self._staging_name)
        stored_schema, row_count, summaries = run_write_job(
            self._engine,
            datasets,
            schema,
            lambda writer: writer.format(table_format).saveAsTable(self._staging_name),
        )
        validate_row_count(read_staging_table, row_count, self.location)
        table = LazySparkTable(read_staging_table(), stored_schema, row_count)
        table.commit = partial(self._commit_table, Manifest(stored_schema, row_count, {}, b""))
        return table, summaries

    def _commit_table(self, manifest: Manifest, description: bytes) -> LazyTable:
        # The text has neither a single quote nor a backslash, since it lists no file.
        text = manifest._replace(description=description).to_json()
        properties = ", ".join(
            f"'{PROPERTY_PREFIX}{index:05}' = '{text[offset : offset + MAX_PROPERTY_LENGTH]}'"
            for index, offset in enumerate(range(0, len(text), MAX_PROPERTY_LENGTH))
        )
        with self.discard_on_failure():
            self._run_statement(
                f"ALTER TABLE {self._staging_name} SET TBLPROPERTIES ({properties})"
            )
            self.validate_destination()
        self._run_statement(f"DROP TABLE IF EXISTS {self._name}")
        self._run_statement(f"ALTER TABLE {self._staging_name} RENAME TO {self._name}")
        with translate_spark_errors():
            return _open_rows(self._session, self._name, manifest)

    def _run_statement(self, statement: str) -> None:
        with translate_spark_errors():
            self._session.sql(statement).collect()

    def _discard_staged_rows(self) -> None:
        self._run_statement(f"DROP TABLE IF EXISTS {self._staging_name}")


def open_catalog_table(session: SparkSession, location: str) -> tuple[LazyTable, Manifest]:
    """Return the committed table `table:db.name`, and its manifest."""
    _, name = _parse_table_name(location)
    with translate_spark_errors():
        if not session.catalog.tableExists(name):
            raise InputError(f"{location}: no such table")
        manifest = Manifest.from_json(_read_manifest_text(session, name), location)
        if (row_count := session.table(name).count()) != manifest.row_count:
            raise InputError(
                f"{location} has changed: it has {row_count:,} rows, and was committed with "
                f"{manifest.row_count:,}"
            )
        return _open_rows(session, name, manifest), manifest


def _open_rows(session: SparkSession, name: str, manifest: Manifest) -> LazyTable:
    frame = session.table(name)
    return LazySparkTable(frame, manifest.schema, manifest.row_count, frame.inputFiles())


def _parse_table_name(location: str) -> tuple[str, str]:
    """Return the namespace with its trailing dot, and the full name, both as safe SQL."""
    if not (match := TABLE_NAME.fullmatch(location.removeprefix(TABLE_PREFIX))):
        raise InputError(f"{location!r} is not a table name; expected table:name or table:db.name")
    identifiers = [f"`{name.strip('`')}`" for name in re.findall(IDENTIFIER, match[0])]
    return "".join(f"{name}." for name in identifiers[:-1]), ".".join(identifiers)


def _read_manifest_text(session: SparkSession, name: str) -> str | None:
    rows = session.sql(f"SHOW TBLPROPERTIES {name}").collect()
    chunks = sorted((key, value) for key, value in rows if key.startswith(PROPERTY_PREFIX))
    return "".join(value for _, value in chunks) or None
