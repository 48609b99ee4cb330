"""Transaction logs that determine which files of a directory belong to its table.

Such a directory also has files that were replaced or never committed, which must not be read.
"""

import json
import posixpath
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from pyarrow import fs
lazy import pyarrow.parquet as pq

from dmspark.engine.paths import parse_partitions
from dmspark.errors import InputError

DELTA_LOG, STREAMING_LOG, HUDI_LOG = "_delta_log", "_spark_metadata", ".hoodie"
LOG_NAMES = (DELTA_LOG, STREAMING_LOG, HUDI_LOG)
#: Delta features that do not change which rows and columns the data files contain.
#: Deletion vectors and column mapping are refused only if the table uses them.
SUPPORTED_DELTA_FEATURES = {
    *("columnMapping", "deletionVectors", "timestampNtz", "typeWidening", "vacuumProtocolCheck"),
}


def list_committed_files(filesystem: fs.FileSystem, directory: str) -> list[fs.FileInfo] | None:
    """Return the files below `directory` that its table's log lists, or None if there is no log.

    `directory` may be a partition directory of the table.
    """
    directory = root = directory.rstrip("/") or directory
    while True:
        infos = filesystem.get_file_info([posixpath.join(root, name) for name in LOG_NAMES])
        if logs := [info for info in infos if info.type == fs.FileType.Directory]:
            break
        if "=" not in posixpath.basename(root):
            return None
        root = posixpath.dirname(root)
    log = logs[0]
    if log.base_name == HUDI_LOG:
        raise _create_unsupported_error(root, "is a Hudi table")
    read_log = _read_delta_log if log.base_name == DELTA_LOG else _read_streaming_log
    try:
        paths = [posixpath.join(root, path) for path in read_log(filesystem, root, log.path)]
    except (json.JSONDecodeError, UnicodeError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{log.path} is not a valid transaction log: {error!r}") from None
    files = filesystem.get_file_info([path for path in paths if path.startswith(f"{directory}/")])
    for file in (file for file in files if not file.is_file):
        raise InputError(f"{file.path} is listed in {log.path} but does not exist")
    return files


def _create_unsupported_error(root: str, problem: str) -> InputError:
    return InputError(
        f"{root} {problem}, which only its own reader supports; pass a Spark DataFrame of it, its "
        "name as table:db.name, or an Arrow table"
    )


def _list_log_names(filesystem: fs.FileSystem, log_path: str) -> list[str]:
    return [info.base_name for info in filesystem.get_file_info(fs.FileSelector(log_path))]


def _read_json_lines(filesystem: fs.FileSystem, path: str) -> Iterator[dict[str, Any]]:
    with filesystem.open_input_stream(path) as stream:
        lines = stream.read().splitlines()
    # A streaming log starts with a line such as v1.
    return (json.loads(line) for line in lines if line.strip() and not line.startswith(b"v"))


def _read_streaming_log(filesystem: fs.FileSystem, root: str, log_path: str) -> set[str]:
    """Return the relative paths that Spark's file sink committed.

    The log has absolute URIs, but the directory may have moved, so only the partition directories
    and the file name are used.
    """
    names = [
        n for n in _list_log_names(filesystem, log_path) if re.fullmatch(r"\d+(\.compact)?", n)
    ]
    names.sort(key=lambda name: int(name.partition(".")[0]))
    start = max((i for i, name in enumerate(names) if name.endswith(".compact")), default=0)
    root_name, paths = posixpath.basename(root), set()
    for name in names[start:]:
        for entry in _read_json_lines(filesystem, f"{log_path}/{name}"):
            components = unquote(entry["path"]).split("/")
            first = len(components) - 1
            while first and "=" in components[first - 1] and components[first - 1] != root_name:
                first -= 1
            paths.add("/".join(components[first:]))
    return paths


def _read_delta_actions(
    filesystem: fs.FileSystem, root: str, log_path: str
) -> Iterator[dict[str, Any]]:
    """Yield the actions of the last single-file checkpoint, and of every commit after it."""
    names = _list_log_names(filesystem, log_path)
    commits = sorted(int(name[:20]) for name in names if re.fullmatch(r"\d{20}\.json", name))
    checkpoints = [int(n[:20]) for n in names if re.fullmatch(r"\d{20}\.checkpoint\.parquet", n)]
    checkpoint = max(checkpoints, default=-1)
    commits = [version for version in commits if version > checkpoint]
    if commits != list(range(checkpoint + 1, checkpoint + 1 + len(commits))):
        raise _create_unsupported_error(root, "has a Delta log with gaps or multi-part checkpoints")
    if checkpoint >= 0:
        with filesystem.open_input_file(
            f"{log_path}/{checkpoint:020}.checkpoint.parquet"
        ) as source:
            table = pq.ParquetFile(source).read(["add", "metaData", "protocol"])
        yield from table.to_pylist(maps_as_pydicts="lossy")
    for version in commits:
        yield from _read_json_lines(filesystem, f"{log_path}/{version:020}.json")


def _read_delta_log(filesystem: fs.FileSystem, root: str, log_path: str) -> set[str]:
    """Return the relative paths of the files in the latest version of a Delta table."""
    # A file with a new deletion vector is added and removed in one commit, in either order.
    active_files: dict[tuple[str, str], dict[str, Any]] = {}
    metadata: dict[str, Any] = {}
    protocol: dict[str, Any] = {}
    for action in _read_delta_actions(filesystem, root, log_path):
        metadata, protocol = action.get("metaData") or metadata, action.get("protocol") or protocol
        if entry := action.get("add") or action.get("remove"):
            vector = entry.get("deletionVector") or {}
            key = unquote(entry["path"]), vector.get("pathOrInlineDv", "")
            if action.get("add"):
                active_files[key] = entry
            else:
                active_files.pop(key, None)
    unsupported = sorted(set(protocol.get("readerFeatures") or ()) - SUPPORTED_DELTA_FEATURES)
    if (metadata.get("configuration") or {}).get("delta.columnMapping.mode", "none") != "none":
        unsupported.append("column mapping")
    if any(vector for _, vector in active_files):
        unsupported.append("deletion vectors")
    partition_columns = set(metadata.get("partitionColumns") or ())
    for path, _ in active_files:
        if (
            re.match(r"/|\w+:/|\.\./", path)
            or partition_columns - parse_partitions(path, []).keys()
        ):
            unsupported.append("files outside its partition directories")
            break
    if unsupported:
        raise _create_unsupported_error(root, f"is a Delta table with {', '.join(unsupported)}")
    return {path for path, _ in active_files}
