"""Benchmarks of dmspark against its peers, with equal results. Run `python -m benchmarks`."""
