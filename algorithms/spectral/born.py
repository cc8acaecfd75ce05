"""A uniform Born machine (Miller, Rabusseau and Terilla, 2021)."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from sklearn.utils.validation import check_is_fitted

import tngraph as tg
from tngraph.algorithms.estimator import atomic
from tngraph.algorithms.spectral import born_starts, counting
from tngraph.algorithms.spectral.born_distribution import Mixture
from tngraph.algorithms.spectral.born_likelihood import Likelihood, Pieces, Weights
from tngraph.algorithms.spectral.expressions import Expression, text_of
from tngraph.algorithms.spectral.lengths import Lengths
from tngraph.algorithms.spectral.string_model import StringModel, check_sampling
from tngraph.algorithms.spectral.strings import decode
from tngraph.algorithms.spectral.uniform import UniformMPS

_STEPS, _PATIENCE = 10, 5  # steps of L-BFGS in a sweep, and sweeps without gain
_LAST_PATIENCE = 2  # the best has mostly settled once already
_TOL = 1e-4  # a sweep that gains less than this share of the loss, or of 10 nats, has stalled
_TRIAL_SWEEPS = 30  # for each start and decay, so that one which crawls leaves sweeps for the rest
_DEFAULT_BOND = 16
_DECAYS = 0.03, 0.1, 0.2, 0.35


class _Candidate(NamedTuple):
    loss: float
    """On the held-out strings."""
    point: np.ndarray
    decay: float
    smoothing: float


@dataclass(eq=False, repr=False)
class UniformBornMachine(StringModel):
    """p(string) is p(length) times automaton_(string)^2, normalised at that length.

    `lengths_` is the data's distribution of lengths, smoothed a little. With the chance
    `smoothing_`, the symbols are instead independent, with the `frequencies_`. Held-out strings
    choose that chance, the bond, the weight decay `decay_`, and when to stop.

    Args:
        max_bond: the most states. By default 16, or up to 128 to hold a small vocabulary.
        alphabet: every symbol. With it, any other symbol is an error.
        max_sweeps: over all the starts, each of 10 to 30 steps of L-BFGS.
    """

    max_bond: int | None = None
    alphabet: Any = None
    max_sweeps: int = 400
    random_state: Any = 0
    backend: Any = None
    callback: tg.Callback | None = None

    @atomic
    def fit(self, X: Iterable[Any], y: Any = None, sample_weight: Any = None) -> Self:
        """Learn from strings, a pandas column of them, or a mapping from them to their weights.
        Whole weights on distinct strings are counts. Returns itself."""
        bond = _DEFAULT_BOND if self.max_bond is None else self.max_bond
        tg.linalg.check_limits(bond, 0.0)
        random, backend = self._generator(), tg.get_backend(self.backend or "numpy")
        sample = self._encoded(X, sample_weight, random)
        symbols, whole = len(self.alphabet_), Pieces.of(sample, random)
        train, held = map(whole.take, counting.split(whole.weights, whole.counts, random))
        loss = Likelihood(train, symbols, bond, backend)
        check = _Validation(train, held, symbols, bond, backend)
        starts = list(self._starts(train, bond, check, random))
        best = check(starts[0], 0.0)

        def result() -> UniformBornMachine:
            found = Weights.at(best.point, symbols)
            arrays = found.starts[0], found.matrices.swapaxes(0, 1).copy(), found.finals[0]
            self.automaton_ = UniformMPS(*arrays, self.alphabet_).to(backend)
            self.lengths_ = Lengths.fitted(sample.strings.lengths, sample.weights, sample.counts)
            self.frequencies_ = _frequencies(whole, symbols)
            self.smoothing_, self.decay_ = best.smoothing, best.decay
            return self._record(run)

        def descend(point: np.ndarray, decay: float, is_last: bool = False) -> _Candidate:
            """Sweeps until the held-out loss settles or the trial ends. Returns the best met."""
            nonlocal best
            plateau = tg.Plateau(_Candidate(math.inf, point, decay, 0.0), _TOL, 10.0)
            patience = _LAST_PATIENCE if is_last else _PATIENCE
            states = Weights.at(point, symbols).bond
            for _ in islice(run, None if is_last else _TRIAL_SWEEPS):
                found = _improved(loss, point, decay, _STEPS * int(1 + min(plateau.stalls, 2)))
                point, candidate = found.x, check(found.x, decay)
                # A larger bond must earn its place, since it extends less surely.
                margin = 2e-3 * abs(candidate.loss) * np.sign(len(point) - len(best.point))
                best = candidate if candidate.loss < best.loss - margin else best
                settled = plateau.see(candidate.loss, candidate) >= patience
                figures = {"loss": float(found.fun), "validation_loss": candidate.loss}
                run.record(settled and is_last, **figures, bond=states, decay=decay)
                if settled:
                    break
            return plateau.model

        with tg.Iterations("UniformBornMachine", self.max_sweeps, self.callback) as run:
            run.result = result
            for start in starts:
                # A start past the bond is exact and is `best` already, so it needs no trial.
                if Weights.at(start, symbols).bond <= bond:
                    descend(start, 0.0)
            point = born_starts.near_independent(_frequencies(train, symbols), bond, random)
            rival = math.inf
            for decay in _DECAYS:  # while more of it helps
                weaker = descend(point, decay)
                if weaker.loss > rival:
                    break
                point, rival = weaker.point, weaker.loss
            descend(best.point, best.decay, is_last=True)
            if run.history and run.reason in ("converged", "limit"):
                every = Likelihood(whole, symbols, bond, backend)
                best = best._replace(point=_improved(every, best.point, best.decay, _STEPS).x)
            result()
        return self

    def sample(
        self,
        n_samples: int = 1,
        pattern: Expression = ".*",
        random_state: Any = None,
        length: int | None = None,
    ) -> list[Any]:
        """Exact samples of the distribution that `score_samples` gives.

        Args:
            pattern: a regular expression that each whole string must match.
            random_state: without one, each call gives new samples.
            length: that each string must have.

        Returns:
            Text if every symbol is a character, and otherwise lists of tokens.
        """
        check_is_fitted(self, "automaton_")
        check_sampling(n_samples, length)
        pattern, random = text_of(pattern), self._sampler(random_state)
        if length is None and not hasattr(self, "lengths_"):
            return self.automaton_.sample_matching(pattern, n_samples, random)
        lengths = self.lengths_ if length is None else length
        with tg.serial_blas:
            drawn = self._mixture().sample(pattern, lengths, n_samples, random)
        return decode(drawn, self.alphabet_)

    def _log_probabilities(self, batch: list[Any]) -> np.ndarray:
        if hasattr(self, "lengths_"):
            return self._mixture().log_probabilities(batch, self.lengths_)
        # In a file that has no lengths, the squared values sum to 1 over all strings.
        values, logs = self.automaton_.log_evaluate(batch)
        return np.asarray(2 * (np.log(abs(values).clip(1e-150)) + logs))

    def _mixture(self) -> Mixture:
        if not hasattr(self, "lengths_"):
            return Mixture([self.automaton_], [1.0])
        core = np.sqrt(self.frequencies_)[None, :, None]
        independent = UniformMPS([1.0], core, [1.0], self.alphabet_)
        return Mixture([self.automaton_, independent], [1 - self.smoothing_, self.smoothing_])

    def _starts(
        self, train: Pieces, bond: int, check: "_Validation", random: np.random.Generator
    ) -> Iterator[np.ndarray]:
        """Spectral starts, and then some near the identity, at growing bonds."""
        symbols = len(self.alphabet_)
        if born_starts.is_vocabulary(train):
            yield born_starts.memorised(train, symbols, bond, self.max_bond is None, random)
        yield from born_starts.spectral(train, symbols, bond, lambda p: check(p, 0.0).loss, random)
        for states in dict.fromkeys(min(bond, states) for states in (4, 8, bond)):
            yield born_starts.near_identity(symbols, states, random)


class _Validation:
    """Judges weights on the held-out strings, at the smoothing that suits them best."""

    def __init__(
        self, train: Pieces, held: Pieces, symbols: int, bond: int, backend: tg.Backend
    ) -> None:
        self.likelihood = Likelihood(held, symbols, bond, backend)
        self.least_smoothing = 0.01 / train.counts.sum()
        logs = np.log(_frequencies(train, symbols))[held.strings.symbols]
        owners = np.repeat(np.arange(len(held.weights)), held.strings.lengths)
        self.independent = np.bincount(owners, logs, len(held.weights))

    def __call__(self, point: np.ndarray, decay: float) -> _Candidate:
        logs = self.likelihood.logs(point)

        def loss(log_share: float) -> float:
            mixed = np.logaddexp(logs + np.log1p(-np.exp(log_share)), self.independent + log_share)
            return -float(self.likelihood.shares @ mixed)

        found = minimize_scalar(loss, bounds=np.log([self.least_smoothing, 0.5]))
        return _Candidate(float(found.fun), point, decay, math.exp(found.x))


def _frequencies(pieces: Pieces, symbols: int) -> np.ndarray:
    each = np.repeat(pieces.weights, pieces.strings.lengths)
    counts = np.bincount(pieces.strings.symbols, each, symbols) + 0.5
    return np.asarray(counts / counts.sum())


def _improved(loss: Likelihood, point: np.ndarray, decay: float, steps: int) -> Any:
    options = {"maxiter": steps, "ftol": 1e-12, "gtol": 1e-9, "maxcor": 20}
    return minimize(loss, point, (decay,), jac=True, method="L-BFGS-B", options=options)
