"""The classifier of Wright and others (2022), which needs no gradient and no iteration."""

from dataclasses import dataclass
from functools import reduce
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

import tngraph as tg
from tngraph.algorithms.estimator import Estimator, atomic
from tngraph.algorithms.magnitudes import binary_scale, column_means
from tngraph.algorithms.supervised import kinds, labels
from tngraph.algorithms.supervised.features import Amplitude, compressed
from tngraph.algorithms.supervised.weights import LABEL
from tngraph.algorithms.tables import reading

_MOST_STACKED, _ROWS = 4096, 4096
_FEWEST_AMPLITUDES = 4


@dataclass(eq=False, repr=False)
class OverlapClassifier(ClassifierMixin, Estimator):  # type: ignore[misc]
    """Each class is the sum of its amplitude-encoded rows, in one MPS with a label on its centre.

    Rows of under four columns, or of a table with negative values, are first centred, and
    given a constant column.

    Args:
        orthogonal: make the classes' states orthonormal.
        copies: with 2 or more, that many copies of the overlaps pass through a unitary (stacking).
    """

    max_bond: int = 32
    orthogonal: bool = True
    copies: int = 2
    backend: str | tg.Backend | None = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    @atomic
    def fit(self, X: tg.Array, y: tg.Array) -> Self:
        """Learn from a table of numbers, and a label for each row. Returns the classifier."""
        table = reading.checked(self, X, reset=True)
        columns = labels.columns(column_or_1d(kinds.targets(self, y), warn=True))
        check_consistent_length(table, *columns)
        self.classes_ = labels.classes(columns)[0]
        codes, count = labels.codes(columns, [self.classes_])[0], len(self.classes_)
        self.features_ = Amplitude()
        X = self.features_.learn(table)
        self.centre_, self.constant_ = None, 0.0
        if X.shape[1] < _FEWEST_AMPLITUDES or X.min() < 0:
            self.centre_ = column_means(X.astype(float))
            unit = binary_scale(X - self.centre_)
            spread = np.linalg.norm((X - self.centre_) / unit) / np.sqrt(len(X))
            self.constant_ = float(spread * unit) or 1.0
        X = self._lifted(X)
        if self.copies < 1 or count**self.copies > _MOST_STACKED:
            raise ValueError(
                f"{self.copies} copies of {count} classes: give at least 1, "
                f"and at most {_MOST_STACKED} products"
            )
        members = [
            np.array_split(own := X[codes == at], len(own) // _ROWS + 1) for at in range(count)
        ]
        sums = np.array([sum(_encoded(part).sum(0) for part in parts) for parts in members])
        bits = list(range(sums.shape[1].bit_length() - 1))
        dense = tg.Tensor(_encoded(sums), [LABEL, "bits"]).unfuse("bits", dict.fromkeys(bits, 2))
        order = [*bits[: len(bits) // 2], LABEL, *bits[len(bits) // 2 :]]
        self.tree_ = tree = tg.Tree.from_dense(
            dense.to(self.backend), order, self.max_bond
        ).canonical(LABEL)
        if self.orthogonal:
            centre = tree[tree.centre]
            bonds = {leg: size for leg, size in centre.sizes.items() if leg != LABEL}
            rows = tg.Tensor(_polar(centre.matrix([LABEL])), [LABEL, "bonds"])
            tree.replace({tree.centre: rows.unfuse("bonds", bonds)})
        self.unitary_ = np.eye(count)
        if self.copies > 1:
            blocks = []
            for parts in members:
                density = sum((stacked := self._stacked(part)).T @ stacked for part in parts)
                values, vectors = tg.linalg.eigh(density / sum(map(len, parts)))
                blocks.append((vectors * np.sqrt(values.clip(0))).T[-(len(values) // count) :])
            self.unitary_ = _polar(np.concatenate(blocks))
        return self

    def predict_proba(self, X: tg.Array) -> np.ndarray:
        """Of (n, classes): the chances of measuring each label."""
        check_is_fitted(self)
        X = self._lifted(self.features_.read(reading.checked(self, X, reset=False)))
        count = len(self.classes_)
        parts = (
            self._stacked(part) @ self.unitary_.T for part in np.array_split(X, len(X) // _ROWS + 1)
        )
        weights = np.concatenate([(part**2).reshape(len(part), count, -1).sum(2) for part in parts])
        return np.asarray((weights + 1e-300) / (weights + 1e-300).sum(1, keepdims=True))

    def predict(self, X: tg.Array) -> np.ndarray:
        """Each row's most probable label."""
        best = self.predict_proba(X).argmax(1)
        return np.asarray(self.classes_[best])

    def _lifted(self, X: np.ndarray) -> np.ndarray:
        """An amplitude encoding loses a row's length and sign, which such rows cannot spare."""
        if self.centre_ is None:
            return X
        return np.column_stack([X - self.centre_, np.full(len(X), self.constant_)])

    @classmethod
    def _from_fields(cls, fields: dict[str, Any]) -> Self:
        if "tree_" in fields:  # release 0.2 lacks these
            fields = {"features_": Amplitude(), "centre_": None} | fields
        return super()._from_fields(fields)

    def _stacked(self, X: np.ndarray) -> np.ndarray:
        states = self.tree_.backend.to_host(self.tree_.to_dense()).reshape(len(self.classes_), -1)
        overlaps = _encoded(_encoded(X) @ states.T)[:, : len(states)]
        return reduce(
            lambda a, b: (a[:, :, None] * b[:, None]).reshape(len(X), -1), [overlaps] * self.copies
        )


def _encoded(rows: np.ndarray) -> np.ndarray:
    return compressed(rows.astype(float), None)


def _polar(matrix: tg.Array) -> tg.Array:
    left, _, right = tg.linalg.svd(matrix)
    return left @ right
