"""Time spans from options, and their conversion to the integer marks of events."""

import datetime
import math
import re
from fractions import Fraction
from typing import Any, NamedTuple, Self

from dmspark.errors import InputError

_UNIT_GROUPS = {
    "ns": Fraction(1, 10**9),
    "us": Fraction(1, 10**6),
    "ms": Fraction(1, 10**3),
    "s sec secs second seconds": Fraction(1),
    "m min mins minute minutes": Fraction(60),
    "h hr hrs hour hours": Fraction(3600),
    "d day days": Fraction(86_400),
    "w week weeks": Fraction(7 * 86_400),
}
SECONDS_PER_UNIT = {
    unit: seconds for units, seconds in _UNIT_GROUPS.items() for unit in units.split()
}
NUMBER_WITH_UNIT = r"(\d+\.?\d*(?:e[-+]?\d\d?)?|\.\d+) *([a-z]*) *"


class TimeSpan(NamedTuple):
    """The value of option `name`: in seconds if it is a duration, else in the column's own unit."""

    name: str
    amount: Fraction
    is_duration: bool

    def __str__(self) -> str:
        return f"{round(self.amount * 10**9)}ns" if self.is_duration else str(float(self.amount))

    @classmethod
    def parse_option(cls, name: str, value: Any) -> Self | None:
        """Parse a number, a timedelta, or text such as 30m or 1h30m."""
        if value is None:
            return None
        text = str(value).strip()
        if isinstance(value, datetime.timedelta):
            # pandas.Timedelta has nanoseconds beyond the microseconds.
            microseconds = value // datetime.timedelta(microseconds=1)
            text = f"{microseconds * 1000 + getattr(value, 'nanoseconds', 0)}ns"
        if re.search(r"\d *M\b", text):
            raise InputError(f"{name}={text} could be minutes or months; write m, or use days")
        terms = re.findall(NUMBER_WITH_UNIT, text.lower())
        if terms and not re.sub(NUMBER_WITH_UNIT, "", text.lower()):
            if len(terms) == 1 and not terms[0][1]:
                return cls(name, Fraction(terms[0][0]), False)
            if all(unit in SECONDS_PER_UNIT for _, unit in terms):
                seconds = sum(Fraction(number) * SECONDS_PER_UNIT[unit] for number, unit in terms)
                return cls(name, Fraction(seconds), True)
        raise InputError(
            f"{name} must be a non-negative number, or a duration such as 90s, 30m, 12h or 7d, "
            f"not {value}"
        )


class TimeScale(NamedTuple):
    """The meaning of marks: `mark = ticks * tie_stride + tie_rank`.

    Attributes:
        ticks_per_unit: Ticks per second if `is_temporal`, else per unit of the time column.
        description: The kind of time, as a clause for error messages.
        tie_stride: 1 without tie-breaking columns. With them, the rank of an event among those
            with equal ticks is below `tie_stride // 2`, so it cannot carry a gap across a bound.
    """

    ticks_per_unit: Fraction = Fraction(1)
    is_temporal: bool = False
    description: str = "events are timed by their position"
    tie_stride: int = 1

    def to_lower_bound(self, span: TimeSpan) -> int:
        """Return the smallest difference of marks between events at least `span` apart."""
        return math.ceil(self._to_ticks(span)) * self.tie_stride - self.tie_stride // 2

    def to_upper_bound(self, span: TimeSpan) -> int:
        """Return the largest difference of marks between events at most `span` apart."""
        return math.floor(self._to_ticks(span)) * self.tie_stride + self.tie_stride // 2

    def _to_ticks(self, span: TimeSpan) -> Fraction:
        if span.is_duration and not self.is_temporal:
            raise InputError(f"{self.description}, so {span.name} must be a number without a unit")
        if self.is_temporal and not span.is_duration and span.amount:
            raise InputError(
                f"{self.description}, so {span.name} needs a unit, as in 90s, 30m, 12h or 7d"
            )
        return span.amount * self.ticks_per_unit
