"""Ground and excited states by the density-matrix renormalisation group, on any tree."""
