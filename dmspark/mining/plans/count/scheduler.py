"""Dynamic itemset counting (Brin, Motwani, Ullman and Tsur, 1997), for any family.

A round counts one slice. A candidate that is then projected to be frequent is extended without
waiting for the end of the pass. Estimates only add candidates: one is dropped only when its count
plus all its unscanned records is below the threshold, so the result is exact.
"""

import itertools
from contextlib import closing

import numpy as np

from dmspark.errors import LimitError
from dmspark.mining.core.database import RecordDatabase
from dmspark.mining.core.label_counts import LabelCounts
from dmspark.mining.core.options import PlanOptions
from dmspark.mining.core.problem import MiningProblem
from dmspark.mining.plans.checkpoint import Checkpoint
from dmspark.mining.plans.cost_model import COUNTER_BYTES
from dmspark.mining.plans.count import lookahead
from dmspark.mining.plans.count.lattice import CandidateLattice
from dmspark.mining.plans.count.rounds import RoundExecutor
from dmspark.results.stats import Stats, log
from dmspark_kernels.arrays import Counts, Flags
from dmspark_kernels.trie import ROOT, Trie

DEFAULT_SLICE_COUNT = 4
#: Patterns up to this length are counted by index, before any candidate is generated.
PAIR_LENGTH = 2
#: The bound on candidates on the driver (about 8 GB), unless `max_patterns` is higher.
MAX_CANDIDATES = 100_000_000
BATCH_PARENT_COUNT = 1 << 18


def run_count_plan(
    database: RecordDatabase,
    problem: MiningProblem,
    labels: LabelCounts,
    options: PlanOptions,
    checkpoint: Checkpoint,
    stats: Stats,
) -> Trie:
    """Return every frequent pattern up to `problem.max_length`."""
    sample_rate, slice_count = choose_sampling(database, problem, options)
    log.info(f"encoding {database.row_count:,} records")
    with stats.time_phase("encode"):
        executor = RoundExecutor(
            database, problem.family, labels.values, slice_count, sample_rate, stats
        )
    with closing(executor), stats.time_phase("schedule"):
        executor.attach_checkpoint(checkpoint, problem.min_count)
        scheduler = CandidateScheduler(problem, executor, database.engine.memory, options)
        scheduler.count_labels_and_pairs(labels.counts)
        if sample_rate:
            log.info("mining a sample")
            with stats.time_phase("search"):
                predictions = lookahead.predict_patterns(
                    database.engine,
                    problem,
                    executor.take_sample(),
                    sample_rate,
                    database.row_count,
                    scheduler.prediction_budget,
                )
            for patterns in predictions:
                scheduler.lattice.add_predicted_patterns(patterns, PAIR_LENGTH)
        return scheduler.run_rounds()


