"""Time evolution and thermal states against tuned peers: the time to the same accuracy."""
