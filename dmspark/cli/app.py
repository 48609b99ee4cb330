"""The command group and the process's entry point."""

import atexit
import gc
import os
import signal
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import click

from dmspark.cli.messages import print_message, print_notes
from dmspark.errors import DmsparkError
from dmspark.registry import JOBS
from dmspark.version import __version__
lazy from dmspark.cli.applying import match, recommend
lazy from dmspark.cli.generate import generate
lazy from dmspark.cli.job_command import build_job_command
lazy from dmspark.cli.olap import explore, refresh
lazy from dmspark.cli.performance import calibrate, estimate, experiment
lazy from dmspark.cli.predict import predict
lazy from dmspark.cli.preview import preview
lazy from dmspark.cli.show import show

#: The commands that do not map one input to a result, with their summaries. `JOBS` has the others.
TOOL_COMMANDS: dict[str, tuple[Callable[[], click.Command], str]] = {
    "preview": (lambda: preview, "Print how an input will be read."),
    "show": (lambda: show, "Print or convert a saved result."),
    "explore": (lambda: explore, "Roll up, slice, pivot or rank a saved cube."),
    "refresh": (lambda: refresh, "Add or replace facts in a saved cube."),
    "predict": (lambda: predict, "Add a saved model's predictions to rows."),
    "recommend": (lambda: recommend, "Recommend items for baskets, from saved rules."),
    "match": (lambda: match, "Count saved patterns in other data."),
    "generate": (lambda: generate, "Write synthetic data."),
    "calibrate": (lambda: calibrate, "Measure the rates of a machine or a cluster."),
    "estimate": (lambda: estimate, "Predict a job's time and memory."),
    "experiment": (lambda: experiment, "Run and time a grid of jobs."),
}


class LazyCommandGroup(click.Group):
    """Imports only the command that runs."""

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            # The job has already cleaned up, and a normal exit would wait for running kernels.
            print("dmspark: interrupted", file=sys.stderr, flush=True)
            os._exit(128 + signal.SIGINT)

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        # Imports allocate many objects and no garbage, so no collection should scan them.
        gc.disable()
        try:
            return super().resolve_command(ctx, args)
        finally:
            gc.freeze()
            gc.enable()

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*JOBS, *TOOL_COMMANDS]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if job := JOBS.get(cmd_name):
            function = job.load_function()
            return build_job_command(cmd_name, function, format_epilogue=job.format_epilogue)
        return TOOL_COMMANDS[cmd_name][0]() if cmd_name in TOOL_COMMANDS else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Jobs"):
            formatter.write_dl([(name, job.summary) for name, job in JOBS.items()])
        with formatter.section("Tools"):
            formatter.write_dl([(name, summary) for name, (_, summary) in TOOL_COMMANDS.items()])


@click.group(cls=LazyCommandGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def command_group() -> None:
    """Exact, fast mining of frequent patterns, on this machine or on Spark."""


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. The exit code is 2 for bad input, 3 for a limit and 1 for a failed engine."""
    # A scheduler's SIGTERM must clean up as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Kernels do no linear algebra, and idle BLAS threads would spin on the workers' cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # A job allocates few objects that only a collection frees, and one at exit is useless.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # Spark requires pandas and warns about its version, but no data passes through it.
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")
    try:
        with print_notes():
            command_group.main(arguments, "dmspark")
    except DmsparkError as error:
        print_message(f"dmspark: {error}")
        sys.exit(error.exit_code)
