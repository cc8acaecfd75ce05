"""Spectral learning of a distribution over binary trees."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.base import DensityMixin
from sklearn.utils.validation import check_is_fitted

import tngraph as tg
from tngraph.algorithms.estimator import Estimator, atomic
from tngraph.algorithms.observations import Observations
from tngraph.algorithms.spectral import counting, recovery, refinement, unseen
from tngraph.algorithms.spectral.columns import trees_in
from tngraph.algorithms.spectral.forest import Forest
from tngraph.algorithms.spectral.tree_automata import TreeAutomaton

_FEATURES, _SOFTENING = 400, 5.0  # the most of each kind, and what is added to their counts
_RANKS = 1, 2, 4, 8, 16, 32
_TRIAL_SWEEPS, _TRIAL_PATIENCE = 10, 3  # for each rank, and the ranks in a row that may not pay


class _Sample(NamedTuple):
    """Distinct trees, with a weight each."""

    forest: Forest
    weights: np.ndarray

    @classmethod
    def of(cls, trees: list[Any], observed: Observations, alphabet: list[Any]) -> "_Sample":
        return cls(Forest([trees[row] for row in observed.rows], alphabet), observed.weights)


class _Trial(NamedTuple):
    """The fit at one rank, which can be taken further."""

    spectral: TreeAutomaton
    best: tg.Plateau[TreeAutomaton]
    losses: Iterator[float]


@dataclass(eq=False, repr=False)
class TreeLearner(DensityMixin, Estimator):  # type: ignore[misc]
    """A tree automaton from the moments of small subtrees and contexts, refined by likelihood.

    `spectral_` has the raw, signed weights, and `automaton_` is a probabilistic grammar. A tree is
    a token, or a pair of trees.

    Args:
        rank: the number of states. By default held-out trees choose it, up to 32.
        alphabet: every symbol. With it, any other symbol is an error.
        max_sweeps: of the refinement, once the rank is chosen; 0 for none.
    """

    rank: int | None = None
    alphabet: Any = None
    max_sweeps: int = 60
    random_state: Any = 0
    backend: Any = None
    callback: tg.Callback | None = None
    unseen_share_ = 0.0  # for files that lack it

    @atomic
    @tg.serial_blas
    def fit(self, X: Iterable[Any], y: Any = None, sample_weight: Any = None) -> Self:
        """Learn from trees, a pandas column of them, or a mapping from them to their weights.
        Whole weights on distinct trees are counts. Returns itself."""
        if self.rank is not None:
            tg.linalg.check_limits(self.rank, 0.0)
        run, random = (
            tg.Iterations("TreeLearner", self.max_sweeps, self.callback),
            self._generator(),
        )
        whole, train, held = self._samples(X, sample_weight, random)
        self.spectral_, best, losses = _chosen(self._trials(train, held, random), held)

        def result() -> TreeLearner:
            self.automaton_, self.rank_ = best.model, best.model.rank
            return self._record(run)

        with run:
            run.result = result
            refinement.maximise(run, best, losses)
            if run.history:
                best.model = _step(whole, best.model)
            result()
        return self

    def score_samples(self, X: Iterable[Any]) -> np.ndarray:
        """Natural-log probabilities.

        Args:
            X: trees, or a pandas column of them. A symbol that training never had is an error
                only if `alphabet` was given.

        Returns:
            One for each tree, among all finite trees.
        """
        check_is_fitted(self, "automaton_")
        return unseen.tree_logs(X, self.automaton_, self.unseen_share_)

    def score(self, X: Iterable[Any], y: Any = None, sample_weight: Any = None) -> float:
        """The mean log-probability, by the weights, or by a mapping's values."""
        return counting.mean_score(self.score_samples(X), X, sample_weight)

    def sample(self, n_samples: int = 1, random_state: Any = None) -> list[Any]:
        check_is_fitted(self, "automaton_")
        return self.automaton_.sample(n_samples, self._sampler(random_state))

    def _samples(
        self, X: Iterable[Any], sample_weight: Any, random: np.random.Generator
    ) -> tuple[_Sample, _Sample, _Sample]:
        """Sets the share of unseen symbols. Returns all, the training and the held-out trees."""
        trees = X if isinstance(X, str | tuple) else list(trees_in(X))
        if not (given := Forest(trees, self.alphabet)).size:
            raise ValueError("there are no trees")
        observed = counting.tallied(given.codes(), counting.weights_of(X, sample_weight), random)
        whole = _Sample.of(list(trees), observed, given.alphabet)
        symbols = whole.forest.symbols
        repeats = whole.forest.by_node(observed.counts)[: len(symbols)]
        share = unseen.estimated_share(symbols, repeats, observed.counts.sum())
        self.unseen_share_ = share if self.alphabet is None else 0.0
        distinct = [trees[row] for row in observed.rows]
        parts = counting.split(observed.weights, observed.counts, random)
        train, held = (_Sample.of(distinct, part, given.alphabet) for part in parts)
        return whole, train, held

    def _trials(
        self, train: _Sample, held: _Sample, random: np.random.Generator
    ) -> Iterator[_Trial]:
        """The given rank's start; or a few sweeps at each of some growing ranks."""
        backend, alphabet = tg.get_backend(self.backend or "numpy"), train.forest.alphabet
        ranks = _RANKS if self.rank is None else (self.rank,)
        trial_sweeps = min(_TRIAL_SWEEPS, self.max_sweeps) if self.rank is None else 0
        weights = train.forest.by_node(train.weights)
        projections = _projections(train.forest, weights, ranks[-1], backend)
        for rank in ranks:
            inner, outer = (side[:, :rank] for side in projections)
            spectral = TreeAutomaton(*_moments(train, inner, outer), alphabet)
            places = np.hstack([refinement.unit(backend.to_host(side)) for side in (inner, outer)])
            shares = backend.from_host(refinement.clustered(places, weights, rank, random))
            first = _grammar(*_moments(train, shares, shares), alphabet)
            best = tg.Plateau(first, refinement.TOL)
            best.see(_loss(held, first), first)
            losses = refinement.sweeps(best, partial(_step, train), partial(_loss, held))
            for _ in range(trial_sweeps):
                next(losses)
            yield _Trial(spectral, best, losses)


