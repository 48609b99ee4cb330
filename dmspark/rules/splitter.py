"""Splitting of ranges of itemsets into association rules, for the driver and for workers."""

from collections.abc import Callable
from fractions import Fraction
from functools import partial

import numpy as np
import pyarrow as pa

from dmspark.options import ensure_list, parse_fraction
from dmspark.rules.correction import PValueCorrection
from dmspark.rules.itemset_table import ItemsetTable
from dmspark.rules.label_matching import mask_rows_with_labels
from dmspark.rules.measures import ContingencyTables, MeasureValues, compute_antecedent_bounds
from dmspark.rules.options import AssociationRuleOptions
from dmspark.sources.records import NO_MARKS
from dmspark_kernels.arrays import Codes
from dmspark_kernels.block import Block, merge_duplicate_rows, slice_rows
from dmspark_kernels.buffers import GrowableBuffer
from dmspark_kernels.rules.derive import RuleTriples, SplitConstraints, derive_rules
from dmspark_kernels.rules.lookup import LEFT, MISSING, RIGHT, MissingSubsets
from dmspark_kernels.rules.redundancy import find_redundant

ITEMSETS_PER_TASK = 1 << 14
RULES_PER_BATCH = 1 << 16
#: The subsets that need recounting may have this many items for each rule that the limit allows.
SUBSET_ITEMS_PER_RULE = 32
INITIAL_SUBSET_CAPACITY = 1 << 20


class MissingSubsetsError(Exception):
    """The itemset table lacks the counts of `subsets`."""

    def __init__(self, subsets: Block) -> None:
        super().__init__()
        self.subsets = subsets


