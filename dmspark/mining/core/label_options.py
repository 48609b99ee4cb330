"""Validation of the options whose values are labels, such as `exclude` and `contains`."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from dmspark.columns.lookup import find_label_codes
from dmspark.columns.strings import is_string_type, normalize_text
from dmspark.errors import InputError
from dmspark.mining.core.display_names import DisplayNames
from dmspark.results.stats import Stats
from dmspark.rules.label_matching import describe_unmatched_labels, match_labels
from dmspark.sources.options import lowercase_labels


class FrequentLabels(NamedTuple):
    """The frequent labels of a job, with their display names if any."""

    values: pa.Array
    names: DisplayNames | None

    def report_unmatched(
        self, stats: Stats, option_name: str, option_values: Iterable[Any], exact: bool = False
    ) -> None:
        """Add a note, with the nearest label, for each value that selects no frequent label.

        Unless `exact`, the name of a column selects its `column=value` labels.
        """
        names = self.names
        option_values = [
            value for value in option_values if not (names and names.find_codes([value]))
        ]
        if not option_values:
            return
        labels, codes = (names.to_names(self.values), self.values) if names else (self.values, None)
        for value in option_values:
            notes = describe_unmatched_labels(option_name, [value], labels, codes)
            if exact and not notes and find_label_codes([value], self.values)[0] < 0:
                example = labels[int(match_labels([value], self.values).argmax())]
                notes = [
                    f"{option_name}: no frequent item is called {value}; did you mean {example}?"
                ]
            for note in notes:
                stats.add_note(note)


def reject_case_mismatches(unmatched_exclude: Sequence[Any], labels: pa.Array) -> None:
    """Raise InputError if a value of `exclude` matches nothing but differs from a label in case.

    Mining with that label retained would contradict the evident intent.
    """
    if not unmatched_exclude or not is_string_type(labels.type):
        return
    folded_values = lowercase_labels(map(normalize_text, unmatched_exclude))
    indices = find_label_codes(folded_values, pc.utf8_lower(labels))
    for value, index in zip(unmatched_exclude, indices, strict=True):
        if index >= 0:
            raise InputError(
                f"exclude: no label equals {value!r}, but {labels[index].as_py()!r} differs only "
                "in case; exclude that label instead, or set ignore_case"
            )
