"""The grow plan: tasks partition the search space, and each reads a database copy or shard."""
