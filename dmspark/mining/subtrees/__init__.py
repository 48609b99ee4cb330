"""Frequent subtrees of rooted, ordered, labelled trees."""
