"""Selection and validation of the feature columns and the target."""

from collections import Counter
from collections.abc import Collection

import pyarrow as pa

from dmspark.columns.case_variants import find_case_variants
from dmspark.columns.strings import to_string_array
from dmspark.errors import InputError
from dmspark.learn.data.column_statistics import MAX_CATEGORIES, ColumnStatistics, NumericSummary
from dmspark.learn.options import FeatureOptions
from dmspark.options import ensure_list
from dmspark.results.stats import Stats
from dmspark.sources.tables import Table

MAX_CLASSES = 1000
#: A numeric target with more distinct values than this is a quantity, unless it is `categorical`.
MAX_INTEGER_CLASSES, MAX_FRACTIONAL_CLASSES = 32, 12
#: So is one with at least this many distinct values, if they are more than half of the rows.
MIN_UNIQUE_QUANTITIES = 8
#: Text with at least this many distinct values, in this fraction of the rows, identifies rows.
MIN_IDENTIFIER_VALUES, IDENTIFIER_FRACTION = 20, 0.9
#: A column is numeric if less than this fraction of its distinct values are not numbers.
MAX_INVALID_FRACTION = 1 / 12
INDEX_COLUMN_NAMES = ("", "Unnamed: 0")


def is_numeric_feature(table: Table, name: str) -> bool:
    """Return whether a column is a quantity. Its few invalid values, if any, are input errors."""
    column_type = table.infer_type(name)
    return column_type.is_numeric and column_type.invalid_fraction < MAX_INVALID_FRACTION


def resolve_columns(table: Table, names: object) -> list[str]:
    """Return the table's name for each column in an option's value."""
    return [table.resolve_column(name) for name in ensure_list(names)]


def select_features(
    table: Table, options: FeatureOptions, target: str | None, stats: Stats
) -> dict[str, bool]:
    """Return the candidate feature columns, and whether each is numeric."""
    excluded = {target, *resolve_columns(table, options.exclude)}
    categorical = set(resolve_columns(table, options.categorical))
    requested = resolve_columns(table, options.columns)
    if not requested:
        excluded.update(resolve_columns(table, table.options.weight))
    is_numeric = {}
    for name in requested or table.names:
        if name in excluded:
            continue
        if not requested and name in INDEX_COLUMN_NAMES:
            stats.add_note("excluded a column with no name, which is usually a row index")
        elif not requested and pa.types.is_nested(table.get_type(name)):
            stats.add_note(f"excluded column {name}, whose values are not scalar")
        else:
            is_numeric[name] = name not in categorical and is_numeric_feature(table, name)
    return is_numeric


def validate_feature(
    table: Table, statistics: ColumnStatistics, name: str, options: FeatureOptions, stats: Stats
) -> bool:
    """Return whether a candidate is usable as a feature, and note anything suspicious about it."""
    counts = statistics.summaries[name]
    if isinstance(counts, NumericSummary):
        return True
    if counts is None and options.columns:
        raise InputError(
            f"column {name} has more than {MAX_CATEGORIES:,} categories; group them, or remove "
            "it from columns"
        )
    if counts is None:
        stats.add_note(f"excluded column {name}, which has more than {MAX_CATEGORIES:,} categories")
        return False
    min_identifier_count = max(MIN_IDENTIFIER_VALUES, IDENTIFIER_FRACTION * counts.total())
    if not options.columns and len(counts) >= min_identifier_count:
        stats.add_note(
            f"excluded column {name}, whose values are nearly all distinct; to use it, list it in "
            "columns"
        )
        return False
    words = sorted(value for value in counts if not any(map(str.isdigit, value)))
    if words and table.infer_type(name).is_numeric:
        stats.add_note(
            f'column {name} is read as categories because of "{words[0]}": if that denotes a '
            "missing value, add it to missing"
        )
    _note_case_variants(name, counts, stats)
    return True


def validate_classes(
    table: Table, statistics: ColumnStatistics, target: str, options: FeatureOptions, stats: Stats
) -> None:
    """Raise InputError unless the values of `target` are plausible as classes."""
    counts = statistics.summaries[target]
    if not isinstance(counts, Counter) or len(counts) > MAX_CLASSES:
        raise InputError(
            f"target {target} has more than {MAX_CLASSES:,} classes; group them, or predict a "
            "number with model=linear"
        )
    is_declared = target in resolve_columns(table, options.categorical)
    if not is_declared and _is_quantity(table, target, counts):
        raise InputError(
            f"target {target} is numeric with {len(counts):,} distinct values, and this job needs "
            f"classes; predict a number with model=linear, or set categorical={target} if the "
            "values are class codes"
        )
    if len(counts) == 1:
        stats.add_note(f"{target} is {next(iter(counts))} in every row, so it is always predicted")
    elif len(counts) >= max(MIN_IDENTIFIER_VALUES, statistics.row_count / 2):
        stats.add_note(f"{target} has {len(counts):,} classes in {statistics.row_count:,} rows")
    _note_case_variants(target, counts, stats)


def _is_quantity(table: Table, target: str, counts: Counter[str]) -> bool:
    if len(counts) < MIN_UNIQUE_QUANTITIES or not is_numeric_feature(table, target):
        return False
    are_integers = all(value.removesuffix(".0").lstrip("+-").isdecimal() for value in counts)
    max_class_count = MAX_INTEGER_CLASSES if are_integers else MAX_FRACTIONAL_CLASSES
    return len(counts) > min(max_class_count, counts.total() / 2)


def _note_case_variants(name: str, values: Collection[str], stats: Stats) -> None:
    if variants := find_case_variants(to_string_array(values)):
        stats.add_note(variants.format_note(f"values of {name}"))
