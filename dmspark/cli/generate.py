"""The `generate` command."""

import click

from dmspark.cli.messages import show_progress
from dmspark.cli.standard_output import open_standard_output
from dmspark.registry import FAMILIES
from dmspark.results.output import detect_output_format, open_atomic_writer

FAMILIES_BY_RECORD_NAME = {family.record_name: family for family in FAMILIES.values()}


@click.command()
@click.argument("kind", type=click.Choice(list(FAMILIES_BY_RECORD_NAME)))
@click.argument("spec")
@click.option("--seed", type=click.IntRange(0), default=0, help="Seed of the random generator.")
@click.option("-o", "--output", metavar="FILE", help="Write .parquet, or text as .dat or .txt.")
@click.option("--overwrite", is_flag=True, help="Replace an existing output file.")
def generate(kind: str, spec: str, seed: int, output: str | None, overwrite: bool) -> None:
    """Write synthetic records with the parameters in SPEC, such as: baskets T10I4D1M."""
    records = FAMILIES_BY_RECORD_NAME[kind].load_generator()(spec, seed)
    if not output:
        with open_standard_output() as stream:
            records.write_text(stream)
        return
    is_parquet = detect_output_format(output, [".parquet", ".dat", ".txt", ".asc"]) == ".parquet"
    with show_progress(), open_atomic_writer(output, overwrite) as stream:
        (records.write_parquet if is_parquet else records.write_text)(stream)
