"""Baskets from text lines, list columns, one row per item, or the columns of a table."""

from dmspark.sources.baskets.attributes import resolve_bins
from dmspark.sources.baskets.options import BasketOptions
from dmspark.sources.baskets.read import read_baskets

__all__ = ["BasketOptions", "read_baskets", "resolve_bins"]
