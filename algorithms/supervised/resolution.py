"""How finely each column must be resolved, as the targets show.

Coarse curves of the columns are taken from the targets. Where rows that are close in a column still
have like residuals, that column gets more knots, and its states learn their own values sooner.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solveh_banded
from scipy.sparse import csc_array

import tngraph as tg
from tngraph.algorithms.supervised.axes import Axis
from tngraph.algorithms.supervised.hats import Hats
from tngraph.algorithms.supervised.training import Task
from tngraph.algorithms.tables.numeric import Numbers

_FEWEST_ROWS = 50
_SAMPLED_ROWS, _MOST_ENTRIES = (2000, 20_000), 2**20  # the second is of rows, columns and outputs
_BINS = 16, 32, 64, 128, 256
_STATES_PER_COARSE_KNOT = 3
_SIGNIFICANT = 5.0  # a z-score
_LEAST_GAIN = 0.02  # of an output's residual variance


class _Sample(NamedTuple):
    weights: np.ndarray
    counts: np.ndarray
    residuals: np.ndarray
    """Of (rows, outputs), which the fits change in place. Each output begins with variance 1."""


class _Detail(NamedTuple):
    """What the means of some bins explain."""

    gain: float
    """Of the squared error, less the cost of estimating them."""
    variance: float
    bins: np.ndarray
    means: np.ndarray


def refined(task: Task, table: tg.Array) -> Task:
    """With its rows read again, if an axis of its features had to change."""
    features = task.features
    if not isinstance(features, Hats) or task.observations.counts.sum() < _FEWEST_ROWS:
        return task
    rows, sample = _sample(task)
    places = np.ascontiguousarray(task.rows[rows].T, float)
    for axis, own in zip(features.axes_, places, strict=True):
        _smooth(axis, own, sample)
    columns, everyone, has_new_knots = list(features.schema_.split(table)), task.observations, False
    for site, (axis, own) in enumerate(zip(features.axes_, places, strict=True)):
        detail = _finest(axis, own, _smooth(axis, own, sample), features.is_fine)
        if detail is None:
            continue
        sample.residuals[:] -= detail.means[detail.bins]
        column = features.schema_.columns[site]
        if isinstance(column, Numbers) and features.is_fine:
            values = column.numbers(columns[site])
            knots = _least_of(values[rows], detail.bins)
            features.axes_[site] = axis.with_knots(knots, values[everyone.rows], everyone.weights)
            has_new_knots = True
        features.axes_[site].detail = float(np.float32(detail.variance))
    return task._replace(rows=features.read(table)) if has_new_knots else task


def _sample(task: Task) -> tuple[np.ndarray, _Sample]:
    """Evenly chosen observations: their rows, and their standardised targets."""
    entries = task.rows.shape[1] * len(task.objective.targets)
    most = int(np.clip(_MOST_ENTRIES // entries, *_SAMPLED_ROWS))
    step = len(task.observations.rows) // most + 1
    rows, weights, counts = (part[::step] for part in task.observations)
    targets = task.objective.targets[:, rows].T.astype(float)
    if len(task.objective.heads) == 2 and targets.shape[1] == 2:  # the second says the same
        targets = targets[:, :1]
    targets -= np.average(targets, 0, weights)
    targets /= np.sqrt(np.average(targets**2, 0, weights)) + 1e-9
    return rows, _Sample(weights, counts, targets)


def _smooth(axis: Axis, places: np.ndarray, sample: _Sample) -> _Sample:
    """Without the column's coarse curve. If that is more than noise, `sample` loses it too."""
    weights, _, residuals = sample
    if not len(axis.knots):
        return sample
    # The outermost knots have no rows, and missing values get the place after the last.
    inner = len(axis.knots) - 2
    last = max(inner // _STATES_PER_COARSE_KNOT, 1)
    coarse = ((places - 1) * (last / max(inner - 1, 1))).clip(0, last)
    coarse[places >= len(axis.knots)] = last + 1
    lower = coarse.astype(np.intp)
    upper_parts, size = coarse - lower, last + 3
    lower_parts = 1 - upper_parts
    bands = np.zeros((2, size))
    bands[0] = np.bincount(lower, weights * lower_parts**2, size) + 1e-3
    bands[0] += np.bincount(lower + 1, weights * upper_parts**2, size)
    bands[1] = np.bincount(lower, weights * lower_parts * upper_parts, size)
    parts = np.column_stack([lower_parts, upper_parts]).ravel()
    states = np.column_stack([lower, lower + 1]).ravel()
    hats = csc_array((parts, states, 2 * np.arange(len(places) + 1)), (size, len(places)))
    sums = hats @ (weights[:, None] * residuals)
    heights = solveh_banded(bands, sums, lower=True, check_finite=False)
    curve = hats.T @ heights
    smoothed = sample._replace(residuals=residuals - curve)
    noise = weights @ residuals**2 / weights.sum()
    residuals -= curve * ((heights * sums).sum(0) > 2 * (last + 1) * noise)
    return smoothed


def _finest(axis: Axis, places: np.ndarray, sample: _Sample, may_divide: bool) -> _Detail | None:
    """That of the bins that gain the most, if any gain."""
    choices = [places.round().astype(np.intp)]
    if len(axis.knots) and may_divide:
        _, levels, sizes = np.unique(places, return_inverse=True, return_counts=True)
        ranks = (sizes.cumsum() - sizes / 2) / len(places)
        counts = [count for count in _BINS if axis.unknown / 2 < count < len(sizes)]
        choices = [(ranks * count).astype(np.intp)[levels] for count in counts]
        if len(sizes) <= 2 * _BINS[-1]:
            choices.append(levels)
    found = [detail for bins in choices if (detail := _detail(bins, sample))]
    return max(found, key=lambda detail: detail.gain, default=None)


def _detail(bins: np.ndarray, sample: _Sample) -> _Detail | None:
    """None unless it is significant. Only pairs of different observations in a bin count, so the
    test holds however the noise varies."""
    weights, counts, residuals = sample
    totals = np.bincount(bins, weights)[:, None] + 1e-12
    members = csc_array((weights, bins, np.arange(len(bins) + 1)), (len(totals), len(bins)))
    own_squares = residuals**2 * (weights / counts)[:, None]
    own_fourths = own_squares**2 * (weights / counts)[:, None]
    stacked = members @ np.hstack([residuals, own_squares, own_fourths])
    sums, squares, fourths = np.hsplit(stacked, 3)
    explained = ((sums**2 - squares) / totals).sum(0)
    deviations = np.sqrt(2 * ((squares**2 - fourths).clip(0) / totals**2).sum(0))
    errors = weights @ residuals**2
    # The noise of a mean is what the bins leave.
    gains = explained - (squares / totals).sum(0) * (1 - explained / (errors + 1e-12))
    is_clear = (explained > _SIGNIFICANT * deviations) & (gains > _LEAST_GAIN * errors)
    is_clear &= explained > 1e-4 * weights.sum()  # less is the coarse fit's own error
    if not is_clear.any():
        return None
    variance = explained[is_clear].max() / weights.sum()
    return _Detail(gains[is_clear].sum(), variance, bins, sums / totals * is_clear)


def _least_of(values: np.ndarray, bins: np.ndarray) -> np.ndarray:
    """In each bin that has a value."""
    least = np.full(bins.max() + 1, np.nan)
    np.fmin.at(least, bins, values)
    return least[~np.isnan(least)]
