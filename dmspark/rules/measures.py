"""Interest measures of rules, computed from the integer counts of their 2×2 contingency tables.

A measure that is a ratio of integers is computed with a single division. A rule that lies exactly
on a threshold such as 1.2 then equals it as a float, and equal ratios compare equal.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dmspark.errors import InputError
from dmspark.options import format_suggestion
from dmspark_kernels.arrays import Counts
from dmspark_kernels.rules.significance import compute_chi_square_p, compute_fisher_p

type MeasureValues = NDArray[Any]

#: The measures that every result of rules reports.
DEFAULT_MEASURES = ["count", "support", "confidence", "lift"]


@dataclass
class ContingencyTables:
    """The counts of a batch of rules.

    Attributes:
        joint_counts: Records that contain the whole rule.
        antecedent_counts: Records that contain the antecedent.
        consequent_counts: Records that contain the consequent.
        record_count: All records.
        adjust_p_values: The multiple-testing correction, if any.
        expected_counts: The joint counts under independence, or NaN where unknown. Default: the
            product of the two supports, times `record_count`.
    """

    joint_counts: Counts
    antecedent_counts: Counts
    consequent_counts: Counts
    record_count: int
    adjust_p_values: Callable[[MeasureValues], MeasureValues] | None = None
    expected_counts: MeasureValues | None = None

    def __getitem__(self, measure: str) -> MeasureValues:
        """Compute a measure for each rule, with NaN for 0/0."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return MEASURES[measure].compute(self)

    def take(self, indices: MeasureValues) -> ContingencyTables:
        """Return the tables of the rules with the given indices."""
        return replace(
            self,
            joint_counts=self.joint_counts[indices],
            antecedent_counts=self.antecedent_counts[indices],
            consequent_counts=self.consequent_counts[indices],
            expected_counts=None if self.expected_counts is None else self.expected_counts[indices],
        )

    @cached_property
    def total(self) -> float:
        """`record_count` as a float, whose products cannot overflow."""
        return float(self.record_count)

    @cached_property
    def observed(self) -> tuple[MeasureValues, MeasureValues, MeasureValues, MeasureValues]:
        """The counts a, b, c, d: both sides, the antecedent only, the consequent only, neither."""
        a = self.joint_counts.astype(np.float64)
        b, c = self.antecedent_counts - a, self.consequent_counts - a
        return a, b, c, self.record_count - a - b - c

    @cached_property
    def count_product(self) -> MeasureValues:
        """The antecedent count times the consequent count."""
        return self.antecedent_counts.astype(np.float64) * self.consequent_counts

    @cached_property
    def scaled_expected_a(self) -> MeasureValues:
        """`record_count` times the value of a under independence."""
        if self.expected_counts is None:
            return self.count_product
        return self.expected_counts * self.total

    @cached_property
    def scaled_expected_b(self) -> MeasureValues:
        """`record_count` times the value of b under independence."""
        if self.expected_counts is None:
            return self.antecedent_counts * (self.total - self.consequent_counts)
        return (self.antecedent_counts - self.expected_counts) * self.total

    @cached_property
    def scaled_expected_d(self) -> MeasureValues:
        """`record_count` times the value of d under independence."""
        return (self.total - self.antecedent_counts) * (self.total - self.consequent_counts)

    @cached_property
    def scaled_excess(self) -> MeasureValues:
        """`record_count` times the difference between a and its value under independence."""
        if self.expected_counts is not None or self.record_count**2 >= 2**63:
            return self.joint_counts * self.total - self.scaled_expected_a
        products = self.antecedent_counts * self.consequent_counts
        return (self.joint_counts * self.record_count - products).astype(np.float64)

    @property
    def union_counts(self) -> Counts:
        """Records that contain either side."""
        return self.antecedent_counts + self.consequent_counts - self.joint_counts


def _compute_zhangs_metric(tables: ContingencyTables) -> MeasureValues:
    a, _, c, _ = tables.observed
    antecedent_counts = tables.antecedent_counts
    denominator = np.maximum(a * (tables.total - antecedent_counts), antecedent_counts * c)
    return tables.scaled_excess / denominator


