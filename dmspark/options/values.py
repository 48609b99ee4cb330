"""Parsing and validation of option values."""

import difflib
import numbers
import re
from collections.abc import Iterable
from fractions import Fraction
from typing import Any

from dmspark.errors import InputError


def format_suggestion(name: str, known_names: Iterable[str]) -> str:
    """Return an error message's suffix with the known name nearest to `name`, if any is near."""
    matches = difflib.get_close_matches(name, list(known_names), n=1)
    return f"; did you mean {matches[0]}?" if matches else ""


def ensure_list(value: Any) -> list[Any]:
    """Convert an option that takes None, one value or several values to a list."""
    if value is None:
        return []
    is_collection = isinstance(value, Iterable) and not isinstance(value, str | bytes)
    return list(value) if is_collection else [value]


def deduplicate_names(value: Any) -> list[str]:
    """Convert an option that names one column or several to a list without duplicates."""
    return list(dict.fromkeys(map(str, ensure_list(value))))


def validate_integer(name: str, value: Any, minimum: int = 1) -> None:
    """Raise InputError unless `value` is None or an integer of at least `minimum`."""
    if value is None:
        return
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < minimum:
        raise InputError(f"{name} must be an integer of at least {minimum}, not {value!r}")


def parse_fraction(name: str, value: Any) -> Fraction:
    """Parse a fraction from 0 to 1 exactly as it was written: 0.28 and "28%" are both 7/25."""
    text = str(value).strip()
    try:
        fraction = Fraction(text.removesuffix("%").strip()) / (100 if text.endswith("%") else 1)
    except ValueError, ZeroDivisionError:
        fraction = Fraction(-1)
    if not 0 <= fraction <= 1:
        raise InputError(
            f"{name} must be a fraction from 0 to 1 or a percentage such as 1%, not {text}"
        )
    # The float 5 / 6 slightly exceeds five sixths, so it would reject a support of exactly 5/6.
    simplified = fraction.limit_denominator(10**6)
    return simplified if isinstance(value, float) and float(simplified) == value else fraction


def parse_byte_size(name: str, value: int | str) -> int:
    """Parse a number of bytes, or text such as "512MB" or "2g". Units are powers of 1,024."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?) *(?:([kmgt])i?)?b?", str(value).strip().lower())
    if not match:
        raise InputError(f"{name} must be a size such as 512MB or 4GB, not {value!r}")
    return int(float(match[1]) * 1024 ** " kmgt".index(match[2] or " "))
