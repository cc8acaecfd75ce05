"""A fit by sweeps: the hidden tree, the sweeps, and the choice of the best on held-out rows."""

import math
from collections.abc import Callable
from copy import copy
from functools import partial
from itertools import islice
from typing import NamedTuple, Self

import numpy as np
from sklearn.base import clone

import tngraph as tg
from tngraph.algorithms.autograd import refuse_gradients
from tngraph.algorithms.estimator import atomic
from tngraph.algorithms.generative.density import Density
from tngraph.algorithms.generative.grouping import Grouping
from tngraph.algorithms.generative.hidden import HiddenTrainer, Settings, most_states
from tngraph.algorithms.generative.layouts import ChowLiu, Hierarchy, Layout
from tngraph.algorithms.generative.mixture import LEAST_SHARE, best_share, mixed
from tngraph.algorithms.generative.options import SweepOptions
from tngraph.algorithms.generative.rows import HeldOut, Rows, chances
from tngraph.algorithms.generative.sweeper import Sweeper
from tngraph.algorithms.generative.weights import are_exact
from tngraph.algorithms.observations import Observations
from tngraph.algorithms.starts import require_trees
from tngraph.algorithms.tables import reading

_PATIENCE = 3
_FOLDS = 4
_TELLING_CELLS = 5000  # held out; with fewer, the priors are cross-validated
_TELLING_ROWS = 200  # held out; with fewer, neither part of the mixture can be shown to be idle
_IDLE = 5e-4  # the share of the loss that a part of the mixture must save, to be worth its time
_COMPLETED_ROWS, _MOST_COMPLETIONS = 2000, 8  # a few rows with gaps are each completed more often
_LEAST_PRIOR, _CLOSEST_RESERVE = 0.01, 1e-4  # for the closest fit


class SweptDensity(SweepOptions):
    """A density model that is trained by sweeps."""

    @atomic
    def fit(
        self, X: tg.Array, y: None = None, sample_weight: tg.Array = None, X_val: tg.Array = None
    ) -> Self:
        """`X_val` are rows to stop early on, in place of a share of `X`."""
        tg.linalg.check_limits(self.max_bond, self.tol)
        if self.early_stopping not in (True, False, "auto"):
            raise ValueError(
                f"early_stopping is True, False or 'auto', not {self.early_stopping!r}"
            )
        if X_val is not None and not self.early_stopping:
            raise ValueError("X_val is for stopping early, but early_stopping is False")
        warm = self.warm_start and hasattr(self, "tree_")
        start = self.tree_ if warm else self.start
        schema = self._schema if warm else None
        if isinstance(start, Density):
            if not hasattr(start, "tree_"):  # as after a clone
                start = clone(start).fit(X, sample_weight=sample_weight)
            schema = copy(start._schema) if self.categories is None else None
        cells, observed = self._observed(X, sample_weight, schema)
        if schema is None and not self.early_stopping:
            self._schema = self._schema.reserving(_CLOSEST_RESERVE)
        observed = observed.merged(cells)
        if self._schema.continuous:  # rows of categories alone may repeat by a rule
            observed = observed.without_copies(cells)
        with tg.serial_blas:
            _Training(self, cells, observed, X_val).run(start)
        return self


class _Candidate(NamedTuple):
    """The model after a sweep, and its held-out losses with each choice of parts."""

    tree: tg.Tree
    share: float
    mixed_loss: float = 0.0
    share_of_independent: float = LEAST_SHARE
    own_loss: float = math.inf


