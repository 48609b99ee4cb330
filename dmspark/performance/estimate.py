"""Estimates: the predicted pattern count, time and memory of a job on clusters of any size."""

import math
import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from dmspark.engine import ExecutionOptions
from dmspark.errors import InputError
from dmspark.mining.core.database import RecordDatabase
from dmspark.mining.core.label_parts import exclude_label_parts
from dmspark.mining.core.options import PatternOptions, PlanOptions, ThresholdOptions
from dmspark.mining.plans.cost_model import CostModel, JobWork
from dmspark.mining.plans.planner import build_problem, choose_plan, estimate_work
from dmspark.mining.plans.profile import ClusterSpec, Profile
from dmspark.options import (
    declare_option,
    ensure_list,
    expand_option_groups,
    parse_byte_size,
    validate_integer,
)
from dmspark.performance.calibrate import measure_reference_seconds
from dmspark.performance.families import FamilyWithReader, FamilyWorkload
from dmspark.performance.sampling import measure_work
from dmspark.report.performance import plot_speedups
from dmspark.results.result import Result
from dmspark.results.schema import StoredRecord, stored_field
from dmspark.results.stats import Stats, log

PHASES = ("read", "encode", "search", "count", "schedule", "list")
#: A cluster is saturated when no larger one saves more than this fraction of its time.
SATURATION_TOLERANCE = 0.1
#: The largest cluster considered in the search for the saturation point.
MAX_MACHINES = 1 << 14
#: A faster read is timed a second time, since loading kernels may have dominated it.
LONG_READ_SECONDS = 10


@dataclass(frozen=True)
class ClusterSizeOptions:
    """The clusters for which to predict."""

    machines: Sequence[int] | int = declare_option(
        "Machine counts; the result has one row for each.", (1, 2, 4, 8, 16, 32, 64)
    )
    cores: int | None = declare_option("Workers per machine. Default: the current worker count.")
    network: str = declare_option(
        "Bandwidth per machine, such as 10Gbit, or 125MB for bytes per second.", "1Gbit"
    )

    def __post_init__(self) -> None:
        validate_integer("cores", self.cores)
        if not self.parse_machine_counts():
            raise InputError("machines must list at least one machine count")
        if not self.parse_bandwidth():
            raise InputError(f"network must be a bandwidth above 0, not {self.network!r}")

    def parse_machine_counts(self) -> list[int]:
        """Return the distinct values of `machines` in ascending order."""
        machine_counts = [
            int(value) if str(value).isdecimal() else value for value in ensure_list(self.machines)
        ]
        for machine_count in machine_counts:
            validate_integer("machines", machine_count)
        return sorted(set(machine_counts))

    def parse_bandwidth(self) -> float:
        """Return `network` in bytes per second."""
        text = str(self.network).lower().removesuffix("/s")
        if bit_rate := re.fullmatch(r"(\d+(?:\.\d+)?) *([kmg])(?:bit|bps)", text):
            return float(bit_rate[1]) * 1000 ** " kmg".index(bit_rate[2]) / 8
        return parse_byte_size("network", text)


#: The option groups of an estimate, before those of its family.
ESTIMATE_OPTION_GROUPS = ThresholdOptions, ClusterSizeOptions, PlanOptions, ExecutionOptions


@dataclass(frozen=True, kw_only=True)
class EstimateSettings(StoredRecord):
    """The values of an estimate that do not depend on the cluster size."""

    family_name: str = stored_field("family")
    pattern_count: int = stored_field("patterns")
    saturation_machines: int = stored_field("last_paying")


class Estimate(Result[EstimateSettings]):
    """The predicted plan, pattern count, time and memory of a job, with a row per cluster size.

    `extrapolated` is true for a cluster with more workers than the profile was measured on.

    Example:
        >>> baskets = [["a", "b"], ["a"]]
        >>> estimate = dm.estimate("itemsets", baskets, min_count=1, machines=2, cores=4)
        >>> estimate.to_arrow().select(["workers", "patterns", "extrapolated"]).to_pylist()
        [{'workers': 8, 'patterns': 3, 'extrapolated': True}]
    """

    name = "estimates"

    def format_headline(self) -> str:
        settings = self.settings
        machines = "machine" if settings.saturation_machines == 1 else "machines"
        return (
            f"about {settings.pattern_count:,} {settings.family_name} in {self.stats.rows:,} "
            f"records; the speed-up saturates at {settings.saturation_machines:,} {machines}"
        )

    def build_figures(self) -> dict[str, Any]:
        caption = "Predicted speed-up and time by phase. Hollow points are extrapolated."
        columns = self.to_arrow().to_pydict()
        return {caption: plot_speedups(columns, PHASES, self.settings.saturation_machines)}


