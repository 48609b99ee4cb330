"""The result of `mine_sequences`."""

import time
from contextlib import suppress
from typing import Any

import pyarrow as pa

from dmspark.engine import ExecutionOptions
from dmspark.engine.output.options import OutputOptions
from dmspark.errors import InputError
from dmspark.mining.apply.match import Matches, MatchOptions
from dmspark.mining.apply.rule_output import extend_stats, open_rule_output
from dmspark.mining.apply.saved_read_options import with_saved_read_options
from dmspark.mining.core.source import RecordSource
from dmspark.mining.result import PatternResult
from dmspark.mining.sequences.distributed_rules import DistributedSequences
from dmspark.mining.sequences.family import SequenceFamily
from dmspark.mining.sequences.reader import SequenceReader
from dmspark.mining.sequences.rules import (
    SequenceInput,
    SequenceRules,
    build_rule_result,
    build_rule_table,
    format_sequence,
)
from dmspark.mining.sequences.settings import SequenceSettings
from dmspark.options import expand_option_groups, forward_option_groups
from dmspark.results.stats import log
from dmspark.rules.ranking import RuleRankingOptions
from dmspark.sources.options import ReadOptions
from dmspark.sources.sequences import SequenceOptions
lazy from dmspark.report.pattern_plots import plot_sequences


class Sequences(PatternResult[SequenceSettings]):
    """Frequent sequential patterns.

    The columns are `sequence` (a list of events, each an ascending list of labels), `count` and
    `support`. With `label`, `sequence` contains the names and `sequence_codes` the codes.

    Example:
        >>> dm.mine_sequences([["a", "b"]], min_count=1, min_length=2).to_arrow().to_pylist()
        [{'sequence': [['a'], ['b']], 'count': 1, 'support': 1.0}]
    """

    name = "sequences"
    record_options_type = SequenceOptions
    unprinted_columns = (SequenceFamily.code_column,)

    @forward_option_groups(
        MatchOptions, ReadOptions, SequenceOptions, OutputOptions, ExecutionOptions
    )
    def match(self, data: Any, **options: Any) -> Matches:
        """Count these patterns in other sequences, under the time constraints of the mining job.

        Args:
            data: The sequences. They are read as the mined input was, except as `options` specify.

        Returns:
            The new counts or, with `records=True`, one row per sequence and pattern.

        Example:
            >>> patterns = dm.mine_sequences([["a", "b"]], min_count=1, min_length=2)
            >>> patterns.match([["a", "c", "b"], ["b", "a"]]).to_arrow()["count"].to_pylist()
            [1]
        """
        return self._match_data(data, options)

    @with_saved_read_options
    @expand_option_groups(
        RuleRankingOptions, ReadOptions, SequenceOptions, OutputOptions, ExecutionOptions
    )
    def rules(
        self,
        data: Any = None,
        *,
        options: RuleRankingOptions,
        read_options: ReadOptions,
        sequence_options: SequenceOptions,
        output_options: OutputOptions,
        execution: ExecutionOptions,
    ) -> SequenceRules:
        """Derive the rules that split each pattern before its last event.

        The input is scanned again, for `lift` and for any counts that the patterns lack.

        Args:
            data: The mined input, for a loaded result. Without it, `lift` is null, and closed,
                maximal or filtered patterns raise InputError.

        Returns:
            The rules.

        Example:
            >>> patterns = dm.mine_sequences([["a", "b"], ["a", "b"], ["a"]], min_count=2)
            >>> patterns.rules(min_confidence=0.6).to_arrow()["consequent"].to_pylist()
            [['b']]
        """

        def derive_rules(source: RecordSource | None) -> SequenceRules:
            sequence_input = None
            if source is not None:
                assert isinstance(source.read, SequenceReader)
                sequence_input = SequenceInput(source, source.read)
            if output_options.output is None:
                return self.derive_rules(options, sequence_input)
            with open_rule_output(source, execution, output_options) as (engine, writer):
                batches = self.scan_batches(engine)
                patterns = DistributedSequences(
                    engine, batches, self.schema, self.settings, self.stats
                )
                return patterns.write_rules(writer, options, sequence_input)

        if data is not None:
            reader = SequenceReader(read_options, sequence_options, self.settings.gap_options)
            return derive_rules(RecordSource(data, reader, execution))
        if self.source is None or output_options.output is not None:
            return derive_rules(self.source)
        try:
            return derive_rules(self.source)
        except InputError as error:
            # The input may have been deleted or consumed, and the patterns may suffice without it.
            with suppress(InputError):
                rules = derive_rules(None)
                rules.stats.add_note(f"the mined input could not be read again: {error}")
                return rules
            raise

    def derive_rules(
        self, options: RuleRankingOptions, sequence_input: SequenceInput | None
    ) -> SequenceRules:
        """Derive rules, with the expected counts and any missing counts from `sequence_input`."""
        start_time = time.perf_counter()
        log.info(f"deriving rules from {len(self):,} sequences")
        rules = build_rule_table(
            self.to_arrow(), self.stats.rows, self.settings.display_names, options, sequence_input
        )
        stats = extend_stats(self.stats, start_time)
        return build_rule_result(rules, stats, options, self.settings, len(self), sequence_input)

    def create_matcher(
        self, read_options: ReadOptions, record_options: SequenceOptions
    ) -> tuple[SequenceFamily, SequenceReader]:
        gap_options, names = self.settings.gap_options, self.settings.display_names
        reader = SequenceReader(read_options, record_options, gap_options, True, names)
        return SequenceFamily(reader=reader), reader

    def to_display_columns(self, rows: pa.Table) -> dict[str, list[Any]]:
        columns = rows.to_pydict()
        return columns | {"sequence": list(map(format_sequence, columns["sequence"]))}

    def build_figures(self) -> dict[str, Any]:
        rows = self._select_plotted_rows("sequence")
        caption = "Frequent sequences, those of several labels first, with their counts."
        return {caption: plot_sequences(rows["sequence"], rows["count"])}
