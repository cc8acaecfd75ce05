"""Functions learned, integrated and optimised by calling them."""
