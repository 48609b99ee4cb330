"""Selection and execution of a plan for one threshold."""

from contextlib import suppress
from dataclasses import replace

from dmspark.errors import LimitError
from dmspark.mining.core.blocks import combine_blocks
from dmspark.mining.core.database import RecordDatabase
from dmspark.mining.core.display_names import DisplayNames
from dmspark.mining.core.family import BoundFamily, PatternFamily
from dmspark.mining.core.label_counts import LabelCounts
from dmspark.mining.core.options import PatternOptions, PlanOptions
from dmspark.mining.core.problem import MiningProblem
from dmspark.mining.core.trie_sinks import TrieSink
from dmspark.mining.core.tries import (
    allocate_trie,
    canonicalize_trie,
    concatenate_tries,
    count_patterns,
)
from dmspark.mining.plans.checkpoint import Checkpoint
from dmspark.mining.plans.cost_model import (
    CostModel,
    JobWork,
    RoundWork,
    SearchWork,
)
from dmspark.mining.plans.count.lookahead import choose_sample_rate
from dmspark.mining.plans.profile import ClusterSpec, Profile
from dmspark.mining.plans.search.scheduler import search_database
from dmspark.results.stats import Stats, log
from dmspark_kernels.block import Block
from dmspark_kernels.search import ALL, PATTERN_KINDS, UNLIMITED
from dmspark_kernels.trie import Trie
lazy from dmspark.mining.plans.count.scheduler import run_count_plan
lazy from dmspark.mining.plans.shards.plan import search_shards

#: The driver's time for candidate generation, relative to the look-ahead search.
SCHEDULE_TIME_FACTOR = 1.0
#: The time to clear, sum and scan one pair counter.
PAIR_COUNTER_SECONDS = 3e-9
#: The number of pair-counting passes beyond which shards, which count few pairs, are faster.
MAX_PAIR_PASSES = 8
#: The most frequent patterns that are listed and filtered where a direct search is possible: for
#: each record of `min_count`, and in all.
FILTERED_PATTERNS_PER_RECORD, MAX_FILTERED_PATTERNS = 10_000, 1 << 23


def build_problem(
    family: PatternFamily,
    labels: LabelCounts,
    options: PatternOptions,
    min_count: int,
    max_patterns: int,
    names: DisplayNames | None = None,
) -> MiningProblem:
    """Build the problem for the threshold `min_count`, over the `labels` that reach it."""
    kind = PATTERN_KINDS[options.kind]
    return MiningProblem(
        family.bind_labels(labels.values, kind == ALL, names),
        min_count,
        int(options.min_length or 1),
        int(min(options.max_length or UNLIMITED, UNLIMITED)),
        kind,
        int(max_patterns),
    )


def estimate_work(
    database: RecordDatabase, problem: MiningProblem, labels: LabelCounts, profile: Profile
) -> JobWork:
    """Estimate a job's work from the label counts alone, at the rates of `profile`.

    Duplicates within a few thousand rows imply many more in the entire database, which the grow
    plan merges. The number of candidates that a row contains grows with the expected number of
    labels that two random records have in common.
    """
    rates = profile.get_kernel_rates(problem.family.name)
    encoded_bytes = database.estimate_encoded_bytes(labels)
    mean_length = float(labels.counts.sum()) / database.row_count
    pair_count = database.row_count / database.mean_weight * mean_length**2 / 2
    mean_overlap = float(((labels.counts / database.row_count) ** 2).sum())
    counted_pairs = database.distinct_fraction * pair_count * (1 + mean_overlap) ** 2

    def estimate_search(fraction: float) -> SearchWork:
        database_bytes = fraction * encoded_bytes
        prepare_seconds = database_bytes * rates.prepare_ns / 1e9
        return SearchWork(
            database_bytes, prepare_seconds, fraction * pair_count * rates.search_ns / 1e9
        )

    counter_count = float(problem.family.counter.compute_pair_offsets()[-1])
    pair_seconds = counter_count * PAIR_COUNTER_SECONDS * database.engine.workers
    sample_rate = choose_sample_rate(database, problem.min_count) or 1.0
    sample_fraction = min(1.0, sample_rate * database.mean_weight)
    lookahead = estimate_search(database.distinct_fraction * sample_fraction)
    return JobWork(
        input_bytes=database.size_bytes,
        encoded_bytes=encoded_bytes,
        read_seconds=0.0,
        encode_seconds=database.size_bytes * rates.encode_ns / 1e9,
        search=estimate_search(database.distinct_fraction**2),
        lookahead=lookahead,
        rounds=[
            RoundWork(counter_count, pair_seconds, sends_candidates=False),
            RoundWork(1, counted_pairs * rates.count_ns / 1e9),
        ],
        schedule_seconds=SCHEDULE_TIME_FACTOR * lookahead.seconds,
    )


