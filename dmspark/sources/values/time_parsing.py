"""Parsing of dates and times with Arrow's ISO cast and its `strptime`.

`strptime` takes one format per call. Values that differ only in their digits have one *shape*, and
the match of a shape against the patterns gives the format for all of its values.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmspark.columns.arrays import to_arrow, to_numpy
from dmspark.columns.dictionary import dictionary_encode
from dmspark.columns.strings import to_string_scalar, view_string_buffers
from dmspark.sources.values.time_formats import DATE_PATTERNS, get_month_number
from dmspark_kernels.arrays import Flags, Indices

DIGITS_TO_ONES = bytes.maketrans(b"0123456789", b"1" * 10)
MAX_TIME_LENGTH = 100
NANOSECOND_DIGITS = 9
NO_OFFSET = -(2**31)
ISO_OFFSET = re.compile(r"(Z|[+-]\d\d:\d\d)$")
#: Seconds since 1970 at the start of the years 1, 1000, 1900 and 3000.
YEAR_1, YEAR_1000, YEAR_1900, YEAR_3000 = (
    np.array(["0001", "1000", "1900", "3000"], "datetime64[s]").astype(np.int64).tolist()
)
DIRECTIVE_BY_GROUP = {
    **{"year": "%Y", "compact_year": "%Y", "month": "%m", "day": "%d", "first": "%d"},
    **{"middle": "%m", "hour": "%H", "minute": "%M", "second": "%S"},
}
#: `strptime` lacks %f, and its %z discards the local time.
SPLIT_GROUPS = ("fraction", "zone_hour", "zone_minute")


class ParsedTimes(NamedTuple):
    """Times as written. Entries of invalid values are undefined.

    Attributes:
        microseconds: The wall-clock time since 1970.
        is_valid: Whether a value has exactly one interpretation.
        is_ambiguous: Whether it is a different date with the day first and with the month first.
        utc_offsets: Seconds east of UTC, or NO_OFFSET. None if no value has an offset.
        nanoseconds: The part below a microsecond. None if it is 0 for every value.
    """

    microseconds: Indices
    is_valid: Flags
    is_ambiguous: Flags
    utc_offsets: Indices | None = None
    nanoseconds: Indices | None = None


class _Readings(NamedTuple):
    """Wall-clock seconds and their validity, of shape (orders, values), and the other parts."""

    seconds: Indices
    is_valid: Flags
    fraction_nanoseconds: Indices
    utc_offsets: Indices


def parse_times(
    values: pa.Array, patterns: list[str] = DATE_PATTERNS, day_first: bool | None = None
) -> ParsedTimes:
    """Parse strings that match one of `patterns`."""
    if patterns == DATE_PATTERNS and len(values) and not values.null_count:
        with suppress(pa.ArrowInvalid):
            _cast_iso(values[:1])  # A failed cast is slow, so try one value first.
            return _cast_iso(values)
    orders = (True, False) if day_first is None else (day_first,)
    seconds, is_valid, fractions, utc_offsets = _parse_orders(values, patterns, orders)
    is_ambiguous = is_valid[0] & is_valid[-1] & (seconds[0] != seconds[-1])
    if day_first is None:
        seconds[0] = np.where(is_valid[0], *seconds)
    microseconds, nanoseconds = seconds[0] * 10**6, None
    if fractions.any():
        microseconds, nanoseconds = microseconds + fractions // 1000, fractions % 1000
    return ParsedTimes(
        microseconds,
        (is_valid[0] | is_valid[-1]) & ~is_ambiguous,
        is_ambiguous,
        utc_offsets if (utc_offsets != NO_OFFSET).any() else None,
        nanoseconds if nanoseconds is not None and nanoseconds.any() else None,
    )


def validate_both_orders(values: pa.Array, patterns: list[str]) -> Flags:
    """Return two masks: the strings that are valid with the day first, and with the month first."""
    return _parse_orders(values, patterns, (True, False)).is_valid


def _cast_iso(values: pa.Array) -> ParsedTimes:
    """Parse ISO 8601 strings that all end in Z, all in +hh:mm or -hh:mm, or all in neither.

    Raises:
        ArrowInvalid: A value has another format.
    """
    is_valid, local_type = np.ones(len(values), np.bool_), pa.timestamp("us")
    if suffix := ISO_OFFSET.search(values[0].as_py()):
        suffix_length = len(suffix[0])
        text, offsets = view_string_buffers(values)
        initials = text.take(offsets[1:] - suffix_length, mode="clip")
        if ((initials == ord("Z")) | (initials == ord("+")) | (initials == ord("-"))).all():
            local_times = to_numpy(_slice_bytes(values, 0, -suffix_length).cast(local_type))
            instants = to_numpy(values.cast(pa.timestamp("us", "UTC")))
            return ParsedTimes(local_times, is_valid, ~is_valid, (local_times - instants) // 10**6)
    return ParsedTimes(to_numpy(values.cast(local_type)), is_valid, ~is_valid)


def _parse_orders(values: pa.Array, patterns: list[str], orders: Sequence[bool]) -> _Readings:
    """Parse strings once for each value of `day_first` in `orders`."""
    output = _Readings(
        np.zeros((len(orders), len(values)), np.int64),
        np.zeros((len(orders), len(values)), np.bool_),
        np.zeros(len(values), np.int64),
        np.full(len(values), NO_OFFSET, np.int64),
    )
    for rows, shape_values, match in _group_by_shape(values, patterns):
        _parse_shape(shape_values, match, orders, rows, output)
    return output


def _group_by_shape(
    values: pa.Array, patterns: list[str]
) -> Iterator[tuple[Indices | slice, pa.Array, re.Match[str]]]:
    """Yield the row indices, the values and the match of each shape that matches a pattern."""
    text, offsets = view_string_buffers(values)
    masked_text = text.tobytes().translate(DIGITS_TO_ONES)
    expressions = [re.compile(pattern, re.ASCII | re.IGNORECASE) for pattern in patterns]

    def match_shape(shape: str) -> re.Match[str] | None:
        start, end = len(shape) - len(shape.lstrip()), len(shape.rstrip())
        matches = (expression.fullmatch(shape, start, end) for expression in expressions)
        return next(filter(None, matches), None) if len(shape) <= MAX_TIME_LENGTH else None

    if len(values) and not values.null_count and np.ptp(np.diff(offsets)) == 0:
        first_shape = masked_text[offsets[0] : offsets[1]]
        if masked_text.startswith(first_shape * len(values), offsets[0]):
            if match := match_shape(first_shape.decode()):
                yield slice(None), values, match
            return
    buffers = [*values.buffers()[:2], pa.py_buffer(masked_text)]
    shapes, codes = dictionary_encode(
        pa.Array.from_buffers(pa.string(), len(values), buffers, offset=values.offset)
    )
    order, ends = np.argsort(codes, kind="stable"), np.bincount(codes + 1).cumsum()
    for code, shape in enumerate(shapes.to_pylist()):
        if match := match_shape(shape):
            rows = order[ends[code] : ends[code + 1]]
            yield rows, values.take(to_arrow(rows)), match


def _parse_shape(
    values: pa.Array,
    match: re.Match[str],
    orders: Sequence[bool],
    rows: Indices | slice,
    output: _Readings,
) -> None:
    """Parse the values of one shape into `output[rows]`."""
    groups = {name: text.lower() for name, text in match.groupdict().items() if text}
    values, time_format, numbers = _prepare_for_strptime(values, match)
    for index, day_first in enumerate(orders):
        if "first" in groups and not day_first:
            swapped_format = re.sub("%d(.*)%m", r"%m\1%d", time_format)
            seconds, is_valid = _call_strptime(values, swapped_format, groups)
        elif not index:
            seconds, is_valid = _call_strptime(values, time_format, groups)
        output.seconds[index, rows] = seconds + numbers.get("leap_second", 0)
        output.is_valid[index, rows] = is_valid
    if "fraction" in groups:
        missing_digits = max(NANOSECOND_DIGITS - len(groups["fraction"]), 0)
        output.fraction_nanoseconds[rows] = numbers["fraction"] * 10**missing_digits
    if "sign" in groups or "utc" in groups:
        minutes = 60 * numbers.get("zone_hour", 0) + numbers.get("zone_minute", 0)
        output.utc_offsets[rows] = minutes * (-60 if groups.get("sign") == "-" else 60)


def _prepare_for_strptime(
    values: pa.Array, match: re.Match[str]
) -> tuple[pa.Array, str, dict[str, Indices]]:
    """Return values that `strptime` accepts, their format, and the numbers removed from them."""
    shape, time_format, numbers = match.string, "", {}
    names = [name for name, text in match.groupdict().items() if text]
    literal_end = len(shape)
    # From right to left, so that an edit leaves the remaining offsets valid.
    for name in sorted(names, key=match.start, reverse=True):
        text, start = match[name], len(shape[: match.start(name)].encode())
        end, directive = start + len(text), DIRECTIVE_BY_GROUP.get(name, text)
        if name in SPLIT_GROUPS:
            digits = _slice_bytes(values, start, min(end, start + NANOSECOND_DIGITS))
            numbers[name], directive = to_numpy(digits.cast(pa.int64())), ""
            values = pc.binary_replace_slice(values, start, end, "")
        elif name == "month" and text.isalpha():
            # %b depends on the process's locale.
            values = pc.binary_replace_slice(values, start, end, f"-{get_month_number(text)}-")
            directive = "-%m-"
        elif name in DIRECTIVE_BY_GROUP and text == "1" and shape.startswith("1", match.end(name)):
            # strptime would read into the next component.
            values = pc.binary_replace_slice(values, start, start, "0")
        elif name == "second":
            data, offsets = view_string_buffers(values)
            if (data[start:].take(offsets[:-1]) == ord("6")).any():
                is_leap = pc.equal(_slice_bytes(values, start, end), to_string_scalar("60"))
                clamped = pc.binary_replace_slice(values, start, end, "59")
                values = pc.if_else(is_leap, clamped, values)
                numbers["leap_second"] = to_numpy(is_leap)
        elif name == "year" and len(text) == 2:
            directive = "%y"
        elif name.startswith("digit_"):
            directive = name.split("_")[1]
        literal = shape[match.end(name) : literal_end].replace("%", "%%")
        time_format, literal_end = directive + literal + time_format, match.start(name)
    return values, shape[:literal_end].replace("%", "%%") + time_format, numbers


def _slice_bytes(values: pa.Array, start: int, end: int) -> pa.Array:
    return pc.binary_slice(values.view(pa.binary()), start, end).view(pa.string())


def _call_strptime(
    values: pa.Array, time_format: str, groups: dict[str, str]
) -> tuple[Indices, Flags]:
    """Return seconds since 1970 and their validity. `groups` has the text of the shape's match."""
    times = pc.strptime(values, time_format, "s", error_is_null=True)
    seconds, is_valid = to_numpy(times), to_numpy(times.is_valid())
    if "compact_year" in groups:
        is_valid &= (seconds >= YEAR_1000) & (seconds < YEAR_3000)
    elif "year" in groups:
        is_valid &= seconds >= YEAR_1
    else:
        seconds = seconds - YEAR_1900
    if meridiem := groups.get("meridiem"):
        # Unlike %I and %p, this accepts 0:30 AM and 13:30 PM, in every locale.
        hours = seconds // 3600 % 24
        is_valid &= (hours <= 12) | (meridiem == "p")
        seconds = seconds + 12 * 3600 * ((meridiem == "p") - hours // 12)
    return seconds, is_valid
