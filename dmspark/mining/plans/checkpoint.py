"""Memoization of rounds in a directory, so that an interrupted run resumes.

The scheduler's decisions depend only on the results of earlier rounds. A repeated run therefore
issues the same requests, and finds their results here up to the point of interruption.
"""

import hashlib
import io
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pyarrow import fs

from dmspark.engine.paths import is_uri, split_uri_query
from dmspark.errors import InputError
from dmspark.results.output import PathOrUri, format_path, open_atomic_writer, resolve_filesystem

type ArraySequence = Sequence[NDArray[Any]]

FILE_PREFIX = "dmspark-"


class Checkpoint:
    """A directory of round results. Without a directory, nothing is saved."""

    def __init__(self, directory: PathOrUri | None = None) -> None:
        self._directory = os.fspath(directory) if directory else ""
        if not directory:
            return
        self._filesystem, path = resolve_filesystem(self._directory)
        self._path = path.rstrip("/")
        try:
            self._filesystem.create_dir(self._path)
        except OSError as error:
            raise InputError(
                f"checkpoint: cannot create the directory {format_path(directory)}: {error}"
            ) from error

    @property
    def is_enabled(self) -> bool:
        """Whether there is a directory."""
        return bool(self._directory)

    def get_or_compute(
        self, request: Sequence[Any], compute: Callable[[], ArraySequence]
    ) -> ArraySequence:
        """Return the saved result of `request` (arrays and plain values), or else compute it."""
        if not self._directory:
            return compute()
        file_name = f"{FILE_PREFIX}{_compute_digest(request).hex()}.npz"
        with (
            suppress(FileNotFoundError),
            self._filesystem.open_input_file(f"{self._path}/{file_name}") as stream,
        ):
            return list(np.load(io.BytesIO(stream.read())).values())
        arrays = compute()
        archive = io.BytesIO()
        np.savez(archive, *arrays)
        with open_atomic_writer(self._join_path(file_name), overwrite=True) as stream:
            stream.write(archive.getbuffer())
        return arrays

    def validate_fingerprint(self, subject: str, *values: Any, scope: Any = None) -> None:
        """Raise InputError if an earlier run saved different `values` for `subject` in `scope`."""
        if not self._directory:
            return
        fingerprint = np.frombuffer(_compute_digest(values), np.uint8)
        (saved,) = self.get_or_compute([subject, scope], lambda: [fingerprint])
        if not np.array_equal(saved, fingerprint):
            raise InputError(
                f"the checkpoint in {format_path(self._directory)} belongs to a run with different "
                f"{subject}: repeat that run, empty the directory, or choose another one"
            )

    def delete_files(self) -> None:
        """Delete the saved files, and the directory if it contains nothing else."""
        if not self._directory:
            return
        entries = self._filesystem.get_file_info(fs.FileSelector(self._path))
        checkpoint_files = [
            entry
            for entry in entries
            if entry.base_name.startswith(f".{FILE_PREFIX}")
            or (entry.base_name.startswith(FILE_PREFIX) and entry.extension == "npz")
        ]
        for entry in checkpoint_files:
            self._filesystem.delete_file(entry.path)
        if len(checkpoint_files) == len(entries):
            self._filesystem.delete_dir(self._path)

    def _join_path(self, file_name: str) -> str:
        """Append `file_name` to the directory, before the query string if it is a URI."""
        directory, query = self._directory, ""
        if is_uri(directory):
            directory, query = split_uri_query(directory)
        return f"{directory.rstrip('/')}/{file_name}{query}"


def _compute_digest(values: Sequence[Any]) -> bytes:
    digest = hashlib.sha256()
    # By default, the repr of a value that contains a long array omits most of its elements.
    with np.printoptions(threshold=sys.maxsize):
        for value in values:
            digest.update(value.data if isinstance(value, np.ndarray) else f"{value!r},".encode())
    return digest.digest()[:16]
