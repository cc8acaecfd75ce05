"""Which functions of a column the solver of products learns first: lines, then smooth curves."""

import numpy as np

from tngraph.algorithms.supervised.axes import Axis
from tngraph.linalg import lookups

_FARTHEST = 3.0  # deviations, past which the prior's line is flat, so that products stay tame
_RARE_ROWS = 10  # with which a state's own value has half of its variance
_KNOT_VARIANCE = 0.3  # of a knot's own value, beside 1 for a category's


def prior_of(axes: list[Axis], rows: float) -> lookups.Prior:
    """`rows` is the weight of the training rows."""
    knots = np.array([len(axis.knots) for axis in axes], np.int64)
    parts = zip(*(_parts(axis, rows) for axis in axes), strict=True)
    return lookups.Prior._make([knots, *(np.concatenate(own, dtype=np.float32) for own in parts)])


def line_of(axis: Axis) -> np.ndarray:
    """The column's number at each state, standardised; zero at a state that is no knot."""
    line = np.zeros(axis.unknown + 1)
    if count := len(axis.knots):
        within = (axis.knots - axis.knots[0]) / (axis.knots[-1] - axis.knots[0])
        line[:count] = _standardised(within, axis.shares[:count])
    return line


def _parts(axis: Axis, rows: float) -> tuple[np.ndarray, ...]:
    """The fields of a `Prior` that have a number for each state, in their order."""
    count, shares = len(axis.knots), np.append(axis.shares, 0)
    line, strides, tails, own = np.zeros((4, len(shares)))
    own[count:-1] = shares[count:-1] > 0
    if count:
        on_knots = shares[:count] / shares[:count].sum()
        line[:count] = _standardised(line_of(axis)[:count].clip(-_FARTHEST, _FARTHEST), on_knots)
        tails[:count] = on_knots[::-1].cumsum()[::-1]
        # The outermost knots have no rows, so only the line reaches them.
        own[1 : count - 1] = _KNOT_VARIANCE
        strides[2 : count - 1] = (on_knots[1:-2] + on_knots[2:-1]) / 2 + 1 / count
        # What few rows have gets small gradients, and would otherwise be learned last.
        strides /= tails * (1 - tails) + 0.005
        strides /= max((strides * tails * (1 - tails)).sum(), 1e-3)
    # But what only a row or two have must not be fitted to them.
    own *= shares / (shares + _RARE_ROWS / rows) / (shares * axis.unknown + 0.01)
    return line, strides, tails, own, shares


def _standardised(values: np.ndarray, shares: np.ndarray) -> np.ndarray:
    centred = values - np.average(values, weights=shares)
    deviation = np.sqrt(np.average(centred**2, weights=shares))
    return centred / deviation if deviation > 1e-9 else 0 * centred  # type: ignore[no-any-return]
