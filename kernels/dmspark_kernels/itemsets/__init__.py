"""Itemset kernels. A basket is a row of ascending codes, and a pattern symbol is a code."""
