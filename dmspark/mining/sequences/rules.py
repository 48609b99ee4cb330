"""Sequential rules: each pattern of several events, split before its last event."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dmspark.columns.arrays import combine_chunks, to_arrow, to_list_array, to_numpy
from dmspark.columns.lists import flatten_lists
from dmspark.engine.output.tables import LazyTable
from dmspark.errors import InputError
from dmspark.mining.apply.recount import open_pattern_counter, suppress_warnings, verify_counts
from dmspark.mining.core.display_names import DisplayNames
from dmspark.mining.core.source import RecordSource
from dmspark.mining.core.tries import build_trie
from dmspark.mining.filtering import FilterableResult
from dmspark.mining.sequences.exposure import ExposureCounts, measure_exposure
from dmspark.mining.sequences.family import SequenceFamily
from dmspark.mining.sequences.reader import SequenceReader
from dmspark.mining.sequences.settings import SequenceRuleSettings, SequenceSettings
from dmspark.options import parse_fraction
from dmspark.results.stats import Stats
from dmspark.rules.measures import (
    MEASURES,
    ContingencyTables,
    MeasureValues,
    compute_antecedent_bounds,
)
from dmspark.rules.ranking import RuleRankingOptions
from dmspark.rules.result import Rules
from dmspark_kernels.arrays import Counts, Flags, Indices, lengths_to_offsets
from dmspark_kernels.trie import SymbolStrings, Trie, compute_parents, materialize_strings


class SequenceRules(Rules[SequenceRuleSettings], FilterableResult[SequenceRuleSettings]):
    """Sequential rules.

    The columns are `antecedent` (a list of events), `consequent` (one event), `count`, `support`,
    `confidence`, `lift`, and any further measures. With `label`, `antecedent_codes` and
    `consequent_codes` follow their sides.

    Example:
        >>> rules = dm.mine_sequences([["a", "b"], ["a", "b"]], min_count=2, min_confidence=0.5)
        >>> rules.to_arrow().select(["antecedent", "consequent", "lift"]).to_pylist()
        [{'antecedent': [['a']], 'consequent': ['b'], 'lift': 2.0}]
    """

    name = "sequential rules"

    def to_display_columns(self, rows: pa.Table) -> dict[str, list[Any]]:
        columns = rows.to_pydict()
        return columns | {
            "antecedent": list(map(format_sequence, columns["antecedent"])),
            "consequent": [format_sequence([event]) for event in columns["consequent"]],
        }


class SequenceInput(NamedTuple):
    """The mined input, and the reader that converts its time constraints."""

    source: RecordSource
    reader: SequenceReader


class RuleNodes(NamedTuple):
    """For each rule: its row in the result, and the trie nodes of its pattern and its two sides."""

    row_indices: Indices
    patterns: Indices
    antecedents: Indices
    consequents: Indices

    def take(self, mask: Flags) -> RuleNodes:
        """Return the rules in `mask`."""
        return RuleNodes._make(array[mask] for array in self)


def format_sequence(events: list[list[Any]]) -> str:
    """Format a pattern for display, as in a → {b, c}."""
    return " → ".join(
        str(event[0]) if len(event) == 1 else "{" + ", ".join(map(str, event)) + "}"
        for event in events
    )


class SequenceRuleBuilder:
    """Builds the rules of the patterns in `table`, which were mined from `row_count` records.

    Attributes:
        labels: The label of each code, as the result shows it.
        rule_count: The number of rules that may be confident, given the counts in `table`.
    """

    def __init__(self, table: pa.Table, row_count: int, options: RuleRankingOptions) -> None:
        self._table, self._row_count, self._options = table, row_count, options
        patterns, self.labels = SequenceFamily().parse_patterns(table)
        self._trie, rules = _split_patterns(patterns, to_numpy(table["count"]))
        # An unknown antecedent count is 0, so its rule remains until the count is known.
        self._rules = rules.take(self._mask_confident(rules, self._trie.counts))
        self.rule_count = len(self._rules.patterns)

    def list_parts(self) -> SymbolStrings:
        """Return the distinct patterns, antecedents and consequents of the rules."""
        return materialize_strings(compute_parents(self._trie), self._trie, self._parts[0])

    def build_with_exposure(self, exposure: ExposureCounts, input_row_count: int) -> pa.Table:
        """Return the rules, given the counters of `list_parts` in the mined input."""
        nodes, part_indices = self._parts
        counts = self._trie.counts.copy()
        is_known = counts[nodes] > 0
        actual_counts, known_counts = exposure.record_counts[is_known], counts[nodes[is_known]]
        verify_counts(actual_counts, known_counts, input_row_count, self._row_count)
        counts[nodes] = exposure.record_counts
        return self._build_table(counts, exposure.compute_expected_counts(*part_indices))

    def build_without_exposure(self, part_counts: Counts | None = None) -> pa.Table:
        """Return the rules, with null for the measures that depend on the expected count.

        `part_counts` has the count of each of `list_parts`, or 0 if it is unknown. Default: the
        counts in the table.
        """
        counts = self._trie.counts.copy()
        if part_counts is not None:
            counts[self._parts[0]] = part_counts
        rules = self._rules.take(self._mask_confident(self._rules, counts))
        if not (counts[rules.antecedents].all() and counts[rules.consequents].all()):
            raise InputError(
                "these sequences are closed, maximal or filtered, so they lack counts that their "
                "rules need: pass the input that they were mined from as data"
            )
        return self._build_table(counts, np.full(self.rule_count, np.nan))

    @cached_property
    def _parts(self) -> tuple[Indices, Indices]:
        """The distinct nodes of the rules, and the index in them of each rule's three parts."""
        return np.unique(np.stack(self._rules[1:]), return_inverse=True)

    def _mask_confident(self, rules: RuleNodes, counts: Counts) -> Flags:
        confidence = parse_fraction("min_confidence", self._options.min_confidence)
        bounds = compute_antecedent_bounds(counts[rules.patterns], confidence, self._row_count)
        return counts[rules.antecedents] <= bounds

    def _build_table(self, counts: Counts, expected_counts: MeasureValues) -> pa.Table:
        rules, options = self._rules, self._options
        tables = ContingencyTables(
            counts[rules.patterns],
            counts[rules.antecedents],
            counts[rules.consequents],
            self._row_count,
            expected_counts=expected_counts,
        )
        is_selected = self._mask_confident(rules, counts) & options.evaluate_conditions(tables)
        selected = np.flatnonzero(is_selected)
        selected = selected[options.mask_top_rules(tables.take(selected))]
        sides = _build_side_columns(self._table, rules.row_indices[selected])
        return pa.table(sides | options.build_measure_columns(tables.take(selected)))


