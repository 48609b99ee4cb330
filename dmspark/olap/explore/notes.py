"""Notes that quote members. A result must not quote a member that its cells omit."""

from collections.abc import Collection
from dataclasses import replace

from dmspark.columns.case_variants import find_case_variants
from dmspark.olap.build.keys import KeyColumn
from dmspark.olap.measures.cuboid import Cuboid
from dmspark.results.stats import Stats

CASE_VARIANT_PHRASE = "differ only in case"


def note_case_variants(cuboid: Cuboid, visible_keys: Collection[KeyColumn], stats: Stats) -> None:
    """Note the key columns that have case variants, with examples for `visible_keys` only."""
    for key, (values, _) in cuboid.keys.items():
        if (variants := find_case_variants(values)) is None:
            continue
        if key in visible_keys:
            stats.add_note(variants.format_note(f"members of {key.column}"))
        else:
            stats.add_note(format_unquoted_variant_note(key))


def format_unquoted_variant_note(key: KeyColumn) -> str:
    """Return a note on the case variants of a key that reveals none of them."""
    return f"some members of {key.column} {CASE_VARIANT_PHRASE}; set ignore_case to merge them"


def remove_member_notes(stats: Stats) -> Stats:
    """Copy `stats` for a result that shows fewer members than the cube that they describe."""
    return replace(stats, notes=[note for note in stats.notes if CASE_VARIANT_PHRASE not in note])
