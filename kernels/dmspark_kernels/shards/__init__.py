"""Projection of records onto the shards of pattern prefixes."""
