"""Readers: files and frames to Arrow tables, baskets, sequences and trees."""
