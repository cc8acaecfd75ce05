"""The solvers that train every entry of every tensor, on any features: sweeps and descent."""

import math
from collections.abc import Callable, Iterator

import numpy as np

import tngraph as tg
from tngraph.algorithms.magnitudes import binary_scale
from tngraph.algorithms.observations import Observations
from tngraph.algorithms.supervised import descent, sweeping, weights
from tngraph.algorithms.supervised.feature_map import Features
from tngraph.algorithms.supervised.kernels import best_ridge
from tngraph.algorithms.supervised.losses import Objective
from tngraph.algorithms.supervised.training import FEW_ROWS, Progress, Solver, Task

MANY_ROWS = 5000
"""From which descent is the better for its time, and sweeps lose little by holding rows out."""
_MAX_BOND, _TOL, _PATIENCE = 20, 1e-2, 2
_TIE = 0.03  # of what a model gains over scores of zero
_SURVEYED_ROWS = 600
_FEW_COLUMNS = 128  # past which a survey of a large table says little about its best spread
_LARGEST_FEATURE = 1e150  # whose square is in range
_SPREADS = 2.0, 0.02, 0.15, 0.6, 6.0
_SOFTMAX_RIDGE = 0.02  # the least share of the penalty that suits least squares
_LEAST_SQUARES, _LEAST_ENTROPY = 1e-9, 1e-2  # losses under which a fit is as good as exact


