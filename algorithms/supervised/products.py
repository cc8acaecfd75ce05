"""The solver for tables: sums of products of the columns' functions, by compiled descent.

A member is fitted to each of a few folds, in stages: ridge regression, a linear model of all the
columns, an additive one, and one with products. Each stage stops by the loss on the rows that the
folds hold out. The model is the mean of the stages' best, weighted by how they do on those rows.
"""

import math
from collections.abc import Iterator
from itertools import count, islice
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag, helmert
from scipy.special import softmax

import tngraph as tg
from tngraph.algorithms.supervised import resolution
from tngraph.algorithms.supervised.ensemble import Ensemble, readers, terms_of
from tngraph.algorithms.supervised.folds import Folds, Verdict, merged
from tngraph.algorithms.supervised.hats import Tabular
from tngraph.algorithms.supervised.losses import Objective
from tngraph.algorithms.supervised.ridge import ridge_tables
from tngraph.algorithms.supervised.schedules import Members, Scheduler
from tngraph.algorithms.supervised.training import Progress, Solver, Task
from tngraph.linalg import lookups

_MEMBERS, _FEWEST_EACH = 4, 8
_PRODUCTS, _PRODUCTS_PER_SUM, _MOST_PRODUCTS = 24, 5, 48  # of a member, before padding
_BATCHES, _STEPS = (8, 128), (100, 600)  # the least and the most: rows of a step, steps of a sweep
_FEWEST_BATCHES = 16
_FIRST_SWEEP, _GROWTH = 0.3, 1.4  # a small table may need less than a whole sweep
_TOL, _COOLING, _MOST_SHRINKAGE = 1e-3, 0.6, 0.7
_DROPOUT = 0.2  # for pure noise; it falls with the loss, so that an exact fit has none
_TRUST = 0.1  # the power of a stage's held-out likelihood, which chose the stage's best too
_LEAST_LOSS = 1e-3  # beside a constant's: less counts as that much, so that an exact fit ends too
_MASKS = 4096
_WELL_EXPLAINED = 0.3  # a share of a target's loss, from which it has full emphasis
_LEAST_EMPHASIS = 0.6  # over the root of the number of targets, since their noise adds up


class _Stage(NamedTuple):
    has_curves: bool
    has_products: bool
    most_sweeps: int | None
    patience: int


_LINEAR = _Stage(has_curves=False, has_products=False, most_sweeps=4, patience=1)
_ADDITIVE = _Stage(has_curves=True, has_products=False, most_sweeps=6, patience=2)
_MULTIPLICATIVE = _Stage(has_curves=True, has_products=True, most_sweeps=None, patience=4)


class _Candidate(NamedTuple):
    model: Ensemble
    verdict: Verdict


def sums_needed(objective: Objective) -> int:
    """A softmax needs one fewer than it has classes."""
    return len(objective.targets) - max(len(objective.heads) - 1, 0)


def solve(task: Task, table: tg.Array, start: Ensemble | None) -> Solver:
    """Only the stage with products counts its sweeps: the others are its start."""
    products = _product_counts(task, len(start.tables) if start else None)
    task = merged(task)
    if start is None:
        task = resolution.refined(task, table)
    fit = _Fit(task, len(products))
    if start is None:
        fit.begin(fit.ridge())
        for stage in (_LINEAR, _ADDITIVE):
            list(islice(fit.sweeps(fit.best.model.members(), stage), stage.most_sweeps))
    else:
        fit.begin(start.members())
    yield Progress("products", fit.model(), {})
    members = fit.best.model.members()
    if not fit.best.model.products:
        places, errors = fit.folds.errors(members)
        errors *= fit.emphasis[fit.folds.column_of, None]
        fit.scheduler.rank_columns(members, fit.unexplained, places, errors)
        members = fit.scheduler.with_products(members, products)
    for figures, converged in fit.sweeps(members, _MULTIPLICATIVE):
        model = fit.model()
        yield Progress("products", model, figures | {"bond": model.max_bond}, converged, fit.loss)


