"""A uniform Born machine (Miller, Rabusseau and Terilla, 2021)."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from sklearn.utils.validation import check_is_fitted

import tngraph as tg
from tngraph.algorithms.estimator import atomic
from tngraph.algorithms.spectral import counting
from tngraph.algorithms.spectral.born_distribution import Mixture
from tngraph.algorithms.spectral.born_likelihood import Likelihood, Pieces, Weights
from tngraph.algorithms.spectral.expressions import Expression, text_of
from tngraph.algorithms.spectral.hankel import Hankel
from tngraph.algorithms.spectral.lengths import Lengths
from tngraph.algorithms.spectral.string_model import StringModel, check_sampling
from tngraph.algorithms.spectral.strings import decode
from tngraph.algorithms.spectral.uniform import UniformMPS

_STEPS, _PATIENCE = 10, 5  # steps of L-BFGS in a sweep, and sweeps without gain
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
        max_bond: the most states.
        alphabet: every symbol. With it, any other symbol is an error.
        max_sweeps: over all the starts, each of 10 to 30 steps of L-BFGS.
    """

    max_bond: int = 16
    alphabet: Any = None
    max_sweeps: int = 400
    random_state: Any = 0
    backend: Any = None
    callback: tg.Callback | None = None

    @atomic
    def fit(self, X: Iterable[Any], y: Any = None, sample_weight: Any = None) -> Self:
        """Learn from strings, a pandas column of them, or a mapping from them to their weights.
        Whole weights on distinct strings are counts. Returns itself."""
        tg.linalg.check_limits(self.max_bond, 0.0)
        random, backend = self._generator(), tg.get_backend(self.backend or "numpy")
        sample = self._encoded(X, sample_weight, random)
        symbols, whole = len(self.alphabet_), Pieces.of(sample, random)
        train, held = map(whole.take, counting.split(whole.weights, whole.counts, random))
        loss = Likelihood(train, symbols, self.max_bond, backend)
        check = _Validation(train, held, symbols, self.max_bond, backend)
        starts = list(self._starts(train, check, random))
        best = check(starts[0], 0.0)

        def result() -> UniformBornMachine:
            found = Weights.at(best.point, symbols)
            arrays = found.starts[0], found.matrices.swapaxes(0, 1).copy(), found.finals[0]
            self.automaton_ = UniformMPS(*arrays, self.alphabet_).to(backend)
            self.lengths_ = Lengths.fitted(sample.strings.lengths, sample.weights, sample.counts)
            self.frequencies_ = _frequencies(whole, symbols)
            self.smoothing_, self.decay_ = best.smoothing, best.decay
            return self._record(run)

        def descend(point: np.ndarray, decay: float, rival: float = math.inf) -> _Candidate:
            """Sweeps until the held-out loss settles, and ends the run if that is above `rival`.
            Returns the best on the way."""
            nonlocal best
            plateau = tg.Plateau(_Candidate(math.inf, point, decay, 0.0), 1e-5, 10.0)
            bond = Weights.at(point, symbols).starts.shape[1]
            for _ in run:
                found = _improved(loss, point, decay, _STEPS * int(1 + min(plateau.stalls, 2)))
                point, candidate = found.x, check(found.x, decay)
                # A larger bond must earn its place, since it extends less surely.
                margin = 2e-3 * abs(candidate.loss) * np.sign(len(point) - len(best.point))
                best = candidate if candidate.loss < best.loss - margin else best
                settled = plateau.see(candidate.loss, candidate) >= _PATIENCE
                figures = {"loss": float(found.fun), "validation_loss": candidate.loss}
                done = settled and (decay == _DECAYS[-1] or plateau.loss > rival)
                run.record(done, **figures, bond=bond, decay=decay)
                if settled:
                    break
            return plateau.model

        with tg.Iterations("UniformBornMachine", self.max_sweeps, self.callback) as run:
            run.result = result
            for start in starts:
                descend(start, 0.0)
            point = _near_independent(_frequencies(train, symbols), self.max_bond, random)
            rival = math.inf
            for decay in _DECAYS:  # while more of it helps
                weaker = descend(point, decay, rival)
                point, rival = weaker.point, weaker.loss
            if run.history and run.reason in ("converged", "limit"):
                every = Likelihood(whole, symbols, self.max_bond, backend)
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
        self, train: Pieces, check: "_Validation", random: np.random.Generator
    ) -> Iterator[np.ndarray]:
        """A spectral start, and then some near the identity, at growing bonds."""
        symbols, half = len(self.alphabet_), max((train.strings.lengths.max() - 1) // 2, 1)
        hankel = Hankel(train.strings, train.weights, symbols, "string", 300, half)
        if hankel.block(300).count_nonzero():  # strings of one length may leave it empty
            start, core, final = hankel.weights(300, self.max_bond, tg.get_backend("numpy"))
            points = [
                _point(start[:r], core[:r, :, :r].swapaxes(0, 1), final[:r])
                for r in range(1, len(start) + 1)
            ]
            # Without noise, a finite language's automaton has no weight at greater lengths.
            points = [point + 1e-4 * random.standard_normal(len(point)) for point in points]
            losses = np.array([check(point, 0.0).loss for point in points])
            yield points[int(np.argmax(losses <= losses.min() + 0.01 * abs(losses.min())))]
        for bond in dict.fromkeys(min(self.max_bond, bond) for bond in (4, 8, self.max_bond)):
            noise = 0.1 / bond**0.5 * random.standard_normal((symbols, bond, bond))
            yield _point(np.eye(bond)[0], np.eye(bond) + noise, np.eye(bond)[0])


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


def _near_independent(
    frequencies: np.ndarray, bond: int, random: np.random.Generator
) -> np.ndarray:
    """One state, with noise in the others."""
    first = np.eye(bond)[0]
    noise = 0.1 / bond**0.5 * random.standard_normal((len(frequencies), bond, bond))
    matrices = np.sqrt(frequencies)[:, None, None] * (np.outer(first, first) + noise)
    return _point(first, matrices, first)


def _point(start: np.ndarray, matrices: np.ndarray, final: np.ndarray) -> np.ndarray:
    start, matrices, final = (a / (np.linalg.norm(a) or 1) for a in (start, matrices, final))
    matrices = matrices * (len(matrices) * len(start)) ** 0.5
    return Weights(np.stack([start, start]), matrices, np.stack([final, final])).point()


def _improved(loss: Likelihood, point: np.ndarray, decay: float, steps: int) -> Any:
    options = {"maxiter": steps, "ftol": 1e-12, "gtol": 1e-9, "maxcor": 20}
    return minimize(loss, point, (decay,), jac=True, method="L-BFGS-B", options=options)
