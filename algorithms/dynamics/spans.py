"""One span of an evolution: two steps of the fine run, and one of the coarse."""

from typing import NamedTuple

import numpy as np

import tngraph as tg
from tngraph.algorithms.dynamics.arguments import Problem
from tngraph.algorithms.dynamics.control import Pace
from tngraph.algorithms.dynamics.integrator import Accuracy, Advance
from tngraph.algorithms.dynamics.method import Method
from tngraph.algorithms.dynamics.tracks import Track, Tracks, coarse_tolerance, distance

_FAINT_DIRECTIONS = 8  # that a bond keeps beyond its need where the norm changes, as they may grow
_EXPONENTIAL_SHARE = 0.03  # of a cut's error; observables feel an exponential's far more
_FAINT_SHARE = 1e-6  # the same, where it must follow the faint directions too


class Span(NamedTuple):
    tracks: Tracks
    arrivals: dict[float, Track]
    """Of the fine run, by time: at the end, and in the middle if that is one of the user's."""
    cuts: np.ndarray
    """The errors of the fine run's."""
    forced: np.ndarray
    """The same, with 0 for each that `max_bond` did not force."""


def taken(problem: Problem, method: Method, tracks: Tracks, times: list[float], pace: Pace) -> Span:
    (fine, coarse, ratio, _), (start, middle, end) = tracks, times
    composition = method.compositions[pace.order]

    def advanced(track: Track, through: list[float], accuracy: Accuracy) -> Advance:
        stages, scalar = problem.generator.steps(composition, through)
        return method.integrator.advance(track.state, stages, accuracy).times_exp(scalar)

    tol = pace.cut_tolerance(end - start, len(composition.stages), len(fine.state))
    accuracy, arrivals, errors = _accuracy(problem, tol, _FAINT_DIRECTIONS), {}, []
    stops_midway = start < middle < end and middle in problem.times
    for part in (times[:2], times[1:]) if stops_midway else (times,):
        found = advanced(fine, part, accuracy)
        arrivals[part[-1]] = fine = fine.after(found)
        errors.append(found.errors)
    cuts = np.concatenate(errors)

    rougher = _accuracy(problem, coarse_tolerance(cuts, ratio), spare=0)
    coarse = coarse.after(advanced(coarse, [start, end], rougher))
    is_forced = cuts > max(2 * tol, method.rounding(0.0))
    tracks = Tracks(fine, coarse, ratio, distance(fine.state, coarse.state))
    return Span(tracks, arrivals, cuts, cuts * is_forced)


def _accuracy(problem: Problem, tol: float, spare: int) -> Accuracy:
    """The `spare` directions are kept only where the norm changes."""
    if problem.generator.is_unitary:
        return Accuracy(tg.Truncation(problem.max_bond, tol), _EXPONENTIAL_SHARE * tol)
    cut = tg.Truncation(problem.max_bond, tol, spare=spare)
    return Accuracy(cut, _FAINT_SHARE * tol)
