"""Zaki's notation: one tree per line, as `5 7 -1 9 -1`, optionally after two ids and a count."""

import re
from functools import partial

import numpy as np

from dmspark.engine import Dataset
from dmspark.errors import InputError
from dmspark.sources.record_lines import strip_decorations
from dmspark.sources.records import Records
from dmspark.sources.text.files import InputFiles, TextChunk
from dmspark.sources.text.layout import SAMPLE_LINE_COUNT, detect_dialect
from dmspark.sources.text.tokenizer import (
    WHITESPACE,
    Dialect,
    encode_fields,
    split_chunk,
    tokenize_chunk,
)
from dmspark.sources.trees.batch import TreeBatch
from dmspark_kernels.trees import zaki

ERROR_MESSAGES = {
    zaki.WRONG_COUNT: "the third token is not the count of the tokens after it, as in other lines",
    zaki.UNMATCHED_CLOSE: "the line is unbalanced, with a -1 that closes no node",
    zaki.UNCLOSED_NODE: "the line is unbalanced, with too few -1 to return to the root",
    zaki.SECOND_ROOT: "the line is unbalanced, with a label after the -1 that closes the root",
    zaki.EMPTY_LABEL: "a label is empty",
}
#: Evidence that spaces separate the tokens, whatever other delimiters the labels contain.
SPACED_CLOSE = re.compile(rb"[^\s,;|] +-1\s")


def read_zaki_lines(files: InputFiles, is_inferred: bool) -> Dataset[TreeBatch]:
    """Read one tree per line; if the format `is_inferred`, skip code fences and footers."""
    dialect = detect_dialect(files)
    if (
        not files.delimiter
        and dialect.delimiter != WHITESPACE
        and SPACED_CLOSE.search(files.head.data)
    ):
        dialect = Dialect(WHITESPACE)
    head = strip_decorations(files.get_head_rows(dialect))[0]
    rows = tokenize_chunk(head, dialect).decode_rows(SAMPLE_LINE_COUNT)
    has_prefix = 2 * sum(map(_has_count_prefix, rows)) > len(rows)
    return files.scan_chunks(dialect).map_batches(
        partial(_parse_chunk, dialect, has_prefix, is_inferred)
    )


def _has_count_prefix(row: list[str]) -> bool:
    """Test whether the third token counts the rest, and the row has too few -1 for a bare tree."""
    tokens = list(filter(None, row))
    return tokens[2:3] == [str(len(tokens) - 3)] and len(tokens) - 2 * tokens.count("-1") > 1


def _parse_chunk(
    dialect: Dialect, has_prefix: bool, is_inferred: bool, chunk: TextChunk
) -> TreeBatch:
    chunk, dropped = strip_decorations(chunk) if is_inferred else (chunk, {})
    text, (offsets, lines, starts, ends) = split_chunk(chunk, dialect)
    depths = np.empty(len(starts), np.int64)
    status, row = zaki.parse_zaki_tokens(text, offsets, starts, ends, has_prefix, depths)
    if status != zaki.OK:
        raise InputError(
            f"{chunk.format_location(lines[row])}: {ERROR_MESSAGES[status]}; write a tree as "
            '5 7 -1 9 -1, or with format="brackets" as 5(7, 9)'
        )
    node_count = offsets[-1]
    labels = encode_fields(text, starts[:node_count], ends[:node_count]).to_arrow()
    records = Records(offsets, labels, depths[:node_count].copy(), dropped)
    return TreeBatch(records, chunk.get_positions(lines))
