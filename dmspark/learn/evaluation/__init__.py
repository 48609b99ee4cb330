"""Costs, measures, cross-validation and attribute ranking. Nothing here imports a model."""
