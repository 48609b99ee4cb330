"""Generators of synthetic baskets, sequences and trees."""
