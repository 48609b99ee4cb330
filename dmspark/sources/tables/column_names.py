"""Lookup of columns by name, tolerant of case and spacing."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

from dmspark.errors import InputError
from dmspark.options import format_suggestion
from dmspark.sources.text.layout import normalize_column_name

MAX_LISTED_NAMES = 30


class ColumnIndex:
    """Finds columns in constant time. An exact match wins over a normalized one."""

    def __init__(self, names: Sequence[str], source_name: str) -> None:
        self.names = names
        self._source_name = source_name
        self._exact = _group_indices(names)

    @cached_property
    def _normalized(self) -> dict[str, list[int]]:
        return _group_indices(map(normalize_column_name, self.names))

    def _find_candidates(self, name: object) -> list[int]:
        return self._exact.get(str(name)) or self._normalized.get(normalize_column_name(name), [])

    def __contains__(self, name: object) -> bool:
        return bool(self._find_candidates(name))

    def find_index(self, name: object) -> int:
        """Return the index of the only column that `name` denotes."""
        indices = self._find_candidates(name)
        if len(indices) > 1:
            raise InputError(
                f"{self._source_name} has {len(indices)} columns named {name}; rename all but one"
            )
        if not indices:
            listed = [*self.names[:MAX_LISTED_NAMES], *["…"][: len(self.names) > MAX_LISTED_NAMES]]
            raise InputError(
                f"{self._source_name} has no column {name} (its columns are {', '.join(listed)})"
                + format_suggestion(str(name), self.names)
            )
        return indices[0]


def find_column_index(names: Sequence[str], name: object, source_name: str) -> int:
    """Look up one name. For many, build a `ColumnIndex` once."""
    return ColumnIndex(names, source_name).find_index(name)


def _group_indices(names: Iterable[str]) -> dict[str, list[int]]:
    indices = defaultdict(list)
    for index, name in enumerate(names):
        indices[name].append(index)
    return dict(indices)