def _compute_kulczynski(tables: ContingencyTables) -> MeasureValues:
    count_sums = tables.antecedent_counts + tables.consequent_counts
    return tables.observed[0] * count_sums / (2 * tables.count_product)


def _compute_odds_ratio(tables: ContingencyTables) -> MeasureValues:
    a, b, c, d = tables.observed
    return a * d / (b * c)


def _compute_yules_q(tables: ContingencyTables) -> MeasureValues:
    a, b, c, d = tables.observed
    return tables.scaled_excess / (a * d + b * c)


def _compute_phi(tables: ContingencyTables) -> MeasureValues:
    return tables.scaled_excess / np.sqrt(tables.scaled_expected_a * tables.scaled_expected_d)


def _compute_kappa(tables: ContingencyTables) -> MeasureValues:
    disagreement = tables.total**2 - tables.scaled_expected_a - tables.scaled_expected_d
    return 2 * tables.scaled_excess / disagreement


def _compute_information_term(
    observed: MeasureValues, scaled_expected: MeasureValues, excess: MeasureValues, total: float
) -> MeasureValues:
    """Return the term of the mutual information, in bits, for one entry of the table."""
    bits = observed / total * np.log1p(excess / scaled_expected) / np.log(2)
    return np.where(observed > 0, bits, 0.0)


def _compute_j_measure(tables: ContingencyTables) -> MeasureValues:
    (a, b, _, _), excess, total = tables.observed, tables.scaled_excess, tables.total
    a_term = _compute_information_term(a, tables.scaled_expected_a, excess, total)
    return a_term + _compute_information_term(b, tables.scaled_expected_b, -excess, total)


def _compute_mutual_information(tables: ContingencyTables) -> MeasureValues:
    (_, _, c, d), excess, total = tables.observed, tables.scaled_excess, tables.total
    scaled_expected_c = (total - tables.antecedent_counts) * tables.consequent_counts
    c_term = _compute_information_term(c, scaled_expected_c, -excess, total)
    d_term = _compute_information_term(d, tables.scaled_expected_d, excess, total)
    return _compute_j_measure(tables) + c_term + d_term


def _compute_gini(tables: ContingencyTables) -> MeasureValues:
    antecedent_counts, total = tables.antecedent_counts, tables.total
    denominator = antecedent_counts * (total - antecedent_counts) * total**2
    return np.where(denominator > 0, 2 * tables.scaled_excess**2 / denominator, 0.0)


def _compute_collective_strength(tables: ContingencyTables) -> MeasureValues:
    a, b, c, d = tables.observed
    agreement = tables.scaled_expected_a + tables.scaled_expected_d
    return (a + d) * (tables.total**2 - agreement) / ((b + c) * agreement)


def _compute_chi_square(tables: ContingencyTables) -> MeasureValues:
    denominator = tables.scaled_expected_a * tables.scaled_expected_d
    return tables.total * tables.scaled_excess**2 / denominator


def _compute_fisher_p(tables: ContingencyTables) -> MeasureValues:
    return compute_fisher_p(
        tables.joint_counts, tables.antecedent_counts, tables.consequent_counts, tables.record_count
    )


def _compute_adjusted_p(tables: ContingencyTables) -> MeasureValues:
    assert tables.adjust_p_values is not None
    return tables.adjust_p_values(_compute_fisher_p(tables))


class RuleMeasure(NamedTuple):
    """The definition of a measure.

    Attributes:
        compute: Returns the measure of each rule.
        requires_contingency_table: Whether it assumes that a record outside the joint count lacks
            one side. That is false for sequential rules, whose sides may occur in the wrong order.
        lower_is_better: Whether the best rules have the lowest values.
        uses_base_rate: Whether it depends on `ContingencyTables.expected_counts`.
    """

    compute: Callable[[ContingencyTables], MeasureValues]
    requires_contingency_table: bool = False
    lower_is_better: bool = False
    uses_base_rate: bool = False


