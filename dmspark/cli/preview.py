"""The `preview` command."""

from collections.abc import Sequence
from typing import Any

import click

from dmspark.cli.job_command import INPUT_ARGUMENT, build_argument, combine_inputs
from dmspark.cli.messages import escape_lines
from dmspark.cli.parameters import build_click_options, select_explicit_options
from dmspark.cli.standard_output import open_standard_output
from dmspark.sources.preview import preview_input


@click.command(params=[build_argument(INPUT_ARGUMENT), *build_click_options(preview_input)])
def preview(input: Sequence[str], **options: Any) -> None:
    """Print the inferred format and column types of INPUT, and its first records."""
    report = str(preview_input(combine_inputs(input), **select_explicit_options(options)))
    with open_standard_output() as stream:
        stream.write(f"{escape_lines(report)}\n".encode())
