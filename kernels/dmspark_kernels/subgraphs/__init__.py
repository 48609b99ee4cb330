"""Kernels for frequent connected subgraphs.

A label is an *edge type*: the labels of an edge and of its two endpoints. A row of a block lists a
graph's edges, each with the mark `source << 32 | target`, so no kernel needs node labels. A
self-loop is an edge to a private leaf, which only decoding removes.
"""
