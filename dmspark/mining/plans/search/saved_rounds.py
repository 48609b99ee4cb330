"""The form in which a checkpoint stores a round of the search."""

import json
from typing import Any

import numpy as np

from dmspark.mining.plans.checkpoint import ArraySequence
from dmspark.mining.plans.search.tasks import Remainder, TaskRange, TaskReport
from dmspark_kernels.block import Block, hash_rows, merge_duplicate_rows, take_rows
from dmspark_kernels.splitting.estimates import SplitPoints
from dmspark_kernels.trie import Trie

_TUPLE_TYPES: dict[str, Any] = {
    tuple_type.__name__: tuple_type
    for tuple_type in (TaskReport, Remainder, TaskRange, SplitPoints, Trie)
}


def canonicalize_block(block: Block) -> Block:
    """Order the rows independently of the partitioning, since paths depend on their order."""
    merged = merge_duplicate_rows(block)
    return take_rows(merged, np.argsort(hash_rows(merged), kind="stable"))


def encode_reports(reports: list[TaskReport]) -> ArraySequence:
    """Return the reports' structure as JSON text, followed by the arrays that it refers to."""
    arrays: list[np.ndarray] = []

    def encode_value(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            arrays.append(value)
            return len(arrays), "array"
        if isinstance(value, tuple):
            return list(map(encode_value, value)), type(value).__name__
        return value

    structure = json.dumps(encode_value(tuple(reports)))
    return [np.frombuffer(structure.encode(), np.uint8), *arrays]


def decode_reports(arrays: ArraySequence) -> list[TaskReport]:
    """Invert `encode_reports`."""

    def decode_value(value: Any) -> Any:
        match value:
            case [index, "array"]:
                return arrays[index]
            case [fields, "tuple"]:
                return tuple(map(decode_value, fields))
            case [fields, type_name]:
                return _TUPLE_TYPES[type_name](*map(decode_value, fields))
        return value

    return list(decode_value(json.loads(arrays[0].tobytes())))
