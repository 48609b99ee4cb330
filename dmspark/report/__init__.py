"""Presentation of results: terminal tables, Matplotlib figures and HTML reports."""
