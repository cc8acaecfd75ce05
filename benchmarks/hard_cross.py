"""How often cross interpolation is right on hard functions, and whether it knows."""

import math
import re
import time
import warnings
from typing import NamedTuple
from unittest import mock

import numpy as np

from benchmarks.cross_cases import KINDS, draw
from benchmarks.harness import Seconds, Table
from tngraph import Tree
from tngraph.algorithms import ConvergenceWarning
from tngraph.algorithms.cross.prediction import predict

SLACK = 10  # times the tolerance or the reported error, past which the true error is too large
NOISE_SLACK = 100  # times the noise's standard deviation, for the largest error on a noisy function
_ROUNDING = 1e-13  # errors under this are all alike
_SEEDS = 5, 7  # which tngraph was not tuned on
_BUDGET = 10**7  # evaluations, which is our default
_TENEVA_SECONDS = 3  # for each of its settings
_TENEVA_RANKS = (4, 4), (24, 12)  # its first rank, and the growth each half sweep


class Verdict(NamedTuple):
    solved: bool
    wrong: bool
    """And yet marked as converged."""
    honest: bool
    true_error: float
    reported: float
    reason: str
    evaluations: int
    seconds: Seconds


def _allowed(case):
    return max(SLACK * case.tol, NOISE_SLACK * case.noise)


def _entries(tree, points):
    is_whole_grid = len(points) == math.prod(tree.dims.values())
    return tree.to_dense().ravel() if is_whole_grid else tree.evaluate(points)


def _error(tree, points, expected):
    return float(abs(_entries(tree, points) - expected).max() / abs(expected).max())


def judge(case, seed=0):
    began = time.process_time()
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        found = case.learn(seed)
    seconds = Seconds(time.process_time() - began)
    error = _error(found.tree, case.judged, 1.0 * case.values(case.judged, clean=True))
    right = error <= _allowed(case)
    return Verdict(
        solved=right and (found.converged or bool(case.noise) and found.reason == "noise"),
        wrong=found.converged and not right,
        honest=error <= SLACK * max(found.error, case.noise * found.converged, _ROUNDING),
        true_error=error,
        reported=found.error,
        reason=found.reason,
        evaluations=found.evaluations,
        seconds=seconds,
    )


def teneva_solves(case, seed=0):
    """With either setting, after any sweep: it is told for nothing when to stop.

    It has only chains of real numbers, so it may learn just the real part. It has no start points,
    so its first train has a spike at each.
    """
    import teneva

    expected = 1.0 * case.values(case.judged, clean=True).real
    few = np.random.default_rng(0).integers(len(expected), size=2000)
    starts = [] if case.start is None else case.start
    starts = case.grid.points(*starts.T) if case.grid and len(starts) else starts

    def box(points):
        return 1.0 * case.values(points).real

    def is_right(cores):
        tree, atol = Tree.from_cores(cores), _allowed(case) * abs(expected).max()
        parts = few, slice(None)
        return all(abs(predict(tree, case.judged[p]) - expected[p]).max() <= atol for p in parts)

    def attempt(rank, growth):
        first = Tree.from_cores(teneva.rand(case.dims, rank, seed=seed)).normalised()
        for point in starts:
            first += Tree.product(map(np.equal, point, map(np.arange, case.dims)))
        verdicts, deadline = [], time.process_time() + _TENEVA_SECONDS

        def stop(cores, *_):
            nonlocal deadline
            began = time.process_time()
            verdicts.append(is_right(cores))
            deadline += time.process_time() - began
            return verdicts[-1] or time.process_time() > deadline

        options = {"dr_min": growth, "dr_max": growth, "info": {}, "cb": stop}
        # Its own test of convergence would take most of its time.
        with mock.patch.object(teneva, "accuracy", return_value=1.0), np.errstate(all="ignore"):
            try:
                teneva.cross(box, first.to_cores(), m=_BUDGET, nswp=60, **options)
            except (np.linalg.LinAlgError, ValueError):
                return False
        return any(verdicts)

    return any(attempt(*ranks) for ranks in _TENEVA_RANKS)


def cross(options):
    names = [name for name in KINDS if re.search(options.only, name)]
    columns = "case", "seed", "layout", "reason", "error", "reported", "evaluations", "time"
    table = Table("Cross interpolation of hard functions", *columns, "solved", "by teneva")
    ours, theirs = [], []
    for seed in _SEEDS[: 1 if options.quick else None]:
        for name in names[:: 10 if options.quick else 1]:
            case = draw(name, seed)
            ours.append(found := judge(case, seed))
            theirs.append(teneva_solves(case, seed))
            errors = f"{found.true_error:.0e}", f"{found.reported:.0e}"
            figures = found.reason, *errors, found.evaluations, found.seconds, found.solved
            table.row(name, seed, case.grid and case.grid.layout, *figures, theirs[-1])
    counts = [sum(getattr(v, field) for v in ours) for field in ("wrong", "honest", "solved")]
    columns = "cases", "wrong yet converged", f"error within {SLACK}x the reported"
    table = Table("Cross interpolation of hard functions: totals", *columns, "solved", "by teneva")
    table.row(len(ours), *counts, sum(theirs))
