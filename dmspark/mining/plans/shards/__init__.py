"""The grow plan for a database that no worker can store: each task searches a projection."""
