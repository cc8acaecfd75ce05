"""Algorithms, written on the public names of `tngraph` alone."""
