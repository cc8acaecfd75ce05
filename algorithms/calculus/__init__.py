"""Calculus and differential equations on quantics grids."""
