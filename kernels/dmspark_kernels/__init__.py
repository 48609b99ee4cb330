"""Numba kernels, whose arguments and results are arrays.

A subpackage imports only its own modules and the top-level ones, because its compilation cache is
keyed on those sources (see `cache`).
"""
