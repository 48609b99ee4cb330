"""Look-ahead: a depth-first search of a sample predicts the frequent patterns of all lengths."""

import math
from collections.abc import Iterator
from dataclasses import replace

from dmspark.engine import Engine
from dmspark.errors import LimitError
from dmspark.mining.core.database import RecordDatabase
from dmspark.mining.core.problem import MiningProblem
from dmspark.mining.core.tries import split_by_symbol_count
from dmspark.mining.plans.search.scheduler import search_database
from dmspark_kernels.block import Block
from dmspark_kernels.trie import SymbolStrings

#: Below this count, a sample or a slice gives no usable estimate of a pattern's support.
MIN_SAMPLE_COUNT = 10
#: The sample count of a pattern at the threshold, if the size bounds allow it.
TARGET_SAMPLE_COUNT = 100
MIN_SAMPLE_BYTES, MAX_SAMPLE_BYTES = 2 << 20, 64 << 20
#: The sample's threshold is lowered by this many standard deviations.
MARGIN_DEVIATIONS = 3.0
BATCH_SYMBOL_COUNT = 1 << 20


def choose_sample_rate(database: RecordDatabase, min_count: int) -> float:
    """Return the fraction of records to sample, or 0 if no bounded sample is informative."""
    engine, size_bytes = database.engine, database.size_bytes
    max_bytes = min(engine.memory // 8, engine.max_closure_bytes, MAX_SAMPLE_BYTES)
    # A row of weight w enters the sample with a probability of up to w times the rate.
    max_rate = 1.0 if size_bytes <= max_bytes else max_bytes / size_bytes / database.mean_weight
    rate = min(max(TARGET_SAMPLE_COUNT / min_count, MIN_SAMPLE_BYTES / size_bytes), max_rate)
    return rate if rate == 1 or rate * min_count >= MIN_SAMPLE_COUNT else 0.0


def predict_patterns(
    engine: Engine,
    problem: MiningProblem,
    sample: Block,
    rate: float,
    row_count: int,
    max_predictions: int,
) -> Iterator[SymbolStrings]:
    """Return the patterns that may be frequent according to `sample`, in batches.

    There are none if they exceed `max_predictions`. At `rate` 1 the predictions are exact, so the
    problem's `max_patterns` applies instead and raises LimitError.
    """
    expected_count = problem.min_count * rate
    variance = expected_count * (1 - rate) * max(0.0, 1 - problem.min_count / row_count)
    lower_bound = expected_count - MARGIN_DEVIATIONS * math.sqrt(variance)
    sample_problem = replace(
        problem,
        min_count=math.ceil(max(lower_bound, 0.6 * expected_count)),
        min_length=1,
        max_patterns=problem.max_patterns if rate == 1 else max_predictions,
        has_constraints=False,
    )
    try:
        tries = search_database(engine, sample_problem, sample)
    except LimitError:
        if rate == 1:
            raise
        tries = []
    return (
        problem.family.codec.materialize_patterns(section)
        for trie in tries
        for section in split_by_symbol_count(trie, BATCH_SYMBOL_COUNT)
    )
