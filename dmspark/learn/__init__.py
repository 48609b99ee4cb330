"""Classifiers, their evaluation, clustering and similarity search."""
