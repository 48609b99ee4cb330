"""Writing to standard output, so that an incomplete write fails the command."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from dmspark.errors import InputError


@contextmanager
def open_standard_output() -> Iterator[IO[bytes]]:
    """Yield a buffered stream to standard output.

    Under PYTHONUNBUFFERED, `sys.stdout.buffer` is a raw stream, whose `write` may store only a
    prefix of its argument without raising. A buffered stream retries until it succeeds or fails.
    """
    try:
        with open(sys.stdout.fileno(), "wb", closefd=False) as stream:
            yield stream
    except BrokenPipeError:
        # Click exits quietly when the reader, such as `head`, has closed the pipe.
        raise
    except OSError as error:
        raise InputError(f"cannot write to standard output: {error}") from error
