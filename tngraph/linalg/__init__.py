"""Factorisations and iterative solvers of bare arrays, on any back end."""

from tngraph.backends.cpu import lookups
from tngraph.linalg.arnoldi import gmres
from tngraph.linalg.diagonal import preconditioned_lowest
from tngraph.linalg.exponential import Exponential, exponential
from tngraph.linalg.factors import Factors, eigh, leading_svd, qr, svd, truncated_svd, widened
from tngraph.linalg.krylov import Directions, conjugate_gradient, dot, lanczos
from tngraph.linalg.pivoting import Interpolation, maxvol, pivoted_lu, rook
from tngraph.linalg.subspace import davidson
from tngraph.linalg.tracking import GradientError, require_untracked
from tngraph.linalg.truncation import check_limits, truncate

__all__ = [
    "Directions", "Exponential", "Factors", "GradientError", "Interpolation", "check_limits",
    "conjugate_gradient", "davidson", "dot", "eigh", "exponential", "gmres", "lanczos",
    "leading_svd", "lookups", "maxvol", "pivoted_lu", "preconditioned_lowest", "qr",
    "require_untracked", "rook", "svd", "truncate", "truncated_svd", "widened",
]  # fmt: skip
