"""Splitting of lines into fields. The text always ends with a line feed."""

from typing import NamedTuple

from llvmlite import ir

from dmspark_kernels.arrays import Bytes, Flags, Indices, Lengths, Offsets
from dmspark_kernels.bits import count_trailing_zeros, unsigned
from dmspark_kernels.jit import inlined, kernel
from dmspark_kernels.simd import make_comparison

#: Bytes in one vector comparison.
WINDOW_SIZE = 64
_WINDOW_TYPE = ir.VectorType(ir.IntType(8), WINDOW_SIZE)
compare_equal = make_comparison(_WINDOW_TYPE, "==")
compare_less_equal = make_comparison(_WINDOW_TYPE, "<=")

TAB, NEWLINE, RETURN, SPACE, QUOTE, BACKSLASH = b'\t\n\r "\\'
#: Results of `_find_closing_quote`: the quote is part of the value, or it is never closed.
LITERAL_QUOTE, UNCLOSED_QUOTE = -1, -2


class FieldSpans(NamedTuple):
    """Row r has the fields offsets[r]:offsets[r + 1], and lines[r] line feeds precede it.

    Field f is text[starts[f]:ends[f]].
    """

    offsets: Offsets
    lines: Indices
    starts: Lengths
    ends: Lengths


class FieldSyntax(NamedTuple):
    """Byte values, or -1 for none. Inside quotes, the byte after `escape` is literal.

    If `delimiters_per_row` is positive, a quote does not span two lines that both have that many.
    """

    delimiter: int
    quote: int
    escape: int
    delimiters_per_row: int


@inlined
def _is_whitespace(byte: int) -> bool:
    return (byte == SPACE) | ((byte >= TAB) & (byte <= RETURN))


@inlined
def _trim_span(text: Bytes, start: int, end: int) -> tuple[int, int]:
    while start < end and _is_whitespace(text[unsigned(end - 1)]):
        end -= 1
    while start < end and _is_whitespace(text[unsigned(start)]):
        start += 1
    return start, end


@kernel
def split_words(text: Bytes, is_comment: Flags, out: FieldSpans) -> int:
    """Split at runs of whitespace. Return the row count, without blank lines and comments."""
    offsets, lines, starts, ends = out
    row_count = field_count = line = start = 0
    offsets[0] = 0
    for offset in range(len(text)):
        byte = text[unsigned(offset)]
        # Written at every byte and retained only at the end of a word, to avoid a branch.
        starts[unsigned(field_count)], ends[unsigned(field_count)] = start, offset
        is_separator = _is_whitespace(byte)
        field_count += is_separator & (offset > start)
        start = offset + 1 if is_separator else start
        if byte == NEWLINE:
            first = offsets[unsigned(row_count)]
            if field_count > first and not is_comment[text[unsigned(starts[unsigned(first)])]]:
                lines[unsigned(row_count)] = line
                row_count += 1
                offsets[unsigned(row_count)] = field_count
            field_count = offsets[unsigned(row_count)]
            line += 1
    return row_count


@inlined
def _unescape_span(text: Bytes, opening: int, closing: int, escape: int) -> tuple[int, int]:
    """Move quoted text to `opening`, without escapes. Return its end and its line feed count."""
    offset, end, line_feed_count = opening, opening, 0
    while offset + 1 < closing:
        offset += 1 + (text[unsigned(offset + 1)] == escape)
        line_feed_count += text[unsigned(offset)] == NEWLINE
        text[unsigned(end)] = text[unsigned(offset)]
        end += 1
    return end, line_feed_count


@inlined
def _find_quoted_word_end(text: Bytes, opening: int) -> int:
    """Return the offset of a closing quote that is on the same line and precedes whitespace."""
    offset = opening + 1
    while text[unsigned(offset)] != NEWLINE:
        if text[unsigned(offset)] == BACKSLASH and text[unsigned(offset + 1)] != NEWLINE:
            offset += 1
        elif text[unsigned(offset)] == QUOTE and _is_whitespace(text[unsigned(offset + 1)]):
            return offset
        offset += 1
    return LITERAL_QUOTE


