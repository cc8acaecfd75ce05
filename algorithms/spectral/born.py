"""A uniform Born machine (Miller, Rabusseau and Terilla, 2021)."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.optimize import brentq, minimize
from scipy.special import softmax
from sklearn.utils.validation import check_is_fitted

import tngraph as tg
from tngraph.algorithms.estimator import atomic
from tngraph.algorithms.spectral.hankel import Hankel
from tngraph.algorithms.spectral.learner import Sample, StringModel
from tngraph.algorithms.spectral.matching import Futures
from tngraph.algorithms.spectral.trie import Trie
from tngraph.algorithms.spectral.uniform import UniformMPS
from tngraph.linalg import dot

_STEPS, _PATIENCE = 10, 5  # steps of L-BFGS in a sweep, and sweeps without gain


@dataclass(eq=False, repr=False)
class UniformBornMachine(StringModel):
    """p(string) is in proportion to automaton_(string)^2.

    It is trained on the likelihood at each length, from a spectral start and from near the
    identity, at growing bonds; held-out strings choose. Its scale then fits the mean length.
    """

    max_bond: int = 16
    alphabet: Any = None
    max_sweeps: int = 400
    random_state: Any = 0
    backend: Any = None
    callback: tg.Callback | None = None

    @atomic
    def fit(self, X: Iterable[Any], y: Any = None, sample_weight: Any = None) -> Self:
        tg.linalg.check_limits(self.max_bond, 0.0)
        random, backend = self._generator(), tg.get_backend(self.backend or "numpy")
        whole, *parts = self._split(X, sample_weight, random)
        train, check = (
            _Likelihood(part, len(self.alphabet_), self.max_bond, backend) for part in parts
        )
        starts = list(self._starts(parts[0], check, random))
        best = math.inf, starts[0]
        mean_length = float(np.average(whole[0].lengths, weights=whole[1]))

        def result() -> UniformBornMachine:
            self.automaton_ = self._scaled(train.arrays(best[1]), mean_length)
            return self._record(run)

        with tg.Iterations("UniformBornMachine", self.max_sweeps, self.callback) as run:
            run.result = result
            for number, point in enumerate(starts, 1):
                plateau, bond = tg.Plateau(None, 1e-5, 10.0), len(train.arrays(point)[0])
                for _ in run:
                    found = _improved(train, point, _STEPS * int(1 + min(plateau.stalls, 2)))
                    point, held = found.x, check(found.x, slope=False)[0]
                    # A larger bond must earn its place, since it extends less surely.
                    margin = 2e-3 * abs(held) * np.sign(len(point) - len(best[1]))
                    best = (held, point) if held < best[0] - margin else best
                    settled = plateau.see(held, None) >= _PATIENCE
                    done = settled and number == len(starts)
                    run.record(done, loss=float(found.fun), validation_loss=held, bond=bond)
                    if settled:
                        break
            if run.history and run.reason in ("converged", "limit"):
                every = _Likelihood(whole, len(self.alphabet_), self.max_bond, backend)
                best = best[0], _improved(every, best[1], _STEPS).x
            result()
        return self

    def score_samples(self, X: Iterable[Any]) -> np.ndarray:
        """Natural-log probabilities, among the strings of every length."""
        check_is_fitted(self, "automaton_")
        values, logs = self.automaton_.log_evaluate(X)
        return np.asarray(2 * (np.log(abs(values).clip(1e-150)) + logs))

    def sample(
        self, n_samples: int = 1, pattern: str = ".*", random_state: Any = None
    ) -> list[Any]:
        """Exact samples among the strings that match a regular expression."""
        check_is_fitted(self, "automaton_")
        return self.automaton_.sample_matching(pattern, n_samples, self._sampler(random_state))

    def _starts(
        self, train: Sample, check: "_Likelihood", random: np.random.Generator
    ) -> Iterator[np.ndarray]:
        symbols, half = len(self.alphabet_), max((train[0].lengths.max() - 1) // 2, 1)
        hankel = Hankel(*train, symbols, "string", 300, half)
        if hankel.block(300).count_nonzero():  # strings of one length may leave it empty
            start, core, final = hankel.weights(300, self.max_bond, tg.get_backend("numpy"))
            points = [
                _flat(start[:r], core[:r, :, :r].swapaxes(0, 1), final[:r])
                for r in range(1, len(start) + 1)
            ]
            # Without noise, a finite language's automaton has no weight at greater lengths.
            points = [point + 1e-4 * random.standard_normal(len(point)) for point in points]
            losses = np.array([check(point, slope=False)[0] for point in points])
            yield points[int(np.argmax(losses <= losses.min() + 0.01 * abs(losses.min())))]
        for bond in dict.fromkeys(min(self.max_bond, bond) for bond in (4, 8, self.max_bond)):
            noise = 0.1 / bond**0.5 * random.standard_normal((symbols, bond, bond))
            yield _flat(np.eye(bond)[0], np.eye(bond) + noise, np.eye(bond)[0])

    def _scaled(self, arrays: tuple[tg.Array, ...], mean: float) -> UniformMPS:
        start, matrices, final = arrays
        backend, longest = tg.backend_of(start), int(20 * mean) + 50
        logs = _lengths(start, matrices, final, longest)[0]
        # The growth of a sum over all pairs of states bounds the spectral radius.
        eye = backend.from_host(np.eye(len(start)))
        ceiling = -(_lengths(eye, matrices, eye, longest)[0][-1] + 1) / longest
        lengths = np.arange(longest + 1)

        def excess(rate: float) -> float:
            return float(softmax(logs + rate * lengths) @ lengths - mean)

        rate = ceiling if excess(ceiling) <= 0 else ceiling - 50
        if excess(rate) < 0 < excess(ceiling):
            rate = brentq(excess, rate, ceiling)
        core = backend.transpose(matrices, (1, 0, 2)) * math.exp(rate / 2)
        total = Futures(UniformMPS(start, core, final), ".*").log_total()
        return UniformMPS(start * math.exp(-total / 2), core, final, self.alphabet_)


def _flat(start: np.ndarray, matrices: np.ndarray, final: np.ndarray) -> np.ndarray:
    parts = [array.ravel() / (np.linalg.norm(array) or 1) for array in (start, matrices, final)]
    return np.concatenate([parts[0], parts[1] * (len(matrices) * len(start)) ** 0.5, parts[2]])


def _improved(loss: "_Likelihood", point: np.ndarray, steps: int) -> Any:
    options = {"maxiter": steps, "ftol": 1e-12, "gtol": 1e-9, "maxcor": 20}
    return minimize(loss, point, jac=True, method="L-BFGS-B", options=options)


def _lengths(start: tg.Array, matrices: tg.Array, final: tg.Array, longest: int) -> tuple[Any, ...]:
    """The logarithm of the sum of squares at each length; the sums of x x' over the prefixes of
    each length, at trace 1; and what each of those was divided by."""
    backend, rank = tg.backend_of(start), matrices.shape[1]
    start, final = start.reshape(-1, rank), final.reshape(rank, -1)
    stacked, gram, grams, traces = matrices.reshape(-1, rank), start.T @ start, [], []
    for _ in range(longest + 1):
        traces.append(backend.xp.diagonal(gram).sum() + 1e-300)
        grams.append(gram := gram / traces[-1])
        gram = stacked.T @ (gram @ matrices).reshape(-1, rank)
    all_grams, scales = backend.xp.stack(grams), backend.to_host(backend.xp.stack(traces))
    weights = backend.to_host(
        all_grams.reshape(len(grams), -1) @ (final @ final.T).reshape(-1)
    ).clip(1e-280)
    return np.log(weights) + np.log(scales).cumsum(), all_grams, scales, weights


class _Likelihood:
    """Gives the mean of -ln p(string | its length), and its gradient."""

    def __init__(self, sample: Sample, symbols: int, rank: int, backend: tg.Backend) -> None:
        strings, weights = sample[0], sample[1] / sample[1].sum()
        self.symbols, self.backend = symbols, backend
        self.shares = np.bincount(strings.lengths, weights)
        self.parts = [
            (
                trie,
                *map(backend.from_host, (trie.ending(weights[rows]), trie.passing(weights[rows]))),
            )
            for rows, trie in Trie.parts(strings, 2 * rank, backend)
        ]

    def arrays(self, point: np.ndarray) -> tuple[tg.Array, ...]:
        rank = (math.isqrt(1 + self.symbols * len(point)) - 1) // self.symbols
        flat = self.backend.from_host(point)
        return flat[:rank], flat[rank:-rank].reshape(-1, rank, rank), flat[-rank:]

    def __call__(self, point: np.ndarray, slope: bool = True) -> tuple[float, Any]:
        (start, matrices, final), xp = self.arrays(point), self.backend.xp
        logs, *sums = _lengths(start, matrices, final, len(self.shares) - 1)
        loss = self.shares @ logs
        gradient = self._slope_of_totals(start, matrices, final, *sums) if slope else []
        for trie, ends, passes in self.parts:
            states = trie.forward(start, matrices)
            squares = (values := states.vectors @ final) * values + 1e-30
            loss -= dot(ends, xp.log(squares)) + 2 * dot(passes, xp.log(states.norms))
            if slope:
                own = trie.backward(states, matrices, ends * values / squares, final)
                gradient = [total - part for total, part in zip(gradient, own, strict=True)]
        flat = [self.backend.to_host(part).ravel() for part in gradient]
        return float(loss), 2 * np.concatenate(flat) if slope else None

    def _slope_of_totals(self, *arrays: Any) -> list[tg.Array]:
        """Half the gradient of the mean logarithm of each length's sum."""
        start, matrices, final, grams, scales, weights = arrays
        pulls, ending = self.shares / weights, final[:, None] * final
        after, by_matrices = ending * 0, matrices * 0
        turned = self.backend.transpose(matrices, (0, 2, 1))
        for length in reversed(range(len(pulls))):
            by_matrices += grams[length] @ (moved := matrices @ after)
            after = (moved @ turned).sum(0) + float(pulls[length]) * ending
            after /= float(scales[length])
        pulled = self.backend.from_host(pulls) @ grams.reshape(len(pulls), -1)
        return [after @ start, by_matrices, pulled.reshape(ending.shape) @ final]
