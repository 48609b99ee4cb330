"""Kernels for classifiers and similarity search."""
