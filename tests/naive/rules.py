"""Reference implementations of measures, redundancy, taxonomies and recommendation."""

import math
from fractions import Fraction

from tests.naive.itemsets import count_subsets, list_subsets


def divide_or_null(numerator, denominator):
    if denominator == 0:
        return None if numerator == 0 else math.copysign(math.inf, numerator)
    return float(numerator / denominator)


def compute_measures(joint_count, antecedent_count, consequent_count, record_count):
    """Compute the measures that neither mlxtend nor SciPy has, from exact probabilities."""
    counts = joint_count, antecedent_count, consequent_count
    xy, x, y = (Fraction(count, record_count) for count in counts)
    a, b, c, d = observed = xy, x - xy, y - xy, 1 - x - y + xy
    expected = x * y, x * (1 - y), (1 - x) * y, (1 - x) * (1 - y)
    bits = [p * math.log2(p / q) if p else 0 for p, q in zip(observed, expected, strict=True)]
    agreement = expected[0] + expected[3]
    purity = sum((p * p + q * q) / (p + q) for p, q in ((a, b), (c, d)) if p + q)
    return {
        "cosine": xy / math.sqrt(x * y),
        "odds_ratio": divide_or_null(a * d, b * c),
        "yules_q": divide_or_null(a * d - b * c, a * d + b * c),
        "phi": divide_or_null(xy - x * y, math.sqrt(x * y * (1 - x) * (1 - y))),
        "kappa": divide_or_null(a + d - agreement, 1 - agreement),
        "laplace": (joint_count + 1) / (antecedent_count + 2),
        "j_measure": bits[0] + bits[1],
        "gini": float(purity - y * y - (1 - y) ** 2),
        "mutual_information": sum(bits),
        "collective_strength": divide_or_null((a + d) * (1 - agreement), agreement * (1 - a - d)),
        "added_value": float(xy / x - y),
        "all_confidence": float(min(xy / x, xy / y)),
        "imbalance_ratio": float(abs(x - y) / (x + y - xy)),
    }


def adjust_by_holm(p_values):
    ascending = sorted(p_values)
    return [
        min(1, max(q * (len(p_values) - rank) for rank, q in enumerate(ascending) if q <= p))
        for p in p_values
    ]


def remove_redundant_rules(baskets, rules):
    counts = count_subsets(baskets)

    def compute_confidence(antecedent, consequent):
        return Fraction(counts[tuple(sorted(antecedent + consequent))], counts[antecedent])

    return {
        (antecedent, consequent): measures
        for (antecedent, consequent), measures in rules.items()
        if all(
            compute_confidence(subset, consequent) < compute_confidence(antecedent, consequent)
            for subset in list_subsets(antecedent)[:-1]
        )
    }


def mine_multilevel_itemsets(baskets, ancestors, min_count, kind):
    """Return the baskets with their ancestors, and the itemsets without an ancestor pair."""
    extended_baskets = [
        {*basket, *(ancestor for item in basket for ancestor in ancestors.get(item, ()))}
        for basket in baskets
    ]
    frequent = {
        itemset: count
        for itemset, count in count_subsets(extended_baskets).items()
        if count >= min_count
        and not any(set(ancestors.get(item, ())) & set(itemset) for item in itemset)
    }
    return extended_baskets, {
        itemset: count
        for itemset, count in frequent.items()
        if kind == "all"
        or not any(
            set(itemset) < set(superset) and (kind == "maximal" or count == frequent[superset])
            for superset in frequent
        )
    }


def compute_recommendations(basket, rules):
    """Map each item that the basket lacks to the (confidence, count, lift) of its best rule."""
    best_scores = {}
    for (antecedent, consequent), (count, confidence, lift) in rules.items():
        if set(antecedent) <= set(basket):
            for item in set(consequent) - set(basket):
                best_scores[item] = max(best_scores.get(item, ()), (confidence, count, lift))
    return best_scores
