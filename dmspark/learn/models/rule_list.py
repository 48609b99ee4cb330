"""A classifier of ordered class association rules, with a default class."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dmspark.columns.arrays import to_arrow, to_list_array, to_numpy
from dmspark.columns.lists import flatten_lists
from dmspark.columns.strings import to_string_array
from dmspark.engine import Dataset
from dmspark.errors import LimitError
from dmspark.learn.data.attributes import Attribute, compute_item_offsets, format_items, to_bins
from dmspark.learn.data.binned_blocks import BinnedBlock, bin_rows, count_by_group_and_class
from dmspark.learn.data.training_data import TrainingData
from dmspark.learn.evaluation.costs import build_regret_matrix, choose_min_cost_classes
from dmspark.learn.models.base import Classifier, format_rule_columns
from dmspark.learn.models.matrices import lists_to_matrix, matrix_to_lists, normalize_rows
from dmspark.learn.models.settings import ClassifierSettings
from dmspark.learn.models.tree.traversal import concatenate_ranges
from dmspark.learn.options import FitOptions, RuleListOptions
from dmspark.mining.core.options import PatternOptions, PlanOptions
from dmspark.mining.core.source import RecordSource
from dmspark.mining.itemsets.family import ItemsetFamily
from dmspark.mining.pipeline import mine_patterns
from dmspark.options import parse_fraction
from dmspark.sources.records import Records
from dmspark_kernels.arrays import Codes, Counts, Indices, Offsets, lengths_to_offsets
from dmspark_kernels.learn.rows import BinMatrix, FloatArray, find_first_rules

MAX_DEFAULT_BINS = 8
MAX_ITEMSETS = 5_000_000


class Antecedents(NamedTuple):
    """The item codes of each rule's conditions, in CSR layout."""

    offsets: Offsets
    items: Codes

    def take_rules(self, indices: Indices) -> Antecedents:
        lengths = np.diff(self.offsets)[indices]
        items = self.items[concatenate_ranges(self.offsets[indices], lengths)]
        return Antecedents(lengths_to_offsets(lengths), items)

    def match_rows(self, item_offsets: Offsets, bins: BinMatrix) -> Codes:
        """Return the first rule that each row satisfies, or the rule count if there is none."""
        rule_indices = np.full(len(bins), len(self.offsets) - 1, np.int32)
        find_first_rules(bins, item_offsets, *self, rule_indices)
        return rule_indices


class RuleList(Classifier[ClassifierSettings]):
    """Ordered rules. The first that a row satisfies classifies it, and the last is the default.

    `count`, `accuracy` and `counts` (by class) describe the training rows that a rule classified.
    `items` is its `antecedent` as item codes.

    Example:
        >>> model = dm.train({"x": list("aab"), "y": list("ppq")}, target="y", model="rules")
        >>> model.to_arrow()["antecedent"].to_pylist()
        [['x = a'], []]
    """

    name = "rule classifier"

    @cached_property
    def _antecedents(self) -> Antecedents:
        offsets, items = flatten_lists(self._table["items"])
        return Antecedents(offsets, to_numpy(items))

    def get_input_columns(self) -> dict[str, bool]:
        item_offsets = compute_item_offsets(self.attributes)
        indices = np.unique(np.searchsorted(item_offsets, self._antecedents.items, "right") - 1)
        return {self.attributes[i].name: self.attributes[i].is_numeric for i in indices}

    def compute_scores(self, batch: pa.RecordBatch) -> FloatArray:
        item_offsets, bins = compute_item_offsets(self.attributes), to_bins(self.attributes, batch)
        rule_indices = self._antecedents.match_rows(item_offsets, bins)
        return normalize_rows(lists_to_matrix(self._table["counts"]))[rule_indices]

    def describe_model(self) -> str:
        return f"{len(self) - 1:,} ordered rules and a default"

    def to_display_columns(self, rows: pa.Table) -> dict[str, list[Any]]:
        return format_rule_columns(rows.drop_columns(["items", "counts"]).to_pydict())


def fit_rule_list(training_data: TrainingData, options: FitOptions) -> RuleList:
    """Mine candidate rules, rank them, and retain those that classify some training rows well."""
    bin_count = options.binning.choose_bin_count(training_data.row_count, MAX_DEFAULT_BINS)
    attributes, classes = training_data.fit_attributes(bin_count), training_data.list_classes()
    item_offsets = compute_item_offsets(attributes)
    regrets = build_regret_matrix(options.task.cost, classes)
    to_block = partial(bin_rows, attributes, training_data.fit_target())
    blocks = training_data.rows.map_batches(to_block).persist()
    itemsets = _mine_itemsets(training_data, blocks, item_offsets, options.rules)
    rules, labels = _rank_rules(itemsets, item_offsets[-1], options.rules)
    while True:
        # Remove a rule if earlier rules leave it no rows, or rows that favour another class.
        match_rows = partial(rules.match_rows, item_offsets)
        counts = count_by_group_and_class(blocks, match_rows, len(labels) + 1, len(classes))
        is_consistent = choose_min_cost_classes(counts[:-1], regrets) == labels
        retained = np.flatnonzero(counts[:-1].any(axis=1) & is_consistent)
        if len(retained) == len(labels):
            break
        rules, labels = rules.take_rules(retained), labels[retained]
    blocks.unpersist()
    table = _build_table(rules, _truncate_rules(counts, regrets), attributes, classes, regrets)
    settings = ClassifierSettings.from_training(training_data, attributes, options)
    return RuleList(table, training_data.stats, settings)