def choose_sampling(
    database: RecordDatabase, problem: MiningProblem, options: PlanOptions
) -> tuple[float, int]:
    """Return the look-ahead's sample rate and the number of slices.

    Several slices help only without a look-ahead, and only if each gives usable estimates.
    """
    uses_estimates = options.schedule != "levels" and problem.max_length > PAIR_LENGTH + 1
    sample_rate = 0.0
    if uses_estimates and options.schedule == "lookahead":
        sample_rate = lookahead.choose_sample_rate(database, problem.min_count)
    slice_count = 1
    if uses_estimates and not sample_rate:
        max_slice_count = max(1, problem.min_count // lookahead.MIN_SAMPLE_COUNT)
        slice_count = min(DEFAULT_SLICE_COUNT, max_slice_count)
    return sample_rate, options.slices or slice_count


def is_projected_frequent(
    counts: Counts, scanned_rows: Counts, row_count: int, min_count: int
) -> Flags:
    """Return whether `counts` in `scanned_rows` records extrapolate to at least `min_count`."""
    required_counts = scanned_rows * (min_count / row_count)
    return (counts >= lookahead.MIN_SAMPLE_COUNT) & (counts >= required_counts)


class CandidateScheduler:
    """Decides which candidates each round counts.

    At most `prediction_budget` candidates are assumed frequent on the basis of an estimate.
    """

    def __init__(
        self,
        problem: MiningProblem,
        executor: RoundExecutor,
        memory_bytes: int,
        options: PlanOptions,
    ) -> None:
        self._problem, self._executor = problem, executor
        self.prediction_budget = min(memory_bytes // COUNTER_BYTES, MAX_CANDIDATES // 20)
        self._max_projected = 0 if options.schedule == "levels" else self.prediction_budget
        self._row_count = sum(executor.slice_row_counts)
        self.lattice = CandidateLattice(len(executor.slice_row_counts))

    def count_labels_and_pairs(self, label_counts: Counts) -> None:
        """Insert the frequent labels, whose nodes equal their codes, and the frequent pairs."""
        problem, lattice = self._problem, self.lattice
        codes = np.arange(len(label_counts))
        labels = [(np.full(len(codes), ROOT), codes, label_counts)]
        pairs = (
            self._executor.count_frequent_pairs(problem.min_count) if problem.max_length > 1 else []
        )
        for parents, symbols, counts in itertools.chain(labels, pairs):
            nodes = lattice.add_candidates(parents, symbols)
            lattice.counts[nodes] = counts
            lattice.scanned_rows[nodes], lattice.pending_slices[nodes] = self._row_count, 0
            self._mask_confirmed()

    def run_rounds(self) -> Trie:
        """Count slices in rotation until no candidate is pending; return the frequent patterns."""
        lattice = self.lattice
        for slice_index in itertools.cycle(range(len(self._executor.slice_row_counts))):
            self._extend_patterns(self._mask_assumed_frequent())
            if not lattice.pending_slices.any():
                break
            self._count_slice(slice_index)
        frequent, nodes = lattice.to_trie(self._mask_confirmed())
        return frequent._replace(counts=lattice.counts[nodes])

    def _mask_confirmed(self) -> Flags:
        """Return the candidates that reached the threshold, and enforce `max_patterns`."""
        is_confirmed = self.lattice.counts >= self._problem.min_count
        if np.count_nonzero(is_confirmed) > self._problem.max_patterns:
            raise self._problem.make_limit_error()
        return is_confirmed

    def _mask_assumed_frequent(self) -> Flags:
        """Return the candidates that are confirmed, predicted or projected to be frequent."""
        lattice = self.lattice
        is_pending, is_unscanned = lattice.pending_slices != 0, lattice.scanned_rows == 0
        is_assumed = self._mask_confirmed() | (lattice.is_predicted & is_unscanned & is_pending)
        partial_nodes = np.flatnonzero(is_pending & ~is_unscanned & ~is_assumed)
        is_projected = is_projected_frequent(
            lattice.counts[partial_nodes],
            lattice.scanned_rows[partial_nodes],
            self._row_count,
            self._problem.min_count,
        )
        is_assumed[partial_nodes[is_projected][: self._max_projected]] = True
        return lattice.restrict_to_prefix_closed(is_assumed)

    def _extend_patterns(self, is_assumed: Flags) -> None:
        """Add every candidate that the patterns assumed frequent generate.

        A new candidate has a newly assumed sub-pattern, which has the length of its prefix but need
        not be that prefix. All patterns of such a length are therefore extended.
        """
        lattice, problem = self.lattice, self._problem
        lengths = np.unique(lattice.lengths[is_assumed & ~lattice.is_extended])
        lengths = lengths[(lengths >= PAIR_LENGTH) & (lengths < problem.max_length)]
        lattice.is_extended[:] = is_assumed
        if not len(lengths):
            return
        trie, lattice_nodes = lattice.to_trie(is_assumed)
        trie_nodes = np.flatnonzero(np.isin(trie.lengths, lengths))
        for start in range(0, len(trie_nodes), BATCH_PARENT_COUNT):
            batch = trie_nodes[start : start + BATCH_PARENT_COUNT]
            parents, symbols = problem.family.counter.generate_candidates(trie, batch)
            if len(lattice) + len(parents) > max(MAX_CANDIDATES, problem.max_patterns):
                raise LimitError(
                    f"the count plan has more than {MAX_CANDIDATES:,} candidates: raise "
                    'min_support or min_count, or use max_length or plan="grow"'
                )
            lattice.add_candidates(lattice_nodes[parents], symbols)

    def _count_slice(self, slice_index: int) -> None:
        lattice, slice_bit = self.lattice, np.uint64(1 << slice_index)
        candidates, nodes = lattice.to_trie(lattice.pending_slices & slice_bit != 0)
        is_visible = candidates.counts > 0
        nodes = nodes[is_visible]
        if slice_row_count := self._executor.slice_row_counts[slice_index]:
            counts = self._executor.count_candidates(candidates, slice_index)
            lattice.counts[nodes] += counts[is_visible]
        lattice.scanned_rows[nodes] += slice_row_count
        lattice.pending_slices[nodes] ^= slice_bit
        max_counts = lattice.counts + (self._row_count - lattice.scanned_rows)
        is_feasible = lattice.restrict_to_prefix_closed(max_counts >= self._problem.min_count)
        lattice.pending_slices[~is_feasible] = 0