def _chosen(trials: Iterator[_Trial], held: _Sample) -> _Trial:
    """A greater rank must gain more than a standard error, since few held-out trees are noisy."""
    chosen, failures = next(trials), 0
    for trial in trials:
        gains = _logs(held, trial.best.model) - _logs(held, chosen.best.model)
        gain = np.average(gains, weights=held.weights)
        variance = np.average((gains - gain) ** 2, weights=held.weights)
        if gain > np.sqrt(variance / held.weights.sum()):
            chosen, failures = trial, 0
        else:
            failures += 1
        if failures == _TRIAL_PATIENCE:
            break
    return chosen


def _logs(sample: _Sample, model: TreeAutomaton) -> np.ndarray:
    values, logs = model.log_evaluate(sample.forest)
    return np.asarray(np.log(values) + logs)


def _loss(sample: _Sample, model: TreeAutomaton) -> float:
    return -float(np.average(_logs(sample, model), weights=sample.weights))


def _features(forest: Forest) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Kinds of features of each node's subtree, and of its context, as integer codes."""
    leaves, inner = len(forest.symbols), slice(len(forest.symbols), None)
    left, right = forest.left[inner], forest.right[inner]

    def joint(*codes: np.ndarray) -> np.ndarray:
        key = codes[0]
        for code in codes[1:]:
            key = np.unique(key * (code.max() + 2) + code + 1, return_inverse=True)[1]
        return key

    def of_children(code: np.ndarray) -> np.ndarray:
        return joint(top, np.append(code, -1)[forest.left], np.append(code, -1)[forest.right])

    top = np.r_[forest.symbols + 1, np.zeros(forest.size - leaves, int)]
    first, last, rule = top.copy(), top.copy(), of_children(top)
    for level in forest.dag.levels:
        first[level], last[level] = first[forest.left[level]], last[forest.right[level]]
    side, parent, sibling = np.zeros(forest.size + 1, int), *np.full((2, forest.size + 1), -1)
    side[left], side[right], sibling[left], sibling[right] = 1, 2, right, left
    parent[left] = parent[right] = np.arange(leaves, forest.size)
    below = [top, rule, joint(top, first), joint(top, last)]
    beside = [joint(side, np.append(code, -1)[sibling]) for code in below]
    beside.append(joint(beside[0], beside[0][parent]))
    return [*below, of_children(rule)], [codes[:-1] for codes in beside]


def _projections(
    forest: Forest, weights: np.ndarray, rank: int, backend: tg.Backend
) -> tuple[tg.Array, tg.Array]:
    """Each node's subtree, and its context, as vectors that invert their Hankel block. The
    `weights` are the nodes'."""

    def matrix(kinds: list[np.ndarray]) -> Any:
        blocks = []
        for codes in kinds:
            counts = np.bincount(codes, weights)
            hot = sparse.csc_array(
                ((counts[codes] + _SOFTENING) ** -0.5, (np.arange(len(codes)), codes))
            )
            blocks.append(hot[:, np.argsort(-counts, kind="stable")[:_FEATURES]])
        return sparse.hstack(blocks, "csr")

    subtrees, contexts = map(matrix, _features(forest))
    block = tg.Tensor((contexts.T @ (subtrees * weights[:, None])).toarray(), "c t").to(backend)
    left, right = map(np.asarray, recovery.inverse_factors(block, "c", rank))
    return backend.from_host(subtrees @ right), backend.from_host(contexts @ left)


def _moments(sample: _Sample, inner: tg.Array, outer: tg.Array) -> tuple[Any, Any, Any]:
    """The sums over the roots, pairs and leaves of what lies below times what lies above."""
    (forest, weights), backend = sample, tg.backend_of(inner)
    leaves, roots = len(forest.symbols), backend.from_host(forest.roots)
    root = backend.from_host(weights / weights.sum()) @ inner[roots]
    outer = outer * backend.from_host(forest.by_node(weights))[:, None]
    pairs = tg.Tensor(forest.dag.moments(inner, outer[leaves:]), "j k i").transpose("i j k")
    return root, pairs.data, forest.by_symbol(outer[:leaves])


def _grammar(
    root: tg.Array, core: tg.Array, leaves: tg.Array, alphabet: list[Any]
) -> TreeAutomaton:
    core, leaves = refinement.normalised([core, leaves.T])
    return TreeAutomaton(refinement.normalised([root[None] * 1e3])[0][0], core, leaves.T, alphabet)


def _step(sample: _Sample, model: TreeAutomaton) -> TreeAutomaton:
    """Inside and outside: a weight's expected count is the weight times the derivative by it."""
    forest, weights = sample.forest, model.backend.from_host(sample.weights)
    states, roots = model.states(forest), model.backend.from_host(forest.roots)
    cotangent = states.norms * 0
    cotangent[roots] = weights / (states.vectors[roots] @ model.root)
    by = forest.dag.backward(model.cell(), states, model.root, cotangent)
    return _grammar(
        by.readout * model.root,
        by.tensors[0].data * model.core,
        forest.by_symbol(by.sources) * model.leaves,
        model.alphabet,
    )
