"""Kernels that parse and validate graphs."""
