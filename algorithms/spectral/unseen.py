"""The share of probability that is kept for symbols which training never had.

All such symbols count as one, so the scores still sum to 1.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from scipy.special import gammaln

from tngraph.algorithms.spectral import strings
from tngraph.algorithms.spectral.forest import Forest
from tngraph.algorithms.spectral.tree_automata import TreeAutomaton

_LEAST_SHARE, _MOST_SHARE = 1e-6, 1e-3


def estimated_share(symbols: np.ndarray, repeats: np.ndarray, rows: int) -> float:
    """Within bounds, the chance that a row, held out, has a symbol that no other has. Each of the
    `symbols` is in a row that was observed `repeats` times."""
    lone = np.count_nonzero(np.bincount(symbols, repeats) == 1)
    return float(np.clip(lone / rows, _LEAST_SHARE, _MOST_SHARE))


def string_logs(
    batch: Iterable[Any],
    alphabet: Sequence[Any],
    share: float,
    score: Callable[[list[Any]], np.ndarray],
) -> np.ndarray:
    """With the chance `share`, a string of the model gets k >= 1 unseen symbols, with the chance
    2^-k, at any places. `score` gives the model's log-probabilities."""
    given, known = strings.listed(batch), set(alphabet)
    if not share:
        return score(given)
    kept = [s if known.issuperset(s) else [token for token in s if token in known] for s in given]
    sizes = np.fromiter(map(len, given), int)
    unseen = sizes - np.fromiter(map(len, kept), int)
    inserted = np.log(share) - unseen * np.log(2) - _log_choices(sizes, unseen)
    return np.asarray(score(kept) + np.where(unseen, inserted, np.log1p(-share)))


def tree_logs(trees: Iterable[Any], model: TreeAutomaton, share: float) -> np.ndarray:
    """With the chance `share`, unseen symbols replace some of a tree's leaves: any number of them
    with equal chances, at any places."""
    total = model.total()
    if not share:
        values, logs = model.log_evaluate(trees)
        return np.asarray(np.log(values / total) + logs)
    forest, backend = Forest(trees), model.backend
    known = {token: at for at, token in enumerate(model.alphabet)}
    numbers = np.array([known.get(token, len(known)) for token in forest.alphabet], int)
    symbols = numbers[forest.symbols]
    # An unseen symbol may have replaced any other, so its row is the sum of theirs.
    rows = backend.xp.concatenate([model.leaves, model.leaves.sum(0)[None]])
    states = forest.dag.forward(model.cell(), rows[backend.from_host(symbols)])
    values = backend.to_host(states.vectors @ model.root)
    logs = (np.log(values / total) + forest.dag.log_scales(states))[forest.roots]
    inner = np.zeros(forest.size - len(symbols))
    sizes = forest.dag.sum_below(np.r_[np.ones(len(symbols)), inner])[forest.roots]
    unseen = forest.dag.sum_below(np.r_[symbols == len(known), inner])[forest.roots]
    replaced = np.log(share / sizes) - _log_choices(sizes, unseen)
    return np.asarray(logs + np.where(unseen, replaced, np.log1p(-share)))


def _log_choices(places: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    return np.asarray(gammaln(places + 1) - gammaln(chosen + 1) - gammaln(places - chosen + 1))
