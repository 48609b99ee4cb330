"""The sharded search of any family that has a `PatternProjector`, for every kind of pattern.

The driver lists the extended prefixes. Every other pattern starts with exactly one prefix that is
not extended, and is found in that prefix's shard.
"""

from contextlib import closing
from dataclasses import replace
from functools import partial

import numpy as np

from dmspark.engine import Engine
from dmspark.mining.core.database import RecordDatabase
from dmspark.mining.core.label_counts import LabelCounts
from dmspark.mining.core.problem import MiningProblem
from dmspark.mining.core.trie_sinks import TrieSink
from dmspark.mining.core.tries import canonicalize_trie, concatenate_tries, count_patterns
from dmspark.mining.plans.cost_model import SEARCH_MEMORY_FACTOR
from dmspark.mining.plans.count.rounds import RoundExecutor
from dmspark.mining.plans.search.scheduler import SearchScheduler
from dmspark.mining.plans.shards.grouping import create_shard, group_prefixes, project_block
from dmspark.mining.plans.shards.partitioning import (
    PrefixLevel,
    PrefixPartitioner,
    build_prefix_trie,
)
from dmspark.mining.plans.shards.shuffle import shuffle_to_shards
from dmspark.results.stats import Stats, log
from dmspark_kernels.arrays import Flags
from dmspark_kernels.search import ALL, CLOSED
from dmspark_kernels.trie import Trie

#: A shard is one task, so each worker needs several for the load to balance.
MIN_SHARDS_PER_WORKER = 4


def get_max_shard_bytes(engine: Engine) -> int:
    """Return the size of the largest shard that one task can search."""
    return engine.memory // SEARCH_MEMORY_FACTOR


def search_shards(
    database: RecordDatabase,
    problem: MiningProblem,
    labels: LabelCounts,
    stats: Stats,
    sink: TrieSink | None = None,
) -> list[Trie]:
    """Return tries whose visible nodes, with those that `sink` took, solve `problem`."""
    log.info(f"encoding {database.row_count:,} records")
    with stats.time_phase("encode"):
        executor = RoundExecutor(database, problem.family, labels.values, 1, 0.0, stats)
    with closing(executor), stats.time_phase("search"):
        return ShardedSearch(database.engine, executor, problem, labels, stats).solve_problem(sink)


