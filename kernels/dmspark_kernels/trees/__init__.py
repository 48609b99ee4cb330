"""Kernels that parse tree notations into preorder labels and depths."""
