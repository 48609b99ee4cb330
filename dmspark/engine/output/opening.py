"""Reopening a committed directory or catalog table."""

import os
import sys
from typing import Any

lazy from pyspark.sql import SparkSession

from dmspark.engine.output.manifest import Manifest
from dmspark.engine.output.tables import LazyTable
from dmspark.engine.paths import TABLE_PREFIX, is_uri
from dmspark.engine.spark.session import is_spark_submit, start_session
lazy from dmspark.engine.output.arrow_directory import ArrowDirectory
lazy from dmspark.engine.output.catalog import open_catalog_table
lazy from dmspark.engine.output.spark_directory import open_directory

#: The schemes that Arrow reads without Hadoop's libraries.
ARROW_SCHEMES = ("file:", "s3:")


def open_output(location: str, session: Any = None) -> tuple[LazyTable, Manifest]:
    """Return the table at `location`, and its manifest.

    Spark reads a catalog table, and any directory if `session` is given. If a session is active,
    it also reads a directory that is neither local nor at an s3: URI.
    """
    if location.startswith(TABLE_PREFIX):
        return open_catalog_table(session or start_session(), location)
    if session is None and not _is_arrow_location(location) and _has_active_session():
        session = start_session()
    if session is None:
        return ArrowDirectory(location).open_result()
    return open_directory(session, location)


def _is_arrow_location(location: str) -> bool:
    if is_uri(location):
        return location.startswith(ARROW_SCHEMES)
    return os.path.exists(os.path.expanduser(location))


def _has_active_session() -> bool:
    return is_spark_submit() or ("pyspark" in sys.modules and bool(SparkSession.getActiveSession()))
