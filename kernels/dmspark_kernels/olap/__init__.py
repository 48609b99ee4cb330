"""Kernels that merge the partial aggregates of cube cells."""