_base_rate_measure = partial(RuleMeasure, uses_base_rate=True)
_table_measure = partial(RuleMeasure, requires_contingency_table=True)

MEASURES = {
    "count": RuleMeasure(lambda t: t.joint_counts),
    "support": RuleMeasure(lambda t: t.joint_counts / t.total),
    "confidence": RuleMeasure(lambda t: t.joint_counts / t.antecedent_counts),
    "lift": _base_rate_measure(lambda t: t.joint_counts * t.total / t.scaled_expected_a),
    "antecedent support": RuleMeasure(lambda t: t.antecedent_counts / t.total),
    "consequent support": RuleMeasure(lambda t: t.consequent_counts / t.total),
    "representativity": RuleMeasure(lambda t: np.ones(len(t.joint_counts))),
    "leverage": _base_rate_measure(lambda t: t.scaled_excess / t.total**2),
    "conviction": _base_rate_measure(lambda t: t.scaled_expected_b / (t.total * t.observed[1])),
    "zhangs_metric": _table_measure(_compute_zhangs_metric),
    "jaccard": _table_measure(lambda t: t.joint_counts / t.union_counts),
    "certainty": _base_rate_measure(lambda t: t.scaled_excess / t.scaled_expected_b),
    "kulczynski": RuleMeasure(_compute_kulczynski),
    "cosine": RuleMeasure(lambda t: t.joint_counts / np.sqrt(t.count_product)),
    "odds_ratio": _table_measure(_compute_odds_ratio),
    "yules_q": _table_measure(_compute_yules_q),
    "phi": _table_measure(_compute_phi),
    "kappa": _table_measure(_compute_kappa),
    "laplace": RuleMeasure(lambda t: (t.joint_counts + 1) / (t.antecedent_counts + 2)),
    "j_measure": _base_rate_measure(_compute_j_measure),
    "gini": _table_measure(_compute_gini),
    "mutual_information": _table_measure(_compute_mutual_information),
    "collective_strength": _table_measure(_compute_collective_strength),
    "added_value": _base_rate_measure(lambda t: t.scaled_excess / (t.antecedent_counts * t.total)),
    "all_confidence": RuleMeasure(
        lambda t: t.joint_counts / np.maximum(t.antecedent_counts, t.consequent_counts)
    ),
    "imbalance_ratio": _table_measure(
        lambda t: abs(t.antecedent_counts - t.consequent_counts) / t.union_counts,
        lower_is_better=True,
    ),
    "chi_square": _table_measure(_compute_chi_square),
    "chi_square_p": _table_measure(
        lambda t: compute_chi_square_p(_compute_chi_square(t)), lower_is_better=True
    ),
    "fisher_p": _table_measure(_compute_fisher_p, lower_is_better=True),
    "adjusted_p": _table_measure(_compute_adjusted_p, lower_is_better=True),
}


def resolve_measure_name(name: str) -> str:
    """Return the key of MEASURES that equals `name` when case and punctuation are ignored."""
    for measure in MEASURES:
        if _normalize_name(measure) == _normalize_name(str(name)):
            return measure
    hint = format_suggestion(str(name).lower(), MEASURES)
    raise InputError(
        f"unknown measure {name!r}{hint or f'; expected one of {", ".join(MEASURES)}'}"
    )


def compute_antecedent_bounds(
    joint_counts: Counts, min_confidence: Fraction, record_count: int
) -> Counts:
    """Return the maximum antecedent count at which each joint count reaches `min_confidence`."""
    if not min_confidence:
        return np.full(len(joint_counts), record_count, np.int64)
    fits_int64 = record_count * min_confidence.denominator < 2**63
    exact_counts = joint_counts.astype(np.int64 if fits_int64 else object)
    bounds = exact_counts * min_confidence.denominator // min_confidence.numerator
    return np.minimum(bounds, record_count).astype(np.int64)


def _normalize_name(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())
