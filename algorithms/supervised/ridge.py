"""Ridge regression on the numeric columns, from which the solver of products starts.

Gradient steps would take long to find a difference of columns that are nearly equal, or a few
columns among thousands.
"""

from collections.abc import Sequence

import numpy as np

from tngraph.algorithms.observations import Observations, Split
from tngraph.algorithms.supervised.axes import Axis
from tngraph.algorithms.supervised.priors import line_of
from tngraph.algorithms.supervised.training import Task

_PENALTIES = np.geomspace(1e-7, 30, 18)
_ENOUGH_ROWS, _ROWS_PER_COLUMN, _MOST_ENTRIES = 3000, 20, 2**24
_SCREENED, _MOST_COLUMNS = (4, 16, 64, 256), 1000


def ridge_tables(
    task: Task, axes: list[Axis], splits: Sequence[Split], contrasts: np.ndarray, least: float
) -> list[np.ndarray]:
    """For each split, the look-ups of a linear fit to these contrasts of the targets.

    The held-out rows choose the penalty, over `least`, and how many of the columns to take, in the
    order of their correlation with the targets.
    """
    lines = [line_of(axis) for axis in axes]
    line, sizes = np.concatenate(lines), list(map(len, lines))
    numeric = np.flatnonzero([own.any() for own in lines])
    if not len(numeric):
        return [np.zeros((len(line), contrasts.shape[1])) for _ in splits]
    starts, rises = np.cumsum([0, *sizes])[numeric], np.append(np.diff(line), 0)
    everyone = task.objective_of(task.observations)
    mean = np.average(everyone.targets, 1, everyone.weights)

    def problem(some: Observations, most: int) -> tuple[np.ndarray, np.ndarray]:
        """Columns and targets, with each row times the root of its share of the weight."""
        chosen = task.random.permutation(len(some.rows))[:most]
        rows, weights = some.rows[chosen], task.weights_of(some)[chosen]
        places = task.rows[rows][:, numeric]
        states = places.astype(np.intp)
        parts = places - states
        states += starts
        roots = np.sqrt(weights / max(weights.sum(), 1e-300))[:, None]
        columns = line.take(states) + parts * rises.take(states)
        return roots * columns, roots * ((task.objective.targets[:, rows].T - mean) @ contrasts)

    most = max(_ENOUGH_ROWS, min(_ROWS_PER_COLUMN * len(numeric), _MOST_ENTRIES // len(numeric)))
    paths, errors = [], []
    for training, held_out in splits:
        paths.append(_path(*problem(training, most), least))
        columns, targets = problem(held_out, _ENOUGH_ROWS // 2)
        found = np.tensordot(columns, paths[-1], (1, 1))
        errors.append(((found - targets[:, None]) ** 2).sum(0))
    # The contrasts of one column of the targets choose together.
    together = np.array([contrasts[part].any(0) for part, _ in everyone.columns()], float)
    best = (np.sum(errors, 0) @ together.T @ together).argmin(0)
    slopes = np.zeros((len(splits), len(axes), contrasts.shape[1]))
    slopes[:, numeric] = [path[best, :, np.arange(len(best))].T for path in paths]
    return list(slopes.repeat(sizes, 1) * line[:, None])


def _path(columns: np.ndarray, targets: np.ndarray, least: float) -> np.ndarray:
    """Of (settings, columns, targets): the slopes for each number of columns and each penalty."""
    products, count = columns.T @ targets, columns.shape[1]
    order = np.argsort(-(products**2).sum(1), kind="stable")[:_MOST_COLUMNS]
    ordered = columns[:, order]
    gram = ordered.T @ ordered
    sizes = [len(order), *(size for size in _SCREENED if size < count / 4)]
    slopes = np.zeros((len(sizes), len(_PENALTIES), *products.shape))
    for own, size in zip(slopes, sizes, strict=True):
        values, vectors = np.linalg.eigh(gram[:size, :size])
        along = vectors.T @ products[order[:size]]
        shrunk = along / (values[:, None] + least + _PENALTIES[:, None, None])
        own[:, order[:size]] = vectors @ shrunk
    return slopes.reshape(-1, *products.shape)
