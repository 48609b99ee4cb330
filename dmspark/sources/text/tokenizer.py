"""Tokenization of text chunks into rows of dictionary-encoded fields."""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dmspark.columns.arrays import view_buffer
from dmspark.columns.dictionary import DictionaryColumn, deduplicate_dictionary
from dmspark.columns.numbering import dictionary_encode_spans
from dmspark.columns.strings import trim_to_null
from dmspark.errors import InputError
from dmspark.sources.text.files import TextChunk
from dmspark_kernels.arrays import Bytes, Codes, Indices, Lengths, Offsets
from dmspark_kernels.text.fields import (
    FieldSpans,
    FieldSyntax,
    find_complete_rows_end,
    split_fields,
    split_quoted_words,
    split_words,
)

WHITESPACE = " "
#: The number of lines with \" from which the escape character is inferred.
ESCAPE_SAMPLE_SIZE = 100


class Dialect(NamedTuple):
    """The syntax of delimited text.

    Attributes:
        delimiter: With WHITESPACE, any run of whitespace separates fields.
        quote: The quote character, which WHITESPACE uses only if `has_quoted_words`.
        comments: The characters that start a comment line.
        escape: The escape character inside quotes. By default a quote is doubled, unless a chunk
            is valid only with backslash escapes, which Spark writes.
        delimiters_per_row: If positive, a quote does not span two lines that have that many
            delimiters. Tab-separated files often have unescaped inch marks.
    """

    delimiter: str = WHITESPACE
    quote: str = '"'
    comments: str = ""
    escape: str = ""
    has_quoted_words: bool = False
    delimiters_per_row: int = 0

    def get_syntax(self, data: bytes) -> FieldSyntax:
        """Return the kernels' parameters for a chunk."""
        escape = self.escape or ("\\" if self._has_backslash_escapes(data) else self.quote)
        delimiter, quote, escape_byte = (
            ord(character) if character else -1
            for character in (self.delimiter, self.quote, escape)
        )
        return FieldSyntax(delimiter, quote, escape_byte, self.delimiters_per_row)

    def find_complete_rows_end(self, data: bytes) -> int:
        """Return the length of the prefix of `data` whose rows no later line can continue."""
        if self.delimiter == WHITESPACE or not self.quote or self.quote.encode() not in data:
            return len(data)
        text = view_buffer(pa.py_buffer(data), np.uint8)
        return find_complete_rows_end(text, self.get_syntax(data))

    def _has_backslash_escapes(self, data: bytes) -> bool:
        if self.quote != '"' or b"\\" not in data:
            return False
        delimiter = re.escape(self.delimiter)
        doubled_row, escaped_row = (
            re.compile(f"{field}(?:{delimiter}{field})*+".encode())
            for content in ('[^"]|""', r'[^"\\]|\\.')
            for field in [f'(?:"(?:{content})*+"|[^"{delimiter}]*+)']
        )
        balance = end = 0
        for _ in range(ESCAPE_SAMPLE_SIZE):
            if (offset := data.find(b'\\"', end)) < 0:
                break
            start, end = (
                data.rfind(b"\n", 0, offset) + 1,
                data.find(b"\n", offset) % (len(data) + 1),
            )
            balance += bool(escaped_row.fullmatch(data, start, end))
            balance -= bool(doubled_row.fullmatch(data, start, end))
        return balance > 0


class Tokens(NamedTuple):
    """Row r, from line lines[r], has words[codes[offsets[r]:offsets[r + 1]]]; -1 is empty."""

    offsets: Offsets
    codes: Codes
    words: pa.Array
    lines: Indices

    def decode_rows(self, limit: int) -> list[list[str]]:
        """Return the first `limit` rows as strings, for layout detection."""
        offsets = self.offsets[: limit + 1].tolist()
        codes = self.codes[: offsets[-1]]
        words = [*self.words[: int(codes.max(initial=-1)) + 1].to_pylist(), ""]
        fields = [words[code] for code in codes.tolist()]
        return [fields[offsets[row] : offsets[row + 1]] for row in range(len(offsets) - 1)]


def tokenize_chunk(chunk: TextChunk, dialect: Dialect) -> Tokens:
    """Return the trimmed fields of every line that is not blank."""
    text, fields = split_chunk(chunk, dialect)
    words, codes = encode_fields(text, fields.starts, fields.ends)
    return Tokens(fields.offsets, codes, words, fields.lines)


def split_chunk(chunk: TextChunk, dialect: Dialect) -> tuple[Bytes, FieldSpans]:
    """Return the unquoted text of a chunk and its field spans, with the file's line numbers."""
    size = len(chunk.data)
    text = view_buffer(pa.py_buffer(chunk.data), np.uint8)
    has_quotes = bool(dialect.quote) and dialect.quote.encode() in chunk.data
    if has_quotes:
        text = text.copy()  # The kernels unquote in place.
    is_comment = np.zeros(256, np.bool_)
    is_comment[list(dialect.comments.encode())] = True
    # Sized for the worst case. Pages that are never written cost nothing.
    offsets, lines = np.empty((2, size // 2 + 2), np.int64)
    starts, ends = np.empty((2, size + 1), np.int32)
    spans = FieldSpans(offsets, lines, starts, ends)
    if dialect.delimiter != WHITESPACE:
        syntax = dialect.get_syntax(chunk.data if has_quotes else b"")
        row_count = split_fields(text, syntax, is_comment, spans)
    elif dialect.has_quoted_words:
        row_count = split_quoted_words(text, spans)
    else:
        row_count = split_words(text, is_comment, spans)
    if row_count < 0:
        raise InputError(
            f"{chunk.format_location(chunk.line - 1 - row_count)}: a field opens with "
            f"{dialect.quote} and is not closed; close it, or quote the whole field and double "
            "the quotes inside it"
        )
    field_count = offsets[row_count]
    return text, FieldSpans(
        offsets[: row_count + 1].copy(),
        lines[:row_count] + chunk.line,
        starts[:field_count],
        ends[:field_count],
    )


def encode_fields(text: Bytes, starts: Lengths, ends: Lengths) -> DictionaryColumn:
    """Dictionary-encode spans of the text that `split_chunk` returned."""
    words, codes = column = DictionaryColumn(*dictionary_encode_spans(text, starts, ends))
    is_ascii = view_buffer(words.buffers()[2], np.uint8).max(initial=0) < 0x80
    return column if is_ascii else deduplicate_dictionary(trim_to_null(words), codes)
