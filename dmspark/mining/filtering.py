"""The `filter` method that patterns and rules of all families share."""

import copy
from dataclasses import replace
from typing import Any, ClassVar, Self

import pyarrow as pa

from dmspark.errors import InputError
from dmspark.mining.core.options import FilterOptions
from dmspark.mining.core.settings import PatternSettings
from dmspark.options import ensure_list, expand_option_groups
from dmspark.results.result import Result
from dmspark.results.schema import StoredRecord
from dmspark.rules.conditions import parse_measure_condition, split_conditions
lazy from dmspark.mining.core.row_filter import LabelSelector, RowFilter

RULE_SIDES = ("antecedent", "consequent")


class FilterableResult[Settings: StoredRecord = Any](Result[Settings]):
    """Patterns or rules, from which `filter` selects."""

    #: The list column whose size is a pattern's length, unless that is its number of labels.
    length_column: ClassVar[str | None] = None

    @expand_option_groups(FilterOptions)
    def filter(self, options: FilterOptions) -> Self:
        """Select the patterns or rules that satisfy all the given conditions.

        A result with an `output` remains lazy: each use of the new result scans the rows.

        Returns:
            A result of the same class, whose heading states the conditions.

        Example:
            >>> itemsets = dm.mine_itemsets([["a", "b"], ["a"]], min_count=1)
            >>> itemsets.filter(contains="a", having="count<2").to_arrow()["items"].to_pylist()
            [['a', 'b']]
        """
        settings: Any = self.settings
        pattern_settings: PatternSettings = getattr(settings, "patterns", settings)
        row_filter = self._build_row_filter(options, pattern_settings)
        filtered = copy.copy(self)
        if self.lazy_table is None:
            batches = [batch.filter(row_filter(batch)) for batch in self._table.to_batches()]
            filtered._set_table(pa.Table.from_batches(batches, self.schema))
        else:
            filtered._set_table(self.lazy_table.filter_rows(row_filter))
        row_filters = [*pattern_settings.row_filters, *options.describe_conditions()]
        new_settings: Any = replace(pattern_settings, row_filters=row_filters)
        if pattern_settings is not settings:
            new_settings = replace(settings, patterns=new_settings)
        filtered.settings, filtered.stats = new_settings, copy.deepcopy(self.stats)
        return filtered

    def _build_row_filter(self, options: FilterOptions, settings: PatternSettings) -> RowFilter:
        column_names = self.schema.names
        label_columns = [side for side in RULE_SIDES if side in column_names] or column_names[:1]
        allowed_labels = []
        for side in RULE_SIDES:
            if values := ensure_list(getattr(options, side)):
                if side not in column_names:
                    raise InputError(f"{side} filters rules, not {self.name}; use contains")
                allowed_labels.append((side, LabelSelector.from_values(values, settings)))
        texts = split_conditions(ensure_list(options.having))
        conditions = list(map(parse_measure_condition, texts))
        for text, condition in zip(texts, conditions, strict=True):
            for measure in set(condition.measures).difference(column_names):
                raise InputError(
                    f"having={text!r}: these {self.name} have no column {measure}; their columns "
                    f"are {', '.join(column_names)}"
                )
        return RowFilter(
            label_columns,
            [LabelSelector.from_values([item], settings) for item in ensure_list(options.contains)],
            allowed_labels,
            conditions,
            [self.length_column] if self.length_column else label_columns,
            options.min_length,
            options.max_length,
        )
