"""Compiled walks over a binary tree, for rows of evidence."""
