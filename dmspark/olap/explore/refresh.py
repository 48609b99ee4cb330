"""Read the input of a refresh, and skip the files that the cube has already loaded."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from dmspark.engine import ExecutionOptions
from dmspark.errors import InputError
from dmspark.olap.build.aggregation import PartialCuboid, get_memory_budget
from dmspark.olap.build.alignment import replace_hierarchies
from dmspark.olap.build.base_cuboid import BaseCuboid
from dmspark.olap.build.dimensions import Dimension, contains_name, read_hierarchies
from dmspark.olap.build.facts import FactSchema, read_facts, record_read_stats
from dmspark.olap.build.file_digests import FileDigest, FileHasher, HashedFile, select_digests
from dmspark.olap.build.loads import REPEAT_REMEDY, FactLoad, add_load, make_repeated_load_error
from dmspark.olap.explore.notes import note_case_variants
from dmspark.olap.explore.view import CubeView
from dmspark.options import declare_option, ensure_list
from dmspark.results.output import get_file_name
from dmspark.results.stats import Stats
from dmspark.sources.options import ReadOptions
from dmspark.sources.saved_options import (
    CUBE_POLICY,
    get_explicit_options,
    merge_read_options,
    serialize_read_options,
)
from dmspark.sources.tables import Table, open_table
from dmspark.sources.tables.derived import add_inline_expressions

MAX_LISTED_FILES = 5


@dataclass(frozen=True)
class RefreshOptions:
    """How a load is combined with the facts that the cube has."""

    replace: Sequence[str] | None = declare_option(
        "A dimension or level, such as day. The load replaces the facts of each member that it has."
    )
    hierarchy: Mapping[str, Any] | None = declare_option(
        "A column's hierarchy table, which replaces the saved one."
    )
    again: bool = declare_option("Add the facts even if the cube appears to have them.", False)

    def __post_init__(self) -> None:
        if self.again and ensure_list(self.replace):
            raise InputError("replace and again are mutually exclusive")


class NewFacts(NamedTuple):
    """The part of an input that the cube does not have yet."""

    table: Table
    facts: PartialCuboid
    hashed_files: list[HashedFile]


def read_load(
    base: BaseCuboid,
    view: CubeView,
    data: Any,
    options: tuple[RefreshOptions, ReadOptions, ExecutionOptions],
    stats: Stats,
) -> FactLoad:
    """Aggregate `data` by the cube's definition, with the saved read options as defaults."""
    refresh_options, given_options, execution = options
    replaced = [
        _find_replaced_level(base, view, name) for name in ensure_list(refresh_options.replace)
    ]
    read_options = ReadOptions(
        **merge_read_options(
            base.saved_options, data, get_explicit_options(given_options), CUBE_POLICY
        )
    )
    with execution.create_engine(data) as engine:

        def open_facts(source: Any) -> Table:
            joins = None if read_options.join else base.joins
            key_columns = [key.column for key in base.keys]
            table = open_table(engine, source, read_options, key_columns, joins)
            arguments = [measure.column for measure in base.measures if measure.column]
            return add_inline_expressions(table, arguments)

        table = open_facts(data)
        hierarchies = read_hierarchies(table, refresh_options.hierarchy)
        load = FactLoad(None, [], hierarchies, None, None, replaced, refresh_options.again)
        schema = FactSchema(
            base.keys, base.measures, replace_hierarchies(base, hierarchies).hierarchies
        )
        new_facts, skipped = _read_new_files(
            table,
            open_facts,
            schema,
            get_memory_budget(execution, engine.workers),
            _collect_digests(base) if load.rejects_repeats else set(),
        )
        stats.engine, stats.workers = engine.name, engine.workers
        if new_facts is not None:
            table, facts, hashed_files = new_facts
            record_read_stats(table, facts.cuboid.total_row_count, facts.counters, stats)
            note_case_variants(
                facts.cuboid, [] if base.filters else view.list_visible_keys(), stats
            )
            saved_options = serialize_read_options(data, read_options, exclude=("join",))
            load = replace(
                load,
                cuboid=facts.cuboid,
                file_digests=select_digests(hashed_files, facts.file_indices),
                joins=table.get_used_joins() if read_options.join else None,
                inferred_types=saved_options["options"].get("inferred_types"),
            )
    if skipped:
        if not stats.rows:
            _reject_repeated_files(base, {hashed.digest for hashed in skipped})
        stats.add_note(_describe_skipped_files(skipped))
    return load


