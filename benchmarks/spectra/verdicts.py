"""Whether a solver's answer to a case is right, and whether it says so truly."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

import tngraph as tg
from benchmarks.spectra import oracles
from benchmarks.spectra.cases import drawn
from tngraph.algorithms import dmrg, excited_states

ACCURACY = 1e-8  # of the operator's scale
_ROUNDING = 1e-13  # of that scale, in the exact levels
_SLACK = 1.01  # on what the bond costs the exact state


class Answer(NamedTuple):
    energies: list
    splits: list
    """Of the sites, by the bonds of the states."""
    converged: bool
    errors: list | None = None


class Verdict(NamedTuple):
    miss: float
    """The largest error of a level, over what is allowed."""
    converged: bool
    understatement: float
    """The largest true error over the reported one."""

    @property
    def solved(self):
        return self.miss <= 1


class Exact(NamedTuple):
    """The levels; and if they come from diagonalising, the matrix and the vectors."""

    levels: np.ndarray
    matrix: object
    vectors: np.ndarray | None


def ours(case, seed=0, sector=None):
    H, options = tg.OpSum(case.terms), {"topology": case.topology, "seed": seed, "sector": sector}
    if case.start:
        options["start"] = tg.Tree.product(case.start)
    if case.count == 1:
        found = [dmrg(H, case.bond, **options)]
    else:
        found = excited_states(H, case.count, case.bond, **options)
    return Answer(
        [level.energy for level in found],
        list(found[0].state.splits()),
        all(level.converged for level in found),
        [level.error for level in found],
    )


@cache
def exact(kind, seed):
    case = drawn(kind, seed)
    if case.levels:
        return Exact(case.levels(case.count), None, None)
    matrix = oracles.matrix_of(case.terms)
    levels, vectors = oracles.diagonalised(matrix, case.count)
    return Exact(levels, matrix, vectors)


def judged(kind, seed, answer, wanted=None):
    """A level may be off by the accuracy, or by as much as the exact state cut to the bond is."""
    case, (levels, matrix, vectors) = drawn(kind, seed), wanted or exact(kind, seed)
    scale, dims = oracles.scale_of(case.terms), oracles.dims_of(case.terms)
    allowed = np.full(len(levels), ACCURACY * scale)
    if matrix is not None:
        cut = [oracles.truncated(vector, dims, answer.splits, case.bond) for vector in vectors]
        costs = np.array([np.vdot(state, matrix @ state).real for state in cut]) - levels
        allowed = np.maximum(allowed, _SLACK * costs)
    errors = abs(np.sort(answer.energies) - levels)
    reported = np.array(answer.errors or [math.nan]) + _ROUNDING * scale
    return Verdict((errors / allowed).max(), answer.converged, (errors / reported).max())
