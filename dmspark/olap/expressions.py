"""The syntax of dimensions and measures: `name` or `function(argument)`, with `as alias`."""

import csv
import re
from collections.abc import Iterable
from typing import Any, NamedTuple


class CallSyntax(NamedTuple):
    """A parsed dimension or measure. `function` is empty for a bare name."""

    function: str
    argument: str
    alias: str | None


def parse_call(text: Any) -> CallSyntax:
    """Split `text` into its lowercased function name, its argument and its alias."""
    alias_match = re.fullmatch(r"(?is)(.+)\s+as\s+([^()]+)", str(text).strip())
    body, alias = alias_match.groups() if alias_match else (str(text), None)
    call_match = re.fullmatch(r"(?s)([^()]+?)\s*\((.*)\)", body.strip())
    function, argument = call_match.groups() if call_match else ("", body)
    return CallSyntax(function.lower(), argument.strip(), alias and unquote_name(alias))


def unquote_name(text: str) -> str:
    """Remove the double quotes or backticks around a single name."""
    return re.sub(r'^(["`])([^"`]*)\1$', r"\2", text)


def rejoin_calls(fields: Iterable[Any]) -> list[str]:
    """Rejoin the calls that a list option split at an inner comma, as in `top(price, 3)`."""
    texts: list[str] = []
    for field in map(str, fields):
        if texts and texts[-1].count("(") > texts[-1].count(")"):
            texts[-1] += ", " + field
        else:
            texts.append(field)
    return texts


def split_fields(value: Any) -> list[Any]:
    """Parse a string as one CSV record, and convert any other iterable to a list."""
    if not isinstance(value, str):
        return list(value)
    return next(csv.reader([value], skipinitialspace=True))
