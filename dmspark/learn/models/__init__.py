"""The models, each with the function that fits it."""
