"""The on-disk store of compiled kernels.

Each entry is one file, named by a hash of its key and replaced atomically. There is no index, so
concurrent processes need no lock. An entry that cannot be read or written is compiled again.
"""

import atexit
import hashlib
import os
import shutil
import tempfile
import uuid
import zlib
from contextlib import suppress
from functools import cache
from importlib import resources
from pathlib import Path

import numba

CHECKSUM_SIZE = 4


def get_entry_path(module_name: str, function_name: str, key: str) -> Path:
    """Return the path of the entry for one specialization of a kernel."""
    package_name = module_name.rpartition(".")[0]
    key_hash = hashlib.sha256(f"{module_name} {key}".encode()).hexdigest()[:32]
    return get_cache_directory() / _hash_sources(package_name) / f"{function_name}-{key_hash}"


def read_entry(path: Path) -> bytes | None:
    """Return the payload at `path`, or None if the file is missing, unreadable or corrupt."""
    try:
        content = path.read_bytes()
    except OSError:
        return None
    checksum, payload = content[:CHECKSUM_SIZE], content[CHECKSUM_SIZE:]
    return payload if payload and checksum == _compute_checksum(payload) else None


def write_entry(path: Path, payload: bytes) -> None:
    """Store `payload` at `path`, or do nothing if the file system refuses it."""
    temporary_path = path.with_name(f".{uuid.uuid4().hex}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary_path.write_bytes(_compute_checksum(payload) + payload)
        temporary_path.replace(path)
    except OSError:
        with suppress(OSError):
            temporary_path.unlink()


@cache
def get_cache_directory() -> Path:
    """Return the first writable of NUMBA_CACHE_DIR, the installation and the user's cache.

    If none is writable, return a temporary directory that is deleted at exit.
    """
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    candidates = [
        numba.config.CACHE_DIR,
        os.path.join(os.path.dirname(__file__), "__pycache__"),
        os.path.join(user_cache, "dmspark"),
    ]
    for directory in filter(None, candidates):
        with suppress(OSError):
            os.makedirs(directory, exist_ok=True)
            tempfile.TemporaryFile(dir=directory).close()
            return Path(directory)
    directory = tempfile.mkdtemp(prefix="dmspark-kernels-")
    atexit.register(shutil.rmtree, directory, ignore_errors=True)
    return Path(directory)


def _compute_checksum(payload: bytes) -> bytes:
    return zlib.crc32(payload).to_bytes(CHECKSUM_SIZE)


@cache
def _hash_sources(package_name: str) -> str:
    """Hash every source file that a kernel of the package can inline.

    Numba's own cache watches only the kernel's file, so it misses a change to an inlined function.
    It also depends on the path, which differs for each Spark application that ships the package.
    """
    digest = hashlib.sha256()
    for name in sorted({__name__.rpartition(".")[0], package_name}):
        for source in sorted(resources.files(name).iterdir(), key=lambda entry: entry.name):
            if source.name.endswith(".py"):
                digest.update(source.read_bytes())
    return digest.hexdigest()[:16]
