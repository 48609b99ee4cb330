"""Distributed output: workers write Parquet parts, and the driver commits them with a manifest."""
