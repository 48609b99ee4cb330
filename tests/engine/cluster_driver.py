"""The driver of the cluster tests: `cluster_driver.py DIRECTORY` runs DIRECTORY/plan.json."""

import contextlib
import json
import logging
import os
import runpy
import signal
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import dmspark as dm
from dmspark.engine.output import spark_job
from dmspark.engine.spark.engine import PersistedSparkDataset, SparkDataset
from dmspark.engine.spark.session import start_session
from dmspark.mining.plans.search import budget
from dmspark.mining.plans.search.scheduler import SearchScheduler

JOBS_DIRECTORY = Path(__file__).resolve().parents[2] / "jobs"


def kill_executor():
    """Kill the executor JVM that started this Python worker's daemon."""
    daemon_pid = str(os.getppid())
    executor_pid = int(subprocess.check_output(["ps", "-o", "ppid=", "-p", daemon_pid]))
    os.kill(executor_pid, signal.SIGKILL)
    os._exit(1)


def fail_task():
    raise RuntimeError("the task fails after it has counted")


def stall_task():
    time.sleep(60)
    raise RuntimeError("no speculative copy of this task finished first")


def mine_with_fault(inject_fault, data, min_count, output_directory):
    """Mine by the count plan. The first task that counts candidates then calls `inject_fault`."""
    marker_path = str(output_directory / f"{inject_fault.__name__}.injected")
    messages = []

    def map_with_fault(dataset, function):
        def run_task(values):
            yield from function(values)
            try:
                os.mkdir(marker_path)
            except FileExistsError:
                return
            inject_fault()

        is_counting = messages[-1].startswith("round")
        return SparkDataset.map_partitions(dataset, run_task if is_counting else function)

    with (
        mock.patch.object(
            logging.getLogger("dmspark"), "info", lambda text, *_: messages.append(text)
        ),
        mock.patch.object(PersistedSparkDataset, "map_partitions", map_with_fault),
    ):
        result = dm.mine_itemsets(data, min_count=min_count, max_length=3, plan="count", workers=2)
    result.write(output_directory / f"{inject_fault.__name__}.parquet")


def write_with_fault(inject_fault, data, min_count, output_directory):
    """Mine into a directory. The first task that has written rows then calls `inject_fault`."""
    marker_path = str(output_directory / f"{inject_fault.__name__}.output.injected")
    convert_partition = spark_job._convert_partition

    def convert_with_fault(*arguments):
        for batch_index, batch in enumerate(convert_partition(*arguments)):
            if batch_index:
                with contextlib.suppress(FileExistsError):
                    os.mkdir(marker_path)
                    time.sleep(1)  # The JVM opens the part file meanwhile.
                    inject_fault()
            yield batch

    output = f"{output_directory}/{inject_fault.__name__}/"
    with mock.patch.object(spark_job, "_convert_partition", convert_with_fault):
        dm.mine_itemsets(data, min_count=min_count, max_length=3, plan="grow", output=output)


def write_outputs(output_directory, remote):
    """Write, replace and reopen a directory and a table. Save the rows and the refusals."""
    spark, outcomes = start_session(remote=remote), {}
    spark.sql(f"CREATE DATABASE outputs LOCATION '{output_directory.as_uri()}/database'")

    def mine_into(output, **options):
        try:
            dm.mine_itemsets([["a", "b"], ["a"]], spark=spark, output=output, **options)
        except dm.InputError as error:
            return str(error)

    directory = output_directory / "directory"
    for name, output in {"directory": f"{directory}/", "table": "table:outputs.itemsets"}.items():
        mine_into(output, min_count=2)
        outcomes[f"{name} exists"] = mine_into(output, min_count=1)
        mine_into(output, min_count=1, overwrite=True)
        result = dm.load(output, spark=spark).filter(contains="b")
        outcomes[name] = sorted(result.head(5)["items"].to_pylist())
    for name in ("notes.txt", "_Settings"):
        (directory / name).touch()
        outcomes[name] = mine_into(f"{directory}/", min_count=1, overwrite=True)
        (directory / name).unlink()
    (output_directory / "outputs.json").write_text(json.dumps(outcomes))


def search_with_fault(inject_fault, data, min_count, output_directory):
    """Mine by the grow plan, in rounds. A task of the second round then calls `inject_fault`."""
    name = f"search_{inject_fault.__name__}"
    marker_path, run_job = str(output_directory / f"{name}.injected"), SearchScheduler._run_job

    def fail_after_output(outputs):
        for output in outputs:
            yield output
            if len(output.value.key) > 1:
                try:
                    os.mkdir(marker_path)
                except FileExistsError:
                    continue
                inject_fault()

    def run_with_fault(scheduler, outputs, *arguments):
        return run_job(scheduler, outputs.map_partitions(fail_after_output), *arguments)

    with (
        mock.patch.object(budget, "FIRST_BUDGET_STEPS", 5),
        mock.patch.object(SearchScheduler, "_run_job", run_with_fault),
    ):
        result = dm.mine_itemsets(data, min_count=min_count, max_length=3, plan="grow", workers=2)
    result.write(output_directory / f"{name}.parquet")


def run_plan(output_directory):
    logging.getLogger("dmspark").setLevel(logging.ERROR)
    plan = json.loads((output_directory / "plan.json").read_text())
    for job, *arguments in plan["jobs"]:
        sys.argv = [job, *arguments]
        try:
            runpy.run_path(str(JOBS_DIRECTORY / f"{job}.py"), run_name="__main__")
        except SystemExit as exit_request:
            if exit_request.code:
                raise
    write_outputs(output_directory, plan.get("remote"))
    if "faults" in plan:
        for inject_fault in (fail_task, stall_task, kill_executor):
            mine_with_fault(inject_fault, *plan["faults"], output_directory)
            write_with_fault(inject_fault, *plan["faults"], output_directory)
        search_with_fault(kill_executor, *plan["faults"], output_directory)


if __name__ == "__main__":
    run_plan(Path(sys.argv[1]))
