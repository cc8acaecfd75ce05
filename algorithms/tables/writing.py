"""Decoded values as the user's own kind of table, with its names, index and dtypes."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

import tngraph as tg
from tngraph.algorithms.tables.categories import Categories
from tngraph.algorithms.tables.columns import Column


class Filling(NamedTuple):
    """The rows in which a column's value is missing, as a mask, and the values to put there."""

    rows: np.ndarray
    values: np.ndarray


def array(columns: Sequence[Column], values: Sequence[np.ndarray]) -> np.ndarray:
    """In the training array's dtype, if that holds the values. Text comes as objects."""
    dtypes = {np.dtype(column.dtype) for column in columns}
    dtype = np.dtype(object)
    if {own.kind for own in dtypes} | {own.dtype.kind for own in values} <= set("biuf"):
        dtype = np.result_type(*dtypes)
        if dtype.kind != "f" and not all(np.array_equal(v.astype(dtype), v) for v in values):
            dtype = np.result_type(dtype, *{own.dtype for own in values})
    elif len(dtypes) == 1 and columns[0].dtype.startswith(("datetime", "timedelta")):
        dtype = dtypes.pop()
    table = np.empty((len(values[0]), len(values)), dtype, "F")
    for at, own in enumerate(values):
        table[:, at] = own
    return table


def frame(columns: Sequence[Column], values: Sequence[np.ndarray], index: object) -> tg.Array:
    import pandas

    typed = []
    for column, own in zip(columns, values, strict=True):
        is_fraction = own.dtype.kind == "f" and pandas.api.types.is_integer_dtype(_dtype(column))
        typed.append(_typed(own, own.dtype if is_fraction else _dtype(column)))  # as was given
    table = pandas.DataFrame(dict(enumerate(typed)), copy=False)
    table.columns = pandas.Index([column.name for column in columns])
    return table if index is None else table.set_axis(index)


def filled(table: tg.Array, columns: Sequence[Column], fillings: Mapping[int, Filling]) -> tg.Array:
    """A copy of the table, whose known values are untouched."""
    if isinstance(table, np.ndarray):
        fit = all(
            np.can_cast(own.values.dtype, table.dtype, "same_kind") for own in fillings.values()
        )
        result = table.astype(table.dtype if fit else object)
        for at, (rows, values) in fillings.items():
            result[:, at][rows] = values
        # NaN forces an array of integers to be floats, and there is no more need of that.
        trained = np.dtype(columns[0].dtype) if columns[0].dtype in np.sctypeDict else result.dtype
        if result.dtype.kind == "f" and trained.kind in "biu" and fillings:
            with np.errstate(invalid="ignore"):
                whole = result.astype(trained)
            return whole if (whole == result).all() else result
        return result
    result = table.copy()
    for at, filling in fillings.items():
        result.isetitem(at, _filled_series(table.iloc[:, at], columns[at], filling))
    return result


def _filled_series(series: tg.Array, column: Column, filling: Filling) -> tg.Array:
    import pandas

    if isinstance(column, Categories) and not column.values:  # training had none either
        return series
    # pandas gives a column with no value at all the dtype of None or NaN, whatever it is for.
    is_untyped = filling.rows.all() and series.dtype in (np.dtype(object), np.dtype(float))
    if is_untyped and not (series.dtype.kind == "f" and filling.values.dtype.kind in "iuf"):
        return _typed(filling.values, _dtype(column)).set_axis(series.index)
    if series.dtype.kind in "biuf" and filling.values.dtype.kind == "O":  # digits, read as numbers
        series = series.astype(object)
    if isinstance(series.dtype, pandas.CategoricalDtype):
        values = pandas.Index(filling.values).unique()
        series = series.cat.add_categories(values[~values.isin(series.cat.categories)])
    values = series.array.copy()
    values[filling.rows] = _typed(filling.values, series.dtype).array
    return pandas.Series(values, series.index, series.dtype, copy=False)


def _dtype(column: Column) -> object:
    import pandas

    if isinstance(column, Categories) and column.dtype == "category":
        return pandas.CategoricalDtype(column.values, column.ordered)
    if isinstance(column, Categories) and not column.values:
        return column.dtype
    return pandas.api.types.pandas_dtype(column.dtype)


def _typed(values: np.ndarray, dtype: object) -> tg.Array:
    """As a Series."""
    import pandas

    if values.dtype.kind == "f" and pandas.api.types.is_integer_dtype(dtype):
        values = values.round()
    series = pandas.Series(values, dtype=object if values.dtype.kind == "O" else None, copy=False)
    if isinstance(dtype, pandas.DatetimeTZDtype) and values.dtype.kind == "M":
        series = series.dt.tz_localize("UTC")
    return series.astype(dtype)
