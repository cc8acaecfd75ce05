"""From signed spectral weights to probabilities, by expectation-maximisation.

That needs weights >= 0. Its first states are clusters of the spectral model's states.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np

import tngraph as tg
from tngraph.algorithms.saving import Saved

M = TypeVar("M", bound=Saved)
_CLUSTERED, _PATIENCE = 5000, 8
TOL, _MOMENTUM = 1e-5, 0.85
_BLUR, _PRIOR = 0.05, 0.05


def unit(rows: np.ndarray) -> np.ndarray:
    return np.asarray(rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-300))


def clustered(
    rows: np.ndarray, weights: np.ndarray, count: int, random: np.random.Generator
) -> np.ndarray:
    """Each row's share in each cluster: most in its own, and a little in all."""
    from sklearn.cluster import KMeans
    from threadpoolctl import threadpool_limits

    heavy = np.argsort(-weights * random.uniform(0.9, 1, len(weights)))[:_CLUSTERED]
    some = rows[heavy] + 1e-6 * random.standard_normal((len(heavy), rows.shape[1]))
    means = KMeans(
        min(count, len(some)), n_init=1, max_iter=20, random_state=random.integers(2**31)
    )
    with threadpool_limits(1, "openmp"):  # its threads add their sums in the order that they end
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


def sweeps(
    best: tg.Plateau[M], step: Callable[[M], M], loss: Callable[[M], float]
) -> Iterator[float]:
    """Steps from the plateau's model, which it keeps up to date. Yields each held-out loss."""
    model = ahead = best.model
    while True:
        before, model = model, step(ahead)
        best.see(found := loss(model), model)
        ahead = model if found > best.loss else _extrapolated(before, model)
        yield found


def maximise(run: tg.Iterations, best: tg.Plateau[M], losses: Iterator[float]) -> None:
    """Take the plateau's `sweeps` while the held-out loss falls."""
    for _ in run:
        found = next(losses)
        run.record(best.stalls >= _PATIENCE, validation_loss=found)


def _extrapolated(before: M, after: M) -> M:
    """Plain steps crawl, so each weight goes on by most of its last factor of change."""
    old, new = before._fields(), after._fields()
    for name in new.keys() - {"alphabet"}:
        new[name] = new[name] * (new[name] / old[name]).clip(0.5, 2) ** _MOMENTUM
    return after._from_fields(new)
