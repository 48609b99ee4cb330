"""Rows of a delimited table that are not records: footers, rules, totals and subtotals.

A row is dropped only if both its text and its context identify it. A doubtful row is retained.
Either way a note counts it.
"""

import re
from collections import Counter
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmspark.columns.dictionary import DictionaryColumn
from dmspark.columns.nulls import to_mask
from dmspark.columns.strings import match_regex
from dmspark.sources.rows import NOTE_PREFIX
from dmspark.sources.text.files import TextChunk
from dmspark.sources.text.layout import DECORATION_PATTERN
from dmspark.sources.text.tokenizer import encode_fields
from dmspark_kernels.arrays import Bytes, Flags, Indices
from dmspark_kernels.text.fields import FieldSpans, select_field
from dmspark_kernels.text.row_classes import LABEL_FIELD_COUNT, SINGLE_VALUE, TOTAL_LABEL
lazy from dmspark.sources.values.number_formats import normalize_numbers, to_floats

FOOTER_REASON = "footer, comment or separator lines"
TOTAL_REASON = "total or subtotal rows"
SHORT_ROW_NOTE = f"{NOTE_PREFIX}rows have a single value and may not be data; they were retained"
TOTAL_NOTE = f"{NOTE_PREFIX}rows may be totals; they were retained, and where can exclude them"

MAX_FOOTER_ROWS = 10
#: A comment, a footnote, or a caption such as "Source: ERP" or "Exported on 3 May".
CAPTION = re.compile(r"[#*©]|[^\W\d][\w ]*:( |$)|\S+( \S+){2}")
GENERIC_TOTAL = r"(?i)^(grand |sub[- ]?)?totals?:?$"
GROUP_TOTAL = (
    r"(?i)^(?:(?:sub)?total(?: for|:)? (?P<after>.+)|(?P<before>.+?)(?: -)? (?:sub)?total)$"
)
#: Labels of a total in the last row of a file, in any column. They need a matching sum.
FINAL_TOTAL = re.compile(
    r"(all|overall|totals?\b.*|grand total|sum|summe|gesamt\w*|totale|totaal|suma|soma"
    r"|итого|合計|合计|总计):?",
    re.IGNORECASE,
)
STATISTIC = re.compile(r"(average|avg|mean|median|min|minimum|max|maximum|count):?", re.IGNORECASE)
#: A label that is more frequent than this in one chunk is a value, such as a brand.
MAX_GROUP_TOTAL_REPEATS = 64
#: A null is evidence of a total row if at least this fraction of the other rows has a value.
MIN_FILLED_FRACTION = 0.95


class TableChunk:
    """The rows `row_indices` of a split chunk, with each one's class from `classify_rows`."""

    def __init__(
        self, text: Bytes, fields: FieldSpans, row_indices: Indices, row_classes: Bytes, width: int
    ) -> None:
        self.text, self.fields, self.width = text, fields, width
        self.row_indices, self.row_classes = row_indices, row_classes

    def encode_column(self, field_index: int) -> DictionaryColumn:
        starts, ends = np.empty((2, len(self.row_indices)), np.int32)
        select_field(self.fields, self.row_indices, field_index, starts, ends)
        return encode_fields(self.text, starts, ends)

    def decode_row(self, index: int) -> list[str]:
        row = self.row_indices[index]
        span = slice(self.fields.offsets[row], self.fields.offsets[row + 1])
        bounds = zip(self.fields.starts[span], self.fields.ends[span], strict=True)
        return [self.text[start:end].tobytes().decode() for start, end in bounds]

    def drop_rows(self, mask: Flags) -> TableChunk:
        row_indices, row_classes = self.row_indices[~mask], self.row_classes[~mask]
        return TableChunk(self.text, self.fields, row_indices, row_classes, self.width)


def drop_summary_rows(rows: TableChunk, chunk: TextChunk) -> tuple[TableChunk, dict[str, int]]:
    """Return the rows that are data, and the counts for `RowBatch.dropped`."""
    counts: Counter[str] = Counter()
    if rows.row_classes.any():
        rows = _drop_classified_rows(rows, chunk, counts)
    if chunk.is_last and len(rows.row_indices) > 2 and not counts[TOTAL_NOTE]:
        rows = _drop_final_total(rows, chunk, counts)
    return rows, dict(+counts)


