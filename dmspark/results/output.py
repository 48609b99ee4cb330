"""Output paths and URIs, and the atomic writer."""

import errno
import os
import stat
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import IO
from urllib.parse import quote, unquote

import pyarrow as pa
from pyarrow import fs

from dmspark.engine.embedded.walking import open_filesystem
from dmspark.engine.paths import is_uri, redact_uri, split_uri_query
from dmspark.errors import InputError

type PathOrUri = str | os.PathLike[str]


def format_path(path: PathOrUri) -> str:
    """Return `path` for a message, without a URI's password and options."""
    return redact_uri(os.fspath(path))


def resolve_filesystem(path: PathOrUri) -> tuple[fs.FileSystem, str]:
    """Return the file system of a path or URI, and the path in it, with symlinks resolved."""
    try:
        filesystem, inner_path = open_filesystem(os.fspath(path))
    except (pa.ArrowException, OSError) as error:
        reason = str(error).replace(os.fspath(path), format_path(path))
        raise InputError(f"cannot open {format_path(path)}: {reason}") from error
    is_local = isinstance(filesystem, fs.LocalFileSystem)
    return filesystem, os.path.realpath(inner_path) if is_local else inner_path


def get_file_name(path: PathOrUri) -> str:
    """Return the last component of a path, or of a URI without its options."""
    location = os.fspath(path)
    return os.path.basename(unquote(split_uri_query(location)[0]) if is_uri(location) else location)


def replace_file_name(path: PathOrUri, file_name: str) -> str:
    """Return the sibling `file_name` of a file, or of a symlink's target. URI options remain."""
    location = os.fspath(path)
    if not is_uri(location) or location.startswith("file:"):
        return os.path.join(os.path.dirname(resolve_filesystem(location)[1]), file_name)
    address, options = split_uri_query(location)
    return f"{address.rpartition('/')[0]}/{quote(file_name)}{options}"


def detect_output_format(path: PathOrUri, extensions: Sequence[str]) -> str:
    """Return which of `extensions` the file name has. Text formats may be followed by .gz."""
    file_name = get_file_name(path).lower()
    for extension in extensions:
        is_compressed = extension != ".parquet" and file_name.endswith(f"{extension}.gz")
        if is_compressed or file_name.endswith(extension):
            return extension
    raise InputError(
        f"unsupported file extension in path={format_path(path)!r}; "
        f"expected one of {', '.join(extensions)}"
    )


def validate_output_path(path: PathOrUri, overwrite: bool) -> None:
    """Raise InputError unless a file may be created at `path`."""
    filesystem, target_path = resolve_filesystem(path)
    with _translate_write_errors(path):
        file_type = filesystem.get_file_info(target_path).type
    if file_type == fs.FileType.Directory:
        raise InputError(f"{format_path(path)} is a directory; expected the path of a file")
    if file_type != fs.FileType.NotFound and not overwrite:
        raise InputError(
            f"{format_path(path)} exists; choose another path, or set overwrite to replace it"
        )
    directory = os.path.dirname(target_path)
    if isinstance(filesystem, fs.LocalFileSystem) and not os.path.isdir(directory):
        raise InputError(f"cannot write {format_path(path)}: directory {directory} does not exist")


@contextmanager
def open_atomic_writer(
    path: PathOrUri, overwrite: bool, mode: int | None = None
) -> Iterator[IO[bytes]]:
    """Open a stream to a temporary file, which is renamed to `path` if the block succeeds.

    A symlink is written through, and a replaced file keeps its permissions. A name that ends in
    .gz is compressed.

    Args:
        path: A local path, or a URI that pyarrow supports.
        overwrite: Whether an existing file may be replaced.
        mode: Permission bits for a local file. Default: those of the replaced file, or the umask's.
    """
    validate_output_path(path, overwrite)
    filesystem, target_path = resolve_filesystem(path)
    is_local = isinstance(filesystem, fs.LocalFileSystem)
    compression = "gzip" if get_file_name(path).lower().endswith(".gz") else None
    with _translate_write_errors(path):
        if is_local and _is_special_file(path):
            with open(path, "wb") as device, _compress_stream(device, compression) as stream:
                yield stream
            return
        temporary_path = f"{os.path.dirname(target_path)}/.dmspark-{uuid.uuid4().hex}"
        try:
            raw_writer = (
                _open_local_file(temporary_path, target_path, mode)
                if is_local
                else filesystem.open_output_stream(temporary_path, compression=None)
            )
            with raw_writer as raw_stream, _compress_stream(raw_stream, compression) as stream:
                yield stream
            validate_output_path(path, overwrite)
            filesystem.move(temporary_path, target_path)
        except BaseException:
            with suppress(OSError):
                filesystem.delete_file(temporary_path)
            raise


def _is_special_file(path: PathOrUri) -> bool:
    """Return whether `path` is a device or a pipe, which a rename would destroy."""
    return os.path.exists(path) and not os.path.isfile(path)


def _compress_stream(stream: IO[bytes], compression: str | None) -> IO[bytes]:
    return pa.output_stream(stream, compression=compression) if compression else stream


@contextmanager
def _open_local_file(path: str, replaced_path: str, mode: int | None) -> Iterator[IO[bytes]]:
    """Create `path` with the owner and mode of `replaced_path`, and sync it to disk on success."""
    replaced = os.stat(replaced_path) if os.path.exists(replaced_path) else None
    if mode is None and replaced:
        mode = stat.S_IMODE(replaced.st_mode)
    initial_mode = 0o666 if mode is None else 0o600
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, initial_mode)
    try:
        if replaced:
            # A member of the group may set it, but only root may set the owner.
            with suppress(OSError):
                os.fchown(descriptor, -1, replaced.st_gid)
                os.fchown(descriptor, replaced.st_uid, -1)
        if mode is not None:
            with suppress(PermissionError):  # FAT and some network mounts have no modes
                os.fchmod(descriptor, mode)
        with open(descriptor, "wb", closefd=False) as stream:
            yield stream
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def _translate_write_errors(path: PathOrUri) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        message = f"cannot write {format_path(path)}: {error.strerror or error}"
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            message += "; the disk is full, so free some space or write to another disk"
        raise InputError(message) from error
