"""The `show` command."""

from dmspark.cli.job_command import build_job_command
from dmspark.errors import InputError
from dmspark.loading import load
from dmspark.mining.core.options import FilterOptions
from dmspark.options import expand_option_groups
from dmspark.results.result import Result
lazy from dmspark.mining.filtering import FilterableResult


@expand_option_groups(FilterOptions)
def load_filtered(path: str, options: FilterOptions) -> Result:
    """Reopen a saved result, a cube or a model. Patterns and rules can be filtered."""
    result = load(path)
    if not (conditions := options.describe_conditions()):
        return result
    if not isinstance(result, FilterableResult):
        raise InputError(f"only patterns and rules can be filtered by {conditions[0]}")
    return result.filter(**vars(options))


show = build_job_command("show", load_filtered, ["result"])
