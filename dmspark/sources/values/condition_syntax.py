"""The grammar of `where`, `having` and `target`.

    condition  = comparison { ("and" | "or") comparison }     `and` binds more tightly
    comparison = column operator value
               | column ["not"] "in" "(" value { "," value } ")"
               | column "is" ["not"] "null"

Columns and values may be quoted. An unquoted value may contain `and` or `or`, as in
`country=Trinidad and Tobago`, if no comparison follows that word.
"""

import re
from typing import NamedTuple

from dmspark.errors import InputError

QUOTED = r""""[^"]*"|'[^']*'|`[^`]*`"""
OPERATOR = r"==|<>|[!<>]=|[<>=]|\s(?:not\s+)?in\s*(?=\()|\sis\s+(?:not\s+)?null(?=\s|$)"
#: Only a quote at the start of a token opens quoted text, so O'Brien is a plain value.
QUOTED_TOKEN = re.compile(rf"(?<![^\s(,<>=])(?:{QUOTED})(?![^\s),<>=!])")
CONNECTIVE = re.compile(r"\s(and|or|&&?|\|\|?)(?=\s)", re.IGNORECASE)
OPERATOR_ALIASES = {"==": "=", "<>": "!=", "is null": "=", "is not null": "!="}
MAX_CONDITION_LENGTH = 1 << 20


class ColumnComparison(NamedTuple):
    """One comparison. `operator` is one of = != < <= > >= `in` and `not in`.

    `values` has one element unless the operator is `in` or `not in`. An empty value denotes null.
    """

    column: str
    operator: str
    values: list[str]
    text: str
    is_quoted: bool = False


def parse_condition_text(text: object, option_name: str = "where") -> list[list[ColumnComparison]]:
    """Parse a condition into alternatives, each a list of comparisons that must all hold."""
    text = str(text)
    if len(text) > MAX_CONDITION_LENGTH:
        raise InputError(f"{option_name} is longer than {MAX_CONDITION_LENGTH:,} characters")
    masked = _mask_quoted_text(text)
    # (connective, start, end) of each comparison.
    spans: list[tuple[str, int, int]] = []
    start, connective = 0, "or"
    for match in [*CONNECTIVE.finditer(masked), None]:
        end = match.start() if match else len(text)
        if spans and not _find_operator(masked[start:end]):
            spans[-1] = (*spans[-1][:2], end)
        elif spans or _find_operator(masked[start:end]) or not match:
            spans.append((connective, start, end))
        else:
            continue  # The word is part of the first column's name.
        if match:
            start, connective = match.end(), match[1].lower()
    alternatives: list[list[ColumnComparison]] = []
    for connective, start, end in spans:
        if connective in ("or", "|", "||"):
            alternatives.append([])
        alternatives[-1].append(_parse_comparison(text[start:end].strip(), option_name))
    return alternatives


def _mask_quoted_text(text: str) -> str:
    """Replace quoted text with underscores, keeping every offset."""
    return QUOTED_TOKEN.sub(lambda match: "_" * len(match[0]), text)


def _find_operator(masked: str) -> re.Match[str] | None:
    """Find the first operator, skipping an `in` that is part of a name such as `Time in (h)`."""
    for match in re.finditer(OPERATOR, masked, re.IGNORECASE):
        if not match[0].strip().lower().endswith("in") or masked.rstrip().endswith(")"):
            return match
    return None


def _parse_comparison(text: str, option_name: str) -> ColumnComparison:
    masked = _mask_quoted_text(text)
    match = _find_operator(masked)
    column, value = (
        (text[: match.start()].strip(), text[match.end() :].strip()) if match else ("", "")
    )
    operator = " ".join(match[0].lower().split()) if match else ""
    if not match or not column or (operator.startswith("is") and value):
        raise InputError(
            f"invalid {option_name}={text!r}; expected a condition such as Quantity>0 or "
            "k in (a, b), with one of = != < <= > >= in, not in"
        )
    if masked.startswith("(") and ")" not in masked[: match.start()]:
        raise InputError(
            f"invalid {option_name}={text!r}; parentheses cannot group comparisons. Pass a list of "
            "conditions, all of which must hold, or write k in (a, b)"
        )
    if not operator.endswith("in"):
        operator, literal = OPERATOR_ALIASES.get(operator, operator), _unquote(value)
        return ColumnComparison(_unquote(column), operator, [literal], text, literal != value)
    values, start = [], match.end() + 1
    for masked_value in masked[start:-1].split(","):
        values.append(text[start : start + len(masked_value)].strip())
        start += len(masked_value) + 1
    if not all(values):
        raise InputError(f"invalid {option_name}={text!r}; the list has an empty value")
    return ColumnComparison(_unquote(column), operator, list(map(_unquote, values)), text, True)


def _unquote(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'`" else text
