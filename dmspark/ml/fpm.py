"""FPGrowth, FPGrowthModel and PrefixSpan, with the interfaces of those in pyspark.ml.fpm."""

from collections.abc import Callable
from typing import Any, Self

import pyarrow as pa
from pyspark import keyword_only
from pyspark.ml import Estimator, Model, fpm
from pyspark.ml.util import MLReadable, MLReader, MLWritable, MLWriter
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import DoubleType, LongType, StructField

from dmspark.engine.spark.shipping import prepare_executors
from dmspark.errors import InputError
from dmspark.mining.core.options import DEFAULT_MAX_PATTERNS
from dmspark.mining.itemsets.jobs import mine_itemsets
from dmspark.ml.array_columns import ArrayColumn
from dmspark.ml.persistence import MLlibFormatWriter, get_data_path, load_metadata, restore_params
from dmspark.ml.prediction import PredictorLoader, create_prediction_column, distribute_predictor
from dmspark.options import parse_fraction
from dmspark.rules.generate import RuleGenerator
from dmspark.rules.itemset_table import ItemsetTable
from dmspark.rules.options import AssociationRuleOptions
lazy from dmspark.mining.sequences.jobs import mine_sequences

__all__ = ["FPGrowth", "FPGrowthModel", "PrefixSpan"]

#: The Spark configuration key that sets both `max_patterns` and `max_rules`.
MAX_PATTERNS_KEY = "spark.dmspark.maxPatterns"
FREQUENCY_FIELD = StructField("freq", LongType(), False)


class _FPGrowthParams(fpm._FPGrowthParams):
    def setItemsCol(self, value: str) -> Self:
        """Set the name of the column of baskets."""
        return self._set(itemsCol=value)

    def setMinConfidence(self, value: float) -> Self:
        """Set the minimum confidence of a rule."""
        return self._set(minConfidence=value)

    def setPredictionCol(self, value: str) -> Self:
        """Set the name of the column that `transform` adds."""
        return self._set(predictionCol=value)

    def _resolve_items_column(self, dataset: DataFrame) -> ArrayColumn:
        """Validate the parameters against `dataset`, and return its column of baskets."""
        parse_fraction("minConfidence", self.getMinConfidence())
        if self.getPredictionCol() in dataset.columns:
            raise InputError(
                f"column {self.getPredictionCol()} already exists; set another predictionCol"
            )
        return ArrayColumn.from_frame(dataset, self.getItemsCol(), 1)


class FPGrowthModel(Model, _FPGrowthParams, MLWritable, MLReadable["FPGrowthModel"]):
    """The frequent itemsets that `FPGrowth.fit` found, stored on the driver."""

    def __init__(
        self, session: SparkSession, items: ArrayColumn, itemsets: pa.Table, record_count: int
    ) -> None:
        super().__init__()
        self._session, self._items = session, items
        self._itemsets, self._record_count = itemsets, record_count
        # Each cache is a (key, value) pair; the keys are minConfidence and the session.
        self._cached_rules: tuple[float, pa.Table] | None = None
        self._cached_predictor: tuple[tuple[float, SparkSession], PredictorLoader] | None = None

    def __repr__(self) -> str:
        return f"FPGrowthModel: uid={self.uid}, numTrainingRecords={self._record_count}"

    @property
    def freqItemsets(self) -> DataFrame:
        """The frequent itemsets, with the columns `items` and `freq`."""
        return self._items.create_frame(self._session, self._itemsets, ["items"], [FREQUENCY_FIELD])

    @property
    def associationRules(self) -> DataFrame:
        """The rules, with `antecedent`, `consequent`, `confidence`, `lift` and `support`."""
        sides, measures = ["antecedent", "consequent"], ["confidence", "lift", "support"]
        if not self._cached_rules or self._cached_rules[0] != self.getMinConfidence():
            self._cached_rules = self.getMinConfidence(), self._generate_rules(non_redundant=False)
        rules = self._cached_rules[1].select(sides + measures)
        fields = [StructField(name, DoubleType(), name == "lift") for name in measures]
        return self._items.create_frame(self._session, rules, sides, fields)

    def write(self) -> MLWriter:
        """Return a writer of MLlib's format."""
        return _ModelWriter(self, "FPGrowthModel")

    @classmethod
    def read(cls) -> MLReader[FPGrowthModel]:
        """Return a reader of the models that dmspark or MLlib saved."""
        return _ModelReader()

    def _generate_rules(self, non_redundant: bool) -> pa.Table:
        options = AssociationRuleOptions(
            min_confidence=self.getMinConfidence(), non_redundant=non_redundant
        )
        table, max_rules = ItemsetTable.from_arrow(self._itemsets, None), _get_limit(self._session)
        return RuleGenerator(
            table, self._record_count, options, max_rules, None, None
        ).generate_rules()

    def _transform(self, dataset: DataFrame) -> DataFrame:
        items, session = self._resolve_items_column(dataset), dataset.sparkSession
        cache_key = self.getMinConfidence(), session
        if not self._cached_predictor or self._cached_predictor[0] != cache_key:
            prepare_executors(session, 1)
            # Wherever a redundant rule applies, a rule that is at least as confident predicts the
            # same item, so dropping it changes neither the predictions nor their order.
            rules = self._generate_rules(non_redundant=True)
            self._cached_predictor = cache_key, distribute_predictor(session, rules)
        predictions = create_prediction_column(items, self._cached_predictor[1])
        return dataset.withColumn(self.getPredictionCol(), predictions)