def build_rule_table(
    table: pa.Table,
    row_count: int,
    names: DisplayNames | None,
    options: RuleRankingOptions,
    sequence_input: SequenceInput | None,
) -> pa.Table:
    """Return the rules of the patterns in `table`, which were mined from `row_count` records.

    Without `sequence_input`, the measures that depend on the expected count are null.
    """
    builder = SequenceRuleBuilder(table, row_count, options)
    if sequence_input is None or not builder.rule_count:
        rules = builder.build_without_exposure()
        if sequence_input is None:
            reject_base_rate_measures(options)
        return rules
    labels = names.to_codes(builder.labels) if names else builder.labels
    family = SequenceFamily(reader=sequence_input.reader, retains_all_events=True)
    with (
        suppress_warnings(),
        open_pattern_counter(family, sequence_input.source, labels, Stats()) as counter,
    ):
        constraints = family.get_time_constraints()
        exposure = measure_exposure(counter, builder.list_parts(), constraints, len(labels))
    return builder.build_with_exposure(exposure, counter.row_count)


def build_rule_result(
    rules: pa.Table | LazyTable,
    stats: Stats,
    options: RuleRankingOptions,
    settings: SequenceSettings,
    pattern_count: int,
    sequence_input: SequenceInput | None,
) -> SequenceRules:
    """Return the committed result for the `rules` of `pattern_count` patterns."""
    if pattern_count and not len(rules):
        stats.add_note(
            f"none of the {pattern_count:,} sequences gives a rule with a confidence of "
            f"{options.min_confidence}: lower min_confidence or the threshold"
        )
    if len(rules) and sequence_input is None:
        stats.add_note(
            "lift is null, because it depends on the events of the records: pass the input "
            "that these sequences were mined from as data"
        )
    rule_settings = SequenceRuleSettings.from_options(options, patterns=settings)
    return SequenceRules(rules, stats, rule_settings).commit_output()


def _split_patterns(patterns: SymbolStrings, counts: Counts) -> tuple[Trie, RuleNodes]:
    """Return a trie of the patterns and their sides, with count 0 where unknown, and the rules."""
    offsets, symbols = patterns
    lengths, last_events = np.diff(offsets), symbols[offsets[1:] - 1] >> 32
    row_indices = np.flatnonzero(last_events)
    in_antecedent = symbols >> 32 < np.repeat(last_events, lengths)
    in_consequent = ~in_antecedent & np.repeat(last_events > 0, lengths)
    antecedent_lengths = np.diff(lengths_to_offsets(in_antecedent)[offsets])[row_indices]
    all_lengths = [lengths, antecedent_lengths, lengths[row_indices] - antecedent_lengths]
    all_symbols = [symbols, symbols[in_antecedent], symbols[in_consequent] & 0xFFFFFFFF]
    trie, nodes = build_trie(
        SymbolStrings(lengths_to_offsets(np.concatenate(all_lengths)), np.concatenate(all_symbols))
    )
    known_counts = np.zeros(len(trie.counts), np.int64)
    known_counts[nodes[: len(counts)]] = counts
    antecedents, consequents = nodes[len(counts) :].reshape(2, -1)
    rules = RuleNodes(row_indices, nodes[row_indices], antecedents, consequents)
    return trie._replace(counts=known_counts), rules


def reject_base_rate_measures(options: RuleRankingOptions) -> None:
    """Raise InputError if `options` filter or sort by a measure that needs the mined input."""
    filter_measures = [name for condition in options.conditions for name in condition.measures]
    for measure in (options.sort_by, *filter_measures):
        if MEASURES[measure].uses_base_rate:
            raise InputError(
                f"the {measure} of a sequential rule depends on the events of the records: pass "
                "the input that these sequences were mined from as data"
            )


def _build_side_columns(table: pa.Table, row_indices: Indices) -> dict[str, pa.Array]:
    """Split the given rows of the label column, and of the code column if there is one."""
    suffixes = {SequenceFamily.label_column: "", SequenceFamily.code_column: "_codes"}
    antecedents, consequents = {}, {}
    for column in filter(suffixes.__contains__, table.column_names):
        offsets, events = flatten_lists(combine_chunks(table[column]).take(to_arrow(row_indices)))
        is_last = np.zeros(len(events), np.bool_)
        is_last[offsets[1:] - 1] = True
        antecedents[f"antecedent{suffixes[column]}"] = to_list_array(
            offsets - np.arange(len(offsets)), events.filter(to_arrow(~is_last))
        )
        consequents[f"consequent{suffixes[column]}"] = events.filter(to_arrow(is_last))
    return antecedents | consequents
