"""The compiled loops over sectors. Importing any of them imports Numba."""
