"""Taxonomies, which add the groups of a basket's items as further items."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmspark.columns.arrays import to_arrow
from dmspark.columns.dictionary import DictionaryColumn, dictionary_encode
from dmspark.columns.lookup import find_indices
from dmspark.columns.nulls import to_nullable_arrow
from dmspark.columns.strings import is_string_type, to_string_array
from dmspark.errors import InputError
from dmspark.sources.records import Records
from dmspark.sources.values.keys import KeyIndex, format_keys
from dmspark_kernels.arrays import Codes
lazy from dmspark.sources.hierarchy import Hierarchy


@dataclass(frozen=True, eq=False)
class Taxonomy:
    """A forest of labels: `item_count` items, then the groups. A root's parent is -1."""

    labels: pa.Array
    parents: Codes
    item_count: int

    @classmethod
    def from_hierarchy(cls, hierarchy: Hierarchy, ignore_case: bool) -> Taxonomy:
        """Label each group `level=name`, followed by its ancestors if that is ambiguous."""
        if hierarchy.is_ranges:
            raise InputError(f"taxonomy: {hierarchy.name} contains ranges; pass it as hierarchy")
        columns = [hierarchy.get_level_names(level) for level in range(len(hierarchy.levels))]
        columns = [pc.utf8_lower(column) if ignore_case else column for column in columns]
        paths = list(dict.fromkeys(zip(*(column.to_pylist() for column in columns), strict=True)))
        labels, item_count = [path[0] for path in paths], len(paths)
        parents: list[int] = []
        for level in hierarchy.levels[1:]:
            group_indices: dict[tuple[str, ...], int] = {}
            parents += [
                len(labels) + group_indices.setdefault(path[1:], len(group_indices))
                for path in paths
            ]
            paths = list(group_indices)
            labels += _format_group_labels(level.lower() if ignore_case else level, paths)
        if duplicates := [label for label, count in Counter(labels).items() if count > 1]:
            raise InputError(
                f'taxonomy: "{min(duplicates)}" occurs twice in {hierarchy.name}; remove one'
            )
        parents += [-1] * len(paths)
        return cls(to_string_array(labels), np.array(parents, np.int32), item_count)

    @classmethod
    def from_json(cls, stored: list[Any]) -> Taxonomy:
        """Invert `to_json`."""
        labels, parents, item_count = stored
        return cls(to_string_array(labels), np.array(parents, np.int32), item_count)

    def to_json(self) -> list[Any]:
        """Return the stored form."""
        return [self.labels.to_pylist(), self.parents.tolist(), self.item_count]

    def find_nearest_ancestors(self, labels: pa.Array) -> Codes:
        """Return the index in `labels` of each label's nearest ancestor, or -1."""
        label_indices = np.append(find_indices(self.labels, labels), np.int32(-1))
        nodes = self._key_index.find_rows(labels)
        nearest = np.full(len(labels), -1, np.int32)
        while (nodes := self._get_parents(nodes)).max(initial=-1) >= 0:
            nearest = np.where(nearest < 0, label_indices[nodes], nearest)
        return nearest

    def add_ancestors(self, records: Records) -> Records:
        """Add the ancestors of its items to every basket. All labels become text."""
        values, codes = dictionary_encode(records.labels)
        values, nodes = self._find_nodes(values)
        for group in values.filter(to_arrow(nodes >= self.item_count)).to_pylist():
            raise InputError(f'"{group}" is an item and a group; rename the taxonomy\'s column')
        # Encoding drops nulls and duplicates, so every item can expand to the same width.
        level_codes = [np.arange(len(values), dtype=np.int32)]
        while (nodes := self._get_parents(nodes)).max(initial=-1) >= 0:
            level_codes.append(np.where(nodes < 0, -1, nodes - self.item_count + len(values)))
        width = len(level_codes)
        expansions = np.vstack([np.column_stack(level_codes), np.full(width, -1)]).astype(np.int32)
        dictionary = pa.concat_arrays([values, self.labels[self.item_count :]])
        labels = DictionaryColumn(dictionary, expansions[codes].ravel())
        return records._replace(offsets=records.offsets * width, labels=labels.to_arrow())

    @cached_property
    def _key_index(self) -> KeyIndex:
        return KeyIndex(self.labels)

    def _find_nodes(self, values: pa.Array) -> tuple[pa.Array, Codes]:
        """Return the text of each value, and its node or -1, matched by typed value."""
        nodes, texts = self._key_index.find_rows(values), format_keys(values)
        if is_string_type(values.type):
            return texts, nodes
        # The number 2.5 becomes the key "2.50", so that its text alone identifies the node.
        keys = self.labels.take(to_nullable_arrow(nodes, nodes >= 0))
        return pc.coalesce(keys, texts), nodes

    def _get_parents(self, nodes: Codes) -> Codes:
        return np.where(nodes < 0, nodes, self.parents[nodes])


def _format_group_labels(level: str, paths: list[tuple[str, ...]]) -> list[str]:
    name_counts = Counter(path[0] for path in paths)
    return [
        f"{level}={name}" + (f" ({', '.join(ancestors)})" if name_counts[name] > 1 else "")
        for name, *ancestors in paths
    ]
