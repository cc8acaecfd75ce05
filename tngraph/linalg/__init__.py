"""Factorisations and iterative solvers of bare arrays, on any back end."""

from tngraph.linalg.factors import Factors, eigh, expanded, qr, svd, truncated_svd
from tngraph.linalg.krylov import conjugate_gradient, dot, lanczos
from tngraph.linalg.truncation import check_limits, truncate

__all__ = [
    "Factors",
    "check_limits",
    "conjugate_gradient",
    "dot",
    "eigh",
    "expanded",
    "lanczos",
    "qr",
    "svd",
    "truncate",
    "truncated_svd",
]
