"""Classifiers and regressors: a tree of weights against a product of feature vectors."""
