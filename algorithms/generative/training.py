"""What the swept models share: a start, sweeps, and the choice of the best on held-out rows."""

import math
from collections.abc import Generator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

import tngraph as tg
from tngraph.algorithms.autograd import refuse_gradients
from tngraph.algorithms.estimator import atomic, checked_weights, held_out
from tngraph.algorithms.generative.density import LEAST_SMOOTHING, Density
from tngraph.algorithms.starts import require_trees

_ENOUGH_ROWS = 1000  # above which some can be spared for validation
_PATIENCE = 3
Sweeps = Generator[tuple[tg.Tree, float, bool], Any, None]
"""After each sweep: the tree, its training loss, and whether its topology has changed.
It is told how many sweeps have not paid."""


class Rows(NamedTuple):
    """Distinct rows, with weights that sum to 1."""

    codes: np.ndarray
    weights: np.ndarray
    observations: float
    """How many they stand for, if the lightest is one."""

    @classmethod
    def merged(cls, codes: np.ndarray, weights: np.ndarray) -> "Rows":
        codes, weights = np.ascontiguousarray(codes[weights > 0]), weights[weights > 0]
        keys = codes.view(np.dtype((np.void, codes.shape[1] * codes.itemsize))).ravel()
        _, first, places = np.unique(keys, return_index=True, return_inverse=True)
        return cls(
            codes[first],
            np.bincount(places, weights) / weights.sum(),
            weights.sum() / weights.min(),
        )


@dataclass(eq=False, repr=False)
class SweptDensity(Density):
    """The options of the models that are trained by sweeps.

    Args:
        topology: "chain", "balanced", "random", "data" for a tree built from the columns'
            mutual information, or what `Tree` takes.
        categories: each column's values, as a list or by name, where the data may lack some.
        start: a fitted model or a tree of amplitudes, to begin from.
        early_stopping: hold out `validation_fraction` of the rows, and fit only what holds on
            them. "auto" does so if there are over 1,000 distinct rows.
        tol: it stops after three sweeps that improve the loss by less than this share.
        warm_start: `fit` goes on from the last fit.
    """

    max_bond: int = 16
    topology: Any = "chain"
    categories: Any = None
    start: Any = None
    early_stopping: bool | str = "auto"
    validation_fraction: float = 0.1
    max_sweeps: int = 40
    tol: float = 3e-4
    warm_start: bool = False
    random_state: Any = 0
    backend: Any = None
    callback: tg.Callback | None = None

    def _start(self, rows: Rows, shape: tg.Topology, random: np.random.Generator) -> tg.Tree:
        raise NotImplementedError

    def _sweeps(self, tree: tg.Tree, rows: Rows, cautious: bool, fresh: bool) -> Sweeps:
        """If `cautious`, the fit is to hold on new rows. Unless `fresh`, it is near its end."""
        raise NotImplementedError

    @atomic
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, X_val: Any = None) -> Self:
        """`X_val` are rows to stop early on, in place of a share of `X`."""
        tg.linalg.check_limits(self.max_bond, self.tol)
        start = self.tree_ if (warm := self.warm_start and hasattr(self, "tree_")) else self.start
        codes = self._codes(X, complete=True)[0] if warm else self._first_codes(X)
        weights, random = checked_weights(sample_weight, len(codes)), self._generator()
        self._count(codes, weights)
        rows = everything = Rows.merged(codes, weights)
        check = None
        if X_val is not None:
            check = Rows.merged(other := self._codes(X_val)[0], np.ones(len(other)))
        elif self.early_stopping is True or (
            self.early_stopping == "auto" and len(rows.codes) > _ENOUGH_ROWS
        ):
            codes, weights = codes[weights > 0], weights[weights > 0]
            out = held_out(len(codes), self.validation_fraction, random)
            rows, check = (Rows.merged(codes[mask], weights[mask]) for mask in (~out, out))
        if start is None:
            tree = self._start(rows, self._topology(rows.codes, rows.weights, random), random)
        else:
            tree = self._adopted(start, rows, random)
        self.tree_ = tree = tree.to(self.backend).normalised()
        with tg.Iterations(type(self).__name__, self.max_sweeps, self.callback) as run:
            run.result = partial(self._record, run)
            self._train(run, self._sweeps(tree, rows, check is not None, True), check)
            if rows is not everything and run.reason in ("converged", "limit") and run.history:
                self.tree_ = _finished(next(self._sweeps(self.tree_, everything, True, False))[0])
            return self._record(run)

    def _train(self, run: tg.Iterations, sweeps: Sweeps, check: Rows | None) -> None:
        best, best_logs = tg.Plateau((self.tree_, self.smoothing_), self.tol, 1.0), np.zeros(1)
        try:
            for number in run:
                tree, loss, moved = sweeps.send(best.stalls if number else None)
                self.tree_, figures = _finished(tree), {"loss": loss, "bond": tree.max_bond}
                tie = self.tol * max(abs(loss), 1)
                if check is not None:
                    logs = self._validate(check)
                    figures["validation_loss"] = loss = float(-logs @ check.weights)
                    best_logs = logs if loss < best.loss else best_logs
                    # Of trees that the rows cannot tell apart, the later has the better topology.
                    spread = (logs - best_logs) ** 2 @ check.weights
                    tie += moved * 3 * math.sqrt(spread / check.observations)
                best.see(loss, (self.tree_, self.smoothing_), tie / 2, 0.5 if moved else 1)
                run.record(best.stalls >= _PATIENCE, **figures)
        finally:
            self.tree_, self.smoothing_ = best.model

    def _validate(self, check: Rows) -> np.ndarray:
        """The log-probabilities of held-out rows, with the smoothing that suits them best."""
        self.smoothing_ = 0.5
        ours, alone = (logs + math.log(2) for logs in self._parts(check.codes))
        shares = np.geomspace(LEAST_SMOOTHING, 0.3, 20)[:, None]
        logs = np.logaddexp(ours + np.log1p(-shares), alone + np.log(shares))
        self.smoothing_ = float(shares[best := (logs @ check.weights).argmax(), 0])
        return np.asarray(logs[best])

    def _adopted(self, start: Any, rows: Rows, random: np.random.Generator) -> tg.Tree:
        """Amplitudes from a tree or a fitted model."""
        tree: tg.Tree = getattr(start, "tree_", start)
        require_trees("start, unless it is a fitted model,", tree)
        refuse_gradients("fit", tree)
        if tree.dims != (dims := {site: c.size for site, c in enumerate(self._columns)}):
            raise ValueError(f"the start has the sites {tree.dims}, but the columns are {dims}")
        if tree.dtype.kind == "c":
            raise ValueError("the start must be real")
        if getattr(start, "power", 2) == 1:
            return self._root(tree, rows, random)
        return tree.compress(self.max_bond)[0] if tree.max_bond > self.max_bond else tree

    def _root(self, tree: tg.Tree, rows: Rows, random: np.random.Generator) -> tg.Tree:
        """Near the square root of a tree of probabilities, to first order about independence."""
        shape = tree.topology
        roots = tg.Tree.product([np.sqrt(chances) for chances in self._alone], shape)
        inverses = tg.Tree.product([chances**-0.5 for chances in self._alone], shape)
        tree = tree.to("numpy") * inverses
        return (tree.normalised() + roots).compress(self.max_bond)[0]


def _finished(tree: tg.Tree) -> tg.Tree:
    return tree.to(dtype=float).normalised()