class FullCores:
    def __init__(self, task: Task, sweeps: bool) -> None:
        if task.observations.counts.sum() < MANY_ROWS:
            task = _repeated(task)
        else:
            task = task._replace(observations=task.observations.without_copies(task.rows))
        self.task, self.sweeps, self.features = task, sweeps, task.features
        self.training, self.held_out = task.observations, None
        holds_out = task.settings.early_stopping
        if holds_out is None:
            holds_out = len(task.rows) >= (MANY_ROWS if sweeps else FEW_ROWS)
        if holds_out:
            self.training, self.held_out = task.split()
        self.surveyed = task.random.permutation(self.training.rows)[:_SURVEYED_ROWS]
        self.alpha = task.settings.alpha

    def choose_spread(self) -> None:
        """With the penalty that goes with it, by leaving out each of some rows in turn."""
        rows = self.task.rows
        if len(rows) >= MANY_ROWS and rows.shape[1] > _FEW_COLUMNS:
            return
        tried = [self.features.with_spread(spread, rows) for spread in _SPREADS]
        fits = list(map(self._ridge, tried))
        self.features = tried[fits.index(min(fits))]
        if self.alpha is None and self.sweeps:
            self.alpha = min(fits)[1]

    def solve(self, start: tg.Tree | Callable[[int], tg.Topology]) -> Solver:
        """From a tree, or from what gives the topology for a number of sites."""
        task, bond = self.task, self.task.settings.max_bond or _MAX_BOND
        some = self.features.vectors(task.rows[self.surveyed])
        _check_magnitudes(some)
        if not isinstance(start, tg.Tree):
            outputs = len(task.objective.targets)
            start = weights.start(start(len(some)), some, outputs, bond, task.random)
        # Single precision is twice as fast, which matters only for a large problem.
        is_large = len(task.rows) * start.parameters > 1e7
        dtype = np.dtype(np.float32 if is_large or not self.sweeps else float)
        tree, objective = start.to(task.settings.backend, dtype), task.objective_of(self.training)
        if self.sweeps:
            if self.alpha is None:
                self.alpha = self._ridge(self.features)[1]
            vectors = self._all_vectors(some.shape[:2], tree)
            wanted = objective.to(tree.backend, dtype)
            passes = sweeping.sweeps(tree, vectors, wanted.targets, wanted.loss, self.alpha, bond)
        else:
            passes = descent.epochs(
                tree,
                lambda at: self.features.vectors(task.rows[self.training.rows[at]], dtype),
                objective,
                task.settings.max_sweeps,
                self.alpha or 0.0,
                task.settings.dropout,
                task.random,
            )
        return self._watched(tree, passes, objective)

    def _watched(
        self, start: tg.Tree, passes: Iterator[tuple[tg.Tree, float]], objective: Objective
    ) -> Solver:
        settings, name = self.task.settings, "sweeps" if self.sweeps else "descent"
        floor = _LEAST_ENTROPY if objective.heads else _LEAST_SQUARES
        tol = _TOL if settings.tol is None else settings.tol
        best = tg.Plateau(start.to(dtype=float), tol, floor)
        # Descent gains most at its end, as its rate falls.
        patience = _PATIENCE if self.sweeps else max(settings.max_sweeps // 2, _PATIENCE)
        yield Progress(name, best.model, {})
        for tree, value in passes:
            if not math.isfinite(value):
                raise ValueError("the loss overflowed: the features are too large")
            figures = {"loss": value, "bond": tree.max_bond}
            if self.held_out is None:
                best.see(value, tree.to(dtype=float), math.inf)
            else:
                scores = weights.scores(tree, self.features, self.task.rows[self.held_out.rows])
                judged = self.task.objective_of(self.held_out)
                found = judged.calibrated(scores)
                gain = judged.loss(0 * scores).value() / judged.total - found.loss
                figures["validation_loss"] = found.loss
                # Held-out losses are noisy, and a later model of descent has settled more.
                tie = 0.0 if self.sweeps else min(_TIE * max(gain, 0), found.loss / 2)
                is_excused = settings.tol is None and found.loss < best.loss + tie and tie > 0
                best.see(found.loss, tree.to(dtype=float) * found.scale, tie, float(not is_excused))
            yield Progress(name, best.model, figures, best.stalls >= patience, best.loss)

    def _ridge(self, features: Features) -> tuple[float, float]:
        objective = self.task.objective.at(self.surveyed)
        vectors = features.vectors(self.task.rows[self.surveyed])
        each = np.bincount(self.training.rows, self.task.weights_of(self.training))[self.surveyed]
        error, alpha = best_ridge(vectors, objective.targets, each)
        if not objective.heads:
            return error, alpha
        # A logit's penalty is that of a chance times the labels' variance, where they are noisy.
        variance = error / each.sum() / (len(objective.heads) - 1)
        unexplained = min(error / each.sum() / (objective.targets.var(1).sum() + 1e-30), 1)
        return error, alpha * max(variance * unexplained, _SOFTMAX_RIDGE)

    def _all_vectors(self, sizes: tuple[int, ...], tree: tg.Tree) -> tg.Array:
        rows, backend = self.training.rows, tree.backend
        shape = (*sizes, len(rows))
        if (need := math.prod(shape) * tree.dtype.itemsize) > backend.free_bytes() / 2:
            raise tg.TooLargeError(
                f"the rows' vectors need {need:,} bytes, over half of what is free: "
                "use solver='descent', which holds one batch at a time"
            )
        vectors = backend.zeros(shape, tree.dtype)
        for part in weights.chunks(tree, len(rows)):
            own = self.features.vectors(self.task.rows[rows[part]], tree.dtype)
            vectors[:, :, part] = backend.from_host(own)
        return vectors


def _repeated(task: Task) -> Task:
    """With a row for each observation, in an order of their own: so a whole weight is a repeat."""
    keys = np.hstack(
        [task.rows / binary_scale(task.rows.astype(float), 0), task.objective.targets.T]
    )
    merged = task.observations.merged(keys).without_copies(keys)
    order = merged.rows.repeat(merged.counts)
    each = (merged.weights / merged.counts).repeat(merged.counts)
    return task._replace(
        rows=task.rows[order],
        objective=task.objective.at(order),
        observations=Observations(np.arange(len(order)), each, np.ones_like(order)),
        emphasis=None if task.emphasis is None else task.emphasis[order],
    )


def _check_magnitudes(vectors: np.ndarray) -> None:
    """The named features scale themselves, but a user's function may not."""
    for site, largest in enumerate(abs(vectors).max((1, 2))):
        if largest and not 1 / _LARGEST_FEATURE < largest < _LARGEST_FEATURE:
            raise ValueError(
                f"the features of site {site} reach {largest:.3g}: scale them to about 1"
            )
