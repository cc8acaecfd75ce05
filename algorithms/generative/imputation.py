"""The best guesses at a table's missing values."""

from collections.abc import Sequence

import numpy as np

import tngraph as tg
from tngraph.algorithms.generative.likeliest import likeliest
from tngraph.algorithms.generative.linear import Gaussian, Guess, combined
from tngraph.algorithms.generative.mixture import Mixture
from tngraph.algorithms.tables.numeric import Numbers
from tngraph.algorithms.tables.schema import Codes, Schema

_BLOCK_ROWS = 2**14


def continuous_values(schema: Schema, table: tg.Array) -> np.ndarray:
    """Of (rows, continuous columns)."""
    if not schema.continuous:
        return np.empty((len(table), 0))
    given = schema.split(table)
    return np.array([own.numbers(given[at]) for at, own in schema.continuous.items()], float).T


def best_guesses(
    schema: Schema, mixture: Mixture, gaussian: Gaussian | None, table: tg.Array, codes: Codes
) -> dict[int, np.ndarray]:
    """For each column that has missing values, the user's values to fill them with."""
    continuous, missing = schema.continuous, codes.missing
    discrete = [site for site in missing if site not in continuous]
    wanted = np.zeros(codes.cells.shape, bool, "F")
    for site in discrete:
        wanted[:, site] = missing[site]
    cells = likeliest(mixture, codes.cells, wanted, list(continuous))
    guesses = {site: schema.columns[site].decode(cells[missing[site], site]) for site in discrete}
    if len(discrete) == len(missing):
        return guesses
    values = continuous_values(schema, table)
    needy = np.flatnonzero(np.isnan(values).any(1))
    for start in range(0, len(needy), _BLOCK_ROWS):
        rows = needy[start : start + _BLOCK_ROWS]
        chances = mixture.conditionals(cells[rows]).chances
        ours = [(column, chances[site]) for site, column in continuous.items()]
        values[rows] = _filled(values[rows], ours, gaussian)
    for own, (site, column) in zip(values.T, continuous.items(), strict=True):
        if site in missing:
            guesses[site] = column.restored(own[missing[site]])
    return guesses


def _filled(
    values: np.ndarray, columns: Sequence[tuple[Numbers, np.ndarray]], gaussian: Gaussian | None
) -> np.ndarray:
    """Each column comes with the chances of its cells in each of its gaps."""
    linear = gaussian.guess(values) if gaussian else None
    for at, (column, chances) in enumerate(columns):
        gaps, guess = np.isnan(values[:, at]), _moments(column, chances)
        means = guess.means
        if linear is not None:
            means = combined(guess, Guess(linear.means[gaps, at], linear.deviations[gaps, at]))
        nearest = column.cell_of(means)
        means = means.clip(column.low[nearest], column.high[nearest])  # out of any gap
        mode = chances.argmax(1)
        is_spike = (column.low == column.high)[mode] & (chances.max(1, initial=0) > 0.5)
        values[gaps, at] = np.where(is_spike, column.low[mode], means)
    return values


def _moments(column: Numbers, chances: np.ndarray) -> Guess:
    span = column.most - column.least  # in which squares stay in range
    centres, widths = (column.centres - column.least) / span, (column.high - column.low) / span
    means = chances @ centres
    variances = chances @ (centres**2 + widths**2 / 12) - means**2
    return Guess(column.least + span * means, span * np.sqrt(variances.clip(0)))
