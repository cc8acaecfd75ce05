"""The rows of each member of an ensemble, and how members are judged on those that they lack."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tngraph.algorithms.observations import Observations, Split
from tngraph.algorithms.supervised.losses import Objective, runs
from tngraph.algorithms.supervised.training import Task
from tngraph.linalg import lookups

_FEWEST_ROWS = 8  # of which some are held out
_MANY_ROWS, _FOLDS_OF_MANY = 3000, 8
_FEWEST_FOLDS, _MOST_FOLDS, _ENOUGH_HELD_OUT = 4, 40, 5000
_MISLABELLED = 0.5  # rows, which keep a table without errors from asking for certainty


class Verdict(NamedTuple):
    """For each column of the targets: one that cannot be predicted must not shrink the others."""

    losses: np.ndarray
    """The means, at these scales."""
    scales: np.ndarray

    @property
    def loss(self) -> float:
        return float(self.losses.sum())


def merged(task: Task) -> Task:
    """With equal rows as one observation, so that weights and repeats give the same model."""
    keys = np.hstack([task.rows, task.objective.targets.T.astype(np.float32)])
    return task._replace(observations=task.observations.merged(keys).without_copies(keys))


class Folds:
    def __init__(self, task: Task, members: int) -> None:
        """The task's equal rows must be merged."""
        targets = task.objective.targets.T.astype(np.float32, order="C")
        self.samples = lookups.Samples(task.rows, targets, np.array(task.objective.heads, np.int64))
        self.task = task
        self.everyone = task.objective_of(task.observations)
        self.base = _best_constant(self.everyone)
        total = int(task.observations.counts.sum())
        self.holds_out = task.settings.early_stopping is not False and total >= _FEWEST_ROWS
        if task.settings.early_stopping and not self.holds_out:
            raise ValueError(f"early stopping needs {_FEWEST_ROWS} rows, but got {total} samples")
        self.splits = self._splits(members, total)
        held_out = [split.held_out for split in self.splits]
        joined = Observations._make(map(np.concatenate, zip(*held_out, strict=True)))
        self.evidence = float(joined.weights.sum())
        self._judged = _smoothed(task.objective_of(joined), _MISLABELLED / total).columns()
        sizes = [len(own.targets) for _, own in self._judged]
        self.column_of = np.arange(len(sizes)).repeat(sizes)
        """For each output, its column of the targets."""
        self._places = [task.rows[own.rows] for own in held_out]
        self.base_losses = self._as_given(self.base[:, None].repeat(len(joined.rows), 1)).losses
        """Those of the best constant."""

    def _splits(self, members: int, total: int) -> list[Split]:
        everyone, random = self.task.observations, self.task.random
        if not self.holds_out:
            return [Split(everyone, everyone)] * members
        if (share := self.task.settings.validation_fraction) is not None:
            return [everyone.split(share, random) for _ in range(members)]
        fewest = _FEWEST_FOLDS if total < _MANY_ROWS else _FOLDS_OF_MANY
        count = max(members, fewest, min(total // _ENOUGH_HELD_OUT, _MOST_FOLDS))
        folds = everyone.folds(count, random)
        return [next(folds) for _ in range(members)]

    def errors(self, members: Sequence[lookups.Terms]) -> tuple[np.ndarray, np.ndarray]:
        """The places of some rows, and the loss's gradient there for the members' mean scores."""
        observations = self.task.observations
        chosen = self.task.random.permutation(len(observations.rows))[:_ENOUGH_HELD_OUT]
        some = Observations._make(part[chosen] for part in observations)
        places = self.task.rows[some.rows]
        scores = np.mean([lookups.evaluate(terms, places) for terms in members], 0, float)
        return places, self.task.objective_of(some).loss(scores.T).gradient

    def judge(self, members: Sequence[lookups.Terms]) -> Verdict:
        """Each on its own held-out rows. Without those, on all the rows, and as it is."""
        parts = map(lookups.evaluate, members, self._places)
        scores = np.concatenate(list(parts)).T.astype(float, order="C")
        if not np.isfinite(scores).all():
            return Verdict(np.full(len(self._judged), np.inf), np.ones(len(self._judged)))
        if not self.holds_out:
            return self._as_given(scores)
        found = [own.calibrated(scores[part], self.base[part, None]) for part, own in self._judged]
        return Verdict(*np.transpose(found))

    def log_likelihoods(self, losses: np.ndarray) -> np.ndarray:
        """Of all the held-out rows, from their mean losses, up to a constant."""
        surprises = losses if self.everyone.heads else np.log(losses + 1e-30) / 2
        return np.asarray(-self.evidence * surprises)

    def drawn(self, member: int, count: int) -> np.ndarray:
        """Its training rows, each as often as its weight says: a few large weights on the rows of
        a batch would make large steps."""
        training, random = self.splits[member].training, self.task.random
        ends = self.task.weights_of(training).cumsum()
        ticks = (ends * (count / (ends[-1] or 1.0)) + random.random()).astype(int)
        return random.permutation(training.rows.repeat(np.diff(ticks, prepend=0)))

    def _as_given(self, scores: np.ndarray) -> Verdict:
        losses = [own.loss(scores[part]).value() / own.total for part, own in self._judged]
        return Verdict(np.array(losses), np.ones(len(losses)))


def _best_constant(objective: Objective) -> np.ndarray:
    means: np.ndarray = np.average(objective.targets, 1, objective.weights)
    if not objective.heads:
        return means
    logs = np.log(means.clip(1e-9))
    return np.concatenate([logs[head] - logs[head].mean() for head in runs(objective.heads)])


def _smoothed(objective: Objective, share: float) -> Objective:
    """With that share of each label spread over all the classes."""
    if not objective.heads:
        return objective
    sizes = np.diff(objective.heads)
    uniform = (1 / sizes).repeat(sizes)[:, None]
    return objective._replace(targets=objective.targets + share * (uniform - objective.targets))
