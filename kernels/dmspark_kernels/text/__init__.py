"""Text kernels: splitting into fields, encoding and hashing spans, parsing times, formatting."""
