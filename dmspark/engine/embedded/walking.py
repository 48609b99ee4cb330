"""Expansion of paths, directories and globs on Arrow's file systems."""

import os
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from urllib.parse import quote

from pyarrow import fs

from dmspark.engine.embedded.table_logs import list_committed_files
from dmspark.engine.paths import URI_PREFIX, compile_glob, is_hidden, split_glob, split_uri_query
from dmspark.errors import InputError


def open_filesystem(path: str) -> tuple[fs.FileSystem, str]:
    """Return the file system of a local path or URI, and the path within it, wildcards included."""
    if not (prefix := URI_PREFIX.match(path)):
        return fs.LocalFileSystem(), os.path.expanduser(path)
    uri_path, query = split_uri_query(path[prefix.end() :])
    return fs.FileSystem.from_uri(prefix[0] + quote(uri_path, safe="/%") + query)


def expand_path(filesystem: fs.FileSystem, path: str) -> tuple[str, list[fs.FileInfo] | None]:
    """Return the literal prefix of `path`, and its files, or None if it matches nothing.

    A path that exists is never a glob, so a file name may contain brackets.
    """
    info = filesystem.get_file_info(path)
    if info.type != fs.FileType.NotFound:
        return path, list(_list_entry(filesystem, info))
    base_path, pattern = split_glob(path)
    directory = base_path.rstrip("/") or base_path or "."
    if not pattern or filesystem.get_file_info(directory).type != fs.FileType.Directory:
        return base_path, None
    if (committed_files := list_committed_files(filesystem, directory)) is not None:
        return base_path, _filter_by_glob(committed_files, directory, pattern) or None
    return base_path, list(_expand_glob(filesystem, directory, pattern)) or None


def _expand_glob(filesystem: fs.FileSystem, directory: str, pattern: str) -> Iterator[fs.FileInfo]:
    """Match one component at a time, so that only matching directories are listed."""
    component, _, remainder = pattern.partition("/")
    if component == "**":
        yield from _filter_by_glob(_walk_directory(filesystem, directory), directory, pattern)
        return
    for info in filesystem.get_file_info(fs.FileSelector(directory)):
        is_excluded = is_hidden(info.base_name) and not component.startswith((".", "_"))
        if is_excluded or not fnmatchcase(info.base_name, component):
            continue
        if not remainder:
            yield from _list_entry(filesystem, info)
        elif info.type == fs.FileType.Directory:
            yield from _expand_glob(filesystem, info.path, remainder.lstrip("/"))


def _filter_by_glob(
    files: Iterable[fs.FileInfo], directory: str, pattern: str
) -> list[fs.FileInfo]:
    regex = compile_glob(pattern)
    return [info for info in files if regex.match(_get_relative_path(info, directory))]


def _list_entry(filesystem: fs.FileSystem, info: fs.FileInfo) -> Iterable[fs.FileInfo]:
    if info.is_file:
        return [info]
    if info.type != fs.FileType.Directory:
        raise InputError(
            f"{info.path} is not a regular file or directory; save piped data to a file first"
        )
    committed_files = list_committed_files(filesystem, info.path)
    return _walk_directory(filesystem, info.path) if committed_files is None else committed_files


def _walk_directory(filesystem: fs.FileSystem, directory: str) -> Iterator[fs.FileInfo]:
    """Yield the files below `directory` whose relative path has no hidden component."""
    # An object store lists a tree in one request. On a local disk, one level at a time avoids
    # entering hidden directories, which may be large (.snapshot) or unreadable.
    is_local = isinstance(filesystem, fs.LocalFileSystem)
    for info in filesystem.get_file_info(fs.FileSelector(directory, recursive=not is_local)):
        is_visible = not any(map(is_hidden, _get_relative_path(info, directory).split("/")))
        if is_visible and (is_local or info.is_file):
            yield from _list_entry(filesystem, info)


def _get_relative_path(info: fs.FileInfo, directory: str) -> str:
    return info.path.removeprefix(directory.rstrip("/") + "/")
