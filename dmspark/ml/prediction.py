"""The lazy prediction column of `FPGrowthModel.transform`."""

import functools
import os
import pickle
import tempfile
import uuid
from collections.abc import Callable
from compression import zstd
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, SparkSession, functions
lazy import pyspark.core.files

from dmspark.columns.arrays import to_arrow, to_list_array
from dmspark.columns.lists import flatten_lists
from dmspark.mining.apply.record_matches import MatchFunction, encode_records
from dmspark.mining.itemsets.family import ItemsetFamily
from dmspark.mining.itemsets.recommendation_index import RecommendationIndex
from dmspark.ml.array_columns import ArrayColumn
from dmspark.rules.result import Rules
from dmspark.sources.records import Records
from dmspark_kernels.arrays import Codes

#: A larger predictor is sent to each executor once, instead of inside every task's closure.
MAX_CLOSURE_BYTES = 1 << 19


class BasketPredictor(NamedTuple):
    """Rules, indexed to find the consequents that apply to a basket."""

    labels: pa.Array
    item_codes: Codes
    find_candidates: MatchFunction

    def predict_items(self, baskets: pa.Array) -> pa.Array:
        """Return the consequent items that each basket lacks, by descending confidence."""
        block = encode_records(Records(*flatten_lists(baskets)), ItemsetFamily(), self.labels)
        row_indices, ranks = self.find_candidates(block)
        offsets = np.searchsorted(row_indices, np.arange(len(baskets) + 1))
        items = self.labels.take(to_arrow(self.item_codes[ranks]))
        return to_list_array(offsets, items).cast(baskets.type)


#: Returns the predictor on an executor. Its pickle is small, whatever the number of rules.
type PredictorLoader = Callable[[], BasketPredictor]


def distribute_predictor(session: SparkSession, rules: pa.Table) -> PredictorLoader:
    """Index `rules`, and make the index available to the executors of `session`."""
    index = RecommendationIndex(rules, Rules.get_sort_keys_for_measure("confidence"), None)
    predictor = BasketPredictor(index.labels, index.item_codes, index.find_candidates)
    payload = pickle.dumps(predictor)
    if len(payload) <= MAX_CLOSURE_BYTES:
        return lambda: predictor
    if type(session) is SparkSession:
        broadcast = session.sparkContext.broadcast(predictor)
        return lambda: broadcast.value
    # Spark Connect has no broadcast variables.
    file_name = f"dmspark-rules-{uuid.uuid4().hex}.zst"
    with tempfile.TemporaryDirectory(prefix="dmspark-") as directory:
        path = os.path.join(directory, file_name)
        with zstd.open(path, "wb") as file:
            file.write(payload)
        session.addArtifacts(path, file=True)
    return functools.partial(_load_artifact, file_name)


def create_prediction_column(items: ArrayColumn, load_predictor: PredictorLoader) -> Column:
    """Return the column of predictions for the baskets in `items`, with the same item type."""

    def predict_items(baskets: pa.Array) -> pa.Array:
        return load_predictor().predict_items(baskets)

    predict = functions.arrow_udf(predict_items, items.encoded_type, functions.ArrowUDFType.SCALAR)
    return items.decode_items(predict(items.encode_items()))


@functools.lru_cache(maxsize=1)
def _load_artifact(file_name: str) -> BasketPredictor:
    with zstd.open(pyspark.core.files.SparkFiles.get(file_name)) as file:
        return pickle.load(file)
