"""Frequent sequences under time constraints, and sequential rules."""
