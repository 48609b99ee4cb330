"""Matching of option values, such as those of `consequent` or `exclude`, against labels."""

import difflib
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmspark.columns.arrays import to_numpy
from dmspark.columns.lookup import find_label_codes
from dmspark.columns.strings import is_string_type, normalize_text
from dmspark.sources.options import lowercase_labels
from dmspark_kernels.arrays import Flags
from dmspark_kernels.block import Block

#: The search for the nearest label considers this many labels, which takes about a second.
MAX_SUGGESTION_LABELS = 200_000


def match_labels(names: Iterable[Any], labels: pa.Array) -> Flags:
    """Return a mask of the labels that equal a name. A column name matches its `column=value`."""
    names = list(names)
    label_mask = np.zeros(len(labels), np.bool_)
    codes = find_label_codes(names, labels)
    label_mask[codes[codes >= 0]] = True
    if is_string_type(labels.type):
        for index in np.flatnonzero(codes < 0):
            label_mask |= to_numpy(pc.starts_with(labels, f"{normalize_text(names[index])}="))
    return label_mask


def match_names_or_values(
    names: Iterable[Any],
    labels: pa.Array,
    values: pa.Array | None = None,
    *,
    ignore_case: bool = False,
) -> Flags:
    """Return a mask of the labels that `names` select, by display name or by input value.

    Args:
        names: The values of an option.
        labels: The labels as displayed. `TEA` also selects the disambiguated name `TEA (T1)`.
        values: The input value of each label, if `labels` are display names.
        ignore_case: Whether the input values were converted to lower case.
    """
    names, values = list(names), labels if values is None else values
    label_mask = match_labels(names, labels)
    label_mask |= match_labels(lowercase_labels(names) if ignore_case else names, values)
    if values is not labels and is_string_type(labels.type):
        for name in map(normalize_text, names):
            for index in np.flatnonzero(to_numpy(pc.starts_with(labels, f"{name} ("))):
                suffixed_name = f"{name} ({values[index].cast(pa.string())})"
                label_mask[index] |= labels[index].as_py() == suffixed_name
    return label_mask


def describe_unmatched_labels(
    option_name: str,
    names: Iterable[Any],
    labels: pa.Array,
    values: pa.Array | None = None,
    *,
    ignore_case: bool = False,
    noun: str = "frequent item",
) -> list[str]:
    """Return a note, with the nearest label, for each name that selects no label."""
    notes = []
    for name in names:
        if not match_names_or_values([name], labels, values, ignore_case=ignore_case).any():
            nearest = _find_nearest_label(
                str(name), [labels] if values is None else [labels, values]
            )
            hint = "" if nearest is None else f"; did you mean {nearest}?"
            notes.append(f"{option_name}: no {noun} is called {name}{hint}")
    return notes


def mask_rows_with_labels(block: Block, label_mask: Flags) -> Flags:
    """Return a mask of the rows of `block` that contain a label of `label_mask`."""
    start, end = block.offsets[0], block.offsets[-1]
    match_offsets = np.flatnonzero(label_mask.take(block.codes[start:end])) + start
    row_mask = np.zeros(len(block.offsets) - 1, np.bool_)
    row_mask[np.searchsorted(block.offsets, match_offsets, "right") - 1] = True
    return row_mask


def _find_nearest_label(name: str, label_arrays: list[pa.Array]) -> str | None:
    """Return the label, or column of a `column=value`, nearest to `name` when case is ignored."""
    candidates: dict[str, str] = {}
    for labels in label_arrays:
        for label in map(str, labels[:MAX_SUGGESTION_LABELS].to_pylist()):
            for text in (label, label.partition("=")[0]):
                candidates.setdefault(text.casefold(), text)
    key = name.casefold()
    # A name that is a substring of a label is more likely a shortened label than a typo.
    matches = [candidate for candidate in candidates if key in candidate] if len(key) > 2 else []
    matches = matches or difflib.get_close_matches(key, candidates, n=1, cutoff=0.5)
    return candidates[min(matches, key=len)] if matches else None