class ShardedSearch:
    """Partitions the pattern space, then builds and searches the shards of one level at a time."""

    def __init__(
        self,
        engine: Engine,
        executor: RoundExecutor,
        problem: MiningProblem,
        labels: LabelCounts,
        stats: Stats,
    ) -> None:
        assert problem.family.projector
        self._engine, self._executor, self._problem, self._stats = engine, executor, problem, stats
        self._is_conditional = problem.family.projector.is_conditional
        self._partitioner = PrefixPartitioner(
            executor,
            problem.family.projector,
            labels.counts,
            problem.min_count,
            get_max_shard_bytes(engine),
        )

    def solve_problem(self, sink: TrieSink | None) -> list[Trie]:
        """Return tries whose visible nodes, with those that `sink` took, solve the problem."""
        problem = self._problem
        if problem.kind == ALL:
            return self._search_levels(
                problem, list(self._partitioner.iterate_levels(problem)), sink
            )
        relaxed = problem.relax_to_all_patterns()
        if problem.family.search.finds_condensed and self._is_conditional:
            # A pattern that is closed or maximal only in its shard is subsumed by the pattern with
            # the highest label that can be added, and that one is listed in turn.
            relaxed = replace(relaxed, kind=problem.kind)
        elif levels := self._list_deciding_levels():
            return self._search_levels(problem, levels, sink)
        tries = self._search_levels(relaxed, list(self._partitioner.iterate_levels(relaxed)), None)
        with self._stats.time_phase("list"):
            return [problem.apply_constraints(self._filter_condensed(tries))]

    def _list_deciding_levels(self) -> list[PrefixLevel]:
        """Return levels whose shards decide which of their patterns are closed or maximal.

        Return none if the search cannot decide that, or if a pair is extended and so has no shard.
        """
        search, levels = self._problem.family.search, []
        if not (search.finds_condensed and search.is_subsumption_local):
            return []
        for level in self._partitioner.iterate_levels(self._problem):
            if level.length > 1 and level.is_extended.any():
                return []
            levels.append(level)
        return levels

    def _filter_condensed(self, tries: list[Trie]) -> Trie:
        family = self._problem.family
        patterns = canonicalize_trie(family.codec, concatenate_tries(tries))
        return family.search.filter_condensed(patterns, self._problem.kind)

    def _mask_condensed_labels(self, level: PrefixLevel) -> Flags:
        """Return the labels that are extended, and closed or maximal."""
        if not level.is_extended.any():
            return level.is_extended
        # Only a label with at least the same count can occur in all of another label's records.
        lowest_code = level.counts.searchsorted(level.counts[level.is_extended].min())
        pairs = self._partitioner.count_frequent_pairs(int(lowest_code))
        starts_pair = np.isin(level.symbols[level.is_extended], pairs.symbols[0])
        if self._problem.kind != CLOSED and not starts_pair.all():
            pairs = self._partitioner.count_frequent_pairs(0)
        label_trie, _ = build_prefix_trie(level.symbols, level.counts)
        pair_trie, _ = build_prefix_trie(pairs.symbols.T, pairs.counts)
        condensed = self._filter_condensed([label_trie, pair_trie])
        return level.is_extended & (condensed.counts[condensed.lengths == 1] > 0)

    def _list_driver_patterns(self, problem: MiningProblem, levels: list[PrefixLevel]) -> Trie:
        """Return the prefixes that belong to the solution and that no shard lists."""
        tries = []
        for level, next_level in zip(levels, [*levels[1:], None], strict=True):
            is_listed = level.is_extended | (level.length == 1 and problem.kind == ALL)
            if problem.kind != ALL and not self._is_conditional and level.length == 1:
                is_listed = self._mask_condensed_labels(level)
            elif problem.kind != ALL and next_level:
                has_parent_count = next_level.counts == level.counts[next_level.parents]
                is_listed[next_level.parents[has_parent_count | (problem.kind != CLOSED)]] = False
            tries.append(build_prefix_trie(level.symbols[is_listed], level.counts[is_listed])[0])
        return problem.apply_constraints(concatenate_tries(tries))

    def _search_levels(
        self, problem: MiningProblem, levels: list[PrefixLevel], sink: TrieSink | None
    ) -> list[Trie]:
        """Return the patterns of the driver, followed by those of the shards."""
        driver_patterns = self._list_driver_patterns(problem, levels)
        min_length = max(problem.min_length, 2) if problem.kind == ALL else problem.min_length
        shard_problem = replace(problem, min_length=min_length)
        scheduler = SearchScheduler(self._engine, shard_problem, self._stats, sink)
        scheduler.add_driver_patterns(count_patterns(driver_patterns))
        shard_tries: list[Trie] = []
        max_shard_bytes = get_max_shard_bytes(self._engine)
        min_shard_count = MIN_SHARDS_PER_WORKER * self._engine.min_shuffle_buckets
        for level in levels:
            if not (layout := group_prefixes(level, max_shard_bytes, min_shard_count)):
                continue
            log.info(f"searching for {problem.family.name} in {layout.shard_count:,} shards")
            handle = self._engine.broadcast(layout)
            blocks, stages = shuffle_to_shards(
                *self._executor.scan_blocks(),
                partial(project_block, handle),
                layout.shard_count,
                max_shard_bytes,
            )
            try:
                # The scheduler returns the tries of all levels so far.
                shard_tries = scheduler.run_shards(
                    blocks.map_batches(partial(create_shard, handle))
                )
            finally:
                for stage in stages:
                    stage.unpersist()
        return [driver_patterns, *shard_tries]
