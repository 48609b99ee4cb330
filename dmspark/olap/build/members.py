"""The members of a dimension's level. A member is identified by its path up the hierarchy."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmspark.columns.arrays import to_arrow, to_numpy
from dmspark.columns.dictionary import DictionaryColumn, deduplicate_dictionary
from dmspark.columns.grouping import group_by_keys
from dmspark.columns.nulls import to_mask, to_nullable_arrow
from dmspark.columns.strings import normalize_text, to_string_array, to_string_scalar
from dmspark.errors import InputError
from dmspark.olap.build.calendar import compute_periods, try_parse_dates
from dmspark.olap.build.dimensions import Dimension
from dmspark.olap.measures.cuboid import Cuboid
from dmspark.options import format_suggestion
from dmspark.sources.hierarchy import Hierarchy
from dmspark.sources.options import ReadOptions
from dmspark_kernels.arrays import Codes, Flags

NULL_LABEL = "(null)"
#: A member ID joins the names on its path with this separator. Saved cubes store such IDs.
PATH_SEPARATOR = "\x1f"
MAX_SUGGESTION_CANDIDATES = 2000


class LevelMembers(NamedTuple):
    """The member of each cell at one level."""

    #: Members that share a name are qualified by their ancestors, as in "Dairy (Food)".
    labels: DictionaryColumn
    #: For this level and each coarser one, the name that belongs to each of `labels.values`.
    paths: list[pa.Array]

    @classmethod
    def from_paths(
        cls, cell_paths: Sequence[DictionaryColumn], ambiguous_names: pa.Array | None = None
    ) -> LevelMembers:
        """Identify the members from each cell's names at this level and at the coarser ones.

        If the cells are only a part of the cuboid, `ambiguous_names` are those of the whole.
        """
        if len(cell_paths) == 1:
            return cls(cell_paths[0], [cell_paths[0].values])
        paths, member_codes, is_ambiguous = _group_paths(cell_paths)
        has_ambiguous = bool(is_ambiguous.any())
        if ambiguous_names is not None:
            is_ambiguous = to_mask(pc.is_in(paths[0], ambiguous_names))
            has_ambiguous = len(ambiguous_names) > 0
        labels = paths[0]
        if has_ambiguous:
            names, *ancestors = (_format_names(level_names, NULL_LABEL) for level_names in paths)
            suffix = [to_string_scalar(" ("), _join_strings(ancestors, ", "), to_string_scalar(")")]
            labels = pc.if_else(to_arrow(is_ambiguous), _join_strings([names, *suffix], ""), names)
        return cls(DictionaryColumn(labels, member_codes), paths)

    def find_member_ids(self, value: Any, dimension_name: str) -> list[str | None]:
        """Return the IDs of the members whose label or name is `value`; None stands for null."""
        if value is None:
            return [None]
        text, labels = normalize_text(value), self.labels.values
        is_match = np.zeros(len(labels), np.bool_)
        for names in (labels, self.paths[0]):
            with contextlib.suppress(pa.ArrowException):
                typed_values = to_string_array([str(value), text]).cast(names.type)
                is_match |= to_mask(pc.is_in(names, typed_values))
        is_match &= np.bincount(self.labels.codes + 1, minlength=len(labels) + 1)[1:] > 0
        if is_match.any():
            return self.compute_member_ids().filter(to_arrow(is_match)).to_pylist()
        if text == NULL_LABEL:
            return [None]
        candidates = _format_names(labels[:MAX_SUGGESTION_CANDIDATES], NULL_LABEL).to_pylist()
        suggestion = format_suggestion(text, candidates)
        raise InputError(f'dimension {dimension_name} has no member "{text}"{suggestion}')

    def mask_cells(self, member_ids: Sequence[str | None]) -> Flags:
        """Return which cells belong to one of the members."""
        id_set = to_string_array(member_id for member_id in member_ids if member_id is not None)
        is_selected = to_mask(pc.is_in(self.compute_member_ids(), id_set))
        return self.labels.map_to_numpy(is_selected, None in member_ids)

    def compute_member_ids(self) -> pa.Array:
        """Return the ID of each of `labels.values`, which is the same in every load."""
        return _join_strings([_format_names(names, "\0") for names in self.paths], PATH_SEPARATOR)


def find_ambiguous_names(cell_paths: Sequence[DictionaryColumn]) -> pa.Array:
    """Return the names that several members share, and null if a member has only ancestors."""
    paths, _, is_ambiguous = _group_paths(cell_paths)
    return paths[0].filter(to_arrow(is_ambiguous)).unique()


def _group_paths(cell_paths: Sequence[DictionaryColumn]) -> tuple[list[pa.Array], Codes, Flags]:
    """Return the members' names by level, the member of each cell, and which are ambiguous."""
    _, keys, [group_ids] = group_by_keys([cell_paths], [len(cell_paths[0].codes)])
    is_valid = np.any([key.codes >= 0 for key in keys], axis=0)
    member_codes = np.where(is_valid, np.cumsum(is_valid) - 1, -1).astype(np.int32)[group_ids]
    paths = [
        DictionaryColumn(values, codes[is_valid]).map_to_arrow(values) for values, codes in keys
    ]
    name_codes = keys[0].codes[is_valid] + 1
    return paths, member_codes, (np.bincount(name_codes)[name_codes] > 1) | (name_codes == 0)