def _read_new_files(
    table: Table,
    open_facts: Callable[[Any], Table],
    schema: FactSchema,
    budget_bytes: int,
    loaded: set[FileDigest],
) -> tuple[NewFacts | None, list[HashedFile]]:
    """Return the facts of the files that are not `loaded`, if any, and the skipped files.

    A copy in another compression is recognized only as it is read, so the others are read again.
    """
    skipped: list[HashedFile] = []
    repeats = FileHasher(table, loaded).find_probable_repeats()
    while True:
        if repeats and table.files is not None:
            skipped += repeats
            indices = {hashed.file.file_index for hashed in repeats}
            files = [file for file in table.files.listing.files if file.file_index not in indices]
            if not files:
                return None, skipped
            table = open_facts(table.files.select_files(files))
        facts, hashed_files = read_facts(table, schema, budget_bytes, FileHasher(table, loaded))
        _reject_cumulative_files([hashed for hashed in hashed_files if hashed.digest not in loaded])
        if not (repeats := [hashed for hashed in hashed_files if hashed.digest in loaded]):
            return NewFacts(table, facts, hashed_files), skipped


def reapply_load(base: BaseCuboid, load: FactLoad, stats: Stats) -> BaseCuboid:
    """Add a load that was read for an earlier revision of the cube."""
    shared_digests = _collect_digests(base).intersection(load.file_digests)
    if shared_digests and load.rejects_repeats:
        if not shared_digests.issuperset(load.file_digests):
            raise InputError(
                "a concurrent refresh has loaded some of the same files; nothing was written, "
                "so load the cube and refresh it again"
            )
        stats.add_note("skipped a load whose files a concurrent refresh has loaded")
        load = replace(load, cuboid=None)
    return add_load(base, load, stats)


def _find_replaced_level(base: BaseCuboid, view: CubeView, name: str) -> Dimension:
    """Resolve a value of `replace`. The date column of `month(date)` means its day level."""
    if not contains_name((dimension.name for dimension in view.dimensions), name):
        for dimension in view.dimensions:
            if dimension.kind == "calendar" and contains_name([dimension.column], name):
                return replace(dimension, level=0)
    return view.find_dimension(base, name)[1]


def _collect_digests(base: BaseCuboid) -> set[FileDigest]:
    return {digest for record in base.loads for digest in record.file_digests}


def _reject_cumulative_files(hashed_files: Sequence[HashedFile]) -> None:
    for hashed in hashed_files:
        if hashed.extends_loaded_file:
            raise InputError(
                f"{hashed.file.name} starts with the entire content of a file that is in the cube "
                f"already, as a cumulative export does; {REPEAT_REMEDY}"
            )


def _reject_repeated_files(base: BaseCuboid, digests: set[FileDigest]) -> None:
    for index, record in enumerate(base.loads):
        if digests == set(record.file_digests):
            raise make_repeated_load_error(index, len(base.loads))


def _describe_skipped_files(skipped: Sequence[HashedFile]) -> str:
    names = [get_file_name(hashed.file.name) for hashed in skipped[:MAX_LISTED_FILES]]
    remainder = f" and {len(skipped) - len(names):,} more" if len(skipped) > len(names) else ""
    return (
        f"skipped {', '.join(names)}{remainder}, whose content is in the cube already; "
        "set again to add it regardless"
    )
