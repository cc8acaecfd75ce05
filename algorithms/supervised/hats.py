"""The feature maps that take any table: a value is one state of its column, or a blend of two."""

import math
from copy import copy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

import tngraph as tg
from tngraph.algorithms.supervised.axes import MOST_CATEGORIES, Axis
from tngraph.algorithms.supervised.feature_map import Features
from tngraph.algorithms.tables import reading
from tngraph.algorithms.tables.categories import Categories
from tngraph.algorithms.tables.schema import Schema

_FEWEST_KNOTS, _MOST_KNOTS, _KNOTS_PER_ROOT = 4, 64, 0.45


class Tabular(Features):
    """A site's vector is 1, and then each state's weight less its share of the training rows.

    So a value that is unknown, whose vector is that 1 alone, gets its column's mean effect.
    """

    spread: float
    schema_: Schema
    axes_: list[Axis]

    def fit(self, X: tg.Array, y: tg.Array = None) -> Self:
        """Learn the columns of a table. Returns the map itself."""
        self.learn(X)
        return self

    def __call__(self, X: tg.Array, dtype: DTypeLike = float) -> np.ndarray:
        return self.vectors(self.read(X), dtype)

    def learn(self, table: tg.Array, weights: np.ndarray | None = None) -> np.ndarray:
        if not 0 < self.spread < math.inf:
            raise ValueError(f"spread must be a number above 0, not {self.spread!r}")
        rows = len(table) if weights is None else float(weights.sum())
        most_knots = self._most_knots(rows)
        self.n_features_in_, self.schema_ = table.shape[1], self._schema(table, weights)
        self.axes_ = [
            Axis.learn(column, rows, most_knots, self.is_fine) for column in self.schema_.columns
        ]
        return self.read(table)

    def read(self, table: tg.Array) -> np.ndarray:
        """Each value's place among its column's states, as an array of (n, columns)."""
        places = np.empty(table.shape[::-1], np.float32)
        parts = self.axes_, self.schema_.columns, self.schema_.split(table), places
        for axis, column, values, own in zip(*parts, strict=True):
            axis.locate(column, values, own)
        return np.ascontiguousarray(places.T)

    def vectors(self, rows: np.ndarray, dtype: DTypeLike = float) -> np.ndarray:
        shares, places = self.shares.astype(dtype), rows.T[:, None].astype(dtype)
        hats = (1 - abs(places - np.arange(shares.shape[1], dtype=dtype)[:, None])).clip(0)
        known = places < np.array([axis.unknown for axis in self.axes_])[:, None, None]
        return with_constant((hats - shares[..., None]) * known * self.scale)

    def with_spread(self, spread: float, rows: np.ndarray) -> Self:
        return copy(self).set_params(spread=spread)  # type: ignore[no-any-return]

    @property
    def is_fine(self) -> bool:
        """Whether the data choose how many states a column has."""
        return False

    @property
    def shares(self) -> np.ndarray:
        """Of (columns, states), padded with zeros."""
        shares = np.zeros((len(self.axes_), max(axis.unknown for axis in self.axes_)))
        for own, axis in zip(shares, self.axes_, strict=True):
            own[: axis.unknown] = axis.shares
        return shares

    @property
    def scale(self) -> float:
        """By which the variances of all the states' weights sum to about `spread`."""
        shares = self.shares
        return math.sqrt(self.spread / max((shares * (1 - shares)).sum(), 1))

    def converters(self) -> np.ndarray:
        """Of (columns, size, states): what turns a value for each state into the weights whose
        overlap with that state's vector is the value."""
        shares = self.shares
        own = np.eye(shares.shape[1]) / self.scale
        return np.stack([np.vstack([mean, own]) for mean in shares])

    def _most_knots(self, rows: float) -> int:
        return _FEWEST_KNOTS

    def _schema(self, table: tg.Array, weights: np.ndarray | None) -> Schema:
        return Schema.learn(table, weights)


@dataclass(eq=False, repr=False)
class Hats(Tabular):
    """Piecewise linear functions of a number or a date, and any function of a category.

    Args:
        knots: how many lie at a column's quantiles; by default from 4 to 64, by the number of
            rows, and more where the solver of products finds that the targets need them. Spikes
            get more, and the line goes on for half the range on each side.
    """

    knots: int | None = None
    spread: float = 2.0

    @property
    def is_fine(self) -> bool:
        return self.knots is None

    def _most_knots(self, rows: float) -> int:
        if self.knots is None:
            return int(np.clip(_KNOTS_PER_ROOT * math.sqrt(rows), _FEWEST_KNOTS, _MOST_KNOTS))
        if not (hasattr(self.knots, "__index__") and self.knots >= 2):
            raise ValueError(f"knots must be an integer >= 2, not {self.knots!r}")
        return self.knots


@dataclass(eq=False, repr=False)
class OneHot(Tabular):
    """The basis encoding: a direction for each value of a column, beside a constant one.

    A value that `fit` never saw has the constant alone.
    """

    spread: float = 2.0

    def _schema(self, table: tg.Array, weights: np.ndarray | None) -> Schema:
        columns = []
        for name, values in reading.split(table).items():
            columns.append(column := Categories.learn(name, values, weights))
            if len(column.values) > MOST_CATEGORIES:
                raise ValueError(
                    f"column {name!r} has {len(column.values):,} values, and one-hot features "
                    f"take at most {MOST_CATEGORIES}: use features='hats'"
                )
        return Schema(list(columns), reading.is_pandas(table))

    @classmethod
    def _from_fields(cls, fields: dict[str, Any]) -> Self:
        if "values_" in fields:  # of release 0.2, which padded each column's numbers with NaN
            values, shares = fields.pop("values_")[..., 0], fields.pop("shares_")[..., 0]
            columns = [Categories.learn(at, own, None) for at, own in enumerate(values)]
            fields["schema_"] = Schema(list(columns), False)
            fields["axes_"] = [
                Axis(np.zeros(0), np.arange(column.size), own[: column.size], column.size)
                for column, own in zip(columns, shares, strict=True)
            ]
        return super()._from_fields(fields)


def with_constant(vectors: np.ndarray) -> np.ndarray:
    return np.concatenate([np.ones_like(vectors[:, :1]), vectors], 1)
