"""How members are labelled and ordered for display."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmspark.columns.arrays import to_numpy
from dmspark.columns.strings import to_string_array
from dmspark.olap.build.members import NULL_LABEL
from dmspark.sources.values.categories import rank_calendar_names
from dmspark_kernels.arrays import Indices

ALL_LABEL = "ALL"
#: A longer list of distinct members cannot be spellings of months or weekdays.
MAX_CALENDAR_NAMES = 100


def format_member(member: Any) -> str:
    """Format a member, in quotes if it could be mistaken for ALL, null or nothing."""
    if member is None:
        return NULL_LABEL
    text = str(member)
    return f'"{text}"' if text.strip('"').upper() in (ALL_LABEL, NULL_LABEL.upper(), "") else text


def rank_categories(members: pa.Array, categories: Sequence[str] | None) -> Indices | None:
    """Rank distinct members by `categories` or by the calendar; None if neither applies.

    Members that `categories` lacks come last.
    """
    if members.type != pa.string() or not len(members):
        return None
    if categories:
        indices = pc.index_in(members, to_string_array(categories))
        return np.where(to_numpy(indices.is_valid()), to_numpy(indices), len(categories))
    if len(members) > MAX_CALENDAR_NAMES or (ranks := rank_calendar_names(members)) is None:
        return None
    return ranks.astype(np.int64)


def argsort_members(members: pa.Array, categories: Sequence[str] | None = None) -> list[int]:
    """Return the display order of distinct non-null members: by category, then natural."""
    ranks = rank_categories(members, categories)
    sort_keys = [
        (0 if ranks is None else ranks[index], _get_natural_sort_key(member))
        for index, member in enumerate(members.to_pylist())
    ]
    return sorted(range(len(members)), key=sort_keys.__getitem__)


def select_visible_members(
    member_orders: Mapping[str, Sequence[str]], cells: pa.Table | pa.RecordBatch
) -> dict[str, list[str]]:
    """Restrict the category order of each dimension to the members that `cells` shows."""
    visible_orders = {}
    for name, categories in member_orders.items():
        members = set(cells[name].unique().to_pylist())
        visible_orders[name] = [category for category in categories if category in members]
    return visible_orders


def _get_natural_sort_key(member: Any) -> Any:
    """Compare the numbers in a string by value, and put a range without lower bound first."""
    if not isinstance(member, str):
        return member
    tokens = re.split(r"(^-?\d+(?:\.\d+)?|\d+)", member.casefold())
    values = [float(token) if index % 2 else token for index, token in enumerate(tokens)]
    return not member.startswith(".."), values
