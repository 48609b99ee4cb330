"""Generalize a relation: attributes ascend their hierarchies until the thresholds are met."""

import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from dmspark.columns.dictionary import DictionaryColumn
from dmspark.olap.measures.cuboid import Cuboid, group_cells, merge_cuboids
from dmspark_kernels.arrays import Codes, Counts

#: The state that counts a cell's rows in the target class. It is absent without a contrast.
TARGET_COUNT_STATE = "target rows"
#: Losses of information gain that agree to this many decimals are ties.
GAIN_DECIMALS = 12
#: The fraction of its information gain that an attribute must retain to ascend by value count.
MIN_RETAINED_GAIN = 0.5


class ConceptLevel(NamedTuple):
    """One level of an attribute's hierarchy."""

    name: str
    #: The concept of each cell of the base cuboid.
    concepts: DictionaryColumn


class GeneralizedRelation(NamedTuple):
    """The outcome of `generalize_relation`."""

    #: Keyed by the attributes that remain.
    cuboid: Cuboid
    level_names: dict[str, str]
    #: Removed for `attribute_threshold`, and for `relation_threshold`.
    too_detailed: list[str]
    displaced: list[str]


def get_target_counts(cuboid: Cuboid) -> Counts:
    """Return the number of target rows in each cell."""
    has_contrast = TARGET_COUNT_STATE in cuboid.states
    return cuboid.get_counts(TARGET_COUNT_STATE) if has_contrast else cuboid.row_counts


def count_distinct_codes(codes: Codes) -> int:
    """Count the distinct values, including null."""
    return int(np.count_nonzero(np.bincount(codes + 1)))


def compute_information_gain(codes: Codes, target_counts: Counts, row_counts: Counts) -> float:
    """Return the mutual information, in bits, between an attribute and the class."""
    class_counts = (target_counts, row_counts - target_counts)
    joint = np.array([np.bincount(codes + 1, counts) for counts in class_counts]) / row_counts.sum()
    independent = np.outer(joint.sum(axis=1), joint.sum(axis=0))
    occurs = joint > 0
    return float((joint[occurs] * np.log2(joint[occurs] / independent[occurs])).sum())


class AttributeCursor:
    """An attribute at one level of its hierarchy. `level` is None once it is removed."""

    def __init__(self, levels: Iterator[ConceptLevel], cuboid: Cuboid) -> None:
        self._levels = levels
        self._target_counts, self._row_counts = get_target_counts(cuboid), cuboid.row_counts
        self._next_level = next(levels, None)
        self.ascend_level()

    def ascend_level(self) -> None:
        """Move to the next coarser level, or remove the attribute if there is none."""
        self.level = self._next_level
        self._next_level = self.level and next(self._levels, None)
        self._gains: tuple[float, float] | None = None
        self.distinct_count = 0
        if self.level is not None:
            target_codes = self.level.concepts.codes[self._target_counts > 0]
            self.distinct_count = count_distinct_codes(target_codes)

    def compute_gains(self) -> tuple[float, float]:
        """Return the information gain at the current level, and after `ascend_level`."""
        if self._gains is None:
            self._gains = self._compute_gain(self.level), self._compute_gain(self._next_level)
        return self._gains

    def _compute_gain(self, level: ConceptLevel | None) -> float:
        if level is None:
            return 0.0
        return compute_information_gain(level.concepts.codes, self._target_counts, self._row_counts)


def choose_next_step(cursors: Sequence[AttributeCursor], has_contrast: bool) -> AttributeCursor:
    """Choose the attribute that ascends next: the leftmost of those with the most values.

    If that step would lose most of the attribute's information about the class, as a removal
    does, the step that loses the least information is chosen instead.
    """
    by_value_count = sorted(cursors, key=lambda cursor: -cursor.distinct_count)
    if not has_contrast:
        return by_value_count[0]
    gain, next_gain = by_value_count[0].compute_gains()
    if next_gain >= MIN_RETAINED_GAIN * gain:
        return by_value_count[0]
    return min(
        by_value_count,
        key=lambda cursor: round(operator.sub(*cursor.compute_gains()), GAIN_DECIMALS),
    )


def generalize_relation(
    cuboid: Cuboid,
    hierarchies: Mapping[str, Iterator[ConceptLevel]],
    attribute_threshold: int,
    relation_threshold: int,
) -> GeneralizedRelation:
    """Generalize until the target class meets both thresholds."""
    is_target = get_target_counts(cuboid) > 0
    has_contrast = TARGET_COUNT_STATE in cuboid.states
    cursors = {name: AttributeCursor(levels, cuboid) for name, levels in hierarchies.items()}

    def get_levels() -> dict[str, ConceptLevel]:
        return {name: cursor.level for name, cursor in cursors.items() if cursor.level}

    def count_target_rows() -> int:
        keys = {
            name: DictionaryColumn(concepts.values, concepts.codes[is_target])
            for name, (_, concepts) in get_levels().items()
        }
        return group_cells([Cuboid(int(is_target.sum()), keys, {})])[0]

    for cursor in cursors.values():
        while cursor.distinct_count > attribute_threshold:
            cursor.ascend_level()
    too_detailed = [name for name, cursor in cursors.items() if cursor.level is None]
    while count_target_rows() > relation_threshold:
        candidates = [cursor for cursor in cursors.values() if cursor.distinct_count > 1]
        choose_next_step(candidates, has_contrast).ascend_level()
    levels = get_levels()
    keys = {name: level.concepts for name, level in levels.items()}
    return GeneralizedRelation(
        cuboid=merge_cuboids([cuboid.with_keys(keys)]),
        level_names={name: level.name for name, level in levels.items()},
        too_detailed=too_detailed,
        displaced=[name for name in cursors if name not in levels and name not in too_detailed],
    )
