"""The sequential loops of the synthetic data generators."""
