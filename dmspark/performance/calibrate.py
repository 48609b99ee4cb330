"""Calibration: measuring the rates of a machine or a cluster."""

import statistics
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from dmspark.engine import Dataset, Engine, ExecutionOptions
from dmspark.engine.embedded.engine import EmbeddedEngine
from dmspark.mining.core.database import RecordDatabase
from dmspark.mining.core.options import PatternOptions, PlanOptions
from dmspark.mining.plans.planner import build_problem, estimate_work
from dmspark.mining.plans.profile import KernelRates, Profile
from dmspark.performance.families import FamilyWorkload, WorkloadTable
from dmspark.performance.sampling import measure_work, time_call
from dmspark.results.stats import Stats, log
from dmspark.sources.records import NO_MARKS
from dmspark_kernels.block import Block, merge_duplicate_rows

#: The size of the array that is transferred to measure a rate.
PAYLOAD_BYTES = 8 << 20
#: The number of generated records on which a family's kernels are timed.
CALIBRATION_RECORDS = 1_000_000


def measure_profile(execution_options: ExecutionOptions, workloads: WorkloadTable) -> Profile:
    """Measure the engine of `execution_options`, and the kernels of every workload."""
    # The minimal memory budget forces persisted batches to storage, whose rate is measured.
    with replace(execution_options, memory="1MB").create_engine() as engine:
        log.info("measuring the engine")
        profile = _measure_engine(engine)
    # Kernels are timed on the driver, and scaled to the speed of a worker.
    worker_slowdown = profile.reference / measure_reference_seconds()
    kernels = {}
    for family_name, workload in workloads.items():
        log.info(f"measuring the kernels of {family_name}")
        driver_rates = _measure_kernels(workload)
        kernels[family_name] = KernelRates(*(rate * worker_slowdown for rate in driver_rates))
    return replace(profile, kernels=kernels)


def measure_reference_seconds(*_: Any) -> float:
    """Time a fixed computation that, like mining, mixes arithmetic and memory traffic."""
    codes = np.random.default_rng(0).integers(0, 1000, 2_000_000, np.int32)
    offsets = np.arange(0, len(codes) + 1, 10)
    block = Block(offsets, codes, NO_MARKS, np.ones(len(offsets) - 1, np.int64))
    return _measure_median_seconds(lambda: merge_duplicate_rows(block), repeat_count=7)


def _measure_median_seconds(run: Callable[[], Any], repeat_count: int = 3) -> float:
    return statistics.median(time_call(run)[0] for _ in range(repeat_count))


def _measure_engine(engine: Engine) -> Profile:
    """Measure job latency, parallel efficiency, and the transfer and storage rates."""
    worker_count = engine.workers
    tasks = engine.broadcast_to_tasks(None, worker_count)
    job_seconds = _measure_median_seconds(lambda: tasks.map_batches(lambda _: 0).collect())

    def measure_rate(byte_count: int, run: Callable[[], Any]) -> float:
        return byte_count / max(_measure_median_seconds(run) - job_seconds, byte_count / 1e12)

    def make_payload(_: Any) -> np.ndarray:
        return np.full(PAYLOAD_BYTES, 1, np.uint8)

    def persist_payloads() -> Dataset[np.ndarray]:
        payloads = engine.broadcast_to_tasks(None, 4 * worker_count).map_batches(make_payload)
        persisted = payloads.persist()
        persisted.map_batches(len).collect()
        return persisted

    def send_payload() -> None:
        engine.broadcast_to_tasks(payload, worker_count).map_batches(lambda _: 0).collect()

    def collect_payloads() -> None:
        tasks.map_batches(lambda _: np.empty(PAYLOAD_BYTES, np.uint8)).collect()

    def scan_payloads() -> None:
        persisted.map_batches(lambda array: array[::4096].sum()).collect()

    payload, persisted = make_payload(None), persist_payloads()
    concurrent_seconds = statistics.mean(tasks.map_batches(measure_reference_seconds).collect())
    single_task = engine.broadcast_to_tasks(None, 1)
    (reference_seconds,) = single_task.map_batches(measure_reference_seconds).collect()
    return replace(
        Profile.from_defaults(engine.name),
        workers=worker_count,
        efficiency=min(1.0, reference_seconds / concurrent_seconds),
        job=job_seconds,
        send=measure_rate(PAYLOAD_BYTES, send_payload),
        collect=measure_rate(worker_count * PAYLOAD_BYTES, collect_payloads),
        store=measure_rate(4 * PAYLOAD_BYTES, lambda: persist_payloads().unpersist()),
        scan=measure_rate(4 * PAYLOAD_BYTES, scan_payloads),
        reference=reference_seconds,
    )


def _measure_kernels(workload: FamilyWorkload) -> tuple[float, float, float, float]:
    """Return the KernelRates values: measured work divided by the work modelled at rates of 1."""
    family, read_records = workload.build_family(*(group() for group in workload.option_groups))
    options = PatternOptions(min_support=workload.calibration_support)
    spec = workload.calibration_spec.format(record_count=CALIBRATION_RECORDS)
    with EmbeddedEngine(1, 1 << 30) as engine:
        records = read_records(engine, workload.generate_records(spec, 0).to_arrow())
        database = RecordDatabase(engine, records, options.compute_min_count, [], Stats())
        labels = database.labels
        min_count = options.compute_min_count(database.row_count)
        problem = build_problem(family, labels, options, min_count, options.pattern_limit)
        work = measure_work(database, problem, labels, PlanOptions())
        unit_profile = Profile(kernels={family.name: KernelRates(1, 1, 1, 1)})
        unit_work = estimate_work(database, problem, labels, unit_profile)
    return (
        work.encode_seconds / unit_work.encode_seconds,
        work.search.prepare_seconds / unit_work.search.prepare_seconds,
        work.search.seconds / unit_work.search.seconds,
        sum(round_work.seconds for round_work in work.rounds) / unit_work.rounds[-1].seconds,
    )
