"""The `explore` and `refresh` commands."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from dmspark.cli.job_command import build_job_command
from dmspark.errors import InputError
from dmspark.loading import load
from dmspark.olap.explore.cube import Cube
from dmspark.olap.expressions import split_fields
from dmspark.options import (
    declare_option,
    ensure_list,
    expand_option_groups,
    forward_option_groups,
    get_option_groups,
)
from dmspark.results.result import Result


@dataclass(frozen=True)
class ExploreOptions:
    """Operations on a cube, applied in the order of the fields."""

    drill_down: Sequence[str] | None = declare_option(
        "Dimensions to move one level finer, or to a level with DIMENSION=LEVEL."
    )
    roll_up: Sequence[str] | None = declare_option(
        "Dimensions to move one level coarser, or to a level with DIMENSION=LEVEL."
    )
    dice: Mapping[str, str] | None = declare_option("Select members, as in year=1994,1995.")
    slice: Mapping[str, str] | None = declare_option("Fix one member, as in model=Chevy.")
    drop: Sequence[str] | None = declare_option("Dimensions to remove.")
    pivot: Sequence[str] | None = declare_option("Row dimensions, then the column dimension.")
    rank: bool = declare_option("Rank the cells of each cuboid.", False)
    top: int | None = declare_option("Select the cells up to this rank.")
    measure: str | None = declare_option("The measure to pivot or to rank by. Default: the first.")
    within: Sequence[str] | None = declare_option("Rank within each member of these dimensions.")
    ascending: bool = declare_option("Rank the smallest value first.", False)

    def __post_init__(self) -> None:
        is_ranking = self.rank or self.top is not None
        if self.pivot and is_ranking:
            raise InputError("pivot cannot be combined with rank or top")
        if not is_ranking and (self.within or self.ascending or (self.measure and not self.pivot)):
            raise InputError("within and ascending need rank or top; measure needs those or pivot")


def _load_cube(path: str) -> Cube:
    if not isinstance(cube := load(path), Cube):
        raise InputError(f"{path} contains {cube.name}, not a cube")
    return cube


@expand_option_groups(ExploreOptions)
def _explore_saved_cube(path: str, options: ExploreOptions) -> Result:
    """Roll up, drill down, slice, dice, pivot or rank a saved cube."""
    cube = _load_cube(path)
    for text in ensure_list(options.drill_down):
        cube = cube.drill_down(*text.split("=", 1))
    for text in ensure_list(options.roll_up):
        cube = cube.roll_up(*text.split("=", 1))
    if options.dice:
        cube = cube.dice({name: split_fields(text) for name, text in options.dice.items()})
    if options.slice:
        cube = cube.slice(options.slice)
    if options.drop:
        cube = cube.drop(*options.drop)
    if options.pivot:
        split_index = max(len(options.pivot) - 1, 1)
        return cube.pivot(options.pivot[:split_index], options.pivot[split_index:], options.measure)
    ranking = options.measure, options.within or (), options.ascending
    if options.top is not None:
        return cube.top(options.top, *ranking)
    return cube.rank(*ranking) if options.rank else cube


@forward_option_groups(*get_option_groups(Cube.refresh))
def _refresh_saved_cube(path: str, data: Any, **options: Any) -> Result:
    """Add the facts of INPUT to a saved cube, and replace its file unless -o is given."""
    return _load_cube(path).refresh(data, **options)


explore = build_job_command("explore", _explore_saved_cube, ["cube"])
refresh = build_job_command(
    "refresh", _refresh_saved_cube, ["cube", "input"], updated_argument="cube"
)
