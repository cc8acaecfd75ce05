"""Time evolution, and what is made of it: thermal states and correlations in time."""
