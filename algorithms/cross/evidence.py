"""Every value that a run has seen, and where a tree contradicts them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

import tngraph as tg
from tngraph.algorithms.cross.black_box import BlackBox
from tngraph.algorithms.cross.pivots import Pivots, entries
from tngraph.algorithms.cross.prediction import Submatrix, predict, predict_submatrices

_MOST_MISSES = 4096


class Samples(NamedTuple):
    points: np.ndarray
    values: np.ndarray


class Misses(NamedTuple):
    """Samples, the worst first, with a tree's absolute errors."""

    points: np.ndarray
    values: np.ndarray
    errors: np.ndarray

    @property
    def worst(self) -> float:
        return float(self.errors.max(initial=0))

    @property
    def samples(self) -> Samples:
        return Samples(self.points, self.values)

    def merged(self, other: "Misses") -> "Misses":
        both = [np.concatenate(fields) for fields in zip(self, other, strict=True)]
        order = np.argsort(-np.append(self.errors, other.errors), kind="stable")[:_MOST_MISSES]
        return Misses(*(field[order] for field in both))

    def above(self, atol: float) -> "Misses":
        return Misses(*(field[self.errors > atol] for field in self))


def joined(batches: Sequence[Samples]) -> Samples:
    return Samples(*map(np.concatenate, zip(*batches, strict=True)))


def magnitudes(values: np.ndarray) -> np.ndarray:
    """A vector's is that of its largest component."""
    return np.asarray(abs(values).max(1) if values.ndim > 1 else abs(values))


def errors_at(tree: tg.Tree, samples: Samples) -> np.ndarray:
    with np.errstate(all="ignore"):
        errors = magnitudes(predict(tree, samples.points) - samples.values)
    return np.where(np.isnan(errors), np.inf, errors)


class Evidence:
    """A run calls its function only through this."""

    def __init__(self, box: BlackBox, random: np.random.Generator) -> None:
        self.box, self.lattice, self.random = box, box.lattice, random
        self.batches = [Samples(box.points(), box.values)] if len(box) else []
        self.submatrices: list[Submatrix] = []

    def __call__(self, points: np.ndarray) -> np.ndarray:
        box, held = self.box, len(self.box)
        keys, first, places = np.unique(box.keys(points), return_index=True, return_inverse=True)
        rows = box.rows(keys, lambda missing: points[first[missing]].astype(int))
        values, new = box.values[rows], rows >= held
        if new.any():
            self.batches.append(Samples(self._compact(points[first[new]]), values[new]))
        return np.asarray(values[places])

    def samples(self, points: np.ndarray) -> Samples:
        return Samples(self._compact(points), self(points))

    def at_cells(self, cells: np.ndarray) -> np.ndarray:
        return self(self.lattice.points(cells))

    def entries(self, rows: Pivots, columns: Pivots) -> np.ndarray:
        """The function at each row joined with each column."""
        held = len(self.box)
        values = entries(self.box, rows, columns)
        if len(self.box) > held:
            sides = self._compact(rows.points), self._compact(columns.points)
            self.submatrices.append(Submatrix(*sides, rows.sites, values))
        return values

    def _compact(self, points: np.ndarray) -> np.ndarray:
        return points.astype(self.lattice.dtype, copy=False)

    @property
    def room(self) -> float:
        """How many more points the budget allows."""
        return self.box.budget - len(self.box)

    def misses(self, tree: tg.Tree) -> Misses:
        """Among all the values."""
        return self.misses_among(tree, [*self.batches, *self._worst_entries(tree)])

    def misses_among(self, tree: tg.Tree, batches: Sequence[Samples]) -> Misses:
        samples = joined(batches)
        errors = errors_at(tree, samples)
        # Equal errors come in no order, so that the first few are not all in one place.
        order = self.random.permutation(len(errors))
        if len(order) > _MOST_MISSES:
            order = order[np.sort(np.argpartition(-errors[order], _MOST_MISSES)[:_MOST_MISSES])]
        order = order[np.argsort(-errors[order], kind="stable")]
        return Misses(samples.points[order], samples.values[order], errors[order])

    def _worst_entries(self, tree: tg.Tree) -> list[Samples]:
        """Of each submatrix, the worst in each of a few rows."""
        found, most = [], _MOST_MISSES // (4 * len(self.submatrices) + 1) + 1
        with np.errstate(all="ignore"):
            predictions = predict_submatrices(tree, self.submatrices)
            for held, predicted in zip(self.submatrices, predictions, strict=True):
                errors = abs(predicted - held.values)
                rows = np.argsort(errors.max(1))[-most:]
                columns = errors[rows].argmax(1)
                points = held.rows[rows] + held.columns[columns]
                found.append(Samples(points, held.values[rows, columns]))
        return found
