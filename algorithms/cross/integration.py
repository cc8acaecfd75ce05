"""Adaptive integrals in many dimensions, by cross interpolation on panels of Gauss nodes."""

import inspect
from typing import Any, NamedTuple

import numpy as np

import tngraph as tg
from tngraph.algorithms.convergence import warn_unless_converged
from tngraph.algorithms.cross.black_box import BudgetSpent, Function
from tngraph.algorithms.cross.integrand import Integrand
from tngraph.algorithms.cross.interpolation import tci
from tngraph.algorithms.cross.panels import inside
from tngraph.algorithms.cross.rounds import Rounds

_MOST_ROUNDS = 30
_ADVICE = {
    "max_evaluations": "raise max_evaluations or tol",
    "max_bond": "raise max_bond or tol, or change variables so that no jump or ridge is slanted",
    "limit": "raise tol, or change variables so that no jump or ridge is slanted",
    "noise": "the values are noisy, have lost digits or oscillate too fast, so raise tol",
    "rounding": "the integral is too small beside the rounding of its values, so raise tol",
    "singularity": "it may diverge; if not, raise tol, or move the singularity to a bound at 0",
    "slow tail": "it may diverge at infinity; if not, raise tol, or substitute x = exp(u)",
    "too many panels": "it may oscillate without end; if not, raise tol or split the range",
    "only zeros": "if the function is not zero everywhere, give a place where it is not in points",
}


class _IntegralFields(NamedTuple):
    value: Any
    error: float
    """An estimate of the absolute error, which is usually too high."""
    evaluations: int
    converged: bool


class Integral(_IntegralFields, tg.io.Result):
    __slots__ = ()


@tg.Iterations.interruptible()
@tg.repeatable()
def integrate(
    f: Function,
    bounds: Any,
    tol: float = 1e-10,
    max_evaluations: float = 10**7,
    *,
    points: Any = None,
    seed: int | None = 0,
    executor: Any = None,
    callback: tg.Callback | None = None,
    **options: Any,
) -> Integral:
    """The integral over a box of `f`, which takes (n, variables) coordinates to (n,) values.

    Args:
        bounds: (low, high), or a list of those. They may be infinite.
        tol: the relative error. An integral that cancels needs only 1e-13 of that of |f|.
        points: places that must not be missed, such as narrow peaks, as (n, variables).
        options: those of `tci`, such as `max_bond` and `topology`.
    """
    box = _checked_box(bounds)
    inspect.signature(tci).bind_partial(**options)  # now, since a small grid needs no tci
    tg.linalg.check_limits(options.get("max_bond"), tol)
    if not max_evaluations >= 1:
        raise ValueError(f"max_evaluations must be at least 1, not {max_evaluations!r}")
    given = _checked_points(points, box)
    integrand = Integrand(f, box, max_evaluations, executor)
    rounds = Rounds(integrand, tol, given, seed, options)

    def so_far(_inner: Any) -> Integral | None:
        return None if np.isnan(rounds.value) else _result(rounds, converged=False)

    # Formulas overflow far out, and the values that matter are checked.
    with tg.Iterations.interruptible(so_far), np.errstate(all="ignore"):
        reason = _run(rounds, callback)
        warn_unless_converged("integrate", reason, _advice(rounds, reason))
        return _result(rounds, reason == "converged")


def _run(rounds: Rounds, callback: tg.Callback | None) -> str:
    """Gives the reason why it ended."""
    with tg.Iterations("integrate", _MOST_ROUNDS, callback) as run:
        for _ in run:
            try:
                reason = rounds.advance()
            except BudgetSpent:
                reason = "max_evaluations"
            figures = {"value": rounds.value, "error": rounds.error}
            run.record(reason == "converged", **figures, evaluations=rounds.f.evaluations)
            if reason:
                return reason
        return run.reason


def _advice(rounds: Rounds, reason: str) -> str:
    if reason == "max_evaluations" and np.isnan(rounds.value):
        return "the budget ran out before a first estimate, so raise max_evaluations"
    advice = _ADVICE.get(reason, _ADVICE["limit"])
    if reason == "max_evaluations" and rounds.whole_grids:  # since no tree of low rank would do
        advice += ". Jumps along slanted lines need very many"
    return f"its error is {rounds.error:.1e}; {advice}"


def _result(rounds: Rounds, converged: bool) -> Integral:
    return Integral(rounds.value, rounds.error, rounds.f.evaluations, converged)


def _checked_box(bounds: Any) -> np.ndarray:
    box = np.atleast_2d(np.array(bounds, float))
    if box.shape[1:] != (2,) or not box.size or np.isnan(box).any():
        raise ValueError(f"bounds must be a (low, high) for each variable, not {bounds!r}")
    if (empty := np.nextafter(box[:, 0], np.inf) >= box[:, 1]).any():
        raise ValueError(f"variable {empty.argmax()} has the bounds {box[empty][0].tolist()}")
    return box


def _checked_points(points: Any, box: np.ndarray) -> np.ndarray:
    given = np.array([] if points is None else points, float)
    if given.size and len(box) > 1 and given.shape[-1:] != (len(box),):
        raise ValueError(f"points must have the shape (n, {len(box)}), not {given.shape}")
    given = given.reshape(-1, len(box))
    within = ((box[:, 0] <= given) & (given <= box[:, 1]) & np.isfinite(given)).all(1)
    if not within.all():
        raise ValueError(f"the point {given[~within][0].tolist()} is outside the bounds")
    return inside(given, *box.T)
