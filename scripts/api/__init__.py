"""Generators of the type stub and the API reference, from the signatures and docstrings."""