class _ModelWriter(MLlibFormatWriter):
    instance: FPGrowthModel

    def saveImpl(self, path: str) -> None:
        self.save_stage_metadata(path, {"numTrainingRecords": self.instance._record_count})
        self.instance.freqItemsets.write.parquet(get_data_path(path))


class _ModelReader(MLReader[FPGrowthModel]):
    def load(self, path: str) -> FPGrowthModel:
        session = self.sparkSession
        metadata = load_metadata(session, path, "FPGrowthModel")
        saved_frame = session.read.parquet(get_data_path(path))
        items = ArrayColumn.from_frame(saved_frame, "items", 1)
        itemsets = saved_frame.select(items.encode_items(), "freq").toArrow()
        itemsets = itemsets.rename_columns(["items", "count"])
        # MLlib orders the items of a set by frequency, and rule generation needs them ascending.
        table = ItemsetTable.from_arrow(itemsets, None)
        itemsets = itemsets.set_column(0, "items", table.sort_items().decode_all_rows())
        model = FPGrowthModel(session, items, itemsets, metadata["numTrainingRecords"])
        return restore_params(model, metadata)


class FPGrowth(Estimator[FPGrowthModel], _FPGrowthParams, MLWritable, MLReadable["FPGrowth"]):
    """An estimator that mines the frequent itemsets of an array column. Null rows are ignored.

    Args:
        minSupport: The minimum fraction of baskets that contain an itemset.
        minConfidence: The minimum confidence of a rule.
        itemsCol: The name of the column of baskets.
        predictionCol: The name of the column that the model's `transform` adds.
        numPartitions: The number of concurrent tasks. Default: one per core.
    """

    _input_kwargs: dict[str, Any]

    @keyword_only
    def __init__(
        self,
        *,
        minSupport: float = 0.3,
        minConfidence: float = 0.8,
        itemsCol: str = "items",
        predictionCol: str = "prediction",
        numPartitions: int | None = None,
    ) -> None:
        super().__init__()
        self.setParams(**self._input_kwargs)

    def setParams(self, **params: Any) -> Self:
        """Set any of the constructor's parameters."""
        return self._set(**{name: value for name, value in params.items() if value is not None})

    def setMinSupport(self, value: float) -> Self:
        """Set the minimum fraction of baskets that contain an itemset."""
        return self._set(minSupport=value)

    def setNumPartitions(self, value: int) -> Self:
        """Set the number of concurrent tasks."""
        return self._set(numPartitions=value)

    def write(self) -> MLWriter:
        """Return a writer of MLlib's format."""
        return MLlibFormatWriter(self, "FPGrowth")

    @classmethod
    def read(cls) -> MLReader[Self]:
        """Return a reader of the estimators that dmspark or MLlib saved."""
        return _EstimatorReader(cls)

    def _fit(self, dataset: DataFrame) -> FPGrowthModel:
        items = self._resolve_items_column(dataset)
        workers = self.getNumPartitions() if self.isSet(self.numPartitions) else None
        itemsets, record_count = _mine_patterns(
            mine_itemsets, dataset, items, self.getMinSupport(), workers=workers
        )
        model = FPGrowthModel(dataset.sparkSession, items, itemsets, record_count)
        return self._copyValues(model._resetUid(self.uid))


class _EstimatorReader[Stage: FPGrowth](MLReader[Stage]):
    def __init__(self, estimator_type: type[Stage]) -> None:
        super().__init__()
        self._estimator_type = estimator_type

    def load(self, path: str) -> Stage:
        metadata = load_metadata(self.sparkSession, path, "FPGrowth")
        return restore_params(self._estimator_type(), metadata)


class PrefixSpan(fpm.PrefixSpan):
    """A miner of the frequent sequences in a column of arrays of arrays.

    `maxLocalProjDBSize` has no effect, because dmspark chooses its own plan.
    """

    def findFrequentSequentialPatterns(self, dataset: DataFrame) -> DataFrame:
        """Return the frequent sequences, with the columns `sequence` and `freq`."""
        sequences = ArrayColumn.from_frame(dataset, self.getSequenceCol(), 2)
        min_support, max_length = self.getMinSupport(), self.getMaxPatternLength()
        patterns, _ = _mine_patterns(
            mine_sequences, dataset, sequences, min_support, max_length=max_length
        )
        return sequences.create_frame(
            dataset.sparkSession, patterns, ["sequence"], [FREQUENCY_FIELD]
        )


def _mine_patterns(
    mine: Callable[..., Any],
    dataset: DataFrame,
    source: ArrayColumn,
    min_support: float,
    **options: Any,
) -> tuple[pa.Table, int]:
    """Return the encoded patterns with their `count`, and the record count, which may be 0."""
    records = dataset.where(source.column.isNotNull()).select(source.encode_items().alias("items"))
    if parse_fraction("minSupport", min_support):
        options["min_support"] = min_support
    else:
        options["min_count"] = 1
    try:
        # An empty `missing` makes every string an item, including a blank one.
        result = mine(records, **options, missing=[], max_patterns=_get_limit(dataset.sparkSession))
    except InputError:
        if not records.isEmpty():
            raise
        return records.toArrow().append_column("count", pa.nulls(0, pa.int64())), 0
    return result.to_arrow().drop_columns("support"), result.stats.rows


def _get_limit(session: SparkSession) -> int:
    return int(session.conf.get(MAX_PATTERNS_KEY, None) or DEFAULT_MAX_PATTERNS)
