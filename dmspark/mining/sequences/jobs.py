"""The job `mine_sequences`."""

from dataclasses import replace
from typing import Any

from dmspark.engine import ExecutionOptions
from dmspark.engine.output.options import OutputOptions
from dmspark.mining.core.options import PatternOptions, PlanOptions
from dmspark.mining.core.settings import record_read_options
from dmspark.mining.core.source import DisplayNameReader, RecordSource
from dmspark.mining.pipeline import (
    DistributedPatterns,
    MiningOutput,
    mine_pattern_dataset,
    mine_patterns,
)
from dmspark.mining.sequences.family import SequenceFamily
from dmspark.mining.sequences.options import (
    GapOptions,
    SequenceConstraintOptions,
    SequenceRuleOptions,
)
from dmspark.mining.sequences.reader import SequenceReader
from dmspark.mining.sequences.result import Sequences
from dmspark.mining.sequences.rules import SequenceInput, SequenceRules
from dmspark.mining.sequences.settings import SequenceSettings
from dmspark.options import expand_option_groups
from dmspark.sources.options import ReadOptions
from dmspark.sources.sequences import SequenceOptions
lazy from dmspark.mining.sequences.distributed_rules import DistributedSequences


@expand_option_groups(
    PatternOptions,
    GapOptions,
    SequenceConstraintOptions,
    SequenceRuleOptions,
    ReadOptions,
    SequenceOptions,
    PlanOptions,
    OutputOptions,
    ExecutionOptions,
)
def mine_sequences(
    data: Any,
    options: PatternOptions,
    gap_options: GapOptions,
    label_options: SequenceConstraintOptions,
    rule_options: SequenceRuleOptions,
    read_options: ReadOptions,
    sequence_options: SequenceOptions,
    plan_options: PlanOptions,
    output_options: OutputOptions,
    execution: ExecutionOptions,
) -> Sequences | SequenceRules:
    """Mine the ordered patterns of events that many sequences contain.

    At least one of `min_support`, `min_count` and `top` is required.

    Args:
        data: A file, directory, glob or URI; a pandas, Polars, Arrow or Spark table; or a list of
            sequences.

    Returns:
        The frequent patterns or, if `min_confidence` is set, their rules.

    Example:
        >>> patterns = dm.mine_sequences([["a", "b", "c"], ["a", "c"]], min_count=2, kind="closed")
        >>> patterns.to_arrow()["sequence"].to_pylist()
        [[['a'], ['c']]]
    """
    if ranking_options := rule_options.to_ranking_options(options.top):
        options.require_rule_threshold()
        options = replace(options, top=None)
    options = read_options.normalize_label_case(options, "exclude")
    label_options = read_options.normalize_label_case(label_options, *vars(label_options))
    reader = SequenceReader(read_options, sequence_options, gap_options)
    family = SequenceFamily(reader=reader, label_options=label_options)
    name_reader = DisplayNameReader.from_options(read_options, sequence_options)
    with output_options.select_execution(execution).create_engine(data) as engine:
        writer = output_options.open_writer(engine, data)
        source = RecordSource(data, reader, engine, name_reader)
        if ranking_options:
            source = source.persist_records(engine)

        def describe_patterns(mined: MiningOutput | DistributedPatterns) -> SequenceSettings:
            stats = mined.stats
            for name, values in label_options.to_lists().items():
                mined.frequent_labels.report_unmatched(stats, name, values, exact=True)
            return SequenceSettings.from_base(
                mined.settings,
                saved_read_options=record_read_options(stats, data, read_options, sequence_options),
                **gap_options.to_json(),
                **label_options.to_lists(),
            )

        if ranking_options and writer:
            mined = mine_pattern_dataset(family, source, options, plan_options)
            settings = describe_patterns(mined)
            stored = DistributedSequences(
                engine, mined.batches, mined.schema, settings, mined.stats
            )
            return stored.write_rules(writer, ranking_options, SequenceInput(source, reader))
        output = mine_patterns(family, source, options, plan_options, writer)
        saved_source = RecordSource(data, reader, execution)
        patterns = Sequences(output.table, output.stats, describe_patterns(output), saved_source)
        if ranking_options:
            return patterns.derive_rules(ranking_options, SequenceInput(source, reader))
    return patterns.commit_output()
