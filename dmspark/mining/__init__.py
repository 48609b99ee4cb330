"""Frequent pattern mining: shared core, execution plans and one package per pattern family."""
