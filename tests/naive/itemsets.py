"""Reference implementations of itemsets and rules, from their definitions."""

from collections import Counter
from fractions import Fraction
from itertools import combinations


def list_subsets(items):
    ordered = sorted(set(items))
    return [subset for size in range(len(ordered)) for subset in combinations(ordered, size + 1)]


def count_subsets(baskets):
    return Counter(itemset for basket in baskets for itemset in list_subsets(basket))


def mine_itemsets(
    baskets, min_count=1, kind="all", min_length=1, max_length=None, top=None, exclude=()
):
    counts = count_subsets([set(basket) - set(exclude) for basket in baskets])
    frequent = {itemset: count for itemset, count in counts.items() if count >= min_count}

    def is_subsumed(itemset):
        return kind != "all" and any(
            set(itemset) < set(other) and (kind == "maximal" or count == frequent[itemset])
            for other, count in frequent.items()
        )

    selected = {
        itemset: count
        for itemset, count in frequent.items()
        if min_length <= len(itemset) <= (max_length or len(itemset)) and not is_subsumed(itemset)
    }
    if top and len(selected) > top:
        cutoff = sorted(selected.values())[-top]
        selected = {itemset: count for itemset, count in selected.items() if count >= cutoff}
    return selected


def derive_rules(baskets, itemsets, min_confidence, max_consequent):
    """Map (antecedent, consequent) to (count, confidence, lift)."""
    counts = count_subsets(baskets)
    rules = {}
    for itemset in itemsets:
        for consequent in list_subsets(itemset):
            antecedent = tuple(item for item in itemset if item not in consequent)
            if not antecedent or len(consequent) > (max_consequent or len(itemset)):
                continue
            confidence = Fraction(counts[itemset], counts[antecedent])
            if confidence >= min_confidence:
                lift = confidence * len(baskets) / counts[consequent]
                rules[antecedent, consequent] = (counts[itemset], float(confidence), float(lift))
    return rules
