"""Parsing of formatted numbers: 1,234.5 and 1.234,5 and (12) and €3 and 5%.

A normalized number is text that Arrow casts exactly: digits, with an optional sign, decimal point
and exponent.
"""

from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dmspark.columns.arrays import to_numpy
from dmspark.columns.nulls import nullify_where
from dmspark.columns.strings import match_regex, to_string_array
from dmspark_kernels.arrays import Flags

#: Spaces and apostrophes between groups of digits.
GROUP_SEPARATORS = " '’\u00a0\u202f"  # noqa: RUF001
CURRENCY = "[$€£¥₹]"
NORMALIZED_NUMBER = r"^-?\d+(\.\d+)?$"
#: A code such as 007, whose leading zeros are significant.
ZERO_PADDED = r"^0\d+$"
#: Applied in order. They leave a minus sign, digits, separators and an exponent.
SYMBOL_REPLACEMENTS = [
    ("−", "-"),
    (rf"^{CURRENCY}\s*-$|^-\s*{CURRENCY}$", "0"),
    (rf"^([-+(]?) ?{CURRENCY}\s*|[\s\x{{a0}}\x{{202f}}]?{CURRENCY}(\)?)$", r"\1\2"),
    (r"^\((.*)\)$", r"-\1"),
    (r"^(.*\d)-$", r"-\1"),
    (r"^\+", ""),
    (r"[\s\x{a0}\x{202f}]?%$", "e-2"),
]
THOUSANDS_MARK = {".": ",", ",": "."}


def normalize_numbers(
    values: pa.Array, decimal_mark: str | None, may_use_decimal_comma: bool = False
) -> pa.Array:
    """Return normalized numbers, with null for each value that is invalid or ambiguous.

    Without `decimal_mark`, the mark is a point and 1,234 is ambiguous. With
    `may_use_decimal_comma` a number may have either mark, and 1.234 is ambiguous too.
    """
    expects_point = decimal_mark == "." or not (decimal_mark or may_use_decimal_comma)
    if match_regex(values, NORMALIZED_NUMBER if expects_point else r"^-?\d+$").all():
        return values
    values = strip_symbols(values)
    if decimal_mark:
        return _apply_decimal_mark(values, decimal_mark)
    with_point, with_comma = _apply_decimal_mark(values, "."), _apply_decimal_mark(values, ",")
    is_ambiguous = pc.not_equal(with_point, with_comma)
    if may_use_decimal_comma:
        return nullify_where(pc.coalesce(with_point, with_comma), is_ambiguous)
    return nullify_where(with_point, pc.and_(is_ambiguous, pc.match_substring(values, ",")))


def parse_number_literal(text: str, decimal_mark: str | None = None) -> Decimal | None:
    """Parse a number in an option. `decimal_mark` matters only if `text` has a comma."""
    if not any(map(str.isdigit, text)):
        return None
    mark = decimal_mark if "," in text else "."
    number = normalize_numbers(to_string_array([text]), mark, may_use_decimal_comma=True)[0]
    return Decimal(number.as_py()) if number.is_valid else None


def strip_symbols(values: pa.Array) -> pa.Array:
    """Remove currency symbols, and rewrite accounting signs and percentages."""
    values = pc.utf8_trim_whitespace(values)
    if match_regex(values, r"^-?[\d.,]+$").all():
        return values
    for pattern, replacement in SYMBOL_REPLACEMENTS:
        values = pc.replace_substring_regex(values, pattern, replacement)
    return values


def match_decimal_mark(stripped_values: pa.Array, decimal_mark: str) -> Flags:
    """Return the mask of the results of `strip_symbols` that are numbers with `decimal_mark`."""
    return match_regex(stripped_values, _build_number_pattern(decimal_mark))


def to_floats(numbers: pa.Array) -> NDArray[np.float64]:
    """Return the nearest float64 of each typed or normalized number, and NaN for null."""
    if pa.types.is_decimal(numbers.type):
        numbers = numbers.cast(pa.string())
    floats = to_numpy(numbers.cast(pa.float64(), safe=False))
    return np.where(to_numpy(numbers.is_valid()), floats, np.nan) if numbers.null_count else floats


def compare_numbers(numbers: pa.Array, bound: Decimal) -> NDArray[np.float64]:
    """Return the exact sign of `number - bound` for each normalized number, and NaN for null."""
    floats, float_bound = to_floats(numbers), float(bound)
    signs = np.where(
        np.isnan(floats), np.nan, 1.0 * (floats > float_bound) - (floats < float_bound)
    )
    # Rounding is monotonic, so only values that round to the bound need exact arithmetic.
    for index in np.flatnonzero(signs == 0).tolist():
        signs[index] = Decimal(numbers[index].as_py()).compare(bound)
    return signs


def _build_number_pattern(decimal_mark: str) -> str:
    separator = f"[{THOUSANDS_MARK[decimal_mark]}{GROUP_SEPARATORS}]"
    # The last alternative is the Indian grouping, 1,23,456.
    lakhs = r"|[1-9]\d?(,\d\d)+,\d{3}" if decimal_mark == "." else ""
    integer = rf"(\d+|[1-9]\d{{0,2}}({separator}\d{{3}})+{lakhs})"
    return rf"^-?({integer}([{decimal_mark}]\d*)?|[{decimal_mark}]\d+)([eE][+-]?\d{{1,3}})?$"


def _apply_decimal_mark(values: pa.Array, decimal_mark: str) -> pa.Array:
    is_valid = pc.match_substring_regex(values, _build_number_pattern(decimal_mark))
    values = nullify_where(values, pc.invert(is_valid))
    separators = f"[{THOUSANDS_MARK[decimal_mark]}{GROUP_SEPARATORS}]"
    return pc.replace_substring(pc.replace_substring_regex(values, separators, ""), ",", ".")
