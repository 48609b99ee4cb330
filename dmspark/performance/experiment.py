"""Experiments: a grid of mining jobs, each timed and compared with its estimate."""

import itertools
import os
import statistics
import tempfile
import time
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from dmspark.engine import ExecutionOptions
from dmspark.errors import InputError
from dmspark.mining.plans.profile import Profile
from dmspark.options import declare_option, ensure_list, validate_integer
from dmspark.performance.calibrate import measure_profile
from dmspark.performance.estimate import PHASES, make_estimator
from dmspark.performance.families import WorkloadTable, get_workload
from dmspark.report.performance import plot_predicted_against_measured
from dmspark.results.output import PathOrUri, open_atomic_writer, validate_output_path
from dmspark.results.result import Result
from dmspark.results.schema import EmptySettings
from dmspark.results.stats import Stats, log

CASE_DEFAULTS = {"family": "itemsets", "seed": 0, "repeats": 3}


@dataclass(frozen=True)
class ExperimentOptions:
    """The profile and the plot of an experiment."""

    profile: Any = declare_option("A profile from calibrate, or its path. Default: run calibrate.")
    plot: str | None = declare_option("Also plot predicted against measured time to this PNG file.")


class Experiment(Result[EmptySettings]):
    """One row per case: its options, its pattern count, and its measured and predicted seconds."""

    name = "runs"

    def format_headline(self) -> str:
        median_error = statistics.median(map(abs, self.to_arrow()["error"].to_pylist()))
        return f"{len(self):,} runs, predicted with a median error of {median_error:.1%}"

    def build_figures(self) -> dict[str, Any]:
        figure = plot_predicted_against_measured(self.to_arrow().to_pydict())
        return {"Predicted against measured time.": figure}


def run_experiment(
    grid_path: PathOrUri,
    options: ExperimentOptions,
    execution_options: ExecutionOptions,
    workloads: WorkloadTable,
) -> Experiment:
    """Run and estimate every case of the TOML file at `grid_path`."""
    start_time = time.perf_counter()
    cases = list(_read_cases(grid_path))
    if options.plot:
        validate_output_path(options.plot, overwrite=False)
    job_options = {
        name: value for name, value in vars(execution_options).items() if value is not None
    }
    if options.profile:
        job_options["profile"] = Profile.from_option(options.profile, "embedded")
    else:
        job_options["profile"] = measure_profile(execution_options, workloads)
    rows = []
    with tempfile.TemporaryDirectory(dir=execution_options.scratch) as data_directory:
        for case_number, case in enumerate(cases, 1):
            log.info(f"run {case_number} of {len(cases)}")
            rows.append(_run_case(case, job_options, workloads, data_directory))
    column_names = dict.fromkeys(name for row in rows for name in row)
    table = pa.table({name: [row.get(name) for row in rows] for name in column_names})
    stats = Stats(rows=len(rows), seconds=time.perf_counter() - start_time)
    result = Experiment(table, stats, EmptySettings())
    if options.plot:
        with open_atomic_writer(options.plot, overwrite=False) as stream:
            result.plot().savefig(stream, format="png", dpi=120)
    return result


def _read_cases(grid_path: PathOrUri) -> Iterator[dict[str, Any]]:
    """Yield the options of each case: a [[grid]] table over the top-level keys, a list per axis."""
    try:
        with open(grid_path, "rb") as file:
            common_keys = tomllib.load(file)
    except (OSError, ValueError) as error:
        raise InputError(f"{grid_path}: {error}") from error
    for grid_keys in common_keys.pop("grid", [{}]):
        axes = CASE_DEFAULTS | common_keys | grid_keys
        if not axes.get("data"):
            raise InputError(
                f"{grid_path}: data must be an input path or a generator spec such as T10I4D1M"
            )
        axes = {"data": axes.pop("data")} | axes
        for values in itertools.product(*map(ensure_list, axes.values())):
            case = dict(zip(axes, values, strict=True))
            validate_integer("repeats", case["repeats"])
            yield case


def _run_case(
    case: dict[str, Any], job_options: dict[str, Any], workloads: WorkloadTable, data_directory: str
) -> dict[str, Any]:
    """Return the result row of one case. Generated inputs are cached in `data_directory`."""
    options = job_options | case
    family_name, data, seed, repeat_count = map(options.pop, ("family", "data", "seed", "repeats"))
    if "support" in options:
        options["min_support"] = options.pop("support")
    workload = get_workload(workloads, family_name)
    input_path = data
    if "/" not in data and not os.path.exists(data):
        input_path = os.path.join(data_directory, f"{family_name}-{data}-{seed}.parquet")
        if not os.path.exists(input_path):
            with open_atomic_writer(input_path, overwrite=False) as stream:
                workload.generate_records(data, seed).write_parquet(stream)
    results = (workload.mine_patterns(input_path, **options) for _ in range(repeat_count))
    try:
        runs = [(len(result), result.stats) for result in results]
    except TypeError as error:
        # The miner raises it for an unknown option, which here is a key of the grid file.
        raise InputError(str(error)) from error
    pattern_count, stats = sorted(runs, key=lambda run: run[1].seconds)[(repeat_count - 1) // 2]
    estimate = make_estimator(workload)(input_path, machines=1, **options)
    (predicted,) = estimate.to_arrow().to_pylist()
    return {
        name: str(value) if name.endswith("support") else value for name, value in case.items()
    } | {
        "asked_plan": case.get("plan", "auto"),
        "plan": stats.plan,
        "workers": stats.workers,
        "patterns": pattern_count,
        "predicted_patterns": predicted["patterns"],
        "rounds": stats.rounds,
        "passes": stats.passes,
        "candidates": sum(round_stats.candidates for round_stats in stats.per_round),
        **{f"measured_{phase}": stats.phases.get(phase, 0.0) for phase in PHASES},
        **{f"predicted_{phase}": predicted[phase] for phase in PHASES},
        "seconds": stats.seconds,
        "predicted": predicted["seconds"],
        "error": predicted["seconds"] / stats.seconds - 1,
    }