@kernel
def split_quoted_words(text: Bytes, out: FieldSpans) -> int:
    """Split like `split_words`, but a word in double quotes may contain whitespace."""
    offsets, lines, starts, ends = out
    row_count = field_count = line = offset = 0
    offsets[0] = 0
    while offset < len(text):
        byte = text[unsigned(offset)]
        if _is_whitespace(byte):
            if byte == NEWLINE and field_count > offsets[row_count]:
                lines[row_count] = line
                row_count += 1
                offsets[row_count] = field_count
            line, offset = line + (byte == NEWLINE), offset + 1
            continue
        start = end = offset
        closing = _find_quoted_word_end(text, offset) if byte == QUOTE else LITERAL_QUOTE
        if closing == LITERAL_QUOTE:
            while not _is_whitespace(text[unsigned(end)]):
                end += 1
            offset = end
        else:
            end, offset = _unescape_span(text, offset, closing, BACKSLASH)[0], closing + 1
        starts[field_count], ends[field_count] = _trim_span(text, start, end)
        field_count += 1
    return row_count


@inlined
def _is_padding(byte: int, syntax: FieldSyntax) -> bool:
    return (byte == SPACE) | ((byte == TAB) & (syntax.delimiter != TAB))


@inlined
def _separates_complete_rows(text: Bytes, line_feed: int, syntax: FieldSyntax) -> bool:
    """Return whether the lines before and after a line feed both have the fields of a row."""
    if syntax.delimiters_per_row <= 0 or text[unsigned(line_feed + 1)] == syntax.delimiter:
        return False
    for direction in (-1, 1):
        offset, delimiter_count = line_feed + direction, 0
        while offset >= 0 and text[unsigned(offset)] != NEWLINE:
            delimiter_count += text[unsigned(offset)] == syntax.delimiter
            offset += direction
        if delimiter_count != syntax.delimiters_per_row:
            return False
    return True


@inlined
def _find_closing_quote(text: Bytes, opening: int, syntax: FieldSyntax) -> int:
    """Return the closing quote's offset, UNCLOSED_QUOTE, or LITERAL_QUOTE for `"A" grade`."""
    offset, spans_lines = opening + 1, False
    while offset < len(text) - 1:
        byte = text[unsigned(offset)]
        if byte == syntax.escape and (byte != syntax.quote or text[unsigned(offset + 1)] == byte):
            offset += 1
        elif byte == syntax.quote:
            following = offset + 1
            while _is_padding(text[unsigned(following)], syntax):
                following += 1
            next_byte = text[unsigned(following)]
            if next_byte == syntax.delimiter or next_byte == NEWLINE:
                return offset
            return UNCLOSED_QUOTE if spans_lines else LITERAL_QUOTE
        elif byte == NEWLINE and not spans_lines:
            if _separates_complete_rows(text, offset, syntax):
                return LITERAL_QUOTE
            spans_lines = True
        offset += 1
    return UNCLOSED_QUOTE


@inlined
def _split_simple_row(
    text: Bytes, offset: int, syntax: FieldSyntax, starts: Lengths, ends: Lengths
) -> tuple[int, int]:
    """Split a row that needs no trimming or unquoting, WINDOW_SIZE bytes at a time.

    Return the offset of its line feed and its field count. For any other row the offset is -1.
    """
    one = unsigned(1)
    field_count, start, carried_start, carried_blank = 0, offset, one, unsigned(0)
    while offset + WINDOW_SIZE <= len(text):
        # Bit masks over the window.
        line_feeds = compare_equal(text, offset, NEWLINE)
        in_row = line_feeds ^ (line_feeds - one)
        field_ends = (compare_equal(text, offset, syntax.delimiter) | line_feeds) & in_row
        blanks = compare_less_equal(text, offset, SPACE) & ~field_ends
        field_starts = (field_ends << one | carried_start) & in_row
        irregular_starts = field_starts & (blanks | compare_equal(text, offset, syntax.quote))
        if irregular_starts | field_ends & (blanks << one | carried_blank):
            break
        carried_start = field_ends >> unsigned(WINDOW_SIZE - 1)
        carried_blank = blanks >> unsigned(WINDOW_SIZE - 1)
        while field_ends:
            end = offset + count_trailing_zeros(field_ends)
            starts[unsigned(field_count)], ends[unsigned(field_count)] = start, end
            field_count, start = field_count + 1, end + 1
            field_ends &= field_ends - one
        if line_feeds:
            return start - 1, field_count
        offset += WINDOW_SIZE
    return -1, 0


