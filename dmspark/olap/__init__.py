"""Data cubes and attribute-oriented induction, built on mergeable aggregates."""
