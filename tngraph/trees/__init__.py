"""Acyclic networks: their algebra, their messages, and the sweep that algorithms run on."""
