"""Association rules: generation from itemsets, interest measures, filtering and ranking."""
