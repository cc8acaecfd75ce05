"""The solver that completes a tensor of low rank from some of its entries.

Its bonds start wider than they need be, which removes most local minima. They are trimmed as the
residual falls, and widened again if it stalls. If that is futile, it starts afresh once.
"""

import math

import numpy as np

import tngraph as tg
from tngraph.algorithms.supervised import weights
from tngraph.algorithms.supervised.alternating import Entries
from tngraph.algorithms.supervised.hats import Tabular
from tngraph.algorithms.supervised.training import FEW_ROWS, Progress, Solver, Task
from tngraph.algorithms.supervised.weights import LABEL

_FIRST_BOND, _SPARE, _MAX_BOND = 6, 3, 20
_HELD_OUT, _TOL, _PATIENCE = 0.05, 0.05, 4
_EXACT = 1e-14  # a loss, beside the targets' variance
_NEAR, _NOISE_WIDTH, _MOST_TRIMMED = 0.1, 3.0, 0.03  # relative errors; the second, in residuals
_OVERFITTED = 30  # times the residual: a held-out error that no real direction explains
_MOST_SITES, _MOST_STORED = 40, 5e7


def is_worth_trying(features: Tabular, rows: int, outputs: int) -> bool:
    """Whether the table may be a tensor's entries, and is small enough to find that out."""
    stored = rows * outputs * (sum(axis.unknown for axis in features.axes_) + _FIRST_BOND**2)
    return len(features.axes_) <= _MOST_SITES and stored <= _MOST_STORED


def solve(task: Task, start: tg.Tree | tg.Topology, offsets: np.ndarray) -> Solver:
    """The tensor holds the targets plus `offsets`, since to centre it would raise its rank."""
    settings, training, held_out = task.settings, task.observations, None
    if settings.early_stopping or (settings.early_stopping is None and len(task.rows) >= FEW_ROWS):
        training, held_out = task.split(_HELD_OUT)
    judged = held_out or training
    objective, entries = task.objective_of(judged), Entries(task, training, offsets)
    limit, tol = settings.max_bond or _MAX_BOND, _TOL if settings.tol is None else settings.tol
    bond = min(_FIRST_BOND, limit + _SPARE)
    if isinstance(start, tg.Tree):
        entries.begin(entries.from_weights(start.to("numpy")), _NEAR)
    else:
        entries.begin(entries.random(_with_label(start), bond, _NEAR), 1.0)
    best = tg.Plateau(entries.to_weights(entries.tree.compress(limit)[0]), tol)
    yield Progress("als", best.model.to(settings.backend), {})
    trend, loss_when_widened, near, futile = tg.Plateau(None, tol), math.inf, _NEAR, 0
    while True:
        entries.sweep(settings.alpha or 0.0)
        model = entries.to_weights(_trimmed(entries, limit, near, best.loss))
        scores = weights.scores(model, task.features, task.rows[judged.rows]) - offsets[:, None]
        loss = objective.loss(scores).value() / objective.total
        best.see(loss, model)
        figures = {"loss": entries.loss, "bond": model.max_bond}
        if held_out is not None:
            figures["validation_loss"] = loss
        converged = loss <= _EXACT
        if not converged and trend.see(entries.error**2, None) >= _PATIENCE:
            # It has met the noise, a local minimum, or too low a rank. Only the first lasts.
            futile = 0 if best.loss < (1 - tol) * loss_when_widened else futile + 1
            converged = futile > 1
            near = min(near, _NEAR * entries.error)  # or the new directions would be trimmed
            bond = min(bond + _SPARE, limit + _SPARE)
            shape, error = entries.tree.topology, entries.error
            if futile:
                entries.begin(entries.random(shape, min(bond, _FIRST_BOND + _SPARE), _NEAR), 1.0)
            else:
                kept = entries.tree.compress(bond - _SPARE)[0]
                entries.begin(kept + entries.random(shape, _SPARE, error), error)
            trend, loss_when_widened = tg.Plateau(None, tol), best.loss
        yield Progress("als", best.model.to(settings.backend), figures, converged, best.loss)


def _trimmed(entries: Entries, limit: int, near: float, loss: float) -> tg.Tree:
    """Without the directions that the errors hide. Under `near`, the sweeps drop those too."""
    # Only the held-out `loss` shows a direction that lies between the known entries.
    unseen = entries.relative_error(loss)
    error = unseen if unseen > _OVERFITTED * entries.error else entries.error
    allowed = min(_NOISE_WIDTH * error, _MOST_TRIMMED)
    trimmed, lost = entries.tree.compress(limit, allowed)
    if entries.error < near and lost <= allowed and trimmed.parameters < entries.tree.parameters:
        entries.begin(trimmed, entries.error)
    return trimmed


def _with_label(shape: tg.Topology) -> tg.Topology:
    middle = shape.middle()
    nodes = [(*legs, LABEL) if at == middle else legs for at, legs in enumerate(shape.nodes)]
    return tg.Topology(nodes, (*shape.sites, LABEL))
