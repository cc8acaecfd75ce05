"""Runs what the compiler made: the tier, the cache, slices, workers, checkpoints and rescaling."""
