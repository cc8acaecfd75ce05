"""The classifier and the regressor."""

from collections.abc import Hashable
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

import tngraph as tg
from tngraph.algorithms.estimator import atomic
from tngraph.algorithms.magnitudes import binary_scale
from tngraph.algorithms.supervised import examples, kinds, labels
from tngraph.algorithms.supervised.base import Supervised
from tngraph.algorithms.supervised.hats import OneHot
from tngraph.algorithms.supervised.losses import Objective, runs
from tngraph.algorithms.supervised.training import Progress, Task

_SHARPNESS = 8  # the power of a label's probability, by which its samples are weighted


@dataclass(eq=False, repr=False)
class Classifier(ClassifierMixin, Supervised):  # type: ignore[misc]
    """A softmax of the tree's scores.

    With several columns of labels, `classes_`, the scores and the probabilities are lists, with one
    for each. If all hold zeros and ones, `classes_` numbers the columns, and the scores and
    probabilities are those of a one, as arrays of (n, columns).

    Args:
        class_weight: "balanced", a mapping from labels to weights, or one for each column of y.
    """

    class_weight: labels.ClassWeight = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    @atomic
    def fit(self, X: tg.Array, y: tg.Array, sample_weight: tg.Array = None) -> Self:
        """Learn from a DataFrame or an array of rows, and a label or a row of labels for each.

        Whole weights count as repeated rows. Returns the classifier.
        """
        table, y, observations = self._observed(X, y, sample_weight)
        columns = labels.columns(y)
        if not self._warm:
            self._classes = classes = labels.classes(columns)
            self.classes_ = classes[0] if len(classes) == 1 else classes
            if self._is_multilabel:
                self.classes_ = np.arange(len(classes))
        codes = labels.codes(columns, self._classes)
        targets = np.concatenate(
            [
                np.arange(len(own))[:, None] == at
                for own, at in zip(self._classes, codes, strict=True)
            ]
        )
        emphasis = labels.emphasis(self.class_weight, self._classes, codes, observations.weights)
        return self._fit(table, Objective(targets, None, self._heads), observations, emphasis)

    def decision_function(self, X: tg.Array) -> np.ndarray | list[np.ndarray]:
        """The scores of (n, classes), or for two classes the second's log-odds."""
        scores = self._outputs(X)
        parts = [scores[head] for head in runs(self._heads)]
        found = [own[1] - own[0] if len(own) == 2 else own.T for own in parts]
        return self._gathered(found)

    def predict_log_proba(self, X: tg.Array) -> np.ndarray | list[np.ndarray]:
        """The logarithms of `predict_proba`."""
        scores = self._outputs(X)
        found = [_log_softmax(scores[head]).T for head in runs(self._heads)]
        return self._gathered([own[:, 1] for own in found] if self._is_multilabel else found)

    def predict_proba(self, X: tg.Array) -> np.ndarray | list[np.ndarray]:
        """Of (n, classes): each row's probability of each of `classes_`."""
        logs = self.predict_log_proba(X)
        return list(map(np.exp, logs)) if isinstance(logs, list) else np.exp(logs)

    def predict(self, X: tg.Array) -> np.ndarray:
        """Each row's most probable label, or row of labels."""
        scores = self._outputs(X)
        pairs = zip(self._classes, runs(self._heads), strict=True)
        found = [classes[scores[head].argmax(0)] for classes, head in pairs]
        return found[0] if len(found) == 1 else np.column_stack(found)

    def score(self, X: tg.Array, y: tg.Array, sample_weight: tg.Array = None) -> float:
        """The share of the rows whose labels are all predicted."""
        check_is_fitted(self, "_model")
        return labels.accuracy(self.predict(X), kinds.targets(self, y), sample_weight)

    def sample(
        self,
        label: Hashable,
        n_samples: int = 1,
        random_state: int | np.random.RandomState | np.random.Generator | None = None,
    ) -> tg.Array:
        """Rows for a label, as a table like that of `fit`, by Metropolis steps.

        Their distribution is that of independent columns with the label's own marginals, times the
        label's probability to the 8th power.
        """
        check_is_fitted(self, "_model")
        if len(self._classes) > 1:
            raise ValueError("sample needs a classifier of one column of labels")
        known = self._classes[0].tolist()
        if label not in known:
            raise ValueError(f"{label!r} is not one of the classes {known}")
        at = known.index(label)

        def log_weight(rows: np.ndarray) -> np.ndarray:
            return _SHARPNESS * _log_softmax(self._scores(rows))[at]  # type: ignore[no-any-return]

        random = self._sampler(random_state)
        return examples.drawn(self._typical[at], self.features_, log_weight, n_samples, random)

    @property
    def _heads(self) -> tuple[int, ...]:
        return tuple(np.cumsum([0, *map(len, self._classes)]).tolist())

    @property
    def _is_multilabel(self) -> bool:
        return len(self._classes) > 1 and all(own.tolist() == [0, 1] for own in self._classes)

    def _gathered(self, parts: list[np.ndarray]) -> np.ndarray | list[np.ndarray]:
        """From one for each column of labels."""
        if self._is_multilabel:
            return np.column_stack(parts)
        return parts[0] if len(parts) == 1 else parts

    def _prepare(self, table: tg.Array, task: Task) -> None:
        if not self._warm and len(self._classes) == 1:
            members = list(map(np.flatnonzero, task.objective.targets))
            self._typical = examples.typical(self.features_.schema_, table, members)

    @classmethod
    def _from_fields(cls, fields: dict[str, Any]) -> Self:
        if "tree_" in fields:  # of release 0.2
            fields["_classes"], values = [fields["classes_"]], fields["_typical"]
            if isinstance(fields["features_"], OneHot):
                codes = fields["features_"].schema_.encode(values.reshape(-1, values.shape[2]))
                fields["_typical"] = codes.cells.reshape(values.shape)
        return super()._from_fields(fields)


