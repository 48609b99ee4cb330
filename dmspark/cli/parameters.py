"""Command-line options, derived from the annotations of a function's option groups.

| annotation      | form                       |
|-----------------|----------------------------|
| `bool`          | `--flag`, or `--no-flag`   |
| `int`, `float`  | a number                   |
| `Literal[...]`  | one of the choices         |
| `Sequence[...]` | one CSV record: a,b,"c,d"  |
| `Mapping[...]`  | `key=value`, repeated      |
| any other       | text                       |
"""

import csv
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from types import NoneType
from typing import Any, Literal, get_args, get_origin

import click

from dmspark.options import get_option_fields, get_union_members


def build_click_options(function: Callable[..., Any]) -> list[click.Parameter]:
    """Return a command-line option for each option of `function`."""
    fields = get_option_fields(function).values()
    return [_build_click_option(field) for field in fields if field.metadata["command"]]


def select_explicit_options(options: dict[str, Any]) -> dict[str, Any]:
    """Return the options that were on the command line, so that the others keep their defaults."""
    get_source = click.get_current_context().get_parameter_source
    default = click.core.ParameterSource.DEFAULT
    return {name: value for name, value in options.items() if get_source(name) != default}


def _build_click_option(field: dataclasses.Field[Any]) -> click.Option:
    value_types = set(get_union_members(field.type)) - {NoneType}
    types_by_origin = {get_origin(value_type): value_type for value_type in value_types}
    declaration = "--" + field.name.replace("_", "-")
    settings: dict[str, Any] = {}
    if value_types == {bool}:
        settings = {"is_flag": True, "default": field.default}
        declaration += "" if field.default is False else f"/--no-{declaration[2:]}"
    elif Mapping in types_by_origin:
        settings = {"multiple": True, "metavar": "KEY=VALUE", "callback": _parse_pairs}
    elif field.metadata["repeated"]:
        settings = {"multiple": True, "callback": lambda context, option, values: list(values)}
    elif Sequence in types_by_origin:
        settings = {"multiple": True, "metavar": "LIST", "callback": _parse_records}
    elif set(types_by_origin) == {Literal}:
        settings = {"type": click.Choice(get_args(types_by_origin[Literal]), case_sensitive=False)}
    elif value_types <= {int, float}:
        settings = {"type": float if float in value_types else int}
    default_text = "" if field.default in (None, False, ()) else f" Default: {field.default}."
    return click.Option([declaration], help=field.metadata["help"] + default_text, **settings)


def _parse_records(
    context: click.Context, option: click.Parameter, texts: Sequence[str]
) -> list[str]:
    """Return the fields of one CSV record, or of several if the option was repeated."""
    records = csv.reader(texts, skipinitialspace=True)
    return [field for record in records for field in record or [""]]


def _parse_pairs(
    context: click.Context, option: click.Parameter, texts: Sequence[str]
) -> dict[str, str]:
    for text in texts:
        if "=" not in text:
            raise click.BadParameter(f"{text!r} is not of the form KEY=VALUE")
    return dict(text.split("=", 1) for text in texts)
