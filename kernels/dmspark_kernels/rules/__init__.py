"""Kernels for association rules, each a triple of row indices into a table of itemsets."""
