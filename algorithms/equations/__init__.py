"""Linear systems on a tree."""
