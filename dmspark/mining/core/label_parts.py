"""The option `exclude` for families whose labels are composite, such as edge types."""

from itertools import compress

import numpy as np
import pyarrow as pa

from dmspark.columns.dictionary import dictionary_encode
from dmspark.columns.lookup import find_label_codes
from dmspark.mining.core.database import RecordDatabase
from dmspark.mining.core.family import PatternFamily
from dmspark.mining.core.label_options import FrequentLabels, reject_case_mismatches
from dmspark.results.stats import Stats


def exclude_label_parts(family: PatternFamily, database: RecordDatabase, stats: Stats) -> None:
    """Remove the labels that have a part in `database.unmatched_exclude`, and report the rest."""
    exclude = database.unmatched_exclude
    parts = family.split_labels(database.labels.values) if exclude else []
    if not parts:
        return
    values, codes = dictionary_encode(pa.concat_arrays([part.cast(pa.string()) for part in parts]))
    excluded_codes = find_label_codes(exclude, values)
    unmatched = list(compress(exclude, excluded_codes < 0))
    reject_case_mismatches(unmatched, values)
    FrequentLabels(values, None).report_unmatched(stats, "exclude", unmatched, exact=True)
    is_excluded = np.isin(codes, excluded_codes[excluded_codes >= 0]).reshape(len(parts), -1)
    database.labels, database.unmatched_exclude = database.labels.take(~is_excluded.any(axis=0)), []
