"""Commands that compute a result and write it to files, a pipe or the terminal."""

import inspect
import json
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any

import click

from dmspark.cli.messages import print_message, show_progress
from dmspark.cli.parameters import build_click_options, select_explicit_options
from dmspark.cli.standard_output import open_standard_output
from dmspark.engine.paths import is_distributed_location
from dmspark.errors import InputError
from dmspark.input_files import register_input_files, track_input_files
from dmspark.options import get_option_fields
from dmspark.report.terminal import escape_control_characters
from dmspark.results.output import (
    detect_output_format,
    format_path,
    open_atomic_writer,
    validate_output_path,
)
from dmspark.results.result import OUTPUT_EXTENSIONS, Result
from dmspark.sources.text.files import InputPaths

#: The positional argument that takes one or more data files, directories, globs or URIs.
INPUT_ARGUMENT = "input"


def build_job_command(
    name: str,
    function: Callable[..., Result],
    argument_names: Sequence[str] = (INPUT_ARGUMENT,),
    *,
    updated_argument: str | None = None,
    format_epilogue: Callable[[Any], str] | None = None,
) -> click.Command:
    """Return the command that calls `function(*arguments, **options)`.

    Args:
        name: The command's name.
        function: A function with option groups, which become the command's options.
        argument_names: The positional arguments. Any but `INPUT_ARGUMENT` names a single file.
        updated_argument: The argument whose file the result replaces, unless `-o` is given.
        format_epilogue: Formats text of the result to print on standard error at the end.
    """

    def run_job(
        output: Sequence[str], overwrite: bool, stats: str | None, rows: int, **values: Any
    ) -> None:
        arguments = {argument: values.pop(argument) for argument in argument_names}
        # Whether each destination may replace an existing file.
        outputs = [(path, overwrite) for path in output if not is_distributed_location(path)]
        if updated_argument and not output:
            outputs = [(arguments[updated_argument], True)]
        destinations = [*outputs, (stats, overwrite)] if stats else outputs
        for path, _ in outputs:
            detect_output_format(path, OUTPUT_EXTENSIONS)
        _validate_destinations(destinations)
        if stats and updated_argument:
            _validate_destinations([(arguments[updated_argument], True), (stats, overwrite)])
        options = select_explicit_options(values) | _build_output_options(
            function, output, overwrite
        )

        with show_progress(), track_input_files():
            read_only_files = arguments.keys() - {INPUT_ARGUMENT, updated_argument}
            register_input_files(arguments[argument] for argument in read_only_files)
            if INPUT_ARGUMENT in arguments:
                arguments[INPUT_ARGUMENT] = combine_inputs(arguments[INPUT_ARGUMENT])
            result = function(*arguments.values(), **options)
            for path, _ in destinations:
                result.validate_not_input(path)
            for path, may_overwrite in outputs:
                result.write(path, may_overwrite)
        if stats:
            document = result.stats.remove_local_paths().to_json()
            with open_atomic_writer(stats, overwrite) as stream:
                stream.write(json.dumps(document, indent=2).encode() + b"\n")
        _print_result(result, output or [path for path, _ in outputs], rows)
        if format_epilogue:
            print_message(format_epilogue(result))

    output_help = f"Write the result as {', '.join(OUTPUT_EXTENSIONS)}. May be repeated."
    if "output" in get_option_fields(function):
        output_help += " The workers write a DIRECTORY/ or table:db.name themselves, as Parquet."
    parameters = [
        *map(build_argument, argument_names),
        *build_click_options(function),
        click.Option(
            ["-o", "--output"],
            metavar="FILE",
            multiple=True,
            help=output_help,
        ),
        click.Option(["--overwrite"], is_flag=True, help="Replace existing output files."),
        click.Option(["--stats"], metavar="FILE", help="Write the job's statistics as JSON."),
        click.Option(
            ["--rows"], type=click.IntRange(0), default=20, help="Rows to print on a terminal."
        ),
    ]
    summary = (inspect.getdoc(function) or "").split("\n\n")[0]
    return click.Command(name, callback=run_job, params=parameters, help=summary)


def build_argument(name: str) -> click.Argument:
    """Return a required positional argument, which is variadic if it is `INPUT_ARGUMENT`."""
    return click.Argument([name], nargs=-1 if name == INPUT_ARGUMENT else 1, required=True)


def combine_inputs(paths: Sequence[str]) -> Any:
    """Return the `data` argument that denotes the union of `paths`."""
    return paths[0] if len(paths) == 1 else InputPaths(paths)


def _build_output_options(
    function: Callable[..., Result], paths: Sequence[str], overwrite: bool
) -> dict[str, Any]:
    """Return the options that pass the directory or the table among `paths` to `function`."""
    locations = list(filter(is_distributed_location, paths))
    if not locations:
        return {}
    if "output" not in get_option_fields(function):
        raise InputError(
            f"this command cannot write the directory or table {format_path(locations[0])}; "
            f"give -o a file that ends in one of {', '.join(OUTPUT_EXTENSIONS)}"
        )
    if len(locations) > 1:
        raise InputError(f"-o takes at most one directory or table, not {len(locations)}")
    return {"output": locations[0], "overwrite": overwrite}


def _validate_destinations(destinations: Sequence[tuple[str, bool]]) -> None:
    """Reject unwritable and duplicate paths before a long job starts."""
    resolved_paths = set()
    for path, may_overwrite in destinations:
        validate_output_path(path, may_overwrite)
        if os.path.realpath(path) in resolved_paths:
            raise InputError(f"{path} is named twice; give each output its own path")
        resolved_paths.add(os.path.realpath(path))


def _print_result(result: Result, output_paths: Sequence[str], row_limit: int) -> None:
    if output_paths:
        confirmation = f"{result.format_heading()}: {', '.join(map(format_path, output_paths))}"
        click.echo(escape_control_characters(confirmation), err=True)
    elif sys.stdout.isatty():
        result.print_table(row_limit)
    else:
        with open_standard_output() as stream:
            result.write_to(stream, ".csv")
