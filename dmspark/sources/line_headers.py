"""Detection of a header that is narrower than the records below it, such as `itemList,,`."""

import re
from collections import Counter
from itertools import chain

from dmspark.sources.text.layout import get_row_width

#: Column names that exports of baskets and sequences commonly have.
COLUMN_NAME = re.compile(
    r"(?:(?:item|product|basket|transaction|order|article|event|sequence|path|page)(?:s|\(s\))?"
    r"[ _.-]?(?:\d+|id|no|name|list|set|description)?s?|t?id|goods|purchases"
    r"|values?|(?:column|field) ?\d+)",
    re.IGNORECASE,
)
#: A first label that never recurs is suspect if fewer than this fraction of the others are unique.
MAX_UNIQUE_LABEL_FRACTION = 0.01
MIN_EVIDENCE_LABELS = 200


def find_short_header(rows: list[list[str]], is_spaced: bool) -> str | None:
    """Return the first row as text if it may be a header that does not span the other rows."""
    names = [field for field in rows[0] if field]
    if not set(names).isdisjoint(chain.from_iterable(rows[1:])):
        return None
    label_counts = Counter(filter(None, chain.from_iterable(rows[1:])))
    width = max(map(get_row_width, rows[1:]), default=0)
    # A header that spans rows of several fields may be that of a table.
    if not width or len(names) >= max(width, 2):
        return None
    has_column_names = all(COLUMN_NAME.fullmatch(name) for name in names)
    # item1 is a label, not a column name, where item2 and item3 are labels.
    if has_column_names and not any(map(COLUMN_NAME.fullmatch, label_counts)):
        return ", ".join(names)
    unique_count = sum(count == 1 for count in label_counts.values())
    is_outlier = (
        len(names) == 1
        and not is_spaced
        and not re.search(r"\d", names[0])
        and label_counts.total() >= MIN_EVIDENCE_LABELS
        and unique_count < MAX_UNIQUE_LABEL_FRACTION * label_counts.total()
    )
    return names[0] if is_outlier else None