def _drop_classified_rows(rows: TableChunk, chunk: TextChunk, counts: Counter[str]) -> TableChunk:
    """Drop the summary rows among those that `classify_rows` marked, and update `counts`."""
    finders: list[Callable[[TableChunk], Flags]] = [_find_decorations]
    if chunk.is_last and rows.width > 1:
        finders.append(_find_footer)
    for find_rows in finders:
        if (mask := find_rows(rows)).any():
            counts[FOOTER_REASON] += int(mask.sum())
            rows = rows.drop_rows(mask)
    if (rows.row_classes == TOTAL_LABEL).any():
        is_total, is_doubtful = _find_totals(rows, chunk)
        if chunk.is_last and is_total.any():
            start = int(np.flatnonzero(is_total)[-1]) + 1
            following = range(start, len(is_total))
            is_total[start:] = all(_has_label(rows.decode_row(i), STATISTIC) for i in following)
        counts.update({TOTAL_REASON: int(is_total.sum()), TOTAL_NOTE: int(is_doubtful.sum())})
        rows = rows.drop_rows(is_total)
    if rows.width > 1 and (is_single := rows.row_classes == SINGLE_VALUE).any():
        has_delimiter = np.diff(rows.fields.offsets)[rows.row_indices] > 1
        is_doubtful = is_single & ~has_delimiter
        is_doubtful[-1] |= is_single[-1] and chunk.is_last and rows.width > 2
        counts[SHORT_ROW_NOTE] = int(is_doubtful.sum())
    return rows


def _has_label(fields: list[str], label: re.Pattern[str]) -> bool:
    """Test whether one field matches `label`, and the others are empty or have no letter."""
    texts = [field for field in fields if any(map(str.isalpha, field))]
    return len(texts) == 1 and bool(label.fullmatch(texts[0]))


def _drop_final_total(rows: TableChunk, chunk: TextChunk, counts: Counter[str]) -> TableChunk:
    """Drop a last row that has the sum of the others and a label; without a label, note it."""
    last = len(rows.row_indices) - 1
    fields = rows.decode_row(last)[: rows.width]
    is_labelled = _has_label(fields, FINAL_TOTAL)
    is_unlabelled = fields[0] in ("", "NULL") and fields[0] != rows.decode_row(last - 1)[0]
    if not (is_labelled or is_unlabelled):
        return rows
    has_sum = False
    for field_index, field in enumerate(fields):
        column = rows.encode_column(field_index)
        if FINAL_TOTAL.fullmatch(field) and (column.codes[:last] == column.codes[last]).any():
            return rows
        numbers = np.nan_to_num(column.map_to_numpy(_parse_amounts(column.values), np.nan))
        has_sum |= _match_sums(numbers, np.array([last]), chunk)[0] > 1
    counts[TOTAL_REASON if is_labelled else TOTAL_NOTE] += int(has_sum)
    return rows.drop_rows(np.arange(last + 1) == last) if is_labelled and has_sum else rows


def _find_decorations(rows: TableChunk) -> Flags:
    """Find fences, rules, row counts and comment lines."""
    mask = np.zeros(len(rows.row_indices), np.bool_)
    is_candidate = rows.row_classes == SINGLE_VALUE
    if rows.width == 1:
        is_candidate[1:-3] = False
    if is_candidate.any():
        column = rows.drop_rows(~is_candidate).encode_column(0)
        is_match = match_regex(column.values, DECORATION_PATTERN)
        if rows.width > 1:
            is_match |= match_regex(column.values, "^# ")
        mask[is_candidate] = column.map_to_numpy(is_match, False)
    if len(mask) and rows.width > 1:
        # The rule below the header of a Markdown table has a field for each column.
        mask[0] |= all(
            re.fullmatch(r"(:?(--+|==+):?|:-:?)?", field) for field in rows.decode_row(0)
        )
    return mask


def _find_footer(rows: TableChunk) -> Flags:
    """Find trailing captions, and trailing narrow rows that a blank line sets apart."""
    row_count = len(rows.row_indices)
    mask, lines = np.zeros(row_count, np.bool_), rows.fields.lines[rows.row_indices[-50:]]
    start = row_count
    for index in range(row_count - 1, max(row_count - 1 - MAX_FOOTER_ROWS, 0), -1):
        fields = rows.decode_row(index)
        is_single = rows.row_classes[index] == SINGLE_VALUE and bool(fields[0])
        is_labelled = fields[0].endswith(":") and not any(fields[2:]) and rows.width > 2
        if not (is_single or is_labelled):
            break
        gaps = np.diff(lines[: index - row_count + 1 or None]) > 1
        is_caption = CAPTION.match(fields[0]) and (len(fields) == 1 or rows.width > 2)
        if (len(gaps) and gaps[-1] and gaps.sum() == 1) or (is_caption and start == index + 1):
            start = index
    # In a table whose other rows have single values too, these may be data.
    if np.count_nonzero(rows.row_classes[:start] == SINGLE_VALUE) <= start // 100:
        mask[start:] = True
    return mask