def make_estimator(workload: FamilyWorkload) -> Callable[..., Estimate]:
    """Return `estimate(data, **options)` for one family, which accepts only its options."""

    @expand_option_groups(*ESTIMATE_OPTION_GROUPS, *workload.option_groups)
    def estimate(
        data: Any,
        threshold_options: ThresholdOptions,
        cluster_options: ClusterSizeOptions,
        plan_options: PlanOptions,
        execution_options: ExecutionOptions,
        family_options: Any,
        read_options: Any,
        record_options: Any,
    ) -> Estimate:
        """Predict the job's pattern count, time by phase and peak memory for each cluster size.

        The input is read completely, but only a sample is mined.
        """
        if not threshold_options.has_threshold:
            raise InputError("an estimate requires a threshold: pass min_support or min_count")
        return _compute_estimate(
            workload.build_family(family_options, read_options, record_options),
            data,
            PatternOptions(**vars(threshold_options)),
            cluster_options,
            plan_options,
            execution_options,
        )

    return estimate


def _compute_estimate(
    family_with_reader: FamilyWithReader,
    data: Any,
    options: PatternOptions,
    cluster_options: ClusterSizeOptions,
    plan_options: PlanOptions,
    execution_options: ExecutionOptions,
) -> Estimate:
    start_time = time.perf_counter()
    family, read_records = family_with_reader
    with execution_options.create_engine(data) as engine:
        profile = Profile.from_option(plan_options.profile, engine.name)
        log.info("reading")
        read_seconds, excluded = math.inf, ensure_list(options.exclude)
        for _ in range(2):
            read_start_time, stats = time.perf_counter(), Stats()
            records = read_records(engine, data)
            database = RecordDatabase(engine, records, options.compute_min_count, excluded, stats)
            read_seconds = min(read_seconds, time.perf_counter() - read_start_time)
            if read_seconds > LONG_READ_SECONDS:
                break
        exclude_label_parts(family, database, stats)
        labels = database.labels
        min_count = options.compute_min_count(database.row_count)
        if not len(labels.counts):
            raise InputError(
                f"no label reaches the minimum count of {min_count:,}, so there is nothing to "
                "estimate; lower min_support or min_count"
            )
        problem = build_problem(family, labels, options, min_count, options.pattern_limit)
        log.info("mining a sample")
        work = measure_work(database, problem, labels, plan_options)
        current_cluster = ClusterSpec(1, engine.workers, engine.memory)
    current_model = CostModel(replace(profile, engine=engine.name), current_cluster)
    work = _scale_to_workers(work, profile)._replace(
        read_seconds=current_model.infer_read_work(read_seconds, work.input_bytes)
    )
    # plan="auto" decides from the label counts alone, so the predicted plan must do the same.
    planner_work = estimate_work(database, problem, labels, profile)
    cores = cluster_options.cores or current_cluster.cores
    bandwidth = cluster_options.parse_bandwidth()

    def predict_row(machine_count: int) -> dict[str, Any]:
        cluster = ClusterSpec(machine_count, cores, current_cluster.memory, bandwidth)
        model = CostModel(profile.adapt_to_machines(machine_count), cluster)
        is_auto = plan_options.plan == "auto"
        plan = choose_plan(model, planner_work, problem) if is_auto else plan_options.plan
        forecast = model.predict_cost(work, plan)
        return {
            "machines": machine_count,
            "workers": cluster.workers,
            "plan": plan,
            "patterns": int(work.search.pattern_count),
            "seconds": forecast.seconds,
            **{phase: forecast.phases.get(phase, 0.0) for phase in PHASES},
            "worker_mb": round(forecast.worker_memory / 2**20),
            "driver_mb": round(forecast.driver_memory / 2**20),
            "extrapolated": not profile.covers_cluster(cluster),
        }

    single_machine_seconds = predict_row(1)["seconds"]
    rows = [
        row | {"speedup": single_machine_seconds / row["seconds"]}
        for row in map(predict_row, cluster_options.parse_machine_counts())
    ]
    if not profile.reference:
        stats.add_note("the estimate uses built-in rates; set profile to the output of calibrate")
    stats.seconds = time.perf_counter() - start_time
    settings = EstimateSettings(
        family_name=family.name,
        pattern_count=rows[0]["patterns"],
        saturation_machines=_find_saturation(lambda count: predict_row(count)["seconds"]),
    )
    return Estimate(pa.Table.from_pylist(rows), stats, settings)


def _scale_to_workers(work: JobWork, profile: Profile) -> JobWork:
    """Scale `work`, which was measured on the driver, to the speed of the profile's workers."""
    if profile.is_embedded or not profile.reference:
        return work
    slowdown = profile.reference / measure_reference_seconds()
    return work._replace(
        search=work.search.scale_times(slowdown),
        lookahead=work.lookahead.scale_times(slowdown),
        rounds=[
            round_work._replace(seconds=slowdown * round_work.seconds) for round_work in work.rounds
        ],
    )


def _find_saturation(predict_seconds: Callable[[int], float]) -> int:
    """Return the smallest power of two of machines within SATURATION_TOLERANCE of the best time."""
    machine_counts = [1 << power for power in range(MAX_MACHINES.bit_length())]
    times = list(map(predict_seconds, machine_counts))
    return next(
        machine_count
        for machine_count, seconds in zip(machine_counts, times, strict=True)
        if (1 - SATURATION_TOLERANCE) * seconds <= min(times)
    )
