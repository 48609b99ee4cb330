"""Text in a key column that denotes null, and would otherwise merge unrelated rows."""

import logging
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmspark.columns.arrays import to_arrow, to_numpy
from dmspark.columns.dictionary import dictionary_encode, get_value_type, view_dictionary
from dmspark.columns.labels import is_empty_list
from dmspark.columns.strings import match_regex, to_string_array, view_string_buffers
from dmspark.sources.rows import NOTE_PREFIX, RowBatch, sum_counts
from dmspark.sources.tables import Table

log = logging.getLogger("dmspark")

#: What pandas, databases and spreadsheets write for a missing value or a failed lookup.
NULL_MARKERS = [
    *("", " ", "NaN", "nan", "NaT", "<NA>", "NULL", "null", "(null)", "\\N", "(blank)"),
    *("#N/A", "#NV", "#VALUE!", "#REF!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!"),
]
#: These denote null among ids, but may be keys among words: NA is also Namibia.
AMBIGUOUS_MARKERS = ["NA", "N/A", "n/a", "na", "None", "none", "Null", "NAN", "undefined", "?", "-"]
ALL_MARKERS = NULL_MARKERS + AMBIGUOUS_MARKERS
#: How a spreadsheet saves an id of 12 or more digits.
ROUNDED_KEY = r"^\d([.,]\d{1,5})?E\+[1-9]\d$"
IS_MARKER_INITIAL = np.isin(np.arange(256), [ord(marker[0]) for marker in ALL_MARKERS if marker])


def choose_null_markers(table: Table, by: Sequence[str]) -> dict[str, list[str]]:
    """Return the strings that denote null in each `by` column; none if `missing` is `[]`."""
    markers: dict[str, list[str]] = {name: [] for name in by}
    text_columns = [name for name in by if table.get_type(name) == pa.string()]
    if not text_columns or is_empty_list(table.options.missing):
        return markers
    for name, column in table.read_sample(text_columns).get_columns().items():
        keys = dictionary_encode(column).values
        keys = keys.filter(pc.invert(_is_among(keys, ALL_MARKERS)))
        if (is_rounded := match_regex(keys, ROUNDED_KEY)).any():
            log.warning(
                f'column {name} has keys such as "{keys[int(is_rounded.argmax())]}"; if a '
                "spreadsheet rounded them, distinct records are merged, so export them as text"
            )
        has_ids = 2 * np.count_nonzero(match_regex(keys, r"\d")) >= len(keys)
        markers[name] = ALL_MARKERS if has_ids else NULL_MARKERS
    return markers


def drop_null_keys(null_markers: Mapping[str, list[str]], rows: RowBatch) -> RowBatch:
    """Drop and count the rows with a null key; an ambiguous marker that is retained gets a note."""
    rows = rows.drop_nulls(list(null_markers))
    for name, markers in null_markers.items():
        column = rows.batch[name]
        if get_value_type(column.type) != pa.string():
            continue
        is_encoded = pa.types.is_dictionary(column.type)
        keys = view_dictionary(column).values if is_encoded else dictionary_encode(column).values
        for marker in _find_markers(keys):
            values, codes = dictionary_encode(rows.batch[name])
            has_marker = to_numpy(_is_among(values, [marker]))[codes]
            if marker in markers:
                rows = rows.filter_rows(~has_marker, f'rows whose {name} is "{marker}" (no key)')
            else:
                note = (
                    f'{NOTE_PREFIX}rows share the {name} "{marker}"; '
                    "if it denotes a missing key, add it to missing"
                )
                rows = rows._replace(
                    dropped=sum_counts([rows.dropped, {note: int(has_marker.sum())}])
                )
    return rows


def _find_markers(keys: pa.Array) -> list[str]:
    """Return the markers among `keys`. Testing the first byte is faster than hashing each key."""
    data, offsets = view_string_buffers(keys)
    is_candidate = offsets[1:] == offsets[:-1]
    if len(data):
        is_candidate |= IS_MARKER_INITIAL.take(data.take(offsets[:-1], mode="clip"))
    if not is_candidate.any():
        return []
    candidates = keys.take(to_arrow(np.flatnonzero(is_candidate)))
    return candidates.filter(_is_among(candidates, ALL_MARKERS)).to_pylist()


def _is_among(strings: pa.Array, candidates: list[str]) -> pa.Array:
    return pc.is_in(strings, to_string_array(candidates))
