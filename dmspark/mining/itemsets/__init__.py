"""Frequent itemsets, and the association rules that follow from them."""
