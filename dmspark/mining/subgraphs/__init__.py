"""Frequent connected subgraphs of labelled graphs."""