def split_member_id(member_id: str | None) -> list[str]:
    """Return the names on a member's path, finest first."""
    names = (member_id if member_id is not None else "\0").split(PATH_SEPARATOR)
    return [NULL_LABEL if name == "\0" else name for name in names]


def compute_members(
    cuboid: Cuboid, dimension: Dimension, hierarchies: Mapping[str, Hierarchy], options: ReadOptions
) -> LevelMembers:
    """Find the member of each cell at the dimension's level."""
    return LevelMembers.from_paths(compute_cell_paths(cuboid, dimension, hierarchies, options))


def compute_cell_paths(
    cuboid: Cuboid, dimension: Dimension, hierarchies: Mapping[str, Hierarchy], options: ReadOptions
) -> list[DictionaryColumn]:
    """Return each cell's names, at the dimension's level and at those that identify its members."""
    key, level = cuboid.keys[dimension.keys[0]], dimension.level
    if dimension.kind == "columns":
        cell_paths = [cuboid.keys[level_key] for level_key in dimension.keys[level:]]
    elif dimension.kind == "calendar":
        dates = key.values
        if dimension.keys[0].form != "day":
            dates = try_parse_dates(key.values, options, dimension.column)
        if dates is None:
            raise InputError(
                f'column "{dimension.column}" has values that are not dates, so it has no '
                f"{dimension.levels[level]} level; set time_format or missing"
            )
        periods = compute_periods(dates, dimension.levels[level])
        cell_paths = [deduplicate_dictionary(periods, key.codes)]
    else:
        cell_paths = _find_ancestors(key, hierarchies[dimension.column], level) if level else [key]
    return cell_paths


def _find_ancestors(
    key: DictionaryColumn, hierarchy: Hierarchy, level: int
) -> list[DictionaryColumn]:
    """Return each cell's names in `hierarchy`, at `level` and at every coarser level."""
    if hierarchy.is_ranges:
        hierarchy_rows = pc.index_in(key.values, hierarchy.get_level_names(0))
    else:
        row_indices = hierarchy.find_rows(key.values)
        hierarchy_rows = to_nullable_arrow(row_indices, row_indices >= 0)
    is_unknown = key.map_to_numpy(to_numpy(hierarchy_rows.is_null()), False)
    if is_unknown.any():
        value = key.values[key.codes[is_unknown.argmax()]]
        raise InputError(f'"{value}" is not in {hierarchy.name}; add a row for it')
    return [
        deduplicate_dictionary(hierarchy.get_level_names(index).take(hierarchy_rows), key.codes)
        for index in range(level, len(hierarchy.levels))
    ]


def _format_names(values: pa.Array, null_text: str) -> pa.Array:
    return pc.coalesce(values.cast(pa.string()), to_string_scalar(null_text))


def _join_strings(columns: Sequence[Any], separator: str) -> pa.Array:
    return pc.binary_join_element_wise(*columns, to_string_scalar(separator))
