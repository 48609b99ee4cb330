"""Tracking of the files that a job reads, so that its result never overwrites or names them."""

import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from urllib.parse import unquote, urlsplit

_tracked_files: ContextVar[set[str] | None] = ContextVar("tracked_files", default=None)


@contextmanager
def track_input_files() -> Iterator[None]:
    """Collect the files registered inside the block. A nested block joins the outer one."""
    outer_files = _tracked_files.get()
    with _tracked_files.set(set() if outer_files is None else outer_files):
        yield


def register_input_files(paths: Iterable[str]) -> None:
    """Add paths or URIs to the inputs of the current job, if one is being tracked."""
    if (tracked_files := _tracked_files.get()) is not None:
        tracked_files.update(map(_normalize_location, paths))


def get_tracked_input_files() -> frozenset[str]:
    """Return the inputs registered so far, as absolute paths and as URIs without options."""
    return frozenset(_tracked_files.get() or ())


def is_input_file(path: str, input_files: Collection[str]) -> bool:
    """Return whether `path` is one of `input_files`, or a link to one."""
    location = _normalize_location(path)
    if "://" in location:
        return location in input_files
    if os.path.exists(location):
        for input_file in input_files:
            with suppress(OSError):
                if os.path.samefile(location, input_file):
                    return True
    return False


def strip_input_directories(text: str, input_files: Collection[str]) -> str:
    """Replace each input file and its directory in `text` with the base name."""
    if "/" not in text:
        return text
    locations = {*input_files, *map(os.path.dirname, input_files)} - {"/"}
    for location in sorted(locations, key=len, reverse=True):
        text = text.replace(location, os.path.basename(location))
    return text


def _normalize_location(path: str) -> str:
    if path.startswith("file:/"):
        return unquote(urlsplit(path).path)
    if "://" not in path:
        return os.path.abspath(os.path.expanduser(path))
    scheme, remainder = path.partition("?")[0].split("://", 1)
    authority, _, key = remainder.partition("/")
    # Hadoop's s3a:// and Arrow's s3:// address the same objects.
    return f"{'s3' if scheme == 's3a' else scheme}://{authority.rpartition('@')[2]}/{key}"
