"""Training data: feature encoding, column statistics, binning, row weights and folds."""
