"""The one rule by which every factorisation is cut."""

import math
from bisect import bisect_right
from itertools import accumulate

import numpy as np

from tngraph.linalg.tracking import require_untracked


def check_limits(max_bond: int | None, tol: float) -> None:
    if max_bond is not None and not (hasattr(max_bond, "__index__") and max_bond >= 1):
        raise ValueError(f"max_bond must be an integer >= 1, not {max_bond!r}")
    if not 0 <= tol < math.inf:
        raise ValueError(f"tol must be a finite number >= 0, not {tol!r}")


def truncate(values: np.ndarray, max_bond: int | None, tol: float) -> tuple[int, float]:
    """How many singular values to keep, and the error of that relative to their norm.

    It is the fewest whose error is within `tol`, but at most `max_bond` and at least one.
    """
    check_limits(max_bond, tol)
    require_untracked("truncate()", values)
    listed = values.tolist()  # for the usual few values, Python is quicker than NumPy
    if not (largest := listed[0]):
        return 1, 0.0
    tails = list(accumulate([(value / largest) ** 2 for value in reversed(listed)]))
    rank = len(tails) - bisect_right(tails, tol * tol * tails[-1])
    rank = max(min(rank, max_bond or rank), 1)
    return rank, math.sqrt(tails[-rank - 1] / tails[-1]) if rank < len(tails) else 0.0