def _find_totals(rows: TableChunk, chunk: TextChunk) -> tuple[Flags, Flags]:
    """Return the masks of the rows that are totals, and of those that may be."""
    row_count = len(rows.row_indices)
    is_generic, is_group = np.zeros((2, row_count), np.bool_)
    label_fields = np.zeros(row_count, np.int64)
    for field_index in reversed(range(min(LABEL_FIELD_COUNT, rows.width))):
        generic, group = _match_total_labels(rows.encode_column(field_index))
        is_generic, is_group = is_generic | generic, is_group | group
        label_fields[generic | group] = field_index
    is_candidate = is_generic | is_group
    candidates = np.flatnonzero(is_candidate)
    if len(candidates) in (0, row_count):
        return np.zeros(row_count, np.bool_), np.zeros(row_count, np.bool_)
    has_null, has_text, has_sum, has_long_sum = np.zeros((4, len(candidates)), np.bool_)
    for field_index in range(rows.width):
        column = rows.encode_column(field_index)
        is_filled, is_label = column.codes >= 0, label_fields[candidates] == field_index
        numbers = column.map_to_numpy(_parse_amounts(column.values), np.nan)
        if is_filled[~is_candidate].mean() >= MIN_FILLED_FRACTION:
            has_null |= ~is_filled[candidates]
        has_text |= is_filled[candidates] & np.isnan(numbers[candidates]) & ~is_label
        summed_counts = _match_sums(np.nan_to_num(numbers), candidates, chunk)
        has_sum, has_long_sum = has_sum | (summed_counts > 0), has_long_sum | (summed_counts > 1)
    # Repeated generic labels with a value in every column are a category, as in sex=Total.
    is_only_generic = is_generic[candidates] & (is_generic.sum() == 1)
    is_verified = np.where(
        is_group[candidates],
        has_null | (has_sum & (len(candidates) > 1)),
        ~has_text & (has_null | (is_only_generic & has_long_sum)),
    )
    is_total, is_doubtful = np.zeros((2, row_count), np.bool_)
    is_total[candidates] = is_verified
    is_last = (candidates == row_count - 1) & is_only_generic
    is_doubtful[candidates] = ~is_verified & (has_long_sum | is_last)
    return is_total, is_doubtful


def _match_total_labels(column: DictionaryColumn) -> tuple[Flags, Flags]:
    """Return the rows labelled like "Total", and like "East Total" in a column that has "East"."""
    values = column.values
    is_generic = match_regex(values, f"{GENERIC_TOTAL}|^sum:?$")
    after, before = pc.extract_regex(values, GROUP_TOTAL).flatten()
    is_group = to_mask(pc.or_(pc.is_in(after, values), pc.is_in(before, values))) & ~is_generic
    is_group &= (
        np.bincount(column.codes + 1, minlength=len(values) + 1)[1:] <= MAX_GROUP_TOTAL_REPEATS
    )
    return column.map_to_numpy(is_generic, False), column.map_to_numpy(is_group, False)


def _parse_amounts(values: pa.Array) -> np.ndarray:
    """Return floats with the decimal mark that fits more values, and NaN for other text."""
    readings = [normalize_numbers(values, mark) for mark in ".,"]
    floats = to_floats(min(readings, key=lambda numbers: numbers.null_count))
    return np.where(np.isinf(floats), np.nan, floats)


def _match_sums(numbers: np.ndarray, candidates: Indices, chunk: TextChunk) -> Indices:
    """Return for each candidate the number of rows whose sum it has, or 0.

    The rows are those since the previous candidate, or all rows. If they start before the chunk,
    their sum is only known to exceed that within the chunk.
    """
    values, numbers = numbers[candidates], numbers.copy()
    numbers[candidates] = 0
    running_sums = np.cumsum(numbers)
    group_sums = np.diff(running_sums[candidates], prepend=0)
    group_sizes = np.diff(candidates, prepend=-1) - 1
    is_group_sum = np.isclose(values, group_sums, rtol=1e-6, atol=0)
    is_grand_sum = np.isclose(values, running_sums[-1], rtol=1e-6, atol=0)
    if chunk.line > 1:
        is_group_sum[0] |= values[0] > group_sums[0] > 0
        is_grand_sum[-1] |= values[-1] > running_sums[-1] > 0
    row_counts = np.where(is_grand_sum, len(numbers) - len(candidates), group_sizes * is_group_sum)
    return row_counts * (values != 0)
