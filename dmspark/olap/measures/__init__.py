"""Aggregate functions, their mergeable states, and the cuboid that stores those states."""
