"""Spectral learning of a distribution over strings."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

import tngraph as tg
from tngraph.algorithms.estimator import atomic
from tngraph.algorithms.spectral import conditioning, counting, refinement
from tngraph.algorithms.spectral.expressions import text_of
from tngraph.algorithms.spectral.hankel import STATISTICS, Hankel
from tngraph.algorithms.spectral.string_model import Sample, StringModel, check_sampling
from tngraph.algorithms.spectral.strings import Strings, encode
from tngraph.algorithms.spectral.trie import Trie, string_cell
from tngraph.algorithms.spectral.uniform import UniformMPS

_BASES, _RANKS = (60, 250, 1000), (1, 2, 3, 4, 6, 8, 10, 12, 16, 20, 25, 32, 40, 50, 64, 80)
_SURE_RANK = 25  # up to which every rank is tried
_FLOOR, _LEAST_FLOOR = 3e-3, 1e-9  # of a signed automaton, and of one of probabilities
_MOST_ENTRIES = 2**23
_GUIDE_STRINGS, _GUIDE_SWEEPS, _GUIDE_FLOOR = 3000, 10, 0.01
Tries = list[tuple[Trie, np.ndarray]]
"""A sample in parts, each with its strings' weights."""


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
        alphabet: every symbol. With it, any other symbol is an error.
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
        """Learn from strings, a pandas column of them, or a mapping from them to their weights.
        Whole weights on distinct strings are counts. Returns itself."""
        for name in ("rank", "basis", "longest"):
            if (value := getattr(self, name)) is not None and not (
                hasattr(value, "__index__") and value >= 1
            ):
                raise ValueError(f"{name} must be an integer >= 1, not {value!r}")
        if self.statistics not in STATISTICS:
            raise ValueError(f"statistics must be one of {STATISTICS}, not {self.statistics!r}")
        random, backend = self._generator(), tg.get_backend(self.backend or "numpy")
        whole = self._encoded(X, sample_weight, random)
        parts = counting.split(whole.weights, whole.counts, random)
        train, held = (Sample.of(whole.strings, part) for part in parts)
        basis, rank, best = self.basis, self.rank, None
        if basis is None or rank is None or self.max_sweeps:
            check = _tries(held.strings, held.weights, (rank or _RANKS[-1]) + len(self.alphabet_))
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

    def sample(
        self,
        n_samples: int = 1,
        pattern: Any = ".*",
        random_state: Any = None,
        length: int | None = None,
    ) -> list[Any]:
        """Samples of the distribution that `score_samples` gives.

        Args:
            pattern: a regular expression that each whole string must match. Anything else
                in its place is the `random_state`.
            random_state: without one, each call gives new samples.
            length: that each string must have.

        Returns:
            Text if every symbol is a character, and otherwise lists of tokens.
        """
        check_is_fitted(self, "automaton_")
        check_sampling(n_samples, length)
        if not isinstance(pattern, str | re.Pattern) and random_state is None:
            pattern, random_state = ".*", pattern
        pattern, random = text_of(pattern), self._sampler(random_state)
        if pattern == ".*" and length is None:
            return self.automaton_.sample(n_samples, random, self.floor_)
        with tg.serial_blas:
            guide = self._guide(random)
            return conditioning.sample(
                self.automaton_, self.floor_, guide, pattern, length, n_samples, random
            )

    def _log_probabilities(self, batch: list[Any]) -> np.ndarray:
        return self.automaton_.log_probabilities(batch, self.floor_)

    def _guide(self, random: np.random.Generator) -> UniformMPS:
        """An automaton of positive weights that is close to the model: the refined one itself, or
        one that is learned from the signed one's samples."""
        if self.floor_ == _LEAST_FLOOR:
            return conditioning.floored(self.automaton_, self.floor_)
        signed, states = self.automaton_, 2 * self.automaton_.rank + 2
        drawn = encode(signed.sample(_GUIDE_STRINGS, random, self.floor_), self.alphabet_)
        tries = _tries(drawn, np.ones(_GUIDE_STRINGS), states)
        guide = _clustered(signed, tries, states, random)
        for _ in range(_GUIDE_SWEEPS):
            guide = _step(tries, guide)
        return conditioning.floored(guide, _GUIDE_FLOOR)

    def _hankel(self, sample: Sample, basis: int) -> Hankel:
        symbols = len(self.alphabet_)
        return Hankel(sample.strings, sample.weights, symbols, self.statistics, basis, self.longest)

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
        tries = _tries(train.strings, train.weights, states)
        best = tg.Plateau(_clustered(signed, tries, states, random), refinement.TOL)
        losses = refinement.sweeps(best, partial(_step, tries), partial(_loss, check, _LEAST_FLOOR))
        try:
            refinement.maximise(run, best, losses)
        finally:
            if best.loss < loss:
                self.automaton_, self.floor_ = best.model, _LEAST_FLOOR
        if best.loss < loss and run.reason != "callback":
            tries = _tries(whole.strings, whole.weights, states)
            for _ in range(2 + len(run.history) // 10):
                self.automaton_ = _step(tries, self.automaton_)


def _loss(check: Tries, floor: float, model: UniformMPS) -> float:
    total = sum(model.log_probabilities(trie, floor) @ weights for trie, weights in check)
    return -float(total / sum(weights.sum() for _, weights in check))


def _tries(strings: Strings, weights: np.ndarray, width: int) -> Tries:
    return [(trie, weights[rows]) for rows, trie in Trie.parts(strings, 2 * width)]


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
