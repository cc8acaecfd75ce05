"""Spectral learning of a distribution over strings."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, Self

import numpy as np
from sklearn.base import DensityMixin
from sklearn.utils.validation import check_is_fitted

import tngraph as tg
from tngraph.algorithms.estimator import Estimator, atomic, checked_weights, held_out
from tngraph.algorithms.spectral import refinement, strings
from tngraph.algorithms.spectral.hankel import STATISTICS, Hankel
from tngraph.algorithms.spectral.strings import Strings
from tngraph.algorithms.spectral.trie import Trie, string_cell
from tngraph.algorithms.spectral.uniform import UniformMPS
from tngraph.algorithms.symbols import in_order

_BASES, _RANKS = (60, 250, 1000), (1, 2, 3, 4, 6, 8, 10, 12, 16, 20, 25, 32, 40, 50, 64, 80)
_SURE_RANK = 25  # up to which every rank is tried
_FLOOR, _LEAST_FLOOR = 3e-3, 1e-9  # of a signed automaton, and of one of probabilities
_MOST_HELD_OUT, _MOST_ENTRIES, _MOST_SYMBOLS = 3000, 2**23, 10_000
Sample = tuple[Strings, np.ndarray]
Tries = list[tuple[Trie, np.ndarray]]
"""A sample in parts, each with its strings' weights."""


class StringModel(DensityMixin, Estimator):  # type: ignore[misc]
    """What the estimators on strings share. A string is text, or a sequence of any tokens."""

    automaton_: UniformMPS

    def score(self, X: Iterable[Any], y: Any = None) -> float:
        """The mean log-probability."""
        return float(self.score_samples(X).mean())

    def _split(
        self, X: Iterable[Any], sample_weight: Any, random: np.random.Generator
    ) -> list[Sample]:
        """All the strings; those to train on; and those to choose by."""
        if not (X := strings.listed(X)):
            raise ValueError("there are no strings")
        given = (
            strings.alphabet_of(chain.from_iterable(X)) if self.alphabet is None else self.alphabet
        )
        if not (alphabet := in_order(given)):
            raise ValueError("every string is empty, so there is no alphabet")
        if len(alphabet) > _MOST_SYMBOLS:
            raise ValueError(
                f"there are {len(alphabet):,} distinct symbols; at most {_MOST_SYMBOLS:,}"
            )
        self.alphabet_, weights = alphabet, checked_weights(sample_weight, len(X))
        encoded, weights = strings.encode(X, alphabet).take(weights > 0), weights[weights > 0]
        whole = encoded, weights / weights.min()
        if len(weights) < 20:
            return [whole] * 3
        out = held_out(len(weights), min(0.1, _MOST_HELD_OUT / len(weights)), random)
        return [whole, *((encoded.take(mask), whole[1][mask]) for mask in (~out, out))]


