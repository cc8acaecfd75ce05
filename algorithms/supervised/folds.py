"""The rows of each member of an ensemble, and how members are judged on those that they lack."""

import math
from collections.abc import Sequence

import numpy as np

from tngraph.algorithms.observations import Observations, Split
from tngraph.algorithms.supervised.losses import Calibration, Objective, runs
from tngraph.algorithms.supervised.training import Task
from tngraph.linalg import lookups

_FEWEST_ROWS = 8  # of which some are held out
_MANY_ROWS, _FOLDS_OF_MANY = 3000, 8
_FEWEST_FOLDS, _MOST_FOLDS, _ENOUGH_HELD_OUT = 4, 40, 5000
_MISLABELLED = 0.5  # rows, which keep a table without errors from asking for certainty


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
        self._judged = _smoothed(task.objective_of(joined), _MISLABELLED / total)
        self._places = [task.rows[own.rows] for own in held_out]
        self.base_loss = self._loss(self.base[:, None].repeat(len(joined.rows), 1))
        """That of the best constant."""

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

    def judge(self, members: Sequence[lookups.Terms]) -> Calibration:
        """Each on its own held-out rows. Without those, on all the rows, and as it is."""
        parts = map(lookups.evaluate, members, self._places)
        scores = np.concatenate(list(parts)).T.astype(float, order="C")
        if not np.isfinite(scores).all():
            return Calibration(math.inf, 1.0)
        if self.holds_out:
            return self._judged.calibrated(scores, self.base[:, None])
        return Calibration(self._loss(scores), 1.0)

    def log_likelihood(self, loss: float) -> float:
        """Of all the held-out rows, from their mean loss, up to a constant."""
        return -self.evidence * (loss if self._judged.heads else math.log(loss + 1e-30) / 2)

    def drawn(self, member: int, count: int) -> np.ndarray:
        """Its training rows, each as often as its weight says: a few large weights on the rows of
        a batch would make large steps."""
        training, random = self.splits[member].training, self.task.random
        ends = self.task.weights_of(training).cumsum()
        ticks = (ends * (count / (ends[-1] or 1.0)) + random.random()).astype(int)
        return random.permutation(training.rows.repeat(np.diff(ticks, prepend=0)))

    def _loss(self, scores: np.ndarray) -> float:
        return self._judged.loss(scores).value() / self._judged.total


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