class _Training:
    """One call of `fit`. From the first sweep on, the estimator holds a whole model."""

    def __init__(
        self, model: SweepOptions, cells: np.ndarray, observed: Observations, X_val: tg.Array
    ) -> None:
        self.model, self.random, self.columns = model, model._generator(), model._schema.columns
        self.everything = self.training = self.check = Rows.of(cells, observed)
        self.folds: list[HeldOut] = []
        can_hold_out = observed.counts.sum() > 1 and not are_exact(observed.weights.sum())
        if X_val is not None:
            other = model._schema.encode(reading.checked(model, X_val, reset=False)).cells
            self.check = Rows.of(other, Observations.of(None, len(other)).merged(other))
            self.folds = [HeldOut(self.training, self.check)]
        elif can_hold_out if model.early_stopping == "auto" else model.early_stopping:
            splits = [observed.split(model.validation_fraction, self.random)]
            self.training, self.check = (Rows.of(cells, part) for part in splits[0])
            if self.check.observations * len(self.columns) < _TELLING_CELLS:
                folds = observed.folds(min(_FOLDS, observed.counts.sum()), self.random)
                cells_each = self.everything.observations * len(self.columns) / _FOLDS
                splits = list(islice(folds, math.ceil(_TELLING_CELLS / cells_each)))
            self.folds = [HeldOut(*(Rows.of(cells, part) for part in split)) for split in splits]
        self.cautious = bool(self.folds)
        self.grouping = Grouping(self.columns, model.max_bond, self.cautious)

    def run(self, start: Density | tg.Tree | None) -> None:
        model = self.model
        if start is None:
            shape = model._shape_of(model.topology, self.training, self.random)
            self._fit_hidden(shape)
            rows = self._for_a_sweep(self.training, model.hidden_.complete)
            tree = model._start(rows, self.grouping.chances, shape, self.random)
        else:
            tree = self._adopted(start)
            self._fit_hidden(tree.topology)
        tree = tree.to(model.backend).normalised()
        self._adopt(first := self._judged(tree)[0])
        with tg.Iterations(type(model).__name__, model.max_sweeps, model.callback) as run:
            run.result = partial(model._record, run)
            best = self._train(run, model._sweeper(tree, self.cautious, fresh=True), first)
            model._record(run)
            if run.reason != "callback" and run.history:
                self._finish(best)

    def _fit_hidden(self, shape: tg.Topology) -> None:
        """The closest fit of whole rows of categories is the tree's alone."""
        model, self.trainer = self.model, None
        model._mix_with_independent()
        self.independent_logs = model.hidden_.log_probabilities(self.check.codes)
        if self.cautious or self.training.has_gaps or self.grouping.is_coarse:
            self.trainer = HiddenTrainer(self.columns)
            states = most_states(self.columns, model.max_bond, self.training)
            starts = [Settings(layout, states) for layout in self._layouts(shape)]
            if self.cautious:
                self.settings = self.trainer.best_settings(starts, self.folds, self.random)
            else:
                self.settings = Settings(starts[0].layout, states, _LEAST_PRIOR, _LEAST_PRIOR)
            model.hidden_ = self.trainer.fit(self.training, self.settings, self.random)
        self.hidden_logs = model.hidden_.log_probabilities(self.check.codes)

    def _layouts(self, shape: tg.Topology) -> list[Layout]:
        """The user's shape, unless that is only where a search begins."""
        if not self.model._regroups:
            return [Hierarchy.on(shape, self.columns)]
        shape = self.model._shape_of("data", self.training, self.random)
        return [
            Hierarchy.on(shape, self.columns),
            ChowLiu.on(self.training, self.columns, self.random),
        ]

    def _train(self, run: tg.Iterations, sweeper: Sweeper, first: _Candidate) -> _Candidate:
        best, best_logs = tg.Plateau(first, self.model.tol, 1.0), np.zeros(1)
        rows = None
        try:
            for _ in run:
                if rows is None or self.training.has_gaps:  # which is stochastic EM
                    rows = self._for_a_sweep(self.training, self.model._mixture().complete)
                swept = sweeper.sweep(rows, best.stalls)
                candidate, logs = self._judged(swept.tree)
                self._adopt(candidate)
                loss, figures = swept.loss, {"loss": swept.loss, "bond": swept.tree.max_bond}
                tie = self.model.tol * max(abs(loss), 1)
                if logs is not None:
                    loss = candidate.own_loss
                    best_logs = logs if loss < best.loss else best_logs
                    # Of trees that the rows cannot tell apart, the later has the better topology.
                    spread = (logs - best_logs) ** 2 @ self.check.weights
                    tie += swept.regrouped * 3 * math.sqrt(spread / self.check.observations)
                if self.cautious:
                    figures["validation_loss"] = loss
                best.see(loss, candidate, tie / 2, 0.5 if swept.regrouped else 1)
                run.record(best.stalls >= _PATIENCE, **figures)
        finally:
            self._adopt(best.model)
        return best.model

    def _finish(self, best: _Candidate) -> None:
        """Give the held-out rows to both parts of the mixture, and drop a part that is idle."""
        model, check = self.model, self.check
        if self.trainer is None:
            return
        tree, hidden, share = best.tree, model.hidden_, best.share
        allowed = best.mixed_loss + _IDLE * max(abs(best.mixed_loss), 1)
        is_telling = check.observations >= _TELLING_ROWS or not self.cautious
        if self.training is not self.everything:
            rows = self._for_a_sweep(self.everything, model._mixture().complete)
            sweeper = model._sweeper(self.grouping.on_groups(tree), cautious=True, fresh=False)
            tree = self._finished(sweeper.sweep(rows, 0).tree)
        if is_telling and best.own_loss <= allowed:
            hidden, share = model._independent(), best.share_of_independent
        elif self.training is not self.everything:
            hidden = self.trainer.fit(self.everything, self.settings, self.random, hidden)
        if is_telling and -self.hidden_logs @ check.weights <= allowed < best.own_loss:
            share = 1.0
        model._set(tree_=tree, hidden_=hidden, smoothing_=share)

    def _judged(self, swept: tg.Tree) -> tuple[_Candidate, np.ndarray | None]:
        """With the logs of the rows to check on, if the tree is mixed with independent columns.

        The tree is chosen by those, or a good hidden tree would hide how it fares.
        """
        tree, check = self._finished(swept), self.check
        if self.trainer is None:
            return _Candidate(tree, LEAST_SHARE), None
        logs = tg.Distribution(tree).log_probabilities(check.codes)
        share = best_share(logs, self.hidden_logs, check)
        own_share = best_share(logs, self.independent_logs, check)
        own_logs = mixed(logs, self.independent_logs, own_share)
        mixed_loss = float(-mixed(logs, self.hidden_logs, share) @ check.weights)
        own_loss = float(-own_logs @ check.weights)
        return _Candidate(tree, share, mixed_loss, own_share, own_loss), own_logs

    def _adopt(self, candidate: _Candidate) -> None:
        self.model._set(tree_=candidate.tree, smoothing_=candidate.share)

    def _finished(self, tree: tg.Tree) -> tg.Tree:
        return self.grouping.on_cells(tree.to(dtype=float)).normalised()

    def _for_a_sweep(
        self, rows: Rows, complete: Callable[[np.ndarray, np.random.Generator], np.ndarray]
    ) -> Rows:
        """In groups, and with missing values drawn by `complete`."""
        if rows.has_gaps:
            times = np.clip(_COMPLETED_ROWS // len(rows.codes), 1, _MOST_COMPLETIONS)
            # A row that stands for several gets a draw for each, within reason.
            common = np.ceil(rows.weights * min(rows.observations, 4 * len(rows.codes)) - 1e-9)
            rows = rows.repeated(np.where((rows.codes < 0).any(1), times * common, 1).astype(int))
            rows = rows._replace(codes=complete(rows.codes, self.random))
        return self.grouping.rows(rows)

    def _adopted(self, start: Density | tg.Tree) -> tg.Tree:
        """Amplitudes of groups, from a tree or a fitted model."""
        tree: tg.Tree = getattr(start, "tree_", start)
        require_trees("start, unless it is a fitted model,", tree)
        refuse_gradients("fit", tree)
        tree = tree.without_charges()
        if tree.dims != (dims := dict(enumerate(self.model._schema.sizes))):
            raise ValueError(f"the start has the sites {tree.dims}, but the columns are {dims}")
        if tree.dtype.kind == "c":
            raise ValueError("the start must be real")
        if getattr(start, "power", 2) == 1:
            tree = self._root(tree)
        tree = self.grouping.on_groups(tree)
        return (
            tree.compress(self.model.max_bond)[0] if tree.max_bond > self.model.max_bond else tree
        )

    def _root(self, tree: tg.Tree) -> tg.Tree:
        """Near the square root of a tree of probabilities, to first order about independence."""
        marginals = [chances(column) for column in self.columns]
        roots = tg.Tree.product([own**0.5 for own in marginals], tree.topology)
        inverses = tg.Tree.product([own**-0.5 for own in marginals], tree.topology)
        return ((tree.to("numpy") * inverses).normalised() + roots).compress(self.model.max_bond)[0]
