"""Lists written into the fields of a text column: milk|bread, ["milk", "bread"], {milk,bread}."""

import ast
import json
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmspark.columns.arrays import combine_chunks, to_list_array
from dmspark.columns.dictionary import dictionary_decode, dictionary_encode
from dmspark.columns.grouping import encode_rows
from dmspark.columns.lists import flatten_lists
from dmspark.columns.strings import match_regex, normalize_text, to_string_array, trim_to_null
from dmspark.errors import InputError
from dmspark.sources.tables import Table
from dmspark_kernels.arrays import lengths_to_offsets

#: Converts an item column to a list column.
type ListParser = Callable[[pa.Array], pa.Array]

SEPARATORS = ",;|"
#: A list, array, set or tuple as JSON, Python, NumPy, Spark, PostgreSQL or R writes it.
LIST_LITERAL = r"""(?s)^(\[.*\]|\{.*\}|frozenset\(.*\)|set\(\)|c\(.*\)|\(\s*(['"].*)?\))$"""
QUOTED = r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'"""
#: One element: quoted or bare, optionally inside a NumPy scalar such as np.str_('tea').
ELEMENT = re.compile(
    rf"""np\.\w+\(({QUOTED}|[^(),]*)\)|({QUOTED})(?=\s*(?:,|$)|\s+['"Nn.])|([^,\s][^,]*)""",
    re.DOTALL,
)
NULL_LITERALS = frozenset({"None", "null", "NULL", "nan", "NaN", "NA"})


def find_list_parser(
    table: Table, item: str, by: Sequence[str], separator: str | None
) -> ListParser | None:
    """Return the parser of column `item`, or None if each field is one item.

    Without `by`, fields must be lists, so the most common separator is used. With `by`, a separator
    may be part of an item, so fields that look like separated lists raise an InputError.
    """
    if pa.types.is_list(table.get_type(item)):
        return combine_chunks
    if table.get_type(item) != pa.string() or separator == "":
        return None
    if separator is not None:
        return partial(_split_fields, separator)
    sample = table.read_sample([*by, item]).batch
    values = dictionary_encode(sample[item]).values
    if not match_regex(values, r"[,;|\])}]").any():
        return None
    if _are_list_literals(values, requires_evidence=bool(by)):
        return partial(_parse_list_literals, item)
    counts = {candidate: _count_containing(values, candidate) for candidate in SEPARATORS}
    if not by:
        separator = max(counts, key=counts.__getitem__)
        return partial(_split_fields, separator) if 2 * counts[separator] > len(values) else None
    for separator in filter(counts.__getitem__, SEPARATORS):
        has_unique_keys = encode_rows([sample[name] for name in by])[1] == sample.num_rows
        if example := _find_separated_example(values.to_pylist(), separator, has_unique_keys):
            raise InputError(
                f'{table.name}: "{example[:80]}" in column {item} may be a list of items; set '
                f'item_separator="{separator}" to split each field, or item_separator="" to read '
                "each field as one item"
            )
    return None


def _count_containing(values: pa.Array, separator: str) -> int:
    return pc.sum(pc.match_substring(values, separator), min_count=0).as_py()


def _are_list_literals(values: pa.Array, requires_evidence: bool) -> bool:
    """Test whether the values are list literals; `[deleted]` or `{GUID}` alone is no evidence."""
    is_literal = match_regex(values, LIST_LITERAL) & ~match_regex(
        values, r"""^\{\s*("[^"]*"|'[^']*')\s*:"""
    )
    is_empty = match_regex(values, r"^(nan|NaN|None|null|NULL|NA)?$")
    if not is_literal.any() or not (is_literal | is_empty).all():
        return False
    return not requires_evidence or bool(match_regex(values, r"""[,"']|^..$|\d\s+\d""").any())


def _find_separated_example(fields: list[str], separator: str, has_unique_keys: bool) -> str | None:
    """Return a field that appears to be a list, judging by all the sampled `fields`.

    The elements of lists also occur alone or at other indices; those of "Shirt, red" do not.
    """
    split_fields = [[part.strip() for part in field.split(separator)] for field in fields]
    lists = [parts for parts in split_fields if len(parts) > 1]
    indices_by_part: dict[str, set[int]] = defaultdict(set)
    for parts in split_fields:
        for index, part in enumerate(parts):
            indices_by_part[part].update((index,) if len(parts) > 1 else (0, -1))
    is_movable = [len(indices_by_part[part]) > 1 for parts in lists for part in parts]
    # A vertical bar is rare in a name, so less evidence is needed.
    has_movable_parts = np.mean(is_movable) > (0.25 if separator == "|" else 0.6)
    is_one_row_per_record = has_unique_keys and 3 * len(lists) >= len(fields) > 1
    has_varying_lengths = len(set(map(len, split_fields))) > 1
    has_shared_parts = len(indices_by_part) < sum(map(len, split_fields))
    is_list = 10 * len(lists) >= len(fields) and (
        has_movable_parts or (is_one_row_per_record and has_varying_lengths and has_shared_parts)
    )
    return next(field for field in fields if separator in field) if is_list else None


def _split_fields(separator: str, column: pa.Array) -> pa.Array:
    offsets, items = flatten_lists(pc.split_pattern(dictionary_decode(column), separator))
    return to_list_array(offsets, trim_to_null(items))


def _parse_list_literals(name: str, column: pa.Array) -> pa.Array:
    fields = dictionary_encode(column)
    lists = [_parse_list_literal(name, field) for field in fields.values.to_pylist()]
    # JSON can escape an unpaired surrogate, which UTF-8 cannot encode.
    items = to_string_array(
        "" if item is None else normalize_text(item).encode(errors="replace").decode()
        for items in lists
        for item in items
    )
    offsets = lengths_to_offsets(list(map(len, lists)))
    return fields.map_to_arrow(to_list_array(offsets, trim_to_null(items)))


def _parse_list_literal(name: str, field: str) -> list[object]:
    """Return the elements of one field; a field that is not a list literal is one element."""
    if not re.match(LIST_LITERAL, field):
        return [None if field in NULL_LITERALS else field]
    body = re.sub(r"^frozenset\((.*)\)$|^(?:c|set)(\(.*\))$", r"\1\2", field, flags=re.DOTALL)[1:-1]
    if re.match(r"""\s*(\[\s*["'\d\]]|\{\s*["'])""", body):
        raise InputError(
            f'"{field[:80]}" in column {name} contains nested lists or objects; '
            "store them as Parquet or JSON Lines, or use one row per item"
        )
    if field.startswith("["):
        with suppress(ValueError, RecursionError):
            return json.loads(field, parse_constant=lambda _: None)
    is_numeric_array = re.fullmatch(r"[-+.\de\s]+", body)
    elements = body.split() if is_numeric_array else list(map("".join, ELEMENT.findall(body)))
    if any(element.split(maxsplit=1)[:1] == ["..."] for element in elements):
        raise InputError(
            f'"{field[:80]}" in column {name} is an array that NumPy abbreviated with "..."; '
            "convert the arrays to lists before saving them"
        )
    return list(map(_parse_element, elements))


def _parse_element(text: str) -> object:
    text = text.strip()
    if not re.fullmatch(QUOTED, text, re.DOTALL):
        return None if text in NULL_LITERALS else text
    if re.fullmatch(r"""(?:[^\\]|\\[\\'"nrtxuU])*""", text) and "\\" in text:
        with suppress(ValueError, SyntaxError):
            return ast.literal_eval(text)
    return text[1:-1]
