"""Item recommendations for baskets, from association rules."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from dmspark.columns.arrays import to_arrow
from dmspark.columns.strings import normalize_text, to_string_array
from dmspark.engine.driver import map_on_driver
from dmspark.engine.output.options import OutputOptions
from dmspark.engine.spark.session import is_spark_frame
from dmspark.errors import InputError
from dmspark.mining.apply.record_matches import (
    MatchBatch,
    RecordMatcher,
    RecordTotals,
    drop_empty_batches,
    match_records,
    sum_totals,
    update_record_stats,
)
from dmspark.mining.core.settings import report_inferences
from dmspark.mining.core.source import RecordSource
from dmspark.mining.itemsets.codec import ItemsetCodec
from dmspark.mining.itemsets.reader import BasketReader
from dmspark.mining.itemsets.recommendation_index import RecommendationIndex
from dmspark.mining.itemsets.settings import ItemsetRuleSettings, ItemsetSettings
from dmspark.options import declare_option, ensure_list, validate_integer
from dmspark.results.deferred import DeferrableResult, DeferredJob
from dmspark.results.result import take_rows
from dmspark.results.schema import StoredRecord, stored_field
from dmspark.results.stats import Stats, log
from dmspark.rules.measures import resolve_measure_name
from dmspark.rules.result import Rules
from dmspark.sources.options import lowercase_labels
lazy from dmspark.mining.apply.match_rows import (
    MatchRowBuilder,
    build_match_rows,
    persist_keyed_records,
)


@dataclass(frozen=True)
class RecommendOptions:
    """The number and the order of the recommended items."""

    top: int | None = declare_option("Maximum number of items per basket.", 5)
    sort_by: str | None = declare_option(
        "The measure that ranks the items. Default: the sort_by of the rules."
    )

    def __post_init__(self) -> None:
        validate_integer("top", self.top)


@dataclass(frozen=True, kw_only=True)
class RecommendationSettings(StoredRecord):
    """The stored settings of `Recommendations`."""

    top: int | None = stored_field("top")
    matched_basket_count: int = stored_field("served")
    where: Sequence[str] = stored_field("where", default=(), omit_default=True)


class Recommendations(DeferrableResult[RecommendationSettings]):
    """Recommended items for baskets.

    The columns are the basket's key, `rank` (from 1), `item`, and those of the recommending rule.
    If the rules were mined with `label`, `item` is the name and `item_code` the code.

    Example:
        >>> rules = dm.mine_rules([["tea", "milk"], ["tea", "milk"], ["jam"]], min_count=2)
        >>> rules.recommend([["tea"]]).to_arrow().select(["rank", "item"]).to_pylist()
        [{'rank': 1, 'item': 'milk'}]
    """

    name = "recommendations"
    unprinted_columns = Rules.unprinted_columns

    def get_sort_keys(self) -> list[tuple[str, str]]:
        names = self.schema.names
        return [(name, "ascending") for name in names[: names.index("rank") + 1]]

    def format_headline(self) -> str:
        matched_count = self.settings.matched_basket_count
        return f"{len(self):,} recommendations for {matched_count:,} of {self.stats.rows:,} baskets"

    def describe_filters(self) -> list[str]:
        return list(self.settings.where)


def recommend_items(
    rules: Rules[ItemsetRuleSettings],
    source: RecordSource,
    options: RecommendOptions,
    output_options: OutputOptions,
) -> Recommendations:
    """Apply `rules` to the baskets of `source`, which a `BasketReader` reads with keys."""
    start_time, reader = time.perf_counter(), source.read
    assert isinstance(reader, BasketReader)
    builder = _create_row_builder(rules, options)
    log.info(f"applying {len(rules):,} rules")

    def describe_result(totals: list[RecordTotals]) -> tuple[Stats, RecommendationSettings]:
        total, stats = sum_totals(totals), Stats(engine=engine.name)
        update_record_stats(total, stats)
        report_inferences(stats, reader.read_options)
        if not total.matched_record_count:
            stats.add_note("no rule applies to a basket that lacks its consequent")
        stats.seconds = time.perf_counter() - start_time
        return stats, RecommendationSettings(
            top=options.top,
            matched_basket_count=total.matched_record_count,
            where=tuple(map(str, ensure_list(reader.read_options.where))),
        )

    def collect_result() -> Recommendations:
        with source.open_engine() as engine, engine.describe_jobs("recommending"):
            batches = match_records(engine, reader(engine, source.data), builder.matcher)
        tables = map_on_driver(builder.build_table, drop_empty_batches(batches), engine.workers)
        description = describe_result([batch.totals for batch in batches])
        return Recommendations(pa.concat_tables(tables), *description)

    with source.open_engine() as engine, engine.describe_jobs("recommending"):
        if writer := output_options.open_writer(engine, source.data):
            records, key_schema = persist_keyed_records(reader(engine, source.data))
            with writer.discard_on_failure():
                rows = build_match_rows(records, engine.broadcast(builder))
                table, totals = writer.write_batches([rows], builder.build_schema(key_schema))
                return Recommendations(table, *describe_result(totals)).commit_output()
        if is_spark_frame(source.data):
            shared_builder = engine.broadcast(builder, outlives_engine=True)
            rows = build_match_rows(reader(engine, source.data), shared_builder)
            schema = builder.build_schema(reader.get_frame_key_schema(engine, source.data))
            job = DeferredJob(rows, schema, describe_result, collect_result)
            return Recommendations.from_job(job)
    return collect_result()


def _create_row_builder(
    rules: Rules[ItemsetRuleSettings], options: RecommendOptions
) -> MatchRowBuilder:
    sort_keys, settings = rules.get_sort_keys(), rules.settings.patterns
    if options.sort_by is not None:
        measure = resolve_measure_name(options.sort_by)
        if measure not in rules.schema.names:
            raise InputError(f"sort_by: these rules have no {measure}; add it to their measures")
        sort_keys = rules.get_sort_keys_for_measure(measure)
    rule_table = rules.to_arrow()
    index = RecommendationIndex(rule_table, sort_keys, options.top, _list_negated_items(settings))
    item_columns = {"item": index.labels}
    if names := settings.display_names:
        item_columns["item_code"] = names.to_typed_codes(
            index.labels, rule_table, "consequent_codes"
        )
    input_labels = item_columns.get("item_code", index.labels)
    return MatchRowBuilder(
        RecordMatcher(ItemsetCodec(), input_labels, index.find_candidates),
        len(rule_table),
        partial(_build_table, index, item_columns, rule_table),
    )


def _list_negated_items(settings: ItemsetSettings) -> list[str]:
    """Return the "not x" labels of the option `negate`, which are never recommended."""
    labels = [f"not {normalize_text(x)}" for x in ensure_list(settings.get_read_option("negate"))]
    labels = lowercase_labels(labels) if settings.ignore_case else labels
    names = settings.display_names
    return names.to_names(to_string_array(labels)).to_pylist() if names else labels


def _build_table(
    index: RecommendationIndex,
    item_columns: dict[str, pa.Array],
    rules: pa.Table,
    batch: MatchBatch,
) -> pa.Table:
    key_indices, candidates = batch.key_indices, batch.match_indices
    ranks = np.arange(1, len(key_indices) + 1) - np.searchsorted(key_indices, key_indices)
    item_codes = to_arrow(index.item_codes[candidates])
    items = {name: values.take(item_codes) for name, values in item_columns.items()}
    rule_rows = take_rows(rules, index.rule_indices[candidates])
    rule_columns = dict(zip(rule_rows.column_names, rule_rows.columns, strict=True))
    return batch.prepend_keys({"rank": to_arrow(ranks)} | items | rule_columns)
