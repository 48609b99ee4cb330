"""The performance model: a job's time and memory, from its work and a profile of rates.

`plan="auto"` supplies work estimated from the label counts, and `estimate` supplies work measured
on a sample. Work is expressed in seconds on a single worker.
"""

import math
from typing import NamedTuple

from dmspark.engine import Engine
from dmspark.engine.protocol import MAX_FAN_IN
from dmspark.mining.core.tries import NODE_BYTES
from dmspark.mining.plans.profile import ClusterSpec, Profile
from dmspark.mining.plans.search.budget import get_task_count

#: The memory of the grow plan, as a multiple of the encoded database size.
SEARCH_MEMORY_FACTOR = 4
#: The count plan gains only by cache locality, so it is not chosen for a smaller database.
CACHE_RESIDENT_BYTES = 64 << 20
#: The bytes of a candidate on the driver, and in a counter.
CANDIDATE_BYTES, COUNTER_BYTES = 100, 200


def get_max_candidates(engine: Engine) -> int:
    """Return the number of candidates that one job can send to the workers and count there."""
    return min(engine.memory // 2 // COUNTER_BYTES, engine.max_closure_bytes // NODE_BYTES)


class RoundWork(NamedTuple):
    """One round of the count plan, over `row_fraction` of the database."""

    candidate_count: float
    seconds: float
    row_fraction: float = 1.0
    #: False for pairs, which are counted by index.
    sends_candidates: bool = True

    @property
    def counter_bytes(self) -> float:
        """The memory of the round's counters on one worker."""
        return self.candidate_count * (COUNTER_BYTES if self.sends_candidates else 8)


class SearchWork(NamedTuple):
    """One depth-first search; `slowest_task_seconds` bounds its time on any number of workers."""

    database_bytes: float = 0.0
    prepare_seconds: float = 0.0
    seconds: float = 0.0
    slowest_task_seconds: float = 0.0
    pattern_count: float = 0.0
    #: The time that splitting adds, by replays and probes, per task of `get_task_count`.
    repeated_seconds: float = 0.0

    def scale_times(self, factor: float) -> SearchWork:
        """Multiply every duration by `factor`."""
        return self._replace(
            prepare_seconds=factor * self.prepare_seconds,
            seconds=factor * self.seconds,
            slowest_task_seconds=factor * self.slowest_task_seconds,
            repeated_seconds=factor * self.repeated_seconds,
        )


class JobWork(NamedTuple):
    """A job's work: `search` on the grow plan, `lookahead` and `rounds` on the count plan."""

    input_bytes: float
    encoded_bytes: float
    read_seconds: float
    encode_seconds: float
    search: SearchWork
    lookahead: SearchWork
    rounds: list[RoundWork]
    #: Driver time for generating candidates, and for decoding the patterns.
    schedule_seconds: float = 0.0
    decode_seconds: float = 0.0


class CostForecast(NamedTuple):
    """The predicted time and peak memory of a job."""

    #: Seconds, with the keys of `stats.phases`.
    phases: dict[str, float]
    #: Bytes in addition to those of an idle process.
    worker_memory: float
    driver_memory: float

    @property
    def seconds(self) -> float:
        """The total of all phases."""
        return sum(self.phases.values())


class CostModel:
    """Applies a profile's rates to a cluster."""

    def __init__(self, profile: Profile, cluster: ClusterSpec) -> None:
        self._profile, self._cluster = profile, cluster
        self._is_embedded = profile.is_embedded and cluster.machines == 1
        #: The number of workers that use one in-memory copy of a database.
        self._workers_per_copy = cluster.workers if self._is_embedded else 1
        self._network_rate = cluster.network if cluster.machines > 1 else math.inf
        self._machine_speedup = cluster.cores * (profile.efficiency if cluster.cores > 1 else 1.0)
        self._cluster_speedup = cluster.machines * self._machine_speedup
        self._job_seconds = profile.job + profile.task * max(0, cluster.workers - profile.workers)

    def fits_in_memory(self, encoded_bytes: float) -> bool:
        """Return whether a worker has the memory to search a database of `encoded_bytes`."""
        return SEARCH_MEMORY_FACTOR * encoded_bytes <= self._workers_per_copy * self._cluster.memory

    def choose_plan(self, work: JobWork) -> str:
        """Return the plan with the lower predicted cost, "grow" or "count"."""
        if not self.fits_in_memory(work.encoded_bytes):
            return "count"
        if work.search.database_bytes <= CACHE_RESIDENT_BYTES:
            return "grow"
        return min(("grow", "count"), key=lambda plan: self.predict_cost(work, plan).seconds)

    def infer_read_work(self, seconds: float, input_bytes: float) -> float:
        """Return the single-worker seconds that correspond to a read phase of `seconds`."""
        overhead_seconds = self._job_seconds + self._predict_store(input_bytes)
        return max(0.0, seconds - overhead_seconds) * self._cluster_speedup

    def count_passes(self, round_work: RoundWork) -> int:
        """Return the number of database scans needed when the counters exceed their budget."""
        budget_bytes = self._cluster.memory / (2 if round_work.sends_candidates else 4)
        return math.ceil(round_work.counter_bytes / budget_bytes)

    def predict_cost(self, work: JobWork, plan: str) -> CostForecast:
        """Predict the time of each phase and the peak memory of `work` under `plan`."""
        forecast = (
            self._predict_grow_plan(work) if plan == "grow" else self._predict_count_plan(work)
        )
        read_seconds = work.read_seconds / self._cluster_speedup
        encode_seconds = work.encode_seconds / self._cluster_speedup + forecast.phases["encode"]
        phases = {
            "read": self._job_seconds + read_seconds + self._predict_store(work.input_bytes),
            **forecast.phases,
            "list": work.decode_seconds / self._machine_speedup,
        }
        phases["encode"] = self._job_seconds + encode_seconds + self._predict_scan(work.input_bytes)
        result_bytes = 4 * NODE_BYTES * work.search.pattern_count
        return CostForecast(phases, forecast.worker_memory, forecast.driver_memory + result_bytes)

    def _predict_grow_plan(self, work: JobWork) -> CostForecast:
        database_bytes = work.search.database_bytes
        phases = {
            "encode": self._predict_collect(database_bytes),
            "search": self._predict_search(work.search),
        }
        worker_bytes = SEARCH_MEMORY_FACTOR * database_bytes / self._workers_per_copy
        return CostForecast(phases, worker_bytes, 0 if self._is_embedded else 2 * database_bytes)

    def _predict_count_plan(self, work: JobWork) -> CostForecast:
        sample_bytes, cluster = work.lookahead.database_bytes, self._cluster
        phases = {
            "encode": self._predict_store(work.encoded_bytes) + self._predict_collect(sample_bytes),
            "search": self._predict_search(work.lookahead) if sample_bytes else 0.0,
            "count": sum(
                self._predict_round(round_work, work.encoded_bytes) for round_work in work.rounds
            ),
            "schedule": work.schedule_seconds,
        }
        counter_bytes = max((round_work.counter_bytes for round_work in work.rounds), default=0)
        worker_bytes = min(counter_bytes, cluster.memory / 2)
        if self._is_embedded:
            persisted_bytes = (work.input_bytes + work.encoded_bytes) / cluster.workers
            worker_bytes += min(cluster.memory / 4, persisted_bytes)
        candidate_count = sum(
            round_work.candidate_count for round_work in work.rounds if round_work.sends_candidates
        )
        driver_bytes = CANDIDATE_BYTES * candidate_count + SEARCH_MEMORY_FACTOR * sample_bytes
        return CostForecast(phases, worker_bytes, driver_bytes)

    def _predict_search(self, search: SearchWork) -> float:
        task_count = get_task_count(self._cluster.workers)
        total_seconds = search.seconds + task_count * search.repeated_seconds
        return (
            self._job_seconds
            + self._predict_broadcast(search.database_bytes)
            + search.prepare_seconds / (self._machine_speedup if self._is_embedded else 1)
            + max(total_seconds / self._cluster_speedup, search.slowest_task_seconds)
            + self._predict_collect(NODE_BYTES * search.pattern_count)
        )

    def _predict_round(self, round_work: RoundWork, encoded_bytes: float) -> float:
        send_seconds = 0.0
        if round_work.sends_candidates:
            send_seconds = self._predict_broadcast(NODE_BYTES * round_work.candidate_count)
        # Each worker's counts cross its machine's link once, and their sum reaches the driver.
        count_bytes = 8 * round_work.candidate_count
        merge_seconds = 2 * self._predict_collect(count_bytes)
        merge_seconds += count_bytes * self._cluster.cores / self._network_rate
        stage_count = 1 if self._cluster.workers <= MAX_FAN_IN else 2
        pass_seconds = stage_count * self._job_seconds + self._predict_scan(encoded_bytes)
        return (
            self.count_passes(round_work) * pass_seconds
            + send_seconds
            + round_work.seconds / self._cluster_speedup
            + merge_seconds
        )

    def _predict_broadcast(self, size_bytes: float) -> float:
        # Machines relay a broadcast, so the number of copies doubles with each hop.
        hop_count = math.log2(2 * self._cluster.machines)
        return size_bytes / self._profile.send + hop_count * size_bytes / self._network_rate

    def _predict_collect(self, size_bytes: float) -> float:
        return size_bytes / min(self._profile.collect, self._network_rate)

    def _predict_store(self, size_bytes: float) -> float:
        return self._get_spilled_bytes(size_bytes) / self._profile.store / self._cluster_speedup

    def _predict_scan(self, size_bytes: float) -> float:
        return self._get_spilled_bytes(size_bytes) / self._profile.scan / self._cluster_speedup

    def _get_spilled_bytes(self, size_bytes: float) -> float:
        cache_bytes = self._cluster.workers * self._cluster.memory / 4 if self._is_embedded else 0
        return max(0.0, size_bytes - cache_bytes)
