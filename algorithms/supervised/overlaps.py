"""The classifier of Wright and others (2022), which needs no gradient and no iteration."""

from dataclasses import dataclass
from functools import reduce
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

import tngraph as tg
from tngraph.algorithms.estimator import Estimator, atomic
from tngraph.algorithms.supervised.features import compressed
from tngraph.algorithms.supervised.weights import LABEL

_MOST_STACKED, _ROWS = 4096, 4096


@dataclass(eq=False, repr=False)
class OverlapClassifier(ClassifierMixin, Estimator):  # type: ignore[misc]
    """Each class is the sum of its amplitude-encoded rows, in one MPS with a label on its centre.

    Args:
        orthogonal: make the classes' states orthonormal.
        copies: with 2 or more, that many copies of the overlaps pass through a unitary (stacking).
    """

    max_bond: int = 32
    orthogonal: bool = True
    copies: int = 2
    backend: Any = None

    @atomic
    def fit(self, X: Any, y: Any) -> Self:
        X, y = validate_data(self, X, y)
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if (count := len(self.classes_)) < 2:
            raise ValueError(f"a classifier needs 2 classes, but got 1 class: {y[0]!r}")
        if self.copies < 1 or count**self.copies > _MOST_STACKED:
            raise ValueError(
                f"{self.copies} copies of {count} classes: give at least 1, "
                f"and at most {_MOST_STACKED} products"
            )
        members = [
            np.array_split(own := X[labels == at], len(own) // _ROWS + 1) for at in range(count)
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

    def predict_proba(self, X: Any) -> np.ndarray:
        """The chances of measuring each label."""
        check_is_fitted(self)
        X, count = validate_data(self, X, reset=False), len(self.classes_)
        parts = (
            self._stacked(part) @ self.unitary_.T for part in np.array_split(X, len(X) // _ROWS + 1)
        )
        weights = np.concatenate([(part**2).reshape(len(part), count, -1).sum(2) for part in parts])
        return np.asarray((weights + 1e-300) / (weights + 1e-300).sum(1, keepdims=True))

    def predict(self, X: Any) -> np.ndarray:
        best = self.predict_proba(X).argmax(1)
        return np.asarray(self.classes_[best])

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
