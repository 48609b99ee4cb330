"""Items that denote the absence of another item."""

from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from dmspark.columns.dictionary import DictionaryColumn, dictionary_encode
from dmspark.columns.lookup import find_indices
from dmspark.columns.strings import normalize_text, to_string_array
from dmspark.engine import Dataset
from dmspark.errors import InputError
from dmspark.options import format_suggestion
from dmspark.sources.options import lowercase_labels
from dmspark.sources.records import Records
from dmspark_kernels.arrays import lengths_to_offsets
lazy from dmspark.sources.values.keys import format_keys

NEGATION_PREFIX = "not "
#: Each batch contributes at most this many labels to the suggestion for an unknown item.
MAX_SUGGESTION_LABELS = 2000


def add_negations(
    records: Dataset[Records], negated: list[Any], ignore_case: bool, validate: bool
) -> Dataset[Records]:
    """Add "not x" to each basket without x, for x in `negated`; all labels become strings.

    `validate` costs one more pass. It detects a misspelt x, which every basket would lack.
    """
    items = list(map(normalize_text, negated))
    items = list(dict.fromkeys(lowercase_labels(items) if ignore_case else items))
    negations = [NEGATION_PREFIX + item for item in items]
    if validate:
        _validate_items(records, items, negations)
    return records.map_batches(partial(_insert_negations, items, negations))


def _validate_items(records: Dataset[Records], items: list[str], negations: list[str]) -> None:
    present = set().union(*records.map_batches(partial(_find_present, items + negations)).collect())
    for item, negation in zip(items, negations, strict=True):
        if item not in present:
            hints = records.map_batches(partial(_suggest_item, item)).collect()
            raise InputError(f'negate: no basket has the item "{item}"{max(hints, default="")}')
        if negation in present:
            raise InputError(f'negate: "{negation}" is already an item')


def _encode_as_strings(records: Records) -> DictionaryColumn:
    values, codes = dictionary_encode(records.labels)
    return DictionaryColumn(format_keys(values), codes)


def _find_present(items: list[str], records: Records) -> list[str]:
    codes = find_indices(to_string_array(items), _encode_as_strings(records).values)
    return [item for item, code in zip(items, codes, strict=True) if code >= 0]


def _suggest_item(item: str, records: Records) -> str:
    labels = _encode_as_strings(records).values[:MAX_SUGGESTION_LABELS]
    return format_suggestion(item, labels.to_pylist())


def _insert_negations(items: list[str], negations: list[str], records: Records) -> Records:
    values, codes = _encode_as_strings(records)
    is_absent = np.ones((len(records.offsets) - 1, len(items)), np.bool_)
    for item_index, code in enumerate(find_indices(to_string_array(items), values)):
        if code >= 0:
            occurrences = np.flatnonzero(codes == code)
            is_absent[np.searchsorted(records.offsets, occurrences, "right") - 1, item_index] = (
                False
            )
    basket_indices, item_indices = np.nonzero(is_absent)
    codes = np.insert(codes, records.offsets[basket_indices + 1], len(values) + item_indices)
    values = pa.concat_arrays([values, to_string_array(negations)])
    return records._replace(
        offsets=records.offsets + lengths_to_offsets(is_absent.sum(axis=1)),
        labels=DictionaryColumn(values, codes).to_arrow(),
    )
