"""Jobs without a target: similar rows, outliers and dense regions."""
