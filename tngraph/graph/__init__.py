"""Tensors, networks and their rewrites, and `einsum`."""
