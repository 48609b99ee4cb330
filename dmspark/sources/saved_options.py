"""The read options that a result stores, and their reuse for other data."""

import json
import logging
import os
from collections.abc import Collection, Mapping
from dataclasses import fields
from typing import Any, Literal, NamedTuple

from dmspark.engine.files import COMPRESSIONS
from dmspark.engine.paths import redact_uri
from dmspark.errors import InputError
from dmspark.options import ensure_list
from dmspark.sources.options import ReadOptions
from dmspark.sources.text.files import (
    FORMAT_BY_EXTENSION,
    TABLE_FORMATS,
    get_extension,
    get_input_paths,
)

log = logging.getLogger("dmspark")

#: Options that apply only to the same kind of file.
FILE_OPTIONS = frozenset({"format", "delimiter", "encoding", "decimal", "sheet", "header"})
#: Options for records that span rows, and for records that are one row's columns.
ROW_OPTIONS = frozenset(
    {"by", "item", "time", "session_gap", "node", "parent", "item_separator"}
    | {"source", "target", "source_label", "target_label"}
)
COLUMN_OPTIONS = frozenset({"columns", "complete", "bins", "hierarchy", "matrix"})
TABLE_OPTIONS = ROW_OPTIONS | COLUMN_OPTIONS | {"where", "join", "derive", "weight"}
#: Options whose values contain paths of other tables.
PATH_OPTIONS = ("hierarchy", "join", "taxonomy")
#: The input kind of a path without an extension. Stored results contain this value.
DIRECTORY_KIND = "folder"


class MergePolicy(NamedTuple):
    """How saved read options combine with those given for new data. A given option wins.

    Attributes:
        where: Whether a given `where` replaces the saved one, is added to it, or whether the saved
            one is ignored.
        ignored: Saved options that never apply to new data.
        keeps_file_options: Whether FILE_OPTIONS also apply to another kind of input.
    """

    where: Literal["replace", "combine", "ignore"]
    ignored: frozenset[str] = frozenset()
    keeps_file_options: bool = False


PATTERN_POLICY = MergePolicy("replace", frozenset({"label"}))
#: A cube stores its joined tables themselves.
CUBE_POLICY = MergePolicy("combine", frozenset({"join"}), keeps_file_options=True)
MODEL_POLICY = MergePolicy("ignore", frozenset({"weight"}))


def get_explicit_options(group: Any) -> dict[str, Any]:
    """Return the options of a group that differ from their defaults."""
    return {
        field.name: value
        for field in fields(group)
        if (value := getattr(group, field.name)) is not field.default
        and (field.name != "inferred_types" or value)
    }


def serialize_read_options(
    data: Any, *groups: Any, exclude: Collection[str] = ()
) -> dict[str, Any]:
    """Return the JSON form of option groups. An option that JSON cannot represent is null.

    Call this after reading, so that it includes the inferred types.
    """
    options = {
        name: _convert_to_json(value)
        for group in groups
        for name, value in get_explicit_options(group).items()
        if name not in exclude
    }
    return {"kind": _get_input_kind(data), "options": options}


def strip_local_paths(saved: Mapping[str, Any]) -> dict[str, Any]:
    """Return saved options in which those that contain a local path or a URI secret are null."""
    options = {
        name: None if name in PATH_OPTIONS and _has_private_path(value) else value
        for name, value in saved["options"].items()
    }
    return {**saved, "options": options}


def merge_read_options(
    saved: Mapping[str, Any] | None, data: Any, given: Mapping[str, Any], policy: MergePolicy
) -> dict[str, Any]:
    """Return the `given` options and the `saved` ones that apply to `data` under `policy`."""
    saved_options = saved["options"] if saved else {}
    omitted = {*policy.ignored, *given, *_find_inapplicable_options(saved, data, given, policy)}
    if policy.where == "ignore":
        omitted.add("where")
    options = {name: value for name, value in saved_options.items() if name not in omitted}
    for name in [name for name, value in options.items() if value is None]:
        raise InputError(f"{name} was not saved with the result; pass it again")
    if policy.where == "replace" and "where" in options:
        log.warning(f"reading with where={options['where']}, as when the result was mined")
    options |= given
    if policy.where == "combine" and "where" in given:
        options["where"] = ensure_list(saved_options.get("where")) + ensure_list(given["where"])
    return options


def describe_inferences(options: ReadOptions) -> list[str]:
    """Return a note for each format that a job inferred and that another reader might not."""
    notes = []
    for name, entry in sorted((options.inferred_types or {}).items()):
        if entry.get("decimal_mark") == "," and not options.decimal:
            notes.append(f"column {name} was read with a decimal comma; decimal overrides this")
        if currencies := entry.get("mixed_currencies"):
            notes.append(f"column {name} mixes the currencies {currencies}; they are not converted")
        if "day_first" in entry:
            order = "day" if entry["day_first"] else "month"
            notes.append(
                f"column {name} was read with the {order} first; time_format overrides this"
            )
    return notes


def _find_inapplicable_options(
    saved: Mapping[str, Any] | None, data: Any, given: Mapping[str, Any], policy: MergePolicy
) -> set[str]:
    if not saved or policy.keeps_file_options:
        return set()
    kind, names = _get_input_kind(data), set[str]()
    # Earlier releases stored the extension of some compressed files as their kind.
    if saved["kind"] not in (kind, None, *COMPRESSIONS):
        names |= FILE_OPTIONS
    format_name = str(given.get("format") or "csv").lower()
    is_table = FORMAT_BY_EXTENSION.get(format_name) in TABLE_FORMATS
    has_list_column = "item" in given and "by" not in given
    if policy.where != "ignore" and (kind == "list" or not is_table or has_list_column):
        names |= TABLE_OPTIONS | {"header"}
    if "by" in given or "columns" in given:
        names |= {"header"} | (COLUMN_OPTIONS if "by" in given else ROW_OPTIONS)
    return names


def _get_input_kind(data: Any) -> str:
    if paths := get_input_paths(data):
        return get_extension(paths[0]) or DIRECTORY_KIND
    return "list" if isinstance(data, list | tuple) else "table"


def _convert_to_json(value: Any) -> Any:
    if isinstance(value, Mapping):
        value = {os.fspath(k) if isinstance(k, os.PathLike) else k: v for k, v in value.items()}
    try:
        return json.loads(json.dumps(value, default=os.fspath))
    except TypeError:
        return None


def _has_private_path(value: Any) -> bool:
    if isinstance(value, Mapping):
        # A list in a mapping is a column of a table that is stored by its content.
        entries = [*value, *(entry for entry in value.values() if not isinstance(entry, list))]
        return any(map(_has_private_path, entries))
    if isinstance(value, list):
        return any(map(_has_private_path, value))
    if not isinstance(value, str):
        return False
    return os.path.isabs(value) or value.startswith("file:") or redact_uri(value) != value
