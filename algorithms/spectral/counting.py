"""Strings or trees as observations: their weights, their repeats, and the part that is held out."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from tngraph.algorithms.estimator import checked_weights
from tngraph.algorithms.observations import Observations, Split

_FEW_HELD_OUT, _MOST_HELD_OUT = 50, 3000
_MOST_RAREST_COUNT = 1000  # in a table whose counts are recovered from its shares


def weights_of(X: Iterable[Any], sample_weight: Any) -> Any:
    """Those given, or the values of a mapping such as a `Counter`."""
    if not isinstance(X, Mapping):
        return sample_weight
    if sample_weight is not None:
        raise ValueError("a mapping's values are its weights, so give no sample_weight with it")
    return list(X.values())


def mean_score(logs: np.ndarray, X: Iterable[Any], sample_weight: Any) -> float:
    if (weights := weights_of(X, sample_weight)) is None:
        return float(logs.mean())
    return float(np.average(logs, weights=checked_weights(weights, len(logs))))


def tallied(codes: np.ndarray, sample_weight: Any, random: np.random.Generator) -> Observations:
    """One observation for each distinct row. Equal rows have equal `codes`, which are integers
    >= 0 whose order does not depend on the rows'."""
    weights = checked_weights(sample_weight, len(codes))
    is_tabulated = bool(np.bincount(codes[weights > 0]).max() == 1)
    if is_tabulated:
        weights = _counts_behind(weights)
    merged = Observations.of(weights, len(codes), is_tabulated).merged(codes[:, None])
    # Shuffled, so that any run of them is a fair sample.
    order = np.argsort(codes[merged.rows])[random.permutation(len(merged.rows))]
    return Observations(merged.rows[order], merged.weights[order], merged.counts[order])


def split(weights: np.ndarray, counts: np.ndarray, random: np.random.Generator) -> Split:
    """What to train on, and what to choose by. A lone observation must serve for both."""
    observed, total = Observations(np.arange(len(counts)), weights, counts), int(counts.sum())
    if total == 1:
        return Split(observed, observed)
    share = min(max(0.1, _FEW_HELD_OUT / total), 0.25, _MOST_HELD_OUT / total)
    return observed.split(share, random)


def _counts_behind(weights: np.ndarray) -> np.ndarray:
    """The least counts that have these shares, as from `value_counts(normalize=True)`. Other
    weights are left as they are."""
    rarest = weights[weights > 0].min()
    if weights.max() > 1 or abs(weights.sum() - 1) > 1e-9 or rarest < 1e-6:
        return weights
    ratios = np.unique(weights) / rarest
    for count in range(1, _MOST_RAREST_COUNT + 1):
        if np.allclose(count * ratios, np.round(count * ratios), rtol=0, atol=1e-6):
            return np.asarray(np.round(count * weights / rarest))
    return weights
