"""Operators as sums of products, ready models, and their channels across a cut."""
