"""Cube results: navigation, pivot tables, ranking, refresh and storage."""