@dataclass(eq=False, repr=False)
class SpectralLearner(StringModel):
    """A weighted automaton from Hankel blocks, refined by likelihood.

    `spectral_` has the raw, signed weights. `automaton_` is the refined automaton, or the same if
    that was no better on held-out strings.

    Args:
        rank, basis: the number of states, and of the block's rows and columns. By default they
            are chosen on held-out strings.
        statistics: what the block counts: "substring", "prefix" or "string".
        longest: of the basis's words.
        alphabet: every symbol, where the data may lack some.
        max_sweeps: of the refinement; 0 for none.
    """

    rank: int | None = None
    basis: int | None = None
    statistics: str = "substring"
    longest: int = 8
    alphabet: Any = None
    max_sweeps: int = 300
    random_state: Any = 0
    backend: Any = None
    callback: tg.Callback | None = None

    @atomic
    @tg.serial_blas
    def fit(self, X: Iterable[Any], y: Any = None, sample_weight: Any = None) -> Self:
        for name in ("rank", "basis", "longest"):
            if (value := getattr(self, name)) is not None and not (
                hasattr(value, "__index__") and value >= 1
            ):
                raise ValueError(f"{name} must be an integer >= 1, not {value!r}")
        if self.statistics not in STATISTICS:
            raise ValueError(f"statistics must be one of {STATISTICS}, not {self.statistics!r}")
        random, backend = self._generator(), tg.get_backend(self.backend or "numpy")
        whole, train, held = self._split(X, sample_weight, random)
        basis, rank, best = self.basis, self.rank, None
        if basis is None or rank is None or self.max_sweeps:
            check = _tries(held, (rank or _RANKS[-1]) + len(self.alphabet_))
            loss, basis, best = self._search(train, check, backend)
            rank = best.rank
        weights = self._hankel(whole, basis).weights(basis, rank, backend)
        self.automaton_ = self.spectral_ = self._truncated(weights, rank)
        self.floor_, self.rank_, self.basis_ = _FLOOR, rank, basis
        with tg.Iterations("SpectralLearner", self.max_sweeps, self.callback) as run:
            run.result = partial(self._record, run)
            if best is not None and self.max_sweeps:
                self._refine(run, best, loss, (whole, train), check, random)
            return self._record(run)

    def score_samples(self, X: Iterable[Any]) -> np.ndarray:
        """Natural-log probabilities: finite, normalised, and independent of the batch."""
        check_is_fitted(self, "automaton_")
        return self.automaton_.log_probabilities(X, self.floor_)

    def sample(self, n_samples: int = 1, random_state: Any = None) -> list[Any]:
        check_is_fitted(self, "automaton_")
        return self.automaton_.sample(n_samples, self._sampler(random_state), self.floor_)

    def _hankel(self, sample: Sample, basis: int) -> Hankel:
        return Hankel(*sample, len(self.alphabet_), self.statistics, basis, self.longest)

    def _truncated(self, weights: tuple[tg.Array, ...], rank: int) -> UniformMPS:
        start, core, final = weights
        return UniformMPS(start[:rank], core[:rank, :, :rank], final[:rank], self.alphabet_)

    def _search(
        self, train: Sample, check: Tries, backend: tg.Backend
    ) -> tuple[float, int, UniformMPS]:
        bases = [self.basis] if self.basis else [max(b, 2 * (self.rank or 0)) for b in _BASES]
        ranks = [r for r in _RANKS if r == 1 or r * r * len(self.alphabet_) <= _MOST_ENTRIES]
        ranks = [self.rank] if self.rank else ranks
        hankel, found = self._hankel(train, max(bases)), []
        for basis in bases:
            weights, best = hankel.weights(basis, ranks[-1], backend), tg.Plateau[Any](None, 0.0)
            for rank in dict.fromkeys(min(rank, len(weights[0])) for rank in ranks):
                model = self._truncated(weights, rank)
                # Under the true rank, a loss may rise before it falls.
                if best.see(_loss(check, _FLOOR, model), model) >= 3 and rank >= _SURE_RANK:
                    break
            found.append((best.loss, basis, best.model))
        return min(found, key=lambda entry: entry[0])

    def _refine(
        self,
        run: tg.Iterations,
        signed: UniformMPS,
        loss: float,
        samples: tuple[Sample, Sample],
        check: Tries,
        random: np.random.Generator,
    ) -> None:
        (whole, train), states = samples, self.rank or math.ceil(1.5 * signed.rank) + 2
        tries = _tries(train, states)
        best = tg.Plateau(_clustered(signed, tries, states, random), refinement.TOL)
        try:
            refinement.maximise(
                run, best, partial(_step, tries), partial(_loss, check, _LEAST_FLOOR)
            )
        finally:
            if best.loss < loss:
                self.automaton_, self.floor_ = best.model, _LEAST_FLOOR
        if best.loss < loss and run.reason != "callback":
            tries = _tries(whole, states)
            for _ in range(2 + len(run.history) // 10):
                self.automaton_ = _step(tries, self.automaton_)


def _loss(check: Tries, floor: float, model: UniformMPS) -> float:
    total = sum(model.log_probabilities(trie, floor) @ weights for trie, weights in check)
    return -float(total / sum(weights.sum() for _, weights in check))


def _tries(sample: Sample, width: int) -> Tries:
    return [(trie, sample[1][rows]) for rows, trie in Trie.parts(sample[0], 2 * width)]


def _from_counts(counts: Iterable[tuple[tg.Array, ...]], alphabet: list[Any]) -> UniformMPS:
    start, matrices, final = (sum(rest, first) for first, *rest in zip(*counts, strict=True))
    core = tg.Tensor(matrices, "s a b").transpose("a s b").data
    core, final = refinement.normalised([core, final])
    return UniformMPS(refinement.normalised([start[None]])[0][0], core, final, alphabet)


def _clustered(
    signed: UniformMPS,
    tries: Tries,
    states: int,
    random: np.random.Generator,
) -> UniformMPS:
    backend, (trie, weights) = signed.backend, tries[0]
    vectors = trie.forward(signed.cell(), signed.start[None]).vectors
    rows = backend.to_host(vectors * backend.xp.sign(vectors @ signed.futures())[:, None])
    passing = trie.passing(weights)
    shares = refinement.clustered(refinement.unit(rows), passing, states, random)
    start = shares[0] * passing[0]
    final = trie.ending(weights) @ shares
    before, after = map(backend.from_host, (shares, (shares * passing[:, None])[1:]))
    matrices = trie.moments(before, after, len(signed.alphabet))
    return _from_counts(
        [(backend.from_host(start), matrices, backend.from_host(final))], signed.alphabet
    )


def _step(tries: Tries, model: UniformMPS) -> UniformMPS:
    """The expected count of a weight is the weight times the likelihood's derivative by it."""

    backend, single = model.backend, np.dtype(np.float32)  # counts need no more
    start, matrices, final = (
        backend.cast(a, single) for a in (model.start, model.matrices, model.final)
    )
    cell = string_cell(matrices)

    def counts(trie: Trie, weights: np.ndarray) -> tuple[tg.Array, ...]:
        unit, states = float(weights.max()), trie.forward(cell, start[None])
        ends = backend.from_host(trie.ending(weights / unit).astype(single))
        by = trie.backward(cell, states, final, ends / (states.vectors @ final))
        products = by.sources[0] * start, by.tensors[0].data * matrices, by.readout * final
        return tuple(backend.cast(product, np.dtype(float)) * unit for product in products)

    return _from_counts((counts(*part) for part in tries), model.alphabet)
