"""Users' tables as sites, and back: the one way in for every estimator."""
