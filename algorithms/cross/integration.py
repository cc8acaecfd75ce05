"""Integrals in many dimensions, by cross interpolation on Gauss nodes."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import tngraph as tg
from tngraph.algorithms.cross.black_box import BlackBox, Function
from tngraph.algorithms.cross.grid import checked_bounds
from tngraph.algorithms.cross.interpolation import Cross, tci

_NODES = 8, 12, 18, 28, 44, 70, 110, 180


class _IntegralFields(NamedTuple):
    value: Any
    error: float
    """The absolute difference from the rule before, which had fewer nodes."""
    evaluations: int
    converged: bool


class Integral(_IntegralFields, tg.io.Result):
    __slots__ = ()


@tg.Iterations.interruptible()
@tg.repeatable()
def integrate(
    f: Function, bounds: Any, tol: float = 1e-10, max_evaluations: float = 10**7, **options: Any
) -> Integral:
    """The integral over a box of `f`, which takes (n, variables) coordinates to (n,) values.

    Nodes are added until two rules agree to the relative `tol`. The options are those of `tci`.
    """
    low, high = checked_bounds(bounds).T[:, :, None]
    found = Integral(math.nan, math.inf, 0, False)

    def so_far(unfinished: Cross | None) -> Integral | None:
        spent = found.evaluations + (unfinished.evaluations if unfinished else 0)
        if found.evaluations:
            return found._replace(evaluations=spent, converged=False)
        if unfinished and unfinished.history:
            return Integral(unfinished.tree.sum(site_weights), math.inf, spent, False)
        return None

    with tg.Iterations.interruptible(so_far):
        for count in _NODES:
            nodes, weights = np.polynomial.legendre.leggauss(count)
            site_weights = dict(enumerate((high - low) * weights / 2))
            coordinates = partial(_coordinates, low + (high - low) * (nodes + 1) / 2)
            dims, left = [count] * len(low), max_evaluations - found.evaluations
            box = BlackBox(partial(_composed, f, coordinates), dims, describe=coordinates)
            cross = tci(box, dims, max(tol / 100, 1e-13), max_evaluations=left, **options)
            spent = found.evaluations + cross.evaluations
            stopped = cross.reason not in ("converged", "limit", "only zeros")
            if stopped and found.evaluations:
                return found._replace(evaluations=spent)
            value = cross.tree.sum(site_weights)
            error = abs(value - found.value) if found.evaluations else math.inf
            # An integral that cancels to zero can be no more exact than its terms.
            typical = abs(cross.tree.evaluate(box.random(64, np.random.default_rng(0)))).mean()
            noise = 1e-14 * typical * math.prod((high - low).ravel().tolist())
            agreed = bool(error <= max(tol * abs(value), noise)) and cross.converged
            found = Integral(value, error, spent, agreed)
            if agreed or stopped or spent >= max_evaluations:
                break
        return found


def _coordinates(nodes: np.ndarray, points: Any) -> Any:
    return nodes[np.arange(len(nodes)), points]


def _composed(f: Function, inner: Function, points: np.ndarray) -> Any:
    return f(inner(points))