def _log_softmax(scores: np.ndarray) -> np.ndarray:
    shifted = scores - scores.max(0)
    return shifted - np.log(np.exp(shifted).sum(0))  # type: ignore[no-any-return]


@dataclass(eq=False, repr=False)
class Regressor(RegressorMixin, Supervised):  # type: ignore[misc]
    """Least squares, of one or several targets."""

    @atomic
    def fit(self, X: tg.Array, y: tg.Array, sample_weight: tg.Array = None) -> Self:
        """Learn from a DataFrame or an array of rows, and a number or a row of numbers for each.

        Whole weights count as repeated rows. Returns the regressor.
        """
        table, y, observations = self._observed(X, y, sample_weight)
        if y.dtype.kind in "mM" or isinstance(y.flat[0], date | timedelta):
            raise ValueError("y holds dates or durations: give them as numbers, in a unit of yours")
        y = np.asarray(y, float)
        if not np.isfinite(y).all():
            raise ValueError("y holds NaN or infinity: drop those rows")
        if not self._warm:
            self._centre, self._unit = _centre_and_unit(y, observations.weights)
        elif y.shape[1:] != self._unit.shape:
            raise ValueError(f"a warm start cannot change the targets' shape, to {y.shape}")
        else:
            self._centre = self.intercept_
        targets = ((y - self._centre) / self._unit).reshape(len(y), -1).T
        return self._fit(table, Objective(targets, None, ()), observations)

    def predict(self, X: tg.Array) -> np.ndarray:
        """Each row's number, or row of numbers."""
        scores = self._outputs(X).T.reshape(-1, *self._unit.shape)
        return np.asarray(scores * self._unit + self.intercept_)

    def score(self, X: tg.Array, y: tg.Array, sample_weight: tg.Array = None) -> float:
        """R squared, for targets of any magnitude."""
        y = np.asarray(y, float)
        y = y.reshape(len(y), -1)
        found = self.predict(X)
        found = found.reshape(len(found), -1)
        if found.shape != y.shape:
            raise ValueError(f"the targets have the shape {y.shape}, not {found.shape}")
        scale = binary_scale(y, 0)
        return float(r2_score(y / scale, found / scale, sample_weight=sample_weight))

    def _offsets(self) -> np.ndarray:
        return np.ravel(self._centre / self._unit)

    def _keep(self, progress: Progress) -> None:
        intercept = self._centre * (progress.solver != "als")
        # In one step, so that Ctrl-C cannot part a model from its intercept.
        self.__dict__.update(solver_=progress.solver, _model=progress.model, intercept_=intercept)


def _centre_and_unit(y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and deviation, rounded so that the order of the rows leaves no trace."""
    scale = binary_scale(y, 0)
    least = (y / scale).min(0)
    above = y / scale - least
    means = np.average(above, 0, weights)
    deviations = np.sqrt(np.average((above - means) ** 2, 0, weights))
    deviations = deviations.astype(np.float32).astype(float)
    grid = binary_scale(deviations[None], 0) * 2.0**-32
    centres = (least + np.round(means / grid) * grid) * scale
    # The fit's own error must not swamp a constant that is tiny.
    return centres, np.where(deviations > 0, deviations * scale, np.minimum(scale, 1))
