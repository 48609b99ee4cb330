"""The application of a model to the rows of a table, collected or left on the workers."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dmspark.engine import Broadcast, Dataset, PartitionSummary
from dmspark.learn.data.annotated_rows import annotate_rows, build_annotated_table, name_columns
from dmspark.learn.data.attributes import Attribute
from dmspark.learn.data.encoding import FeatureEncoder, read_full_rows
from dmspark.learn.data.filtered_result import record_input
from dmspark.learn.data.weights import get_weights, sum_weights
from dmspark.results.stats import Stats
from dmspark.sources.rows import RowBatch, sum_counts
from dmspark.sources.tables import Table


class PredictionTotals(NamedTuple):
    """The statistics of the rows of one batch, or of several."""

    batch_count: int
    total_weight: int
    dropped: Mapping[str, int]
    #: By column, the number of rows with a category that was absent from training.
    unseen_counts: Mapping[str, int]


class PredictedBatch(NamedTuple):
    rows: RowBatch
    output_columns: dict[str, pa.Array]
    totals: PredictionTotals


class Predictor(NamedTuple):
    """The parts of a model that the workers need."""

    attributes: Sequence[Attribute]
    #: Returns the added columns, for encoded rows.
    compute_outputs: Callable[[pa.RecordBatch], dict[str, pa.Array]]


class PredictionJob:
    """Applies a broadcast `predictor`, which reads the columns of `is_numeric`, to `table`."""

    def __init__(
        self, table: Table, is_numeric: Mapping[str, bool], predictor: Broadcast[Predictor]
    ) -> None:
        self._table, encoder = table, FeatureEncoder(table, is_numeric)
        self._predict_batch = partial(_predict_batch, predictor, encoder)
        self._batches = read_full_rows(table, encoder).map_batches(self._predict_batch)

    def collect_rows(self, stats: Stats) -> pa.Table:
        """Return the rows in input order, and update `stats`."""
        batches = self._batches.collect()
        self.update_stats([batch.totals for batch in batches], stats)
        return build_annotated_table([batch[:2] for batch in batches], stats)

    def build_rows(
        self, stats: Stats
    ) -> tuple[Dataset[pa.RecordBatch | PartitionSummary], pa.Schema]:
        """Return the rows with the `PredictionTotals` of each partition, and their schema."""
        table = self._table
        schema = pa.schema((name, table.get_type(name)) for name in table.names)
        no_rows = RowBatch(
            pa.RecordBatch.from_pylist([], schema), np.empty(0, np.int64), table.origin
        )
        added_columns = self._predict_batch(no_rows).output_columns
        names = name_columns(schema.names, added_columns, stats)
        rows = self._batches.map_partitions(partial(_annotate_partition, names))
        return rows, annotate_rows(no_rows, added_columns, names).schema

    def update_stats(self, all_totals: Sequence[PredictionTotals], stats: Stats) -> None:
        """Add the totals of all rows to `stats`, which may already describe the input."""
        totals = _sum_totals(all_totals)
        if not stats.rows:
            allow_empty = totals.batch_count > 0
            record_input(stats, self._table, totals.total_weight, totals.dropped, allow_empty)
        for name, count in sorted(totals.unseen_counts.items()):
            stats.add_note(
                f"{count:,} rows have a {name} that was absent from training; it counts as missing"
            )


def _predict_batch(
    predictor: Broadcast[Predictor], encoder: FeatureEncoder, rows: RowBatch
) -> PredictedBatch:
    attributes, compute_outputs = predictor.get_value()
    batch, unseen_counts = encoder.encode_rows(rows).batch, {}
    for attribute in attributes:
        if not attribute.is_numeric and attribute.name in encoder.source_names:
            column = batch[attribute.name]
            unbinned_count = int((attribute.bin_categories(column) == 0).sum())
            unseen_counts[attribute.name] = unbinned_count - column.null_count
    total_weight = sum_weights(get_weights(batch), len(batch))
    totals = PredictionTotals(1, total_weight, rows.dropped, unseen_counts)
    return PredictedBatch(rows, compute_outputs(batch), totals)


def _annotate_partition(
    names: list[str], batches: Iterator[PredictedBatch]
) -> Iterator[pa.RecordBatch | PartitionSummary]:
    all_totals = []
    for rows, output_columns, totals in batches:
        all_totals.append(totals)
        yield annotate_rows(rows, output_columns, names)
    yield PartitionSummary(_sum_totals(all_totals))


def _sum_totals(all_totals: Sequence[PredictionTotals]) -> PredictionTotals:
    return PredictionTotals(
        sum(totals.batch_count for totals in all_totals),
        sum(totals.total_weight for totals in all_totals),
        sum_counts(totals.dropped for totals in all_totals),
        sum_counts(totals.unseen_counts for totals in all_totals),
    )
