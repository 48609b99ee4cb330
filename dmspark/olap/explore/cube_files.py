"""The two files of a saved cube, and the lock that serializes their replacement.

The cube file has the visible cells. The state file beside it, `<cube file name>.<hash>.state`,
has the base cuboid. The cube file names the hash, so its rename commits both files at once.
"""

import hashlib
import io
import json
import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
lazy import fcntl

import pyarrow as pa
from pyarrow import fs

from dmspark.errors import InputError
from dmspark.olap.build.base_cuboid import BaseCuboid
from dmspark.olap.build.serialization import deserialize_base_cuboid, serialize_base_cuboid
from dmspark.results.output import (
    PathOrUri,
    open_atomic_writer,
    replace_file_name,
    resolve_filesystem,
)
from dmspark.results.stats import Stats, log
from dmspark.results.storage import StoredResult, read_stored_result, write_stored_result

STATE_RESULT_NAME = "cube state"
#: The key in a cube file's settings that has the name of its state file.
STATE_FILE_KEY = "state_file"
STATE_HASH_LENGTH = 16
STATE_EXTENSION = ".state"


def get_location(path: PathOrUri) -> str:
    """Return a string that is equal for all spellings of a path or URI."""
    filesystem, inner_path = resolve_filesystem(path)
    return f"{filesystem.type_name}:{inner_path}"


def get_revision(stored: StoredResult) -> str:
    """Return a string that changes whenever a cube file is replaced with other facts."""
    return stored.settings.get(STATE_FILE_KEY) or json.dumps(stored.settings)


def read_existing_result(path: PathOrUri) -> StoredResult | None:
    """Read the result at `path`, or return None if there is no readable one."""
    try:
        return read_stored_result(path)
    except InputError:
        return None


def read_state(cube_path: PathOrUri, state_file_name: str) -> BaseCuboid:
    """Read the state file of a cube file. Either or both of them may have been renamed."""
    original_path = replace_file_name(cube_path, os.path.basename(state_file_name))
    for state_path in (_get_state_path(cube_path, _parse_hash(state_file_name)), original_path):
        filesystem, inner_path = resolve_filesystem(state_path)
        with suppress(OSError):
            if filesystem.get_file_info(inner_path).is_file:
                stored = read_stored_result(state_path)
                return deserialize_base_cuboid(stored.settings["base"], stored.parts)
    raise InputError(
        f"the state file {os.path.basename(state_file_name)} is missing beside {cube_path}; "
        "copy it there, or build the cube again"
    )


def write_cube_files(
    stored: StoredResult,
    base: BaseCuboid | None,
    path: PathOrUri,
    overwrite: bool,
    previous: StoredResult | None,
) -> str:
    """Write the state file, replace the cube file, delete the old state, and return the revision.

    Without `base`, the cube file continues to name the state file that it was loaded with.
    """
    previous_state_path = None
    if previous is not None and (previous_name := previous.settings.get(STATE_FILE_KEY)):
        previous_state_path = _get_state_path(path, _parse_hash(previous_name))
    state_path = None
    if base is not None:
        state_bytes = _serialize_state(base)
        state_path = _get_state_path(
            path, hashlib.sha256(state_bytes).hexdigest()[:STATE_HASH_LENGTH]
        )
        with open_atomic_writer(
            state_path, False, _get_shared_mode(path, previous_state_path)
        ) as stream:
            stream.write(state_bytes)
        state_file_name = os.path.basename(resolve_filesystem(state_path)[1])
        stored = stored._replace(settings=stored.settings | {STATE_FILE_KEY: state_file_name})
    try:
        with open_atomic_writer(path, overwrite) as stream:
            write_stored_result(stored, stream)
    except InputError:
        _delete_file(state_path)
        raise
    if state_path is not None:
        _delete_file(previous_state_path)
    return get_revision(stored)


@contextmanager
def lock_cube_file(path: PathOrUri) -> Iterator[None]:
    """Wait for an exclusive lock on a local cube file. Object stores have no lock."""
    filesystem, inner_path = resolve_filesystem(path)
    if not isinstance(filesystem, fs.LocalFileSystem) or os.name != "posix":
        yield
        return
    directory, file_name = os.path.split(inner_path)
    lock_path = os.path.join(directory, f".{file_name}.lock")
    descriptor = None
    try:
        descriptor = _acquire_lock(lock_path)
    except OSError as error:
        log.warning(f"cannot lock {path} ({error.strerror}); do not refresh it concurrently")
    try:
        yield
    finally:
        with suppress(OSError):
            os.unlink(lock_path)
        if descriptor is not None:
            os.close(descriptor)


def _acquire_lock(lock_path: str) -> int:
    """Lock a file that its holder deletes on release, and return the descriptor."""
    while True:
        try:
            descriptor = os.open(lock_path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
        except PermissionError:  # another user created the lock file
            descriptor = os.open(lock_path, os.O_RDONLY | os.O_CREAT | os.O_NOFOLLOW, 0o666)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            with suppress(FileNotFoundError):
                if os.path.samestat(os.fstat(descriptor), os.stat(lock_path)):
                    return os.dup(descriptor)
        finally:
            os.close(descriptor)


def _serialize_state(base: BaseCuboid) -> memoryview:
    description, tables = serialize_base_cuboid(base)
    # The salt prevents testing guesses of suppressed values against the hash in the cube file.
    settings = {"base": description, "salt": secrets.token_hex(16)}
    empty_table = pa.table({"unused": pa.nulls(0, pa.int8())})
    buffer = io.BytesIO()
    state = StoredResult(
        STATE_RESULT_NAME, empty_table, Stats(), settings, tables, format_version=2
    )
    write_stored_result(state, buffer)
    return buffer.getbuffer()


def _get_state_path(cube_path: PathOrUri, state_hash: str) -> str:
    cube_file_name = os.path.basename(resolve_filesystem(cube_path)[1])
    return replace_file_name(cube_path, f"{cube_file_name}.{state_hash}{STATE_EXTENSION}")


def _parse_hash(state_file_name: str) -> str:
    return os.path.basename(state_file_name).removesuffix(STATE_EXTENSION)[-STATE_HASH_LENGTH:]


def _get_shared_mode(*paths: PathOrUri | None) -> int | None:
    """Return the permission bits that all existing local files among `paths` grant."""
    mode = None
    for path in filter(None, paths):
        filesystem, inner_path = resolve_filesystem(path)
        if isinstance(filesystem, fs.LocalFileSystem) and os.path.isfile(inner_path):
            file_mode = stat.S_IMODE(os.stat(inner_path).st_mode)
            mode = file_mode if mode is None else mode & file_mode
    return mode


def _delete_file(path: str | None) -> None:
    """Delete a state file. A symlink is removed itself, because its target may be in use."""
    if path is None:
        return
    with suppress(OSError):
        if "://" not in path:
            os.unlink(path)
        else:
            filesystem, inner_path = resolve_filesystem(path)
            filesystem.delete_file(inner_path)
