"""Kernels for rooted, ordered, labelled trees.

A row lists its nodes in preorder, with each node's depth as its mark: A(B(C), D) is the codes of A,
B, C, D and the marks 0, 1, 2, 1. A row with several nodes at depth 0 is a forest.
"""
