"""Reopening a stored result."""

import os
from typing import Any

from dmspark.engine.paths import is_distributed_location
from dmspark.errors import InputError
from dmspark.registry import RESULT_TYPES
from dmspark.results.output import PathOrUri
from dmspark.results.result import Result
from dmspark.results.storage import read_distributed_result, read_stored_result


def load(path: PathOrUri, *, spark: Any = None) -> Result:
    """Reopen a result, a cube or a model that was written as Parquet.

    Args:
        path: A local path, or a URI that pyarrow supports. The `output` of a job, which is a
            directory or table:db.name, is opened without loading its rows.
        spark: The SparkSession that reads such an `output`. Default: none for a local directory or
            an s3: URI, and otherwise the active session.

    Returns:
        An object of the class that was written, with its rows, settings and statistics.

    Example:
        >>> dm.mine_itemsets([["tea", "milk"], ["tea"]], min_count=2).write("itemsets.parquet")
        >>> dm.load("itemsets.parquet").to_arrow()["items"].to_pylist()
        [['tea']]
    """
    if is_distributed_location(os.fspath(path)) or os.path.isdir(os.path.expanduser(path)):
        stored = read_distributed_result(path, spark)
    else:
        stored = read_stored_result(path)
    if stored.name not in RESULT_TYPES:
        raise InputError(f"{path} has the unknown result type {stored.name!r}; upgrade dmspark")
    return RESULT_TYPES[stored.name]().from_stored(stored)
