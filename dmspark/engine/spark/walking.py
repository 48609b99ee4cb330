"""Expansion of paths, directories and globs on Spark's Hadoop file systems."""

import glob
import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession, functions

from dmspark.engine.files import create_not_found_error, describe_paths
from dmspark.engine.paths import (
    compile_glob,
    get_relative_components,
    is_hidden,
    is_uri,
    split_components,
    split_glob,
)
from dmspark.engine.spark.file_sources import HadoopFile, escape_glob, get_file_id, load_files
from dmspark.engine.spark.session import get_first_line, get_setting
from dmspark.errors import InputError

HADOOP_WILDCARD = re.compile(r"(?<!\\)[*?\[{]")


class ExpandedInput(NamedTuple):
    """The files that input paths match."""

    files: list[HadoopFile]
    #: The input paths without their glob patterns.
    base_paths: list[str]
    #: Hadoop globs that match exactly `files`. Spark lists a directory faster than its files.
    load_paths: list[str]
    #: The `binaryFile` DataFrame that was listed, if a single one has exactly `files`.
    frame: DataFrame | None


def expand_paths(session: SparkSession, paths: Sequence[str]) -> ExpandedInput:
    """List the union of `paths`, with the same rules for globs as the embedded engine has."""
    is_local = str(get_setting(session, "spark.master")).startswith("local")
    originals = {_resolve_local_path(path) if is_local else path: path for path in paths}
    splits = {path: split_glob(path, HADOOP_WILDCARD) for path in originals}
    load_paths = [path for path, (_, pattern) in splits.items() if not pattern]
    frame, files = _list_inputs(session, load_paths, originals) if load_paths else (None, [])
    for path, (base_path, pattern) in splits.items():
        if not pattern:
            continue
        # Hadoop reads ** as *, and matches hidden directories with wildcards.
        is_recursive = "**" in pattern.split("/")
        listed_path = (base_path or ".") if is_recursive else path
        frame, listed = _list_inputs(session, [listed_path], {listed_path: originals[path]})
        matching = _filter_matches(listed, _unescape_glob(base_path), pattern, is_recursive)
        if is_recursive and not matching:
            raise create_not_found_error(originals[path])
        is_exact = len(matching) == len(listed)
        frame = frame if is_exact and not load_paths else None
        load_paths += [listed_path] if is_exact else [escape_glob(file.path) for file in matching]
        files += matching
    file_names = {os.path.basename(file.path) for file in files}
    for path, (base_path, _) in splits.items():
        if os.path.basename(_unescape_glob(base_path)) not in file_names:
            is_sole_directory = len(paths) == 1 and base_path == path
            _validate_table_logs(session, base_path or ".", originals[path], is_sole_directory)
    base_paths = [_unescape_glob(base_path) for base_path, _ in splits.values()]
    return ExpandedInput(files, base_paths, load_paths, frame)


def list_hadoop_files(binary_files: DataFrame) -> list[HadoopFile]:
    """Collect the status of the files of a `binaryFile` DataFrame, without reading them."""
    time = functions.unix_micros("modificationTime")
    table = binary_files.select("path", "length", time, get_file_id(binary_files)).toArrow()
    return list(map(HadoopFile, *(column.to_pylist() for column in table.columns), strict=True))


def _list_inputs(
    session: SparkSession, paths: Sequence[str], originals: dict[str, str]
) -> tuple[DataFrame, list[HadoopFile]]:
    try:
        frame = load_files(session, paths, "binaryFile")
        return frame, list_hadoop_files(frame)
    except AnalysisException as error:
        if error.getCondition() == "PATH_NOT_FOUND":
            missing_path = next((path for path in paths if not _exists(session, path)), paths[0])
            raise create_not_found_error(originals[missing_path]) from None
        description = describe_paths([originals[path] for path in paths])
        raise InputError(f"{description} cannot be read: {get_first_line(error)}") from None


def _filter_matches(
    files: Sequence[HadoopFile], base_path: str, pattern: str, is_recursive: bool
) -> list[HadoopFile]:
    root, regex = split_components(base_path), compile_glob(pattern)

    def is_match(file: HadoopFile) -> bool:
        components = get_relative_components(file.path, root)
        if is_recursive:
            return regex.match("/".join(components)) is not None
        # Below an empty relative base, the components that the pattern matched are unknown.
        return not base_path or not any(
            is_hidden(name) and not component.startswith((".", "_"))
            for name, component in zip(components, pattern.split("/"), strict=False)
        )

    return list(filter(is_match, files))


def _validate_table_logs(
    session: SparkSession, directory: str, path: str, is_sole_directory: bool
) -> None:
    """Refuse a directory whose files Spark would read regardless of its transaction log."""
    directory = directory.removesuffix("/")
    if _exists(session, f"{directory}/_delta_log"):
        raise InputError(
            f"{describe_paths([path])} is a Delta table, whose files include deleted rows; pass "
            "spark.read.format('delta').load(path), or its name as table:db.name"
        )
    if not is_sole_directory and _exists(session, f"{directory}/_spark_metadata"):
        raise InputError(
            f"{describe_paths([path])} is the output of a streaming query, and Spark reads its "
            "_spark_metadata log only if the directory is the only input and has no glob"
        )


def _exists(session: SparkSession, path: str) -> bool:
    try:
        return bool(load_files(session, [path], "binaryFile").columns)
    except AnalysisException as error:
        if error.getCondition() != "PATH_NOT_FOUND":
            raise
        return False


def _resolve_local_path(path: str) -> str:
    """Make a local path absolute, since a local session's JVM has its own working directory."""
    if is_uri(path):
        return path
    expanded = os.path.expanduser(path)
    if os.path.exists(expanded):
        return escape_glob(os.path.abspath(expanded))
    base_path, pattern = split_glob(expanded)
    if pattern and next(glob.iglob(expanded, recursive=True), None):
        return f"{escape_glob(os.path.abspath(base_path))}/{pattern}"
    return path


def _unescape_glob(path: str) -> str:
    return re.sub(r"\\(.)", r"\1", path)
