"""The count plan: the database stays partitioned, and the driver stores only candidates."""
