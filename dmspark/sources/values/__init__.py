"""Column types and values: inference, numbers, times, keys, conditions and expressions."""