def choose_plan(model: CostModel, work: JobWork, problem: MiningProblem) -> str:
    """Return the plan for `plan="auto"`.

    The count plan must list every frequent pattern, and needs a counter for every pair of labels,
    so it is avoided when the search can avoid either cost.
    """
    search = problem.family.search
    if problem.kind != ALL and search.finds_condensed:
        return "grow"
    pair_passes = model.count_passes(work.rounds[0])
    if problem.family.projector and pair_passes > MAX_PAIR_PASSES:
        return "grow"
    return model.choose_plan(work)


class Planner:
    """Solves problems on one database, at any number of thresholds."""

    def __init__(
        self, database: RecordDatabase, options: PlanOptions, checkpoint: Checkpoint, stats: Stats
    ) -> None:
        self._database, self._options = database, options
        self._checkpoint, self._stats = checkpoint, stats
        engine = database.engine
        self._profile = Profile.from_option(options.profile, engine.name)
        cluster = ClusterSpec(1, engine.workers, engine.memory)
        self._model = CostModel(replace(self._profile, engine=engine.name), cluster)

    def solve_problem(
        self, problem: MiningProblem, labels: LabelCounts, sink: TrieSink | None = None
    ) -> list[Trie]:
        """Return tries whose visible nodes, with those that `sink` took, solve `problem`."""
        work = estimate_work(self._database, problem, labels, self._profile)
        plan: str = self._options.plan
        if plan == "auto":
            # A search of shards, or into a sink, is not resumable.
            is_resumable = not sink and self._model.fits_in_memory(work.encoded_bytes)
            must_count = self._options.checkpoint and problem.kind == ALL and not is_resumable
            plan = "count" if must_count else choose_plan(self._model, work, problem)
        family, search = problem.family, problem.family.search
        self._stats.plan = plan
        self._stats.kernel = family.counter.kernel_name if plan == "count" else "depth-first"
        if not family.label_count:
            return [allocate_trie(0)]

        relaxed = problem if problem.kind == ALL else problem.relax_to_all_patterns()
        if plan == "count":
            frequent = run_count_plan(
                self._database, relaxed, labels, self._options, self._checkpoint, self._stats
            )
            if problem.kind == ALL:
                return [problem.apply_constraints(frequent)]
        elif family.projector and not self._model.fits_in_memory(work.encoded_bytes):
            return search_shards(self._database, problem, labels, self._stats, sink)
        else:
            block = self._collect_block(problem, labels)
            if problem.kind == ALL:
                return self._run_search(problem, block, sink, self._checkpoint)
            if not search.finds_condensed:
                tries = self._run_search(relaxed, block, checkpoint=self._checkpoint)
            elif not (tries := self._list_if_cheaper(relaxed, block)):
                return self._run_search(problem, block, sink, self._checkpoint)
            frequent = _merge_task_tries(family, tries)
        with self._stats.time_phase("list"):
            patterns = problem.apply_constraints(search.filter_condensed(frequent, problem.kind))
        if count_patterns(patterns) > problem.max_patterns:
            raise problem.make_limit_error()
        return [patterns]

    def _collect_block(self, problem: MiningProblem, labels: LabelCounts) -> Block:
        database, stats = self._database, self._stats
        log.info(f"encoding {database.row_count:,} records")
        with stats.time_phase("encode"), database.engine.describe_jobs("encoding records"):
            blocks = database.collect_blocks(problem.family, labels.values)
        with stats.time_phase("search"):
            combined = combine_blocks(blocks)
        stats.merged = database.row_count - len(combined.weights)
        return combined

    def _list_if_cheaper(self, relaxed: MiningProblem, block: Block) -> list[Trie]:
        """Return all frequent patterns if filtering them beats a direct search, or else no tries.

        A direct search tests a pattern in time proportional to its count, and the filter does not.
        """
        limit = min(FILTERED_PATTERNS_PER_RECORD * relaxed.min_count, MAX_FILTERED_PATTERNS)
        if limit and relaxed.family.search.rescans_records:
            with suppress(LimitError):
                return self._run_search(replace(relaxed, max_patterns=limit), block)
        return []

    def _run_search(
        self,
        problem: MiningProblem,
        block: Block,
        sink: TrieSink | None = None,
        checkpoint: Checkpoint | None = None,
    ) -> list[Trie]:
        log.info(
            f"searching for {problem.family.name} with a count of {problem.min_count:,} or more"
        )
        with self._stats.time_phase("search"):
            engine = self._database.engine
            return search_database(engine, problem, block, self._stats, sink, checkpoint)


def _merge_task_tries(family: BoundFamily, tries: list[Trie]) -> Trie:
    """Merge the outputs of search tasks, which may repeat a hidden prefix, into one trie."""
    combined = concatenate_tries(tries)
    if combined.counts.all():
        return combined
    return canonicalize_trie(family.codec, combined)
