"""The `calibrate`, `estimate` and `experiment` commands."""

from typing import Any

import click

from dmspark import performance_jobs
from dmspark.cli.job_command import build_job_command
from dmspark.cli.messages import show_progress
from dmspark.cli.parameters import build_click_options, select_explicit_options
from dmspark.cli.standard_output import open_standard_output
from dmspark.performance.estimate import make_estimator
from dmspark.results.output import validate_output_path

estimate = click.Group(
    "estimate",
    [
        build_job_command(name, make_estimator(workload))
        for name, workload in performance_jobs.WORKLOADS.items()
    ],
    help="Predict a job's patterns, time by phase and peak memory, for each cluster size.",
)

experiment = build_job_command("experiment", performance_jobs.experiment, ["grid"])


@click.command(params=build_click_options(performance_jobs.calibrate))
@click.option("-o", "--output", metavar="FILE", help="Write the profile to this JSON file.")
@click.option("--overwrite", is_flag=True, help="Replace an existing output file.")
def calibrate(output: str | None, overwrite: bool, **options: Any) -> None:
    """Measure job latency, transfer rates and kernel rates into a profile."""
    if output:
        validate_output_path(output, overwrite)
    with show_progress():
        profile = performance_jobs.calibrate(**select_explicit_options(options))
    if output:
        profile.write(output, overwrite)
    else:
        with open_standard_output() as stream:
            stream.write(profile.to_json().encode())
