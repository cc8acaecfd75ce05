"""The one rule by which every factorisation is cut."""

import math
from bisect import bisect_right
from itertools import accumulate

import numpy as np

from tngraph.linalg.tracking import require_untracked

_DEGENERATE = 1e-8  # relative difference, under which two values are equal
_FEW = 40  # values, for which Python is quicker than NumPy


def check_limits(max_bond: int | None, tol: float, floor: float = 0.0, spare: int = 0) -> None:
    if max_bond is not None and not (hasattr(max_bond, "__index__") and max_bond >= 1):
        raise ValueError(f"max_bond must be an integer >= 1, not {max_bond!r}")
    if not (hasattr(tol, "__float__") and 0 <= tol < math.inf):
        raise ValueError(f"tol must be a finite number >= 0, not {tol!r}")
    if not (floor >= 0 and spare >= 0):
        raise ValueError(f"floor and spare must be >= 0, not {floor!r} and {spare!r}")


def truncate(
    values: np.ndarray, max_bond: int | None, tol: float, floor: float = 0.0, spare: int = 0
) -> tuple[int, float]:
    """How many singular values to keep, and the error of that relative to their norm.

    It needs the fewest whose error is within `tol`, or all above `floor` if those are fewer, but
    at least one. It keeps `spare` more, and at most `max_bond`.
    """
    check_limits(max_bond, tol, floor, spare)
    require_untracked("truncate()", values)
    return rank_and_error(values, max_bond, tol, floor, spare)


def rank_and_error(
    values: np.ndarray, max_bond: int | None, tol: float, floor: float, spare: int
) -> tuple[int, float]:
    """The same, for arguments that have been checked."""
    if not (largest := float(values[0])):
        return min(1 + spare, len(values), max_bond or len(values)), 0.0
    if len(values) < _FEW:
        shares = reversed(values.tolist())
        tails = list(accumulate([(share := value / largest) * share for value in shares]))
    else:
        tails = np.square(np.divide(values[::-1], largest, dtype=float)).cumsum()
    rank = len(tails) - bisect_right(tails, tol * tol * tails[-1])
    if floor:
        rank = min(rank, int(np.count_nonzero(values > floor)))
    rank = min(max(rank, 1) + spare, len(tails), max_bond or len(tails))
    return rank, math.sqrt(tails[-rank - 1] / tails[-1]) if rank < len(tails) else 0.0


def without_split_multiplet(values: np.ndarray, rank: int, max_bond: int | None) -> int:
    """The rank, raised as far as `max_bond` allows past all values that equal the last one kept."""
    least, most = values[rank - 1] * (1 - _DEGENERATE), min(max_bond or len(values), len(values))
    while rank < most and values[rank] > least:
        rank += 1
    return rank
