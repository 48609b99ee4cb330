"""Locating pyspark, and starting and configuring a session. pyspark is imported on first use."""

import importlib.util
import os
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

lazy import findspark
lazy from py4j.protocol import Py4JError
lazy from pyspark.errors import PySparkException
lazy from pyspark.sql import SparkSession

from dmspark.errors import EngineError

LOOPBACK = "127.0.0.1"
MAX_ERROR_LINES = 40
JOB_DESCRIPTION_PROPERTY = "spark.job.description"


def is_spark_frame(data: Any) -> bool:
    """Return whether `data` is a Spark DataFrame, without importing pyspark."""
    return "pyspark" in sys.modules and hasattr(type(data), "sparkSession")


def is_spark_submit() -> bool:
    """Return whether spark-submit started this process."""
    return "PYSPARK_GATEWAY_PORT" in os.environ


def is_classic_session(session: SparkSession) -> bool:
    """Return whether `session` has a JVM of its own, unlike a Spark Connect session."""
    return isinstance(session, SparkSession)


def start_session(master: str | None = None, remote: str | None = None) -> SparkSession:
    """Return the active session, or start one on `master`, through `remote`, or locally."""
    _locate_pyspark()
    if remote:
        builder = SparkSession.builder.remote(remote)
        if remote.startswith("local"):
            _require_java()
            builder = _bind_to_loopback(builder)
            builder = builder.config("spark.connect.grpc.binding.address", LOOPBACK)
        with translate_spark_errors():
            return builder.getOrCreate()
    if not master and (active_session := SparkSession.getActiveSession()):
        return active_session
    builder = SparkSession.builder
    if not is_spark_submit():
        _require_java()
        builder = builder.appName("dmspark").config("spark.ui.showConsoleProgress", "false")
        builder = builder.config("spark.log.level", "ERROR")
        master = master or "local[*]"
    if master:
        builder = builder.master(master)
    if master and master.startswith("local"):
        builder = _bind_to_loopback(builder)
    with translate_spark_errors():
        return builder.getOrCreate()


def _bind_to_loopback(builder: Any) -> Any:
    """Configure a local Spark to listen on loopback only, and to use this Python."""
    os.environ.setdefault("SPARK_LOCAL_IP", LOOPBACK)
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    return builder.config("spark.driver.host", LOOPBACK).config("spark.ui.enabled", "false")


def get_setting(session: SparkSession, key: str) -> str | None:
    """Return the value of `key`, or None if it is unset or the platform refuses to show it."""
    with suppress(PySparkException):
        return session.conf.get(key, None)
    return None


@contextmanager
def override_settings(session: SparkSession, settings: Mapping[str, str]) -> Iterator[bool]:
    """Apply `settings` within the block, and yield whether the platform accepted them all."""
    with ExitStack() as restore:
        is_accepted = True
        for key, value in settings.items():
            previous_value = get_setting(session, key)
            try:
                session.conf.set(key, value)
            except PySparkException:
                is_accepted = False
                continue
            if previous_value is None:
                restore.callback(session.conf.unset, key)
            else:
                restore.callback(session.conf.set, key, previous_value)
        yield is_accepted


@contextmanager
def set_job_description(session: SparkSession, description: str) -> Iterator[None]:
    """Show `description` in the Spark UI for this thread's jobs, after the caller's own, if any.

    A Spark Connect server overwrites descriptions, so there the jobs get it as a tag.
    """
    with ExitStack() as restore:
        if is_classic_session(session):
            context = session.sparkContext
            previous = context.getLocalProperty(JOB_DESCRIPTION_PROPERTY)
            context.setJobDescription(f"{previous} | {description}" if previous else description)
            restore.callback(context.setLocalProperty, JOB_DESCRIPTION_PROPERTY, previous)  # type: ignore[arg-type]
        else:
            tag = description.replace(",", "")
            with suppress(PySparkException):
                session.addTag(tag)
                restore.callback(session.removeTag, tag)
        yield


@contextmanager
def translate_spark_errors() -> Iterator[None]:
    """Raise Spark's exceptions as an EngineError, without the Java stack trace."""
    try:
        yield
    except (PySparkException, Py4JError) as error:
        lines = [line for line in str(error).splitlines() if not line.lstrip().startswith("at ")]
        raise EngineError("Spark failed: " + "\n".join(lines[:MAX_ERROR_LINES]).strip()) from error


def get_first_line(error: Exception) -> str:
    """Return the first line of the message of `error`."""
    return str(error).strip().partition("\n")[0]


def _locate_pyspark() -> None:
    """Make pyspark importable: the installed package, or else the one in SPARK_HOME."""
    if importlib.util.find_spec("pyspark"):
        return
    try:
        findspark.init()
    except (ImportError, ValueError) as error:
        raise EngineError(
            "the Spark engine needs pyspark: install dmspark with its spark extra, "
            "or with its cluster extra and SPARK_HOME set to your Spark installation"
        ) from error


def _require_java() -> None:
    java_home = os.environ.get("JAVA_HOME")
    if not shutil.which("java", path=os.path.join(java_home, "bin") if java_home else None):
        location = f"in JAVA_HOME ({java_home})" if java_home else "on the PATH"
        raise EngineError(
            f"the Spark engine needs Java 17 or later, and there is no java {location}: "
            "install it, or omit master to run embedded"
        )