@kernel
def split_fields(text: Bytes, syntax: FieldSyntax, is_comment: Flags, out: FieldSpans) -> int:
    """Split at the delimiter, trim, and unquote in `text`. Skip rows whose fields are all empty.

    Return the row count, or -1 - line for a quote that is not closed.
    """
    offsets, lines, starts, ends = out
    row_count = field_count = line = offset = 0
    offsets[0] = 0
    while offset < len(text):
        lines[unsigned(row_count)] = line
        end, width = _split_simple_row(
            text, offset, syntax, starts[field_count:], ends[field_count:]
        )
        has_more_fields = not is_comment[text[unsigned(offset)]]
        if end > offset + width - 1 and has_more_fields:
            row_count, field_count = row_count + 1, field_count + width
            line, offset = line + 1, end + 1
            offsets[unsigned(row_count)] = field_count
            continue
        has_value = False
        while not has_more_fields and text[unsigned(offset)] != NEWLINE:
            offset += 1
        while has_more_fields:
            while _is_padding(text[unsigned(offset)], syntax):
                offset += 1
            start, closing = offset, LITERAL_QUOTE
            if text[unsigned(offset)] == syntax.quote:
                closing = _find_closing_quote(text, offset, syntax)
            if closing == UNCLOSED_QUOTE:
                return -1 - line
            if closing != LITERAL_QUOTE:
                end, line_feed_count = _unescape_span(text, offset, closing, syntax.escape)
                line, offset = line + line_feed_count, closing
            while text[unsigned(offset)] != syntax.delimiter and text[unsigned(offset)] != NEWLINE:
                offset += 1
            start, end = _trim_span(text, start, offset if closing == LITERAL_QUOTE else end)
            starts[unsigned(field_count)], ends[unsigned(field_count)] = start, end
            field_count += 1
            has_value |= start < end
            has_more_fields = text[unsigned(offset)] != NEWLINE
            offset += has_more_fields
        offset += 1
        line += 1
        if has_value:
            row_count += 1
            offsets[unsigned(row_count)] = field_count
        field_count = offsets[unsigned(row_count)]
    return row_count


@kernel
def select_field(
    fields: FieldSpans, row_indices: Indices, field_index: int, starts: Lengths, ends: Lengths
) -> None:
    """Write the span of one field of each given row. It is empty in a row that is too short."""
    for i, row_index in enumerate(row_indices):
        field = unsigned(fields.offsets[unsigned(row_index)] + field_index)
        starts[i] = ends[i] = 0
        if field < unsigned(fields.offsets[unsigned(row_index + 1)]):
            starts[i], ends[i] = fields.starts[field], fields.ends[field]


@kernel
def find_complete_rows_end(text: Bytes, syntax: FieldSyntax) -> int:
    """Return the offset of the first row with an unclosed quote, or the length of the text."""
    row_start = offset = 0
    is_field_start = True
    while offset < len(text):
        byte = text[unsigned(offset)]
        if byte == syntax.quote and is_field_start:
            closing = _find_closing_quote(text, offset, syntax)
            if closing == UNCLOSED_QUOTE:
                return row_start
            offset = max(offset, closing)
        offset += 1
        row_start = offset if byte == NEWLINE else row_start
        ends_field = (byte == NEWLINE) | (byte == syntax.delimiter)
        is_field_start = ends_field | (is_field_start & _is_padding(byte, syntax))
    return row_start
