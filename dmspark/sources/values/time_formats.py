"""The built-in formats of dates and times, and those of `time_format`, as regular expressions."""

import re

from dmspark.errors import InputError

MONTH_NAMES = [
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
]
MONTH = "|".join([*MONTH_NAMES, *(month[:3] for month in MONTH_NAMES), "sept"])
WEEKDAY = "(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*"
ZONE = r"(?P<utc>z|utc|gmt)?(?:(?P<sign>[+-])(?P<zone_hour>\d\d?):?(?P<zone_minute>\d\d)?)?"
TIME_OF_DAY = (
    r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?"
    rf"[\s\u202f]*(?:(?P<meridiem>[ap])\.?m\.?)?\s*{ZONE}"
)
OPTIONAL_TIME = rf"(?:[t:,\s]+{TIME_OF_DAY})?"
SEPARATOR = r"(?:st|nd|rd|th)?[-/., ]{1,2}"
YEAR = r"(?P<year>\d{4}|\d\d)"
#: A `compact_year` must be from 1000 to 2999, since other eight-digit numbers are not dates.
#: The last pattern does not determine whether `first` or `middle` is the day.
DATE_PATTERNS = [
    rf"(?:{WEEKDAY},? )?{date}{OPTIONAL_TIME}"
    for date in [
        rf"(?P<year>\d{{4}}){SEPARATOR}(?P<month>\d\d?|{MONTH}){SEPARATOR}(?P<day>\d\d?)",
        r"(?P<compact_year>\d{4})(?P<month>\d\d)(?P<day>\d\d)",
        rf"(?P<day>\d\d?)(?:{SEPARATOR})?(?P<month>{MONTH})(?:{SEPARATOR})?{YEAR}",
        rf"(?P<month>{MONTH}){SEPARATOR}(?P<day>\d\d?){SEPARATOR}{YEAR}",
        rf"(?P<first>\d\d?){SEPARATOR}(?P<middle>\d\d?){SEPARATOR}{YEAR}",
    ]
]
YEAR_FIRST_PATTERNS, DAY_MONTH_PATTERNS = DATE_PATTERNS[:1], DATE_PATTERNS[-1:]
DIRECTIVES = {
    "Y": r"(?P<year>\d{4})",
    "y": r"(?P<year>\d\d)",
    "m": r"(?P<month>\d\d?)",
    "d": r"(?P<day>\d\d?)",
    "M": r"(?P<minute>\d\d?)",
    "S": r"(?P<second>\d\d?)",
    "f": r"(?P<fraction>\d+)",
    "p": r"(?P<meridiem>[ap])m",
    "z": ZONE,
    **dict.fromkeys("HI", r"(?P<hour>\d\d?)"),
    **dict.fromkeys("bB", f"(?P<month>{MONTH})"),
    **dict.fromkeys("aA", WEEKDAY),
}


def get_month_number(name: str) -> int:
    """Return 1 to 12 for a match of MONTH."""
    return 1 + [month[:3] for month in MONTH_NAMES].index(name[:3].lower())


def compile_time_format(time_format: str | None) -> list[str]:
    """Translate a strptime format to patterns. None gives the built-in formats."""
    if not time_format:
        return DATE_PATTERNS
    tokens = re.split("(%.)", time_format.replace("%F", "%Y-%m-%d").replace("%T", "%H:%M:%S"))
    if len(tokens) == 1 or not {token[1] for token in tokens[1::2]} <= DIRECTIVES.keys():
        supported = " ".join("%" + letter for letter in DIRECTIVES)
        raise InputError(
            f"invalid time_format={time_format!r}; expected epoch, epoch_ms, epoch_us, epoch_ns, "
            f"excel, or a format such as %d/%m/%Y with the directives {supported}"
        )
    pattern = "".join(
        DIRECTIVES[token[1]] if index % 2 else _translate_literal(token, index)
        for index, token in enumerate(tokens)
    )
    groups = re.findall(r"\(\?P<(\w+)>", pattern)
    if len(set(groups)) < len(groups):
        problem = "repeats a component; %m is the month and %M the minute"
    elif "hour" not in groups and {"minute", "second", "fraction", "meridiem"} & set(groups):
        problem = "has %M, %S, %f or %p but no hour (%H or %I); the month is %m"
    elif not {"year", "month", "day", "hour"} & set(groups):
        problem = "has no year, month, day or hour"
    else:
        return [pattern if "hour" in groups or "sign" in groups else pattern + OPTIONAL_TIME]
    raise InputError(f"time_format={time_format!r} {problem}")


def _translate_literal(text: str, token_index: int) -> str:
    """Return the pattern of literal text, in which - / and . are interchangeable.

    Patterns are matched against text whose digits are masked, so a group's name carries a digit.
    """
    pattern = re.sub(r"\\[-.]|/", "[-/.]", re.escape(text))
    return re.sub(
        "[0-9]", lambda digit: rf"(?P<digit_{digit[0]}_{token_index}_{digit.start()}>\d)", pattern
    )
