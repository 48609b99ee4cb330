"""The limit on the nesting of JSON, which protects parsers that recurse."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from dmspark.columns.arrays import view_buffer
from dmspark.errors import LimitError
from dmspark_kernels.text.json_depth import find_excess_depth

MAX_JSON_DEPTH = 1000


def validate_json_depth(
    data: bytes, format_location: Callable[[int], str], max_depth: int = MAX_JSON_DEPTH
) -> None:
    """Raise LimitError if `data` nests too deeply. `format_location` takes a 1-based line."""
    if len(data) <= max_depth:
        return
    offset = find_excess_depth(view_buffer(pa.py_buffer(data), np.uint8), max_depth)
    if offset >= 0:
        location = format_location(1 + data.count(b"\n", 0, offset))
        raise LimitError(f"{location}: JSON is nested more than {max_depth:,} levels deep")
