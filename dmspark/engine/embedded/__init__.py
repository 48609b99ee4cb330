"""The embedded engine: threads in the driver process, and Arrow's file systems."""
