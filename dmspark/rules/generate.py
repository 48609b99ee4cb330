"""Generation of association rules from a table of itemsets, on the driver's cores."""

import math
from collections.abc import Callable

import numpy as np
import pyarrow as pa

from dmspark.engine.driver import map_on_driver
from dmspark.errors import LimitError
from dmspark.rules.correction import PValueCorrection, count_p_values
from dmspark.rules.itemset_table import ItemsetTable
from dmspark.rules.measures import MeasureValues
from dmspark.rules.options import AssociationRuleOptions
from dmspark.rules.splitter import (
    ITEMSETS_PER_TASK,
    RULES_PER_BATCH,
    SUBSET_ITEMS_PER_RULE,
    ItemsetSplitter,
    MissingSubsetsError,
)
from dmspark.sources.records import NO_MARKS
from dmspark_kernels.arrays import Counts
from dmspark_kernels.block import Block, concatenate_blocks, merge_duplicate_rows

#: Returns the count in the input of each itemset of a block.
type ItemsetCountFunction = Callable[[Block], Counts]


class RuleGenerator:
    """Generator of the rules that split the itemsets of a table.

    Args:
        table: The itemsets and their counts.
        record_count: The number of records in which they were counted.
        options: The constraints and measures.
        max_rules: The number of rules above which LimitError is raised.
        workers: The maximum number of threads.
        count_itemsets: Counts the subsets that `table` lacks; None if it has every subset.
    """

    def __init__(
        self,
        table: ItemsetTable,
        record_count: int,
        options: AssociationRuleOptions,
        max_rules: int,
        workers: int | None,
        count_itemsets: ItemsetCountFunction | None,
    ) -> None:
        self._options, self._max_rules = options, max_rules
        self._workers, self._count_itemsets = workers, count_itemsets
        # Recounted subsets are appended to the table, and yield no rules of their own.
        self._itemset_count = len(table)
        self._splitter = ItemsetSplitter(
            table,
            record_count,
            options,
            count_itemsets is None,
            max_rules,
            self._create_limit_error,
            workers,
        )

    def generate_rules(self) -> pa.Table:
        """Return the rules, with a column for each side and each reported measure."""
        self._validate_longest_itemset()
        splitter, method = self._splitter, self._options.correction
        if method != "none":
            p_values = np.concatenate(self._run_tasks(splitter.compute_p_values))
            splitter.correction = PValueCorrection(method, count_p_values(p_values))
        task_rules = self._run_tasks(splitter.select_rules)
        if self._options.top or sum(map(len, task_rules)) < RULES_PER_BATCH:
            task_rules = [splitter.select_top(np.concatenate(task_rules))]
        chunks = [
            rules[start : start + RULES_PER_BATCH]
            for rules in task_rules
            for start in range(0, len(rules), RULES_PER_BATCH)
        ]
        batches = map_on_driver(splitter.build_batch, chunks or task_rules, self._workers)
        return pa.Table.from_batches(batches)

    def _run_tasks(self, task: Callable[[range], MeasureValues]) -> list[MeasureValues]:
        """Run `task` on each range of itemsets; recount missing subsets and retry."""
        outputs: dict[int, MeasureValues] = {}
        output_sizes: list[int] = []

        def try_task(first_row: int) -> Block | None:
            try:
                end_row = min(first_row + ITEMSETS_PER_TASK, self._itemset_count)
                outputs[first_row] = task(range(first_row, end_row))
            except MissingSubsetsError as error:
                return error.subsets
            output_sizes.append(len(outputs[first_row]))
            self._validate_rule_count(sum(output_sizes))
            return None

        first_rows = range(0, max(self._itemset_count, 1), ITEMSETS_PER_TASK)
        while pending := [first_row for first_row in first_rows if first_row not in outputs]:
            if missing_blocks := list(
                filter(None, map_on_driver(try_task, pending, self._workers))
            ):
                self._append_subsets(merge_duplicate_rows(concatenate_blocks(missing_blocks)))
        return [outputs[first_row] for first_row in first_rows]

    def _append_subsets(self, subsets: Block) -> None:
        assert self._count_itemsets is not None
        item_count = len(self._splitter.table.block.codes) + len(subsets.codes)
        self._validate_rule_count(item_count // SUBSET_ITEMS_PER_RULE)
        self._splitter.append_subsets(subsets._replace(weights=self._count_itemsets(subsets)))

    def _validate_longest_itemset(self) -> None:
        """Refuse a closed or maximal itemset with too many rules before its subsets are counted.

        If one of its items is a confident antecedent, so is every subset with that item.
        """
        options, (offsets, codes, _, counts) = self._options, self._splitter.table.block
        is_constrained = options.antecedent or options.consequent or options.contains
        if is_constrained or not self._count_itemsets or not self._itemset_count:
            return
        row_index = np.diff(offsets).argmax()
        items = codes[offsets[row_index] : offsets[row_index + 1]]
        max_consequent = min(options.max_consequent or len(items), len(items) - 1)
        rule_count = sum(math.comb(len(items) - 1, size + 1) for size in range(max_consequent))
        if rule_count > self._max_rules:
            singletons = Block(np.arange(len(items) + 1), items, NO_MARKS, NO_MARKS)
            min_item_count = int(self._count_itemsets(singletons).min())
            if min_item_count * self._splitter.min_confidence <= int(counts[row_index]):
                raise self._create_limit_error()

    def _validate_rule_count(self, rule_count: int) -> None:
        if rule_count > self._max_rules:
            raise self._create_limit_error()

    def _create_limit_error(self) -> LimitError:
        is_testing = self._options.correction != "none" and not self._splitter.correction
        return create_rule_limit_error(self._max_rules, is_testing)


def create_rule_limit_error(max_rules: int, is_testing: bool = False) -> LimitError:
    """Create the error for more than `max_rules` rules, or tests of a correction."""
    if is_testing:
        subject, first_remedy = "rules to test", 'set correction="none"'
    else:
        subject, first_remedy = "rules", "raise min_confidence"
    return LimitError(
        f"there are more than {max_rules:,} {subject}; {first_remedy}, raise "
        "min_support or min_count, lower max_consequent or max_length, set consequent, "
        "or raise max_rules"
    )
