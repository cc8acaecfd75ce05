"""What kind of data an estimator was given."""

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array

import tngraph as tg
from tngraph.algorithms.magnitudes import binary_scale
from tngraph.algorithms.supervised.feature_map import is_numeric
from tngraph.algorithms.tables import reading

_FEWEST_PIXELS, _SURVEYED_ROWS = 48, 1000
_NEIGHBOURS_CORRELATION, _ON_BACKGROUND = 0.25, 0.75


def targets(estimator: BaseEstimator, y: tg.Array) -> np.ndarray:
    """As an array of one or two axes, in which nothing is missing."""
    if y is None:
        name = type(estimator).__name__
        raise ValueError(f"{name} requires y to be passed, but the target y is None")
    if reading.is_pandas(y):
        if missing := np.asarray(y.isna()).sum():
            raise ValueError(f"y is NaN or missing in {missing:,} places: drop those rows")
        y = np.asarray(y)  # or nullable integers and booleans would become floats
    y = y.toarray() if issparse(y) else y
    return check_array(y, dtype=None, ensure_2d=False, input_name="y")  # type: ignore[no-any-return]


def are_numbers(table: tg.Array) -> bool:
    """Whether it holds nothing but numbers, none of which is missing."""
    if reading.is_pandas(table):
        return all(dtype.kind in "biuf" for dtype in table.dtypes) and not table.isna().any(
            axis=None
        )
    return is_numeric(table) and (table.dtype.kind != "f" or not np.isnan(table).any())


def are_images(table: tg.Array) -> bool:
    """Whether its rows look like pixels: many columns that have one background value as their
    least, and that are each like the next. A chain in their order suits those."""
    if table.shape[1] < _FEWEST_PIXELS or not are_numbers(table):
        return False
    some = np.asarray(table[:: len(table) // _SURVEYED_ROWS + 1], float)
    if not np.isfinite(some).all():
        return False
    some = some / binary_scale(some)
    least, reach = some.min(), np.ptp(some)
    if (some.min(0) <= least + 0.02 * reach).mean() < _ON_BACKGROUND:
        return False
    centred = some - some.mean(0)
    likeness = (centred[:, 1:] * centred[:, :-1]).sum()
    return bool(likeness > _NEIGHBOURS_CORRELATION * (centred**2).sum())
