"""Kernels that encode distinct keys and sort rows by group."""
