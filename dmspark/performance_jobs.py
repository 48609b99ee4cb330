"""The public performance functions, applied to the families in the registry."""

from typing import Any

from dmspark.engine import ExecutionOptions
from dmspark.mining.plans.profile import Profile
from dmspark.options import expand_option_groups, forward_option_groups
from dmspark.performance.calibrate import measure_profile
from dmspark.performance.estimate import ESTIMATE_OPTION_GROUPS, Estimate, make_estimator
from dmspark.performance.experiment import Experiment, ExperimentOptions, run_experiment
from dmspark.performance.families import get_workload
from dmspark.registry import load_workloads
from dmspark.results.output import PathOrUri

WORKLOADS = load_workloads()


@expand_option_groups(ExecutionOptions)
def calibrate(execution_options: ExecutionOptions) -> Profile:
    """Measure the job latency, transfer rates and kernel rates of a machine or a cluster.

    Returns:
        The profile, for the `profile` option of `estimate`, `experiment` and the miners.

    Example:
        >>> profile = dm.calibrate(workers=2)
        >>> profile.engine, profile.workers
        ('embedded', 2)
    """
    return measure_profile(execution_options, WORKLOADS)


@forward_option_groups(
    *ESTIMATE_OPTION_GROUPS,
    *dict.fromkeys(group for workload in WORKLOADS.values() for group in workload.option_groups),
)
def estimate(family: str, data: Any, **options: Any) -> Estimate:
    """Predict a job's pattern count, time by phase and peak memory for each cluster size.

    The input is read completely, but only a sample is mined. Of the options that describe the
    records, only those of `family` are accepted.

    Args:
        family: The pattern family: "itemsets", "sequences", "subtrees" or "subgraphs".
        data: The input, in any form that the family's miner accepts.

    Returns:
        One row for each value of `machines`.

    Example:
        >>> baskets = [["a", "b"], ["a"]]
        >>> estimate = dm.estimate("itemsets", baskets, min_count=1, machines=[1, 4])
        >>> estimate.to_arrow().select(["machines", "patterns"]).to_pydict()
        {'machines': [1, 4], 'patterns': [3, 3]}
    """
    return make_estimator(get_workload(WORKLOADS, family))(data, **options)


@expand_option_groups(ExperimentOptions, ExecutionOptions)
def experiment(
    grid: PathOrUri, experiment_options: ExperimentOptions, execution_options: ExecutionOptions
) -> Experiment:
    """Run every combination of the options in a TOML file, and compare each with its estimate.

    Args:
        grid: The path of the TOML file. Its keys are a miner's options, and a list is an axis.

    Returns:
        One row for each combination, with its measured and predicted seconds.

    Example:
        >>> runs = dm.experiment("conf/experiments/example.toml")
        >>> runs.to_arrow()["plan"].to_pylist()
        ['grow', 'count']
    """
    return run_experiment(grid, experiment_options, execution_options, WORKLOADS)
