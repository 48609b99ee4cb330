"""Division of a search task by the estimates of a probe."""
