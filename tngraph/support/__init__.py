"""Plumbing that every layer may use: threads, compilation, units, progress and archives."""
