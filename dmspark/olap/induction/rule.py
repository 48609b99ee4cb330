"""State a generalized relation as a quantitative rule."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

from dmspark.columns.strings import to_string_array
from dmspark.olap.explore.member_order import argsort_members, format_member

#: The values of each attribute in both classes, by the name of the attribute's level.
type AttributeDomains = Mapping[str, frozenset[Any]]


class Disjunct(NamedTuple):
    """The rows that have one of `value_sets[i]` in every attribute `i`."""

    value_sets: tuple[frozenset[Any], ...]
    target_count: int
    contrast_count: int


def merge_disjuncts(disjuncts: Sequence[Disjunct], domains: AttributeDomains) -> list[Disjunct]:
    """Greedily merge disjuncts that differ in one attribute, to minimize the condition count.

    Disjuncts of different d-weights are not merged, and none may end up without a condition.
    """
    while True:
        candidates = [
            merged
            for merged in (_merge_on_attribute(disjuncts, index) for index in range(len(domains)))
            if len(merged) < len(disjuncts)
            and all(_list_conditions(disjunct, domains) for disjunct in merged)
        ]
        if not candidates:
            return sorted(disjuncts, key=lambda disjunct: -disjunct.target_count)
        disjuncts = min(
            candidates,
            key=lambda merged: sum(len(_list_conditions(disjunct, domains)) for disjunct in merged),
        )


def format_rule(
    domains: AttributeDomains,
    disjuncts: Sequence[Disjunct],
    where: Sequence[str],
    contrast: Sequence[str],
    base_rate: float,
) -> str:
    """Format one line per disjunct, with its t-weight and, against a contrast, its d-weight."""
    target_total = sum(disjunct.target_count for disjunct in disjuncts)
    lines = [f"If {_format_conjunction(where)}, then" if where else "In every row,"]
    for disjunct in merge_disjuncts(disjuncts, domains):
        conditions = " and ".join(
            f"{name} is {_format_values(values)}"
            for name, values in _list_conditions(disjunct, domains)
        )
        _, target_count, contrast_count = disjunct
        weights = f"({format_percentage(target_count / target_total)})"
        if contrast:
            weights = (
                f"(t: {format_percentage(target_count / target_total)}, "
                f"d: {format_percentage(target_count / (target_count + contrast_count))}) "
                f"vs base rate {format_percentage(base_rate)}"
            )
        connective = "or " if len(lines) > 1 else ""
        lines.append(f"  {connective}{conditions or 'any values occur'} {weights}")
    lines[-1] += "."
    if contrast:
        lines.append(
            "t is the fraction of the target class that a line covers. d is the fraction of such "
            "rows that are in the target class, and not in the contrast "
            f"({_format_conjunction(contrast)}). "
            "The base rate is that fraction among all rows of both classes."
        )
    return "\n".join(lines)


def format_percentage(fraction: float) -> str:
    """Format three significant digits, and never round up to 100%."""
    text = f"{100 * fraction:.3g}"
    return f"{'over 99.9' if text == '100' and fraction < 1 else text}%"


def _list_conditions(
    disjunct: Disjunct, domains: AttributeDomains
) -> list[tuple[str, frozenset[Any]]]:
    """Omit the conditions that list an attribute's entire domain of several values."""
    return [
        (name, values)
        for (name, domain), values in zip(domains.items(), disjunct.value_sets, strict=True)
        if values != domain or len(domain) == 1
    ]


def _merge_on_attribute(disjuncts: Sequence[Disjunct], index: int) -> list[Disjunct]:
    groups = defaultdict(list)
    for disjunct in disjuncts:
        value_sets, target_count, contrast_count = disjunct
        odds = Fraction(contrast_count, target_count)
        groups[value_sets[:index], value_sets[index + 1 :], odds].append(disjunct)
    return [
        Disjunct(
            (*before, frozenset().union(*(member.value_sets[index] for member in group)), *after),
            sum(member.target_count for member in group),
            sum(member.contrast_count for member in group),
        )
        for (before, after, _), group in groups.items()
    ]


def _format_conjunction(conditions: Sequence[str]) -> str:
    needs_parentheses = [len(conditions) > 1 and " or " in text.lower() for text in conditions]
    pairs = zip(conditions, needs_parentheses, strict=True)
    return " and ".join(f"({text})" if is_grouped else text for text, is_grouped in pairs)


def _format_values(values: frozenset[Any]) -> str:
    names = sorted(map(format_member, values))
    names = [names[index] for index in argsort_members(to_string_array(names))]
    return names[0] if len(names) == 1 else f"one of {', '.join(names)}"
