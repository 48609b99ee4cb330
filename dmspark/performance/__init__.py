"""Synthetic data generators, calibration, cost estimates and experiments."""
