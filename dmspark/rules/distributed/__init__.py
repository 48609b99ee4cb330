"""Derivation of rules on the workers, from itemsets that no machine has to hold."""
