"""One sequence per line: plain labels, or SPMF text, where -1 ends an event and -2 the line."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmspark.columns.arrays import to_numpy
from dmspark.columns.dictionary import DictionaryColumn
from dmspark.columns.strings import match_regex
from dmspark.errors import InputError
from dmspark.sources.text.files import TextChunk
from dmspark.sources.text.layout import SAMPLE_LINE_COUNT
from dmspark.sources.text.tokenizer import Tokens
from dmspark_kernels.arrays import Flags, Marks, lengths_to_offsets

LABEL, END_EVENT, END_SEQUENCE, TIMESTAMP, INVALID = range(5)
#: Later patterns take precedence.
TOKEN_PATTERNS = {
    INVALID: r"^-[\d-]*$",
    END_EVENT: "^-1$",
    END_SEQUENCE: "^-2$",
    TIMESTAMP: r"^<\d{1,18}>$",
}


def drop_empty_tokens(tokens: Tokens) -> Tokens:
    """Remove empty fields, and the rows that have no other fields."""
    return _filter_tokens(tokens, tokens.codes >= 0)


def _filter_tokens(tokens: Tokens, mask: Flags) -> Tokens:
    if mask.all():
        return tokens
    lengths = np.diff(lengths_to_offsets(mask)[tokens.offsets])
    is_nonempty = lengths > 0
    offsets = lengths_to_offsets(lengths[is_nonempty])
    return Tokens(offsets, tokens.codes[mask], tokens.words, tokens.lines[is_nonempty])


def _drop_comments(tokens: Tokens) -> Tokens:
    """Remove lines that start with #, % or @, unless they end with -2 and so start with a label."""
    offsets, codes, words, _ = tokens
    is_comment = match_regex(words, "^[#%@]")[codes[offsets[:-1]]]
    if not is_comment.any():
        return tokens
    is_comment &= ~match_regex(words, TOKEN_PATTERNS[END_SEQUENCE])[codes[offsets[1:] - 1]]
    return _filter_tokens(tokens, np.repeat(~is_comment, np.diff(offsets)))


def is_spmf_sample(tokens: Tokens) -> bool:
    rows = _drop_comments(tokens).decode_rows(SAMPLE_LINE_COUNT)
    return 0 < len(rows) <= 2 * sum("-1" in row or row[-1] == "-2" for row in rows)


def parse_plain_lines(chunk: TextChunk, tokens: Tokens) -> tuple[Tokens, Marks]:
    """Return the tokens with one event per label."""
    return tokens, np.arange(len(tokens.codes))


def parse_spmf_lines(chunk: TextChunk, tokens: Tokens) -> tuple[Tokens, Marks]:
    """Return the labels, and for each the position of its event or the event's `<time>`."""
    offsets, codes, words, lines = _drop_comments(tokens)

    def reject_tokens(is_invalid: Flags, problem: str) -> None:
        if is_invalid.any():
            index = int(is_invalid.argmax())
            line = int(lines[np.searchsorted(offsets, index, "right") - 1])
            word = words[int(codes[index])].as_py()[:80]
            raise InputError(f'{chunk.format_location(line)}: "{word}" {problem}')

    word_kinds = np.zeros(len(words), np.uint8)
    for kind, pattern in TOKEN_PATTERNS.items():
        word_kinds[match_regex(words, pattern)] = kind
    kinds = word_kinds.take(codes)
    is_last = np.zeros(len(codes), np.bool_)
    is_last[offsets[1:] - 1] = True
    reject_tokens(kinds == INVALID, "is neither an item nor -1 or -2")
    reject_tokens(is_last & (kinds != END_SEQUENCE), "ends the line, but a line must end with -2")
    reject_tokens(~is_last & (kinds == END_SEQUENCE), "ends a sequence, but the line continues")

    label_indices = np.flatnonzero(kinds == LABEL)
    # The number of other tokens before a label increases exactly where a new event starts.
    marks = label_indices - np.arange(len(label_indices))
    if TIMESTAMP in word_kinds and TIMESTAMP in kinds:
        starts_event = np.roll((kinds == END_EVENT) | is_last, 1)
        reject_tokens(
            starts_event & (kinds == LABEL), "starts an event with no <time>, unlike others"
        )
        reject_tokens(~starts_event & (kinds == TIMESTAMP), "must be the first token of its event")
        time_indices = np.flatnonzero(kinds == TIMESTAMP)
        time_tokens = DictionaryColumn(words, codes[time_indices]).map_to_arrow(words)
        times = to_numpy(pc.utf8_trim(time_tokens, "<>").cast(pa.int64()))
        is_same_row = np.diff(np.searchsorted(offsets, time_indices, "right")) == 0
        is_descent = np.zeros(len(codes), np.bool_)
        is_descent[time_indices[1:]] = (times[1:] < times[:-1]) & is_same_row
        reject_tokens(is_descent, "is earlier than the previous event")
        marks = times[np.searchsorted(time_indices, label_indices) - 1]
    return Tokens(
        np.searchsorted(label_indices, offsets), codes[label_indices], words, lines
    ), marks
