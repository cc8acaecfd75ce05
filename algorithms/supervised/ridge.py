"""Ridge regression on the numeric columns, from which the solver of products starts.

Gradient steps would take long to find a difference of columns that are nearly equal.
"""

from collections.abc import Sequence

import numpy as np

from tngraph.algorithms.observations import Observations, Split
from tngraph.algorithms.supervised.axes import Axis
from tngraph.algorithms.supervised.priors import line_of
from tngraph.algorithms.supervised.training import Task

_PENALTIES = np.geomspace(1e-7, 30, 18)
_ENOUGH_ROWS, _ROWS_PER_COLUMN, _MOST_COLUMNS = 3000, 20, 1000


def ridge_tables(
    task: Task, axes: list[Axis], splits: Sequence[Split], contrasts: np.ndarray, least: float
) -> list[np.ndarray]:
    """For each split, the look-ups of a linear fit to these contrasts of the targets.

    The penalty is the best on the held-out rows, of those over `least`.
    """
    lines = [line_of(axis) for axis in axes]
    line, sizes = np.concatenate(lines), list(map(len, lines))
    numeric = np.flatnonzero([own.any() for own in lines])
    if not 0 < len(numeric) <= _MOST_COLUMNS:
        return [np.zeros((len(line), contrasts.shape[1])) for _ in splits]
    starts, rises = np.cumsum([0, *sizes])[numeric], np.append(np.diff(line), 0)
    everyone = task.objective_of(task.observations)
    mean = np.average(everyone.targets, 1, everyone.weights)

    def problem(some: Observations, most: int) -> tuple[np.ndarray, np.ndarray]:
        """Columns and targets, with each row times the root of its share of the weight."""
        chosen = task.random.permutation(len(some.rows))[:most]
        objective = task.objective_of(Observations._make(part[chosen] for part in some))
        places = task.rows[some.rows[chosen]][:, numeric]
        states = places.astype(np.intp)
        parts = places - states
        states += starts
        weights = np.ones(len(chosen)) if objective.weights is None else objective.weights
        roots = np.sqrt(weights / max(weights.sum(), 1e-300))[:, None]
        columns = line.take(states) + parts * rises.take(states)
        return roots * columns, roots * ((objective.targets.T - mean) @ contrasts)

    most = max(_ENOUGH_ROWS, _ROWS_PER_COLUMN * len(numeric))
    paths, errors = [], np.zeros(len(_PENALTIES))
    for training, held_out in splits:
        columns, targets = problem(training, most)
        values, vectors = np.linalg.eigh(columns.T @ columns)
        along = vectors.T @ (columns.T @ targets)
        paths.append(vectors @ (along / (values[:, None] + least + _PENALTIES[:, None, None])))
        columns, targets = problem(held_out, _ENOUGH_ROWS // 2)
        errors += ((columns @ paths[-1] - targets) ** 2).sum((1, 2))
    slopes = np.zeros((len(splits), len(axes), contrasts.shape[1]))
    slopes[:, numeric] = np.array(paths)[:, errors.argmin()]
    return list(slopes.repeat(sizes, 1) * line[:, None])
