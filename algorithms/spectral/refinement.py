"""From signed spectral weights to probabilities, by expectation-maximisation.

That needs weights >= 0. Its first states are clusters of the spectral model's states.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

import tngraph as tg

M = TypeVar("M")
_CLUSTERED, _PATIENCE = 5000, 8
_BLUR, _PRIOR = 0.05, 0.05


def unit(rows: np.ndarray) -> np.ndarray:
    return np.asarray(rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-300))


def clustered(
    rows: np.ndarray, weights: np.ndarray, count: int, random: np.random.Generator
) -> np.ndarray:
    """Each row's share in each cluster: most in its own, and a little in all."""
    from sklearn.cluster import KMeans

    heavy = np.argsort(-weights * random.uniform(0.9, 1, len(weights)))[:_CLUSTERED]
    some = rows[heavy] + 1e-6 * random.standard_normal((len(heavy), rows.shape[1]))
    means = KMeans(
        min(count, len(some)), n_init=1, max_iter=20, random_state=random.integers(2**31)
    )
    nearest = means.fit(some, sample_weight=np.sqrt(weights[heavy])).predict(rows)
    return np.asarray((1 - _BLUR) * np.eye(means.n_clusters)[nearest] + _BLUR / means.n_clusters)


def normalised(counts: Sequence[tg.Array]) -> list[tg.Array]:
    """Counts with a state on their first axis, as probabilities given that state."""
    backend, tables = tg.backend_of(counts[0]), [table.reshape(len(table), -1) for table in counts]
    joined = backend.xp.concatenate(tables, 1)
    # Small counts are mostly chance. Shrinking them keeps the model sparse, yet nothing impossible.
    joined = joined * joined / (joined + _PRIOR) + 1e-3 / joined.shape[1]
    joined = joined / joined.sum(1)[:, None]
    ends = np.cumsum([0, *(table.shape[1] for table in tables)]).tolist()
    return [joined[:, ends[at] : ends[at + 1]].reshape(t.shape) for at, t in enumerate(counts)]


def maximise(
    run: tg.Iterations,
    model: M,
    step: Callable[[M], M],
    loss: Callable[[M], float],
    kept: list[Any],
) -> None:
    """Step while the held-out loss falls. `kept` always holds the least loss, and its model."""
    best, stalls = math.inf, 0
    for _ in run:
        found = loss(model := step(model))
        stalls = stalls + 1 if found > best - 1e-5 * abs(found) else 0
        best = min(best, found)
        if found < kept[0]:
            kept[:] = found, model
        run.record(stalls >= _PATIENCE, validation_loss=found)
