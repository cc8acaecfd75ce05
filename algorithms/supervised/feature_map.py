"""What all feature maps share, and how those that take only numbers read a table."""

from collections.abc import Hashable
from copy import copy
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

import tngraph as tg
from tngraph.algorithms.estimator import Estimator
from tngraph.algorithms.magnitudes import column_means
from tngraph.algorithms.tables import reading
from tngraph.algorithms.tables.categories import Categories
from tngraph.algorithms.tables.columns import Column
from tngraph.algorithms.tables.forms import Form
from tngraph.algorithms.tables.numeric import Numbers
from tngraph.algorithms.tables.schema import Schema

SURVEYED_ROWS = 5000


class Features(Estimator):
    """After `fit(X)`, calling it on (n, columns) rows gives an array of (sites, size, n).

    An estimator's `features_` also reads its tables: `features_.vectors(features_.read(table))`.
    """

    schema_: Schema | None = None
    """What the columns are. An array of numbers needs none."""
    means_: np.ndarray | None = None
    """What stands in for a missing value."""

    def fit(self, X: np.ndarray, y: tg.Array = None) -> Self:
        """Learn the scales of (n, columns) rows. Returns the map itself."""
        self.n_features_in_ = X.shape[1]
        return self

    def __call__(self, X: np.ndarray, dtype: DTypeLike = float) -> np.ndarray:
        raise NotImplementedError

    def grid(self) -> tuple[int, int] | None:
        """The rows and columns of the sites, if they lie in an image."""
        return None

    def learn(self, table: tg.Array, weights: np.ndarray | None = None) -> np.ndarray:
        """Fit to a table whose rows have these weights. Returns what `read` gives for it."""
        self.schema_ = None if is_numeric(table) else Schema.learn(table, weights)
        rows = self._numbers(table)
        some = rows[:: len(rows) // SURVEYED_ROWS + 1].astype(float)
        present = ~np.isnan(some)
        self.means_ = column_means(np.where(present, some, 0)) / present.mean(0).clip(1e-9)
        rows = self._filled(rows)
        self.fit(rows)
        return rows

    def read(self, table: tg.Array) -> np.ndarray:
        """A table as (n, columns) numbers, none of which is missing."""
        return self._filled(self._numbers(table))

    def vectors(self, rows: np.ndarray, dtype: DTypeLike = float) -> np.ndarray:
        """Of (sites, size, n), from what `read` gives."""
        return self(rows, dtype)

    def with_spread(self, spread: float, rows: np.ndarray) -> Self:
        """A copy with another `spread`, for the rows that `learn` gave."""
        return copy(self).set_params(spread=spread).fit(rows)  # type: ignore[no-any-return]

    def _numbers(self, table: tg.Array) -> np.ndarray:
        if self.schema_ is None and is_numeric(table) and not np.isinf(table).any():
            return table  # type: ignore[no-any-return]
        if self.schema_ is None:
            parts = [Form().numbers(name, own) for name, own in reading.split(table).items()]
        else:
            pairs = zip(self.schema_.columns, self.schema_.split(table), strict=True)
            parts = [self._column_numbers(column, values) for column, values in pairs]
        return np.column_stack(parts)

    def _column_numbers(self, column: Column, values: tg.Array) -> np.ndarray:
        if isinstance(column, Numbers):
            return column.numbers(values)
        assert isinstance(column, Categories)
        if column.array.dtype.kind in "biuf":
            return np.asarray(Form().numbers(column.name, values))
        if column.size > 2 and not column.ordered:
            raise _unordered(column.name, len(column.values), type(self).__name__)
        codes = column.encode(values).codes
        return np.where(codes < 0, np.nan, codes)

    def _filled(self, rows: np.ndarray) -> np.ndarray:
        if rows.dtype.kind != "f" or not (missing := np.isnan(rows)).any():
            return rows
        if self.means_ is None:
            column = missing.any(0).argmax()
            raise ValueError(f"column {column} has NaN: fit this model again, to fill it in")
        return np.where(missing, self.means_, rows)


def is_numeric(table: tg.Array) -> bool:
    """Whether it is an array of real numbers."""
    return isinstance(table, np.ndarray) and table.dtype.kind in "biuf"


def _unordered(name: Hashable, count: int, kind: str) -> ValueError:
    return ValueError(
        f"column {name!r} has {count:,} categories with no order, and {kind} features take "
        "numbers: encode it, or use Classifier or Regressor with features='hats'"
    )