def _product_counts(task: Task, members: int | None) -> list[int]:
    """How many each member has."""
    sums, max_bond = sums_needed(task.objective), task.settings.max_bond
    if max_bond is None:
        each = min(max(_PRODUCTS, _PRODUCTS_PER_SUM * sums), _MOST_PRODUCTS)
        return [each + -(each + sums) % lookups.LANES] * (members or _MEMBERS)
    if (total := max_bond - 1 - sums) < 0:
        raise ValueError(f"solver='products' needs a max_bond of at least {1 + sums} here")
    members = members or min(max(total // _FEWEST_EACH, 1), _MEMBERS)
    return [(total + at) // members for at in range(members)]


class _Fit:
    def __init__(self, task: Task, members: int) -> None:
        assert isinstance(task.features, Tabular)
        self.axes, self.settings, self.random = task.features.axes_, task.settings, task.random
        self.folds = Folds(task, members)
        self.contrasts = _contrasts(task.objective)
        self.column_of_sum = self.folds.column_of[readers(self.contrasts)]
        self.penalty = (self.settings.alpha or 0.0) / self.folds.everyone.total
        observations = self.folds.task.observations
        rows = int(min(observations.counts.sum(), 4 * len(observations.rows)))
        self.batch = int(np.clip(rows // _FEWEST_BATCHES, *_BATCHES))
        self.steps = int(np.clip(rows // self.batch, *_STEPS))
        self.scheduler = Scheduler(self.axes, self.contrasts, self.folds.everyone, self.random)
        self.candidates: list[_Candidate] = []
        """The best of each stage so far."""

    @property
    def best(self) -> _Candidate:
        return min(self.candidates, key=lambda candidate: candidate.verdict.loss)

    @property
    def loss(self) -> float:
        return self.best.verdict.loss

    @property
    def emphasis(self) -> np.ndarray:
        """On each column of the targets, up to 1. They share the products, which must not be spent
        on one that is noise."""
        explained = (1 - self._unexplained_shares) / _WELL_EXPLAINED
        # One that only products can explain looks like noise at first, so each keeps some.
        emphasis = explained.clip(_LEAST_EMPHASIS / math.sqrt(len(explained)), 1)
        return emphasis / emphasis.max()  # type: ignore[no-any-return]

    @property
    def unexplained(self) -> float:
        """The best loss, as a share of a constant's."""
        return float(np.average(self._unexplained_shares, weights=self.emphasis**2))

    @property
    def _unexplained_shares(self) -> np.ndarray:
        # A constant target has nothing to teach the products either.
        shares = (self.best.verdict.losses + 1e-12) / (self.folds.base_losses + 1e-12)
        return shares.clip(0, 1)  # type: ignore[no-any-return]

    def model(self) -> Ensemble:
        models, verdicts = zip(*self.candidates, strict=True)
        logs = self.folds.log_likelihoods(np.array([found.losses for found in verdicts]))
        shares = softmax(_TRUST * logs, 0) * [found.scales for found in verdicts]
        return Ensemble.blend(models, shares[:, self.folds.column_of], self.folds.base)

    def begin(self, members: Members) -> None:
        self.candidates.append(_Candidate(Ensemble.of(members), self.folds.judge(members)))

    def ridge(self) -> Members:
        folds, sums, starts = self.folds, self.contrasts.shape[1], self.scheduler.starts
        tables = ridge_tables(folds.task, self.axes, folds.splits, self.contrasts, self.penalty)
        # Near the best constant, a logit changes by about this much for a change of its chance.
        slope = max(np.diff(folds.everyone.heads), default=2) / 2
        members = [terms_of(slope * t, self.contrasts, folds.base, sums, starts) for t in tables]
        scales = folds.judge(members).scales[self.column_of_sum]
        for terms in members:
            terms.table[:, :sums] *= scales
        return members

    def sweeps(self, members: Members, stage: _Stage) -> Iterator[tuple[dict[str, float], bool]]:
        """After each sweep, its figures and whether the stage has converged."""
        means = [terms.copy() for terms in members]
        momenta = [lookups.Momenta.zeros(terms) for terms in members]
        tol = _TOL if self.settings.tol is None else self.settings.tol
        earlier, least, stalls, cooling = self.candidates, math.inf, 0, 1.0
        for number in count():
            length = self.steps if stage.has_products else min(self.steps, _STEPS[1] // 2) / 2
            steps = max(int(length * min(_FIRST_SWEEP * _GROWTH ** min(number, 9), 1)), 10)
            if stage.has_products:
                rates = self.scheduler.of_products(means, not number)
            else:
                rates = self.scheduler.of_sums(means, stage.has_curves, not number)
            trained, emphasis = 0.0, self.emphasis
            for at, terms in enumerate(members):
                schedule = self.scheduler.schedule(
                    cooling * rates[at], stage.has_curves, stage.has_products, self.penalty
                )
                draws = self._draws(at, steps, stage)
                given = self.folds.samples, draws, self.scheduler.prior, schedule
                trained += lookups.descend(
                    terms, means[at], momenta[at], *given, 2 / steps, emphasis[self.folds.column_of]
                )
            found = self.folds.judge(means)
            losses = np.maximum(found.losses, _LEAST_LOSS * self.folds.base_losses)
            needed = tol * max(emphasis @ losses, 1e-30)
            stalls = 0 if found.loss <= least - needed else stalls + 1
            cooling *= _COOLING if stalls else 1
            if found.loss < least:
                least = found.loss
                self.candidates = [*earlier, _Candidate(Ensemble.of(means), found)]
            self._shrink([*members, *means], found.scales)
            figures = {"loss": trained / (steps * len(members))}
            if self.folds.holds_out:
                figures["validation_loss"] = found.loss
            yield figures, stalls >= stage.patience
            if stalls >= stage.patience:
                return

    def _shrink(self, members: Members, scales: np.ndarray) -> None:
        """Held-out rows ask for a scale under 1 if the members fit noise: so decay the weights."""
        factors, sums = np.sqrt(scales.clip(_MOST_SHRINKAGE, 1)), self.contrasts.shape[1]
        shared = float(np.average(factors, weights=self.emphasis**2))
        for terms in members:
            terms.table[:, :sums] *= factors[self.column_of_sum]
            terms.table[:, sums:] *= shared
            terms.readout[:, sums:] *= factors[self.folds.column_of, None]

    def _draws(self, member: int, steps: int, stage: _Stage) -> lookups.Draws:
        rows = self.folds.drawn(member, steps * self.batch)
        dropout = self.settings.dropout
        if dropout is None:
            dropout = _DROPOUT * self.unexplained * stage.has_products
        masks = np.ones(_MASKS + len(self.axes), np.float32)
        if not dropout:
            return lookups.Draws(rows, self.batch, masks, np.zeros_like(rows))
        masks *= (self.random.random(len(masks)) >= dropout) / (1 - dropout)
        return lookups.Draws(rows, self.batch, masks, self.random.integers(_MASKS, size=len(rows)))


def _contrasts(objective: Objective) -> np.ndarray:
    """Of (outputs, sums): a basis of the changes of the scores that change the loss."""
    if not objective.heads:
        return np.eye(len(objective.targets))
    blocks = [math.sqrt(2) * helmert(size).T for size in np.diff(objective.heads)]
    return block_diag(*blocks)  # type: ignore[no-any-return]
