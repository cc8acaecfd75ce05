"""Typical values of each class's columns, and rows that are made of them."""

from collections.abc import Callable, Sequence

import numpy as np

import tngraph as tg
from tngraph.algorithms.supervised.feature_map import Features
from tngraph.algorithms.tables.numeric import Numbers
from tngraph.algorithms.tables.schema import Schema

_QUANTILES, _SURVEYED_ROWS, _STEPS = 32, 500, 100


def typical(schema: Schema | None, table: tg.Array, members: Sequence[np.ndarray]) -> np.ndarray:
    """Of (classes, quantiles, columns): numbers, and for categories their cells.

    `members` are the numbers of each class's rows.
    """
    chosen = [own[:: len(own) // _SURVEYED_ROWS + 1] for own in members]
    some = table.take(np.concatenate(chosen), axis=0)
    if schema is not None:
        columns = []
        for column, values in zip(schema.columns, schema.split(some), strict=True):
            if isinstance(column, Numbers):
                columns.append(column.numbers(values))
            else:
                codes = column.encode(values).codes
                columns.append(np.where(codes < 0, np.nan, codes))
        some = np.column_stack(columns)
    anyones = np.nan_to_num(_quantiles(some))  # for a class in which a column is always missing
    parts = np.split(some, np.cumsum(list(map(len, chosen)))[:-1])
    found = np.array([_quantiles(own) if len(own) else anyones for own in parts])
    return np.where(np.isnan(found), anyones, found)


def _quantiles(rows: np.ndarray) -> np.ndarray:
    levels = (np.arange(_QUANTILES)[:, None] + 0.5) / _QUANTILES
    ranks = (levels * (~np.isnan(rows)).sum(0)).astype(int)
    return np.take_along_axis(np.sort(rows, 0), ranks, 0)


def drawn(
    values: np.ndarray,
    features: Features,
    log_weight: Callable[[np.ndarray], np.ndarray],
    count: int,
    random: np.random.Generator,
) -> tg.Array:
    """A table, by Metropolis steps among one class's typical values.

    `log_weight` takes rows as the features read them.
    """
    read, shape = features.read(_table(features.schema_, values)), (count, values.shape[1])
    picks, logs = np.zeros(shape, int), np.full(count, -np.inf)
    for step in range(_STEPS * bool(count)):
        proposed = random.integers(len(values), size=shape)
        changed = random.random(shape) < (max(0.1, 1 / shape[1]) if step else 1)
        tried = np.where(changed, proposed, picks)
        found = log_weight(np.take_along_axis(read, tried, 0))
        taken = found + random.exponential(size=count) > logs
        picks[taken], logs[taken] = tried[taken], found[taken]
    return _table(features.schema_, np.take_along_axis(values, picks, 0))


def _table(schema: Schema | None, values: np.ndarray) -> tg.Array:
    if schema is None:
        return values
    return schema.table(
        [
            column.restored(own) if isinstance(column, Numbers) else column.decode(own.astype(int))
            for column, own in zip(schema.columns, values.T, strict=True)
        ]
    )
