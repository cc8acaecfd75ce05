"""Factorisations and iterative solvers of bare arrays, on any back end."""

from tngraph.linalg.factors import Factors, eigh, qr, svd, truncated_svd, widened
from tngraph.linalg.krylov import conjugate_gradient, dot, lanczos
from tngraph.linalg.truncation import check_limits, truncate

__all__ = [
    "Factors",
    "check_limits",
    "conjugate_gradient",
    "dot",
    "eigh",
    "widened",
    "lanczos",
    "qr",
    "svd",
    "truncate",
    "truncated_svd",
]
