"""Attribute-oriented induction, after Han, Cai and Cercone."""
