"""Tail probabilities of 2×2 contingency tables [[a, b], [c, d]]."""

import math

import numpy as np
from numpy.typing import NDArray

from dmspark_kernels.arrays import Counts
from dmspark_kernels.jit import inlined, kernel

#: The summation of a tail stops when a term is below this fraction of the sum.
RELATIVE_TOLERANCE = 1e-17


@inlined
def _compute_log_binomial(n: float, k: float) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)


@inlined
def _sum_upper_tail(a: float, b: float, c: float, d: float) -> float:
    """Return the hypergeometric P(A >= a). The terms must decrease, so `a` is above the mean."""
    log_first_term = (
        _compute_log_binomial(a + b, a)
        + _compute_log_binomial(c + d, c)
        - _compute_log_binomial(a + b + c + d, a + c)
    )
    term = total = 1.0
    while term > RELATIVE_TOLERANCE * total:
        a, d = a + 1, d + 1
        term *= b * c / (a * d)
        b, c = b - 1, c - 1
        total += term
    return math.exp(log_first_term + math.log(total))


@kernel
def compute_fisher_p(
    joint_counts: Counts, antecedent_counts: Counts, consequent_counts: Counts, record_count: int
) -> NDArray[np.float64]:
    """Return the one-sided p-values of Fisher's exact test for a positive association."""
    p_values = np.ones(len(joint_counts))
    for i in range(len(joint_counts)):
        a = float(joint_counts[i])
        b = float(antecedent_counts[i] - joint_counts[i])
        c = float(consequent_counts[i] - joint_counts[i])
        d = record_count - a - b - c
        if a * d > b * c:
            p_values[i] = _sum_upper_tail(a, b, c, d)
        elif a and d:
            p_values[i] = 1 - _sum_upper_tail(b + 1, a - 1, d - 1, c + 1)
    return p_values


@kernel
def compute_chi_square_p(statistics: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the upper tail of the chi-square distribution with one degree of freedom."""
    p_values = np.empty(len(statistics))
    for i, statistic in enumerate(statistics):
        p_values[i] = math.erfc(math.sqrt(statistic / 2))
    return p_values
