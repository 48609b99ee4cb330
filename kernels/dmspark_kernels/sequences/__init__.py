"""Sequential pattern kernels.

A row lists its items by time, and by code within an event; an item's mark is its event's time. In a
pattern the mark is the event index: <(a b)(c)> is the symbols (a, 0), (b, 0), (c, 1).
"""
