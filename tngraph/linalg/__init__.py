"""Factorisations and iterative solvers of bare arrays, on any back end."""

from tngraph.linalg.factors import Factors, eigh, qr, svd, truncated_svd
from tngraph.linalg.truncation import truncate

__all__ = ["Factors", "eigh", "qr", "svd", "truncate", "truncated_svd"]
