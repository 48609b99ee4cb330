"""The options that measure, filter and rank rules of any pattern family."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from dmspark.columns.arrays import to_arrow
from dmspark.columns.nulls import to_nullable_arrow
from dmspark.errors import InputError
from dmspark.options import declare_option, ensure_list, parse_fraction, validate_integer
from dmspark.rules.conditions import MeasureCondition, parse_measure_condition, split_conditions
from dmspark.rules.measures import (
    DEFAULT_MEASURES,
    MEASURES,
    ContingencyTables,
    MeasureValues,
    resolve_measure_name,
)
from dmspark_kernels.arrays import Flags


@dataclass(frozen=True)
class MeasureOptions:
    """The measures to report, and the conditions on them."""

    min_lift: float | None = declare_option("Minimum lift.")
    having: Sequence[str] | None = declare_option(
        "Conditions on measures that every rule must meet, such as conviction>1.5, in the "
        "grammar of where. Separate several with commas, or repeat the option.",
        repeated=True,
    )
    measures: Sequence[str] | None = declare_option(
        "Additional measures to report, such as leverage,fisher_p, or all."
    )
    sort_by: str = declare_option("Measure by which rules are ranked.", "confidence")

    def __post_init__(self) -> None:
        object.__setattr__(self, "sort_by", resolve_measure_name(self.sort_by))
        object.__setattr__(self, "having", split_conditions(ensure_list(self.having)))
        object.__setattr__(self, "measures", ensure_list(self.measures))
        for measure in self.reported_measures:
            if reason := self.explain_unavailable_measure(measure):
                raise InputError(f"measure {measure} {reason}")

    def explain_unavailable_measure(self, measure: str) -> str | None:
        """Return the reason why these rules cannot have `measure`, or None if they can."""
        if MEASURES[measure].requires_contingency_table:
            return "is not defined for sequential rules, whose counts form no 2×2 table"
        return None

    @cached_property
    def conditions(self) -> list[MeasureCondition]:
        """The parsed `min_lift` and `having`."""
        conditions = [parse_measure_condition(text) for text in ensure_list(self.having)]
        if self.min_lift is not None:
            conditions.insert(0, parse_measure_condition(f"lift>={self.min_lift}", "min_lift"))
        return conditions

    @cached_property
    def reported_measures(self) -> list[str]:
        """The measures that are requested, filtered on or sorted by, in column order."""
        available = [name for name in MEASURES if not self.explain_unavailable_measure(name)]
        names = list(DEFAULT_MEASURES)
        for name in ensure_list(self.measures):
            names += available if str(name).lower() == "all" else [resolve_measure_name(name)]
        names.append(self.sort_by)
        names += (measure for condition in self.conditions for measure in condition.measures)
        return list(dict.fromkeys(names))

    def evaluate_conditions(self, tables: ContingencyTables) -> Flags:
        """Return a mask of the rules that meet every condition."""
        rule_mask = np.ones(len(tables.joint_counts), np.bool_)
        for condition in self.conditions:
            rule_mask &= condition.evaluate(tables)
        return rule_mask

    def build_measure_columns(self, tables: ContingencyTables) -> dict[str, pa.Array]:
        """Return the column of each reported measure, with null for 0/0."""
        columns = {}
        for name in self.reported_measures:
            values = tables[name]
            if name in DEFAULT_MEASURES and tables.expected_counts is None:
                columns[name] = to_arrow(values)
            else:
                columns[name] = to_nullable_arrow(values, ~np.isnan(values))
        return columns


@dataclass(frozen=True)
class RuleRankingOptions(MeasureOptions):
    """The confidence threshold of rules, and the number to return."""

    min_confidence: float | str = declare_option(
        "Minimum fraction of the antecedent's records that contain the consequent: 0.5 or 50%.", 0.5
    )
    top: int | None = declare_option("Return this many of the best rules by sort_by, plus ties.")

    def __post_init__(self) -> None:
        parse_fraction("min_confidence", self.min_confidence)
        validate_integer("top", self.top)
        super().__post_init__()

    def to_sort_keys(self, values: MeasureValues) -> MeasureValues:
        """Convert values of the measure `sort_by` to keys that ascend from the best rule."""
        return values if MEASURES[self.sort_by].lower_is_better else -values

    def mask_top_rules(self, tables: ContingencyTables) -> Flags:
        """Return a mask of the `top` best rules and their ties. A null measure ranks last."""
        rule_count = len(tables.joint_counts)
        if not self.top or rule_count <= self.top:
            return np.ones(rule_count, np.bool_)
        sort_keys = self.to_sort_keys(tables[self.sort_by])
        cutoff = np.partition(sort_keys, self.top - 1)[self.top - 1]
        return (sort_keys <= cutoff) | np.isnan(cutoff)
