"""Models of sequences of any length, and of trees."""
