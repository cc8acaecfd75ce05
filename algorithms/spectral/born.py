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
from tngraph.algorithms.spectral.trie import Trie, string_cell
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
        chain = _chain(longest)
        logs = _Totals(chain, matrices, _outer(start), _outer(final)).logs
        # The growth of a sum over all pairs of states bounds the spectral radius.
        eye = tg.Tensor(np.eye(len(start)), "a c").to(backend)
        ceiling = -(_Totals(chain, matrices, eye, eye).logs[-1] + 1) / longest
        lengths = np.arange(longest + 1)

        def excess(rate: float) -> float:
            return float(softmax(logs + rate * lengths) @ lengths - mean)

        rate = ceiling if excess(ceiling) <= 0 else ceiling - 50
        if excess(rate) < 0 < excess(ceiling):
            rate = brentq(excess, rate, ceiling)
        core = tg.Tensor(matrices, "s a b").transpose("a s b").data * math.exp(rate / 2)
        total = Futures(UniformMPS(start, core, final), ".*").log_total()
        return UniformMPS(start * math.exp(-total / 2), core, final, self.alphabet_)


def _flat(start: np.ndarray, matrices: np.ndarray, final: np.ndarray) -> np.ndarray:
    parts = [array.ravel() / (np.linalg.norm(array) or 1) for array in (start, matrices, final)]
    return np.concatenate([parts[0], parts[1] * (len(matrices) * len(start)) ** 0.5, parts[2]])


def _improved(loss: "_Likelihood", point: np.ndarray, steps: int) -> Any:
    options = {"maxiter": steps, "ftol": 1e-12, "gtol": 1e-9, "maxcor": 20}
    return minimize(loss, point, jac=True, method="L-BFGS-B", options=options)


def _chain(longest: int) -> tg.Dag:
    """A node for each length."""
    return tg.Dag(1, [np.arange(longest)])


def _outer(vector: tg.Array) -> tg.Tensor:
    return tg.Tensor(vector[:, None] * vector, "a c")


class _Totals:
    """The sum of the squared values at each length. Two copies of the automaton run side by side,
    between two matrices, and their symbol is summed."""

    def __init__(self, chain: tg.Dag, matrices: tg.Array, start: tg.Tensor, final: tg.Tensor):
        copies = tg.Tensor(matrices, "s a b"), tg.Tensor(matrices, "s c d")
        self.chain, self.start, self.final = chain, start, final
        self.cell = tg.Cell(*copies, inputs=["a c"], output="b d")
        self.states = chain.forward(self.cell, start.vector()[None])
        self.values = final.backend.to_host(self.states.vectors @ final.vector()).clip(1e-280)
        self.logs = np.log(self.values) + np.log(final.backend.to_host(self.states.norms)).cumsum()

    def gradients(self, shares: np.ndarray) -> tuple[tg.Array, tg.Array, tg.Array]:
        """Of `shares @ logs`: by the first matrix, by one copy's matrices, and by the last."""
        cotangent = self.final.backend.from_host(shares / self.values)
        by = self.chain.backward(self.cell, self.states, self.final.vector(), cotangent)
        by_start, by_final = self.start.with_vector(by.sources), self.final.with_vector(by.readout)
        return by_start.data, by.tensors[0].data, by_final.data


class _Likelihood:
    """Gives the mean of -ln p(string | its length), and its gradient."""

    def __init__(self, sample: Sample, symbols: int, rank: int, backend: tg.Backend) -> None:
        strings, weights = sample[0], sample[1] / sample[1].sum()
        self.symbols, self.backend = symbols, backend
        self.shares = np.bincount(strings.lengths, weights)
        self.chain = _chain(len(self.shares) - 1)
        self.parts = [
            (
                trie,
                *map(backend.from_host, (trie.ending(weights[rows]), trie.passing(weights[rows]))),
            )
            for rows, trie in Trie.parts(strings, 2 * rank)
        ]

    def arrays(self, point: np.ndarray) -> tuple[tg.Array, ...]:
        rank = (math.isqrt(1 + self.symbols * len(point)) - 1) // self.symbols
        flat = self.backend.from_host(point)
        return flat[:rank], flat[rank:-rank].reshape(-1, rank, rank), flat[-rank:]

    def __call__(self, point: np.ndarray, slope: bool = True) -> tuple[float, Any]:
        (start, matrices, final), xp = self.arrays(point), self.backend.xp
        totals = _Totals(self.chain, matrices, _outer(start), _outer(final))
        loss, cell, gradient = self.shares @ totals.logs, string_cell(matrices), []
        if slope:  # the two copies have equal shares of it, so this is half
            by_start, by_matrices, by_final = totals.gradients(self.shares)
            gradient = [by_start @ start, by_matrices, by_final @ final]
        for trie, ends, passes in self.parts:
            states = trie.forward(cell, start[None])
            squares = (values := states.vectors @ final) * values + 1e-30
            loss -= dot(ends, xp.log(squares)) + 2 * dot(passes, xp.log(states.norms))
            if slope:
                by = trie.backward(cell, states, final, ends * values / squares)
                own = by.sources[0], by.tensors[0].data, by.readout
                gradient = [total - part for total, part in zip(gradient, own, strict=True)]
        flat = [self.backend.to_host(part).ravel() for part in gradient]
        return float(loss), 2 * np.concatenate(flat) if slope else None
