"""Opening new data for a model, with the read options of training that still apply."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

from dmspark.engine import Engine
from dmspark.errors import InputError
from dmspark.sources.options import ReadOptions
from dmspark.sources.saved_options import (
    MODEL_POLICY,
    get_explicit_options,
    merge_read_options,
    serialize_read_options,
)
from dmspark.sources.tables import Table, open_table
from dmspark.sources.values.expressions import parse_expression

#: The options that a model saves besides `missing`. The others describe only the training file.
SAVED_OPTIONS = ("inferred_types", "derive", "join")


def serialize_model_read_options(options: ReadOptions) -> dict[str, Any] | None:
    """Return the saved form of the SAVED_OPTIONS, or None if none is set."""
    excluded = [field.name for field in fields(options) if field.name not in SAVED_OPTIONS]
    inferred_types = {
        name: entry
        for name, entry in (options.inferred_types or {}).items()
        if "decimal_mark" in entry
    }
    options = replace(options, inferred_types=inferred_types)
    saved = serialize_read_options(None, options, exclude=excluded)
    return saved if saved["options"] else None


def open_model_input(
    engine: Engine,
    data: Any,
    options: ReadOptions,
    column_names: Sequence[str],
    saved_options: Mapping[str, Any],
) -> Table:
    """Open `data`, applying the saved `derive` and `join` only to add columns that it lacks."""
    given = get_explicit_options(options)
    applied = {name: saved_options[name] for name in saved_options.keys() - {"derive", "join"}}

    def merge_options() -> ReadOptions:
        saved = {"kind": None, "options": applied}
        return ReadOptions(**merge_read_options(saved, data, given, MODEL_POLICY))

    table = open_table(engine, data, merge_options(), column_names)
    absent_names = {name for name in column_names if not table.has_column(name)}
    derive: dict[str, str] = {}
    # An expression may refer to earlier derived columns.
    for name, expression in reversed(saved_options.get("derive", {}).items()):
        if name in absent_names:
            absent_names.remove(name)
            derive = {name: expression} | derive
            operands = parse_expression(expression).operands
            absent_names.update(operand for operand in operands if not table.has_column(operand))
    if absent_names and "join" in saved_options and "join" not in given:
        applied["join"] = saved_options["join"]
    else:
        _require_columns(table, sorted(absent_names))
    if derive or "join" in applied:
        options = replace(merge_options(), derive={**(options.derive or {}), **derive})
        table = open_table(engine, data, options, column_names)
    _require_columns(table, column_names)
    return table


def _require_columns(table: Table, names: Sequence[str]) -> None:
    for name in names:
        try:
            table.resolve_column(name)
        except InputError as error:
            message = f"{error}; the model needs it, although its values may be missing"
            raise InputError(message) from None
