"""Distributions learned from samples."""
