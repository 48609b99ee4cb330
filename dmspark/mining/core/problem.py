"""The input of a plan: a family and its thresholds, as absolute counts."""

from dataclasses import dataclass, replace

from dmspark.errors import LimitError
from dmspark.mining.core.family import BoundFamily
from dmspark_kernels.search import ALL, UNLIMITED
from dmspark_kernels.trie import Trie


@dataclass(frozen=True)
class MiningProblem:
    """The task of finding the family's patterns that at least `min_count` records contain.

    A plan may return additional patterns if they are frequent and `apply_constraints` hides them.
    """

    family: BoundFamily
    min_count: int
    min_length: int
    max_length: int
    kind: int
    max_patterns: int
    #: Whether the family's label constraints apply.
    has_constraints: bool = True

    def apply_constraints(self, patterns: Trie) -> Trie:
        """Hide the patterns that violate the length bounds or the family's label constraints."""
        if self.min_length > 1 or self.max_length < UNLIMITED:
            in_range = (patterns.lengths >= self.min_length) & (patterns.lengths <= self.max_length)
            patterns = patterns._replace(counts=patterns.counts * in_range)
        if self.has_constraints:
            patterns = self.family.codec.apply_label_constraints(patterns)
        return patterns

    def relax_to_all_patterns(self) -> MiningProblem:
        """Return the problem whose solution suffices to identify the closed or maximal patterns."""
        max_length = UNLIMITED
        if self.family.search.is_subsumption_local:
            max_length = min(self.max_length + 1, UNLIMITED)
        return replace(self, min_length=1, max_length=max_length, kind=ALL, has_constraints=False)

    def make_limit_error(self) -> LimitError:
        """Build the error for a solution that exceeds `max_patterns`."""
        remedies = "raise min_support or min_count, or use top or max_length"
        if self.kind == ALL and self.family.search.finds_condensed:
            remedies += ', or kind="closed" or "maximal" on the grow plan'
        return LimitError(
            f"more than {self.max_patterns:,} {self.family.name} (max_patterns) are frequent at a "
            f"count of {self.min_count:,}: {remedies}; otherwise raise max_patterns"
        )
