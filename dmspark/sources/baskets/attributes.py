"""A table's rows as baskets of `column=value` items and the names of true boolean columns."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmspark.columns.arrays import to_numpy
from dmspark.columns.dictionary import DictionaryColumn, deduplicate_dictionary, dictionary_encode
from dmspark.columns.nulls import to_mask
from dmspark.columns.strings import match_regex, nullify_blank, to_string_array, to_string_scalar
from dmspark.engine import Dataset, Engine
from dmspark.errors import InputError
from dmspark.options import ensure_list
from dmspark.sources.baskets.options import BasketOptions
from dmspark.sources.options import ReadOptions
from dmspark.sources.records import Records
from dmspark.sources.rows import RowBatch
from dmspark.sources.tables import Table, open_table
from dmspark.sources.values.column_types import ColumnConverter
from dmspark.sources.values.number_formats import to_floats
from dmspark.sources.values.numbers import (
    create_number_converter,
    is_numeric_type,
)
from dmspark.sources.weights import get_row_weights, read_weighted_rows
from dmspark_kernels.arrays import lengths_to_offsets
lazy from dmspark.sources.baskets.bins import compute_bin_edges, format_bin_names
lazy from dmspark.sources.hierarchy import Hierarchy, read_hierarchy

#: Returns the item that one column contributes to each row, or null.
type ItemEncoder = Callable[[RowBatch], DictionaryColumn]

TRUE_TEXT = r"(?i)^(1([.,]0+)?|true|t)$"
BOOLEAN_TEXT = r"(?i)^([01]([.,]0+)?|true|false)$"
#: Weka writes t for true, and ? or f for false. In other formats, T may be a size or a weekday.
ARFF_BOOLEAN_TEXT = r"(?i)^([01]|true|false|t|f)$"


def read_attribute_baskets(table: Table, options: BasketOptions, keys: bool) -> Dataset[Records]:
    names = select_item_columns(table, options.columns)
    bins = _resolve_column_keys(table, names, "bins", options.bins)
    hierarchies = _resolve_column_keys(table, names, "hierarchy", options.hierarchy)
    for name in bins.keys() & hierarchies.keys():
        raise InputError(f"column {name} is in both bins and hierarchy; remove it from one")
    required = names if options.complete else []
    edges = compute_bin_edges(table, bins, required)
    plain_names = [name for name in names if name not in bins and name not in hierarchies]
    indicator_names = _find_indicator_columns(table, plain_names)

    def create_encoder(name: str) -> ItemEncoder:
        if name in edges:
            return partial(_encode_bins, name, create_number_converter(table, name), edges[name])
        if name in hierarchies:
            hierarchy = read_hierarchy(table.engine, hierarchies[name], table.options)
            items = _format_items(name, _format_parent_names(hierarchy))
            find_rows = hierarchy.create_row_finder(table, name)
            return lambda rows: DictionaryColumn(items, find_rows(rows).astype(np.int32))
        return partial(_encode_indicator if name in indicator_names else _encode_values, name)

    encoders = list(map(create_encoder, names))
    build_records = partial(_build_records, encoders, required, table.options.ignore_case, keys)
    return read_weighted_rows(table, names, coded=True).map_batches(build_records)


def resolve_bins(
    engine: Engine, data: Any, read_options: ReadOptions, options: BasketOptions
) -> BasketOptions:
    """Replace each rule in `bins` by its edges, so that other data gets the same bins."""
    if not options.bins:
        return options
    table = open_table(engine, data, read_options, list(options.bins))
    names = select_item_columns(table, options.columns)
    bins = _resolve_column_keys(table, names, "bins", options.bins)
    return replace(options, bins=compute_bin_edges(table, bins, names if options.complete else []))


def select_item_columns(table: Table, columns: Any, excluded: Sequence[str] = ()) -> list[str]:
    """Resolve `columns`; "all" omits `excluded`, the weight and the index of a pandas frame."""
    if ensure_list(columns) == ["all"]:
        others = [*excluded, *ensure_list(table.options.weight), *table.index_columns]
        omitted = set(map(table.resolve_column, others))
        columns = [name for name in table.names if name not in omitted]
    names = list(dict.fromkeys(map(table.resolve_column, ensure_list(columns))))
    for name in names:
        if pa.types.is_nested(data_type := table.get_type(name)):
            raise InputError(f"column {name} has the nested type {data_type}; omit it from columns")
    if not names:
        raise InputError(f"{table.name} contains no data")
    return names


def _resolve_column_keys(
    table: Table, names: list[str], option_name: str, by_column: Mapping[str, Any] | None
) -> dict[str, Any]:
    resolved = {table.resolve_column(name): value for name, value in (by_column or {}).items()}
    for name in resolved.keys() - names:
        raise InputError(f"{option_name} refers to column {name}, which is not among columns")
    return resolved


def _find_indicator_columns(table: Table, names: list[str]) -> set[str]:
    """Return the columns in which every row is true or false, 0 or 1, or null."""
    pattern = ARFF_BOOLEAN_TEXT if table.format == "arff" else BOOLEAN_TEXT

    def filter_matching(candidates: list[str], batches: Iterator[RowBatch]) -> Iterator[list[str]]:
        for rows in batches:
            candidates = [name for name in candidates if _matches_all(rows.batch[name], pattern)]
        yield candidates

    types = {name: table.get_type(name) for name in names}
    boolean_names = {name for name in names if pa.types.is_boolean(types[name])}
    candidates = [n for n in names if is_numeric_type(types[n]) or types[n] == pa.string()]
    if candidates:
        (candidates,) = filter_matching(candidates, iter([table.read_sample(candidates)]))
    if not candidates:
        return boolean_names
    matching = table.scan_unfiltered(candidates).map_partitions(
        partial(filter_matching, candidates)
    )
    return boolean_names | set(candidates).intersection(*matching.collect())


def _matches_all(column: pa.Array, pattern: str) -> bool:
    # The pattern matches few distinct values, so the first hundred decide.
    return bool(
        match_regex(dictionary_encode(column).values[:100].cast(pa.string()), pattern).all()
    )


def _format_items(name: str, values: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(
        to_string_scalar(name), values.cast(pa.string()), to_string_scalar("=")
    )


def _encode_values(name: str, rows: RowBatch) -> DictionaryColumn:
    values, codes = dictionary_encode(rows.batch[name])
    if values.type == pa.string():
        values, codes = deduplicate_dictionary(nullify_blank(values), codes)
    return DictionaryColumn(_format_items(name, values), codes)


def _encode_indicator(name: str, rows: RowBatch) -> DictionaryColumn:
    column = rows.batch[name]
    if pa.types.is_boolean(column.type):
        is_true = to_mask(column)
    elif is_numeric_type(column.type):
        is_true = to_floats(column) == 1
    else:
        encoded = dictionary_encode(column)
        is_true = encoded.map_to_numpy(match_regex(encoded.values, TRUE_TEXT), False)
    return DictionaryColumn(to_string_array([name]), is_true - np.int32(1))


def _encode_bins(
    name: str, convert: ColumnConverter, edges: list[float], rows: RowBatch
) -> DictionaryColumn:
    numbers = convert(rows)
    codes = np.searchsorted(edges, to_floats(numbers), "right").astype(np.int32)
    codes[to_numpy(numbers.is_null())] = -1
    return DictionaryColumn(_format_items(name, to_string_array(format_bin_names(edges))), codes)


def _format_parent_names(hierarchy: Hierarchy) -> pa.Array:
    """Return each row's name at level 1, with its path if another member has the same name."""
    name_codes = dictionary_encode(hierarchy.get_level_names(1)).codes
    first_rows = np.unique(hierarchy.get_member_codes(1), return_index=True)[1]
    is_ambiguous = (np.bincount(name_codes[first_rows]) > 1)[name_codes]
    levels = [hierarchy.get_level_names(i).to_pylist() for i in range(1, len(hierarchy.levels))]
    return to_string_array(
        f"{name} ({', '.join(ancestors)})" if needs_path else name
        for needs_path, name, *ancestors in zip(is_ambiguous, *levels, strict=True)
    )


def _build_records(
    encoders: list[ItemEncoder], required: list[str], ignore_case: bool, keys: bool, rows: RowBatch
) -> Records:
    if required:
        is_complete = np.all([to_numpy(rows.batch[name].is_valid()) for name in required], axis=0)
        rows = rows.filter_rows(is_complete, "rows with a missing value")
    dictionaries, first_code = [], 0
    item_codes = np.empty((len(encoders), len(rows.positions)), np.int32)
    for column_index, encode in enumerate(encoders):
        values, codes = encode(rows)
        item_codes[column_index] = np.where(codes < 0, -1, codes + first_code)
        dictionaries.append(values)
        first_code += len(values)
    is_present = item_codes.T >= 0
    items = pa.concat_arrays(dictionaries)
    items = pc.utf8_lower(items) if ignore_case else items
    labels = deduplicate_dictionary(items, item_codes.T[is_present]).to_arrow()
    return Records(
        lengths_to_offsets(is_present.sum(axis=1)),
        dictionary_encode(labels).to_arrow(),
        dropped=rows.dropped,
        keys=rows.origin.build_record_keys(rows.positions) if keys else None,
        weights=get_row_weights(rows),
    )