class ItemsetSplitter:
    """Derives the rules of any range of a table's rows. It is thread-safe.

    Args:
        table: The itemsets and their counts.
        record_count: The number of records in which they were counted.
        options: The constraints and measures.
        has_all_subsets: Whether `table` has every subset of its rows. If not, a method that needs
            another subset raises MissingSubsetsError.
        max_rules: The maximum number of rules of one range.
        create_limit_error: Returns the exception to raise for a range with more rules.
        workers: The maximum number of threads that build the index.
    """

    def __init__(
        self,
        table: ItemsetTable,
        record_count: int,
        options: AssociationRuleOptions,
        has_all_subsets: bool,
        max_rules: int,
        create_limit_error: Callable[[], Exception],
        workers: int | None,
    ) -> None:
        self.table, self._record_count, self._options = table, record_count, options
        self._has_all_subsets, self._workers = has_all_subsets, workers
        self._max_rules, self._create_limit_error = max_rules, create_limit_error
        self.min_confidence = parse_fraction("min_confidence", options.min_confidence)
        self.correction: PValueCorrection | None = None
        self._index = table.build_index(has_all_subsets, workers)
        self._required_masks = [
            table.match_labels([name]) for name in ensure_list(options.contains)
        ]
        self._allowed_sides = np.zeros(len(table.labels), np.uint8)
        for side, names in ((LEFT, options.antecedent), (RIGHT, options.consequent)):
            self._allowed_sides[table.match_labels(names) if names else ...] |= side

    def append_subsets(self, subsets: Block) -> None:
        """Add counted subsets at the end of the table."""
        self.table = self.table.append_block(subsets)
        self._index = self.table.build_index(False, self._workers)

    def compute_p_values(self, rows: range) -> MeasureValues:
        """Test every rule, whatever its confidence, because each counts toward the correction."""
        return self.build_tables(self.derive_all_rules(rows))["fisher_p"]

    def derive_all_rules(self, rows: range) -> RuleTriples:
        """Return the rules of `rows` that meet the constraints on items, of any confidence."""
        return self._derive_rules(rows, Fraction(0))

    def select_rules(self, rows: range) -> RuleTriples:
        """Return the rules of `rows` that meet the options, with `top` applied to these alone."""
        rules = self._derive_rules(rows, self.min_confidence)
        if self._options.conditions:
            rules = rules[self._options.evaluate_conditions(self.build_tables(rules))]
        if self._options.non_redundant:
            is_redundant = np.empty(len(rules), np.bool_)
            self._call_with_lookups(partial(find_redundant, self._index, rules, is_redundant))
            rules = rules[~is_redundant]
        return self.select_top(rules)

    def build_tables(self, rules: RuleTriples) -> ContingencyTables:
        """Return the counts of `rules`."""
        joint, antecedent, consequent = (
            self.table.block.weights[rules[:, side]] for side in range(3)
        )
        return ContingencyTables(joint, antecedent, consequent, self._record_count, self.correction)

    def select_top(self, rules: RuleTriples) -> RuleTriples:
        """Return the `top` best of `rules`, and their ties."""
        if not self._options.top:
            return rules
        return rules[self._options.mask_top_rules(self.build_tables(rules))]

    def build_side_columns(self, rules: RuleTriples) -> dict[str, pa.Array]:
        """Return the antecedents and consequents of `rules`, each followed by any codes."""
        columns = {}
        for side, row_indices in (("antecedent", rules[:, 1]), ("consequent", rules[:, 2])):
            columns[side] = self.table.decode_rows(row_indices.astype(np.int64))
            if self.table.has_display_names:
                columns[f"{side}_codes"] = self.table.decode_values(row_indices.astype(np.int64))
        return columns

    def build_batch(self, rules: RuleTriples) -> pa.RecordBatch:
        """Return `rules` as rows of the result."""
        measures = self._options.build_measure_columns(self.build_tables(rules))
        return pa.RecordBatch.from_pydict(self.build_side_columns(rules) | measures)

    def _derive_rules(self, rows: range, min_confidence: Fraction) -> RuleTriples:
        block = slice_rows(self.table.block, rows.start, rows.stop)
        bounds = compute_antecedent_bounds(block.weights, min_confidence, self._record_count)
        for label_mask in self._required_masks:
            bounds *= mask_rows_with_labels(block, label_mask)
        max_consequent = int(self._options.max_consequent or len(self._allowed_sides))
        constraints = SplitConstraints(rows.start, bounds, self._allowed_sides, max_consequent)
        item_count = int(block.offsets[-1] - block.offsets[0])
        buffer = GrowableBuffer(
            lambda capacity: np.empty((capacity, 3), np.int32),
            item_count,
            max(item_count, self._max_rules),
            self._create_limit_error,
            growth_factor=8,
        )
        derive = partial(derive_rules, self._index, constraints)
        rule_count = buffer.fill(lambda out: self._call_with_lookups(partial(derive, out)))
        buffer.storage.resize((rule_count, 3), refcheck=False)
        return buffer.storage

    def _call_with_lookups[T](self, kernel: Callable[[MissingSubsets], T]) -> T:
        """Call a kernel that looks up subsets, and raise MissingSubsetsError if it missed any."""
        return_values: list[T] = []

        def write_missing_subsets(items: Codes) -> int:
            missing = MissingSubsets(items, np.zeros(1, np.int64))
            return_values.append(kernel(missing))
            return int(missing.size[0])

        buffer = GrowableBuffer(
            lambda capacity: np.empty(capacity, np.int32),
            0 if self._has_all_subsets else INITIAL_SUBSET_CAPACITY,
            max(self._max_rules * SUBSET_ITEMS_PER_RULE, INITIAL_SUBSET_CAPACITY),
            self._create_limit_error,
            growth_factor=1,
        )
        if size := buffer.fill(write_missing_subsets):
            raise MissingSubsetsError(_parse_subsets(buffer.storage[:size]))
        return return_values[-1]


def _parse_subsets(items: Codes) -> Block:
    """Return the distinct itemsets in the contents of a `MissingSubsets` buffer."""
    terminators = np.flatnonzero(items == MISSING)
    offsets = np.concatenate([[0], terminators - np.arange(len(terminators))])
    weights = np.ones(len(terminators), np.int64)
    return merge_duplicate_rows(Block(offsets, items[items != MISSING], NO_MARKS, weights))
