"""Bracket notation: A(B(C), D), with double quotes around a label that needs them."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from dmspark.columns.arrays import view_buffer
from dmspark.errors import InputError
from dmspark.sources.record_lines import strip_decorations
from dmspark.sources.records import Records
from dmspark.sources.rows import RowBatch
from dmspark.sources.text.files import TextChunk
from dmspark.sources.trees.batch import TreeBatch
from dmspark_kernels.arrays import Bytes, Indices, Offsets
from dmspark_kernels.trees import brackets

ERROR_MESSAGES = {
    brackets.NO_LABEL: "a label is missing",
    brackets.NO_COMMA: "a comma is missing",
    brackets.UNMATCHED_CLOSE: "the brackets are unbalanced, with an unmatched )",
    brackets.UNCLOSED_NODE: "the brackets are unbalanced, with an unmatched (",
    brackets.SECOND_ROOT: "there is more text after the end of the tree",
    brackets.UNCLOSED_QUOTE: "a quote is not closed",
}
#: A label that needs no quotes to be read back, and does not suggest another notation.
BARE_LABEL = re.compile(r'[^\s(),"{<\x00-\x1f]([^(),"\x00-\x1f]*[^\s(),"\x00-\x1f])?(?<! -1)')
ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r", "\t": "\\t"})
ERROR_CONTEXT_BYTES = 30


def format_tree(labels: Sequence[Any], depths: Sequence[int]) -> str:
    """Return the bracket notation of a tree, from its labels and depths in preorder."""
    fragments: list[str] = []
    previous_depth = 0
    for label, depth in zip(map(str, labels), depths, strict=True):
        if fragments:
            fragments.append(
                "(" if depth > previous_depth else ")" * (previous_depth - depth) + ", "
            )
        is_bare = BARE_LABEL.fullmatch(label) and label != "-1"
        fragments.append(label if is_bare else f'"{label.translate(ESCAPES)}"')
        previous_depth = depth
    return "".join(fragments) + ")" * previous_depth


def parse_bracket_lines(is_inferred: bool, chunk: TextChunk) -> TreeBatch:
    """Parse one tree per non-blank line; if the format `is_inferred`, skip fences and footers."""
    chunk, dropped = strip_decorations(chunk) if is_inferred else (chunk, {})
    text = view_buffer(pa.py_buffer(chunk.data), np.uint8)
    offsets = np.append(0, np.flatnonzero(text == ord("\n")) + 1)
    records, line_indices = _parse_spans(
        text, offsets, lambda line_index: chunk.format_location(chunk.line + line_index)
    )
    positions = chunk.get_positions(chunk.line + line_indices)
    return TreeBatch(records._replace(dropped=dropped), positions, retains_blank_labels=True)


def parse_bracket_fields(name: str, rows: RowBatch) -> TreeBatch:
    """Parse one tree per non-blank field of column `name`."""
    fields = rows.batch[name].cast(pa.large_string())
    offsets = view_buffer(fields.buffers()[1], np.int64)[fields.offset :][: len(fields) + 1]
    offsets = offsets if len(fields) else np.zeros(1, np.int64)
    text = view_buffer(fields.buffers()[2], np.uint8)
    records, row_indices = _parse_spans(text, offsets, rows.format_location)
    records = records._replace(dropped=rows.dropped)
    return TreeBatch(records, rows.positions[row_indices], retains_blank_labels=True)


def _parse_spans(
    text: Bytes, offsets: Offsets, format_location: Callable[[int], str]
) -> tuple[Records, Indices]:
    """Return the trees, and for each the index of its span `text[offsets[i]:offsets[i + 1]]`."""
    trees, status, error_offset = brackets.parse_brackets(text, offsets)
    if status != brackets.OK:
        span_index = int(np.searchsorted(offsets, error_offset, "right")) - 1
        context_start = max(offsets[span_index], error_offset - ERROR_CONTEXT_BYTES)
        context = text[context_start : error_offset + 1].tobytes().decode(errors="ignore")
        raise InputError(
            f"{format_location(span_index)}: {ERROR_MESSAGES[status]}, at {context.strip()!r}; "
            'write a tree as A(B(C), D), with "quotes" around a label that has a bracket or a comma'
        )
    buffers = pa.py_buffer(trees.label_offsets), pa.py_buffer(trees.label_data)
    labels = pa.LargeStringArray.from_buffers(len(trees.depths), *buffers).cast(pa.string())
    return Records(trees.node_offsets, labels, trees.depths), trees.line_indices
