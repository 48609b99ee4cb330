"""Display names of labels (the option `label`), in options, inputs and result columns.

In this module a *code* is a value of the input's `item` column, such as a stock code.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa

from dmspark.columns.arrays import to_arrow
from dmspark.columns.dictionary import deduplicate_dictionary, dictionary_encode, get_value_type
from dmspark.columns.labels import disambiguate_names
from dmspark.columns.lookup import find_indices
from dmspark.columns.strings import is_string_type, normalize_text, to_string_array
from dmspark.errors import InputError
from dmspark.sources.options import lowercase_labels
from dmspark.sources.records import Records


@dataclass(frozen=True)
class DisplayNames:
    """A bijection between display names and codes, both as text.

    A name that several codes share has the form "name (code)".
    """

    codes_by_name: Mapping[str, str]
    ignore_case: bool = False

    @classmethod
    def from_arrays(cls, codes: pa.Array, names: pa.Array, ignore_case: bool) -> Self:
        """Build the mapping from parallel arrays, in which `names` may repeat."""
        unique_names = disambiguate_names(names, codes).to_pylist()
        code_texts = codes.cast(pa.string()).to_pylist()
        return cls(dict(zip(unique_names, code_texts, strict=True)), ignore_case)

    def restrict_to_codes(self, codes: pa.Array) -> Self:
        """Return the mapping of `codes` alone, with a suffix only on names that they share."""
        code_texts = codes.cast(pa.string()).to_pylist()
        names = map(_remove_suffix, self.to_names(codes).to_pylist(), code_texts, strict=True)
        return self.from_arrays(codes, to_string_array(names), self.ignore_case)

    def to_codes(self, names: pa.Array) -> pa.Array:
        """Return the code of each name, as text."""
        indices = find_indices(names, to_string_array(self.codes_by_name))
        return to_string_array(self.codes_by_name.values()).take(to_arrow(indices))

    def to_typed_codes(self, names: pa.Array, table: pa.Table, code_column: str) -> pa.Array:
        """Return the code of each name, with the item type of `code_column` if `table` has it."""
        codes = self.to_codes(names)
        if code_column not in table.column_names:
            return codes
        return codes.cast(table[code_column].type.value_type)

    def to_names(self, codes: pa.Array) -> pa.Array:
        """Return the name of each code; a code without a name is its own name."""
        names_by_code = {code: name for name, code in self.codes_by_name.items()}
        code_texts = codes.cast(pa.string()).to_pylist()
        return to_string_array(names_by_code.get(code, code) for code in code_texts)

    def find_codes(self, option_values: Iterable[Any]) -> list[str]:
        """Return the codes whose name is in `option_values`; a shared name gives all its codes."""
        keys = self._fold_case(map(normalize_text, option_values))
        return [code for key in keys for code in self._codes_by_key.get(key, ())]

    def replace_names(self, records: Records) -> Records:
        """Replace each label that is a display name, and not a code, by its code."""
        if not is_string_type(get_value_type(records.labels.type)):
            return records
        values, value_indices = dictionary_encode(records.labels)
        keys = list(self._codes_by_key)
        key_indices = find_indices(values, to_string_array(keys))
        key_indices[find_indices(values, to_string_array(self.codes_by_name.values())) >= 0] = -1
        name_indices = np.flatnonzero(key_indices >= 0)
        if not len(name_indices):
            return records
        replaced = values.to_pylist()
        for index in name_indices:
            codes = self._codes_by_key[keys[key_indices[index]]]
            if len(codes) > 1 and (value_indices == index).any():
                raise InputError(
                    f"the name {replaced[index]!r} in the input is ambiguous: it belongs to the "
                    f"codes {', '.join(sorted(codes))}; use a code instead"
                )
            replaced[index] = codes[0]
        labels = deduplicate_dictionary(to_string_array(replaced).cast(values.type), value_indices)
        return records._replace(labels=labels.to_arrow())

    @cached_property
    def _codes_by_key(self) -> dict[str, list[str]]:
        """The codes of each name, both with and without its " (code)" suffix."""
        codes_by_key = defaultdict(list)
        codes = self.codes_by_name.values()
        base_names = map(_remove_suffix, self.codes_by_name, codes, strict=True)
        full_keys, base_keys = self._fold_case(self.codes_by_name), self._fold_case(base_names)
        for full_key, base_key, code in zip(full_keys, base_keys, codes, strict=True):
            for key in {full_key, base_key}:
                codes_by_key[key].append(code)
        return dict(codes_by_key)

    def _fold_case(self, names: Iterable[str]) -> list[str]:
        return lowercase_labels(names) if self.ignore_case else list(names)


def add_codes_of_names(option_values: Iterable[Any], names: DisplayNames | None) -> list[Any]:
    """Return `option_values`, followed by the codes of those that are display names."""
    values = list(option_values)
    return values + names.find_codes(values) if names else values


def _remove_suffix(name: str, code: str) -> str:
    return name.removesuffix(f" ({code})")
