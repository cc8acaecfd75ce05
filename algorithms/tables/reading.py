"""A user's table as separate columns, and a column as labels or as numbers.

A column is a pandas Series or a NumPy vector. pandas is never imported here.
"""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

import tngraph as tg

_SMALL = 2**12
_BLOCK_ENTRIES = 2**16  # transposed at a time, so that they stay in cache


class Labels(NamedTuple):
    """The values that occur in a column, and each row's place among them: -1 if it is missing."""

    distinct: list[Any]
    places: np.ndarray

    def spread(self, each: np.ndarray, missing: float) -> np.ndarray:
        """For every row, its value's entry of `each`."""
        return np.append(each, np.array(missing, each.dtype)).take(self.places)


def is_pandas(table: object) -> bool:
    return hasattr(table, "iloc")


def checked(estimator: BaseEstimator, X: tg.Array, reset: bool) -> tg.Array:
    """A DataFrame as it is, or else a 2-D array. With `reset` the estimator notes its columns;
    without, they must be the ones that it noted."""
    if is_pandas(X) and X.ndim == 2:
        if 0 in X.shape:
            raise ValueError(f"the table is empty: it has {len(X)} rows of {list(X.columns)}")
        if X.columns.has_duplicates:
            raise ValueError(f"column {X.columns[X.columns.duplicated()][0]!r} occurs twice")
        return validate_data(estimator, X, reset=reset, skip_check_array=True)
    if isinstance(X, list | tuple) and np.asarray(X).dtype.kind in "US":
        X = np.array(X, object)  # or numbers and NaN beside strings would become strings
    if np.ma.isMaskedArray(X):
        X = np.where(np.ma.getmaskarray(X), np.array(None), X.data)
    return validate_data(estimator, X, reset=reset, dtype=None, ensure_all_finite=False)


def split(table: tg.Array, narrow: bool = False) -> dict[Hashable, tg.Array]:
    """The columns by name. An array's columns are named by their numbers.

    With `narrow`, small integers become bytes, which are far quicker to move.
    """
    if is_pandas(table):
        return dict(table.items())
    are_bytes = narrow and table.dtype.kind in "iu" and not np.bitwise_or.reduce(table, None) >> 7
    columns = np.empty(table.shape[::-1], np.int8 if are_bytes else table.dtype)
    step = max(_BLOCK_ENTRIES // table.shape[1], 64)
    for start in range(0, len(table), step):
        columns[:, start : start + step] = table[start : start + step].T
    return dict(enumerate(columns))


def is_missing(value: object) -> bool:
    """None, NaN, NaT and pandas' NA."""
    return value is None or type(value).__name__ == "NAType" or (value != value) in (True,)


def labels(name: Hashable, column: tg.Array) -> Labels:
    try:
        if is_pandas(column):
            places, distinct = column.factorize()
            return Labels(distinct.tolist(), places)
        if column.dtype.kind in "iu" and column.min() >= 0 and column.max() < _SMALL:
            occurs = np.bincount(column.astype(np.intp)) > 0  # far faster than sorting
            return Labels(np.flatnonzero(occurs).tolist(), (occurs.cumsum() - 1).take(column))
        if column.dtype.kind in "biufUS":
            distinct, places = np.unique(column, return_inverse=True)
            found = Labels(distinct.tolist(), places)
        else:
            seen: dict[Hashable, int] = {}
            places = np.array([seen.setdefault(value, len(seen)) for value in column], int)
            found = Labels(list(seen), places)
    except TypeError as error:
        raise TypeError(
            f"column {name!r} holds an {error}: each value in the argument must be a string, "
            "a number, a date or another hashable value"
        ) from None
    present = np.array([not is_missing(value) for value in found.distinct], bool)
    places = found.spread(np.where(present, present.cumsum() - 1, -1), -1)
    return Labels([value for value in found.distinct if not is_missing(value)], places)