def _to_baskets(item_offsets: Offsets, block: BinnedBlock) -> Records:
    """Return a basket for each row: its non-missing items, and then an item for its class."""
    items = np.column_stack([block.bins + item_offsets[:-1], block.labels + item_offsets[-1]])
    is_present = np.column_stack([block.bins > 0, np.ones(len(items), np.bool_)])
    return Records(
        lengths_to_offsets(is_present.sum(axis=1)),
        to_arrow(items[is_present].astype(np.int32)),
        weights=block.weights if len(block.weights) else None,
    )


def _mine_itemsets(
    training_data: TrainingData,
    blocks: Dataset[BinnedBlock],
    item_offsets: Offsets,
    options: RuleListOptions,
) -> pa.Table:
    baskets = blocks.map_batches(partial(_to_baskets, item_offsets))
    source = RecordSource(None, lambda *_: baskets, training_data.execution_options)
    pattern_options = PatternOptions(
        min_support=options.min_support,
        max_length=options.max_conditions + 1,
        max_patterns=MAX_ITEMSETS,
    )
    try:
        return mine_patterns(ItemsetFamily(), source, pattern_options, PlanOptions()).table
    except LimitError:
        raise LimitError(
            f"there are more than {MAX_ITEMSETS:,} frequent sets of conditions; raise "
            "min_support, lower max_conditions or use fewer columns"
        ) from None


def _rank_rules(
    itemsets: pa.Table, first_class_item: int, options: RuleListOptions
) -> tuple[Antecedents, Indices]:
    """Return the confident rules and their classes, ordered by confidence, count and length."""
    offsets, values = flatten_lists(itemsets["items"])
    items, counts, lengths = to_numpy(values), to_numpy(itemsets["count"]), np.diff(offsets)
    labels = items[offsets[1:] - 1] - first_class_item
    is_rule = labels >= 0
    conditions = np.full((len(lengths), lengths.max(initial=1)), -1, np.int32)
    is_item = np.arange(conditions.shape[1]) < lengths[:, None]
    conditions[is_item] = np.where(items < first_class_item, items, -1)
    # In this order, the rules with one antecedent follow the itemset of that antecedent.
    order = np.lexsort((np.where(is_rule, labels, -1), *conditions.T[::-1]))
    order = order[conditions[order, 0] >= 0]
    antecedents = order[np.maximum.accumulate(np.where(is_rule[order], 0, np.arange(len(order))))]
    confidences = counts[order] / counts[antecedents]
    min_confidence = float(parse_fraction("min_confidence", options.min_confidence))
    mask = is_rule[order] & (confidences >= min_confidence)
    rules, antecedents, confidences = order[mask], antecedents[mask], confidences[mask]
    ranking = np.lexsort((lengths[rules], -counts[rules], -confidences))
    ranked = Antecedents(offsets, items.astype(np.int32)).take_rules(antecedents[ranking])
    return ranked, labels[rules[ranking]]


def _truncate_rules(counts: Counts, regrets: FloatArray) -> Counts:
    """Return the class counts of the prefix of minimum cost, and of a default rule after it."""
    suffix_counts = np.cumsum(counts[::-1], axis=0)[::-1]
    costs = (counts @ regrets).min(axis=1)
    rule_count = int((np.cumsum(costs) - costs + (suffix_counts @ regrets).min(axis=1)).argmin())
    return np.vstack([counts[:rule_count], suffix_counts[rule_count]])


def _build_table(
    rules: Antecedents,
    counts: Counts,
    attributes: Sequence[Attribute],
    classes: list[str],
    regrets: FloatArray,
) -> pa.Table:
    offsets, items = rules.take_rules(np.arange(len(counts) - 1))
    offsets, labels = np.append(offsets, offsets[-1]), choose_min_cost_classes(counts, regrets)
    conditions = to_string_array(format_items(attributes)).take(to_arrow(items))
    return pa.table(
        {
            "antecedent": to_list_array(offsets, conditions),
            "prediction": to_string_array(classes).take(to_arrow(labels)),
            "count": to_arrow(counts.sum(axis=1)),
            "accuracy": to_arrow(normalize_rows(counts)[np.arange(len(counts)), labels]),
            "counts": matrix_to_lists(counts),
            "items": to_list_array(offsets, to_arrow(items)),
        }
    )
