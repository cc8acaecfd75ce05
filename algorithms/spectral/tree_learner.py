"""Spectral learning of a distribution over binary trees."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import DensityMixin
from sklearn.utils.validation import check_is_fitted

import tngraph as tg
from tngraph.algorithms.estimator import Estimator, atomic
from tngraph.algorithms.spectral import recovery, refinement, unseen
from tngraph.algorithms.spectral.columns import trees_in
from tngraph.algorithms.spectral.forest import Forest
from tngraph.algorithms.spectral.string_model import split
from tngraph.algorithms.spectral.tree_automata import TreeAutomaton

_FEATURES, _SOFTENING = 400, 5.0  # the most of each kind, and what is added to their counts


@dataclass(eq=False, repr=False)
class TreeLearner(DensityMixin, Estimator):  # type: ignore[misc]
    """A tree automaton from the moments of small subtrees and contexts, refined by likelihood.

    `spectral_` has the raw, signed weights, and `automaton_` is a probabilistic grammar. A tree is
    a token, or a pair of trees. The options are those of `SpectralLearner`.
    """

    rank: int = 32
    alphabet: Any = None
    max_sweeps: int = 60
    random_state: Any = 0
    backend: Any = None
    callback: tg.Callback | None = None
    unseen_share_ = 0.0  # for files that lack it

    @atomic
    @tg.serial_blas
    def fit(self, X: Iterable[Any], y: Any = None) -> Self:
        """Learn from trees, or a pandas column of them. Returns itself."""
        tg.linalg.check_limits(self.rank, 0.0)
        X, random = X if isinstance(X, str | tuple) else list(trees_in(X)), self._generator()
        if not (whole := Forest(X, self.alphabet)).size:
            raise ValueError("there are no trees")
        share = unseen.estimated_share(whole.symbols, len(X))
        self.unseen_share_ = share if self.alphabet is None else 0.0
        train, check = (
            Forest([X[at] for at in np.flatnonzero(mask)], whole.alphabet)
            for mask in split(len(X), random)
        )
        backend = tg.get_backend(self.backend or "numpy")
        inner, outer = _projections(train, self.rank, backend)
        self.spectral_ = TreeAutomaton(*_moments(train, inner, outer), whole.alphabet)
        places = np.hstack([refinement.unit(backend.to_host(side)) for side in (inner, outer)])
        shares = backend.from_host(
            refinement.clustered(places, np.ones(len(places)), self.rank, random)
        )
        first = _grammar(*_moments(train, shares, shares), whole.alphabet)
        best = tg.Plateau(first, refinement.TOL)
        best.see(_loss(check, first), first)

        def result() -> TreeLearner:
            self.automaton_ = best.model
            return self._record(run)

        with tg.Iterations("TreeLearner", self.max_sweeps, self.callback) as run:
            run.result = result
            refinement.maximise(run, best, partial(_step, train), partial(_loss, check))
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

    def score(self, X: Iterable[Any], y: Any = None) -> float:
        return float(self.score_samples(X).mean())

    def sample(self, n_samples: int = 1, random_state: Any = None) -> list[Any]:
        check_is_fitted(self, "automaton_")
        return self.automaton_.sample(n_samples, self._sampler(random_state))


def _loss(check: Forest, model: TreeAutomaton) -> float:
    values, logs = model.log_evaluate(check)
    return -float((np.log(values) + logs).mean())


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


def _projections(forest: Forest, rank: int, backend: tg.Backend) -> tuple[tg.Array, tg.Array]:
    """Each node's subtree, and its context, as vectors that invert their Hankel block."""

    def matrix(kinds: list[np.ndarray]) -> Any:
        blocks = []
        for codes in kinds:
            counts = np.bincount(codes)
            hot = sparse.csc_array(
                ((counts[codes] + _SOFTENING) ** -0.5, (np.arange(len(codes)), codes))
            )
            blocks.append(hot[:, np.argsort(-counts, kind="stable")[:_FEATURES]])
        return sparse.hstack(blocks, "csr")

    subtrees, contexts = map(matrix, _features(forest))
    block = tg.Tensor((contexts.T @ subtrees).toarray(), "c t").to(backend)
    left, right = map(np.asarray, recovery.inverse_factors(block, "c", rank))
    return backend.from_host(subtrees @ right), backend.from_host(contexts @ left)


def _moments(forest: Forest, inner: tg.Array, outer: tg.Array) -> tuple[Any, Any, Any]:
    """The sums over the roots, pairs and leaves of what lies below times what lies above."""
    leaves, roots = len(forest.symbols), tg.backend_of(inner).from_host(forest.roots)
    pairs = tg.Tensor(forest.dag.moments(inner, outer[leaves:]), "j k i").transpose("i j k")
    return inner[roots].sum(0) / len(roots), pairs.data, forest.by_symbol(outer[:leaves])


def _grammar(
    root: tg.Array, core: tg.Array, leaves: tg.Array, alphabet: list[Any]
) -> TreeAutomaton:
    core, leaves = refinement.normalised([core, leaves.T])
    return TreeAutomaton(refinement.normalised([root[None] * 1e3])[0][0], core, leaves.T, alphabet)


def _step(forest: Forest, model: TreeAutomaton) -> TreeAutomaton:
    """Inside and outside: a weight's expected count is the weight times the derivative by it."""
    states, roots = model.states(forest), model.backend.from_host(forest.roots)
    cotangent = states.norms * 0
    cotangent[roots] = 1 / (states.vectors[roots] @ model.root)
    by = forest.dag.backward(model.cell(), states, model.root, cotangent)
    return _grammar(
        by.readout * model.root,
        by.tensors[0].data * model.core,
        forest.by_symbol(by.sources) * model.leaves,
        model.alphabet,
    )
