"""Validation of the executors' Python environment, and shipping of dmspark, once per session."""

import atexit
import json
import os
import shutil
import tempfile
import weakref
import zipfile
from collections.abc import Iterator
from importlib import resources
from importlib.resources.abc import Traversable
from typing import Any

from pyspark.sql import SparkSession

from dmspark.engine.spark.session import get_setting, is_classic_session, translate_spark_errors
from dmspark.errors import EngineError
from dmspark.version import __version__

SHIPPED_PACKAGES = ("dmspark", "dmspark_kernels")
REQUIRED_MODULES = ("numpy", "numba")

#: Spark enforces this setting as a limit on each Python worker's address space.
PYTHON_MEMORY_SETTING = "spark.executor.pyspark.memory"
#: Prevents Arrow's and glibc's allocators from reserving address space that they do not use.
COMPACT_ALLOCATOR_ENVIRONMENT = {"ARROW_DEFAULT_MEMORY_POOL": "system", "MALLOC_ARENA_MAX": "1"}
#: The address space of a worker that compiles kernels, with and without that environment.
COMPACT_OVERHEAD_BYTES = 700 << 20
DEFAULT_OVERHEAD_BYTES = 1900 << 20
MIN_TASK_MEMORY_BYTES = 32 << 20

_task_memory_limits: weakref.WeakKeyDictionary[SparkSession, int | None]
_task_memory_limits = weakref.WeakKeyDictionary()


def prepare_executors(session: SparkSession, task_count: int) -> int | None:
    """Ship dmspark to executors that lack it, and return their memory limit per task, if any.

    Raises:
        EngineError: The executors lack a library, have another version of dmspark, or have too
            little address space.
    """
    if session in _task_memory_limits:
        return _task_memory_limits[session]
    if is_classic_session(session) and get_setting(session, PYTHON_MEMORY_SETTING):
        context = session.sparkContext
        context.environment = COMPACT_ALLOCATOR_ENVIRONMENT | context.environment
    reports = _probe_executors(session, task_count)
    if missing := sorted({name for report in reports for name in report["missing_modules"]}):
        raise EngineError(
            f"the executors' Python ({reports[0]['python']}) lacks {' and '.join(missing)}: "
            "install numpy, numba and pyarrow there, or ship an environment with --archives"
        )
    versions = {report["version"] for report in reports}
    if other_versions := sorted(versions - {None, __version__}):
        raise EngineError(
            f"the driver has dmspark {__version__}, and executors have "
            f"{', '.join(other_versions)}: install the same version, or uninstall theirs so "
            "that the driver's is shipped"
        )
    limits = [_compute_task_memory(report) for report in reports if report["address_space"] > 0]
    if None in versions:
        _ship_packages(session)
    return _task_memory_limits.setdefault(session, min(limits, default=None))


def _probe_executors(session: SparkSession, task_count: int) -> list[dict[str, Any]]:
    # A nested function with local imports is pickled by value, and so runs without dmspark.
    def report_environment(batches: Iterator[Any]) -> Iterator[Any]:
        import importlib.util
        import sys

        import pyarrow

        find_spec = importlib.util.find_spec
        package = find_spec("dmspark") and importlib.import_module("dmspark")
        resource = find_spec("resource") and importlib.import_module("resource")
        report = {
            "python": sys.executable,
            "version": getattr(package, "__version__", None),
            "missing_modules": [name for name in REQUIRED_MODULES if not find_spec(name)],
            "address_space": resource.getrlimit(resource.RLIMIT_AS)[0] if resource else 0,
            "is_compact": COMPACT_ALLOCATOR_ENVIRONMENT.items() <= os.environ.items(),
        }
        if resource and report["address_space"] == resource.RLIM_INFINITY:
            report["address_space"] = 0
        for _ in batches:
            yield pyarrow.record_batch({"report": [json.dumps(report)]})

    with translate_spark_errors():
        tasks = session.range(task_count, numPartitions=task_count)
        rows = tasks.mapInArrow(report_environment, "report string").collect()
    return [json.loads(row.report) for row in rows]


def _compute_task_memory(report: dict[str, Any]) -> int:
    """Return the address space that remains for a task's data after the libraries are loaded."""
    overhead = COMPACT_OVERHEAD_BYTES if report["is_compact"] else DEFAULT_OVERHEAD_BYTES
    if report["address_space"] < overhead + MIN_TASK_MEMORY_BYTES:
        raise EngineError(
            f"Python workers are limited to {report['address_space'] >> 20:,} MB of address space, "
            f"and need {overhead + MIN_TASK_MEMORY_BYTES >> 20:,} MB per core: increase "
            f"{PYTHON_MEMORY_SETTING}, or unset it and use spark.executor.memoryOverhead"
        )
    return report["address_space"] - overhead


def _ship_packages(session: SparkSession) -> None:
    # Spark serves the archive from this path until the session ends.
    directory = tempfile.mkdtemp(prefix="dmspark-")
    atexit.register(shutil.rmtree, directory, ignore_errors=True)
    path = os.path.join(directory, f"dmspark-{__version__}.zip")
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for package in SHIPPED_PACKAGES:
            _add_to_archive(archive, resources.files(package), package)
    with translate_spark_errors():
        if is_classic_session(session):
            session.sparkContext.addPyFile(path)
        else:
            session.addArtifacts(path, pyfile=True)


def _add_to_archive(archive: zipfile.ZipFile, entry: Traversable, name: str) -> None:
    """Add `entry` without timestamps: Spark refuses different content under an existing name."""
    if entry.is_file():
        archive.writestr(zipfile.ZipInfo(name), entry.read_bytes(), zipfile.ZIP_DEFLATED)
    elif entry.name != "__pycache__":
        for child in sorted(entry.iterdir(), key=lambda child: child.name):
            _add_to_archive(archive, child, f"{name}/{child.name}")
