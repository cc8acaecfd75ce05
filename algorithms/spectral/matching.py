"""Exact samples of a uniform MPS's squared values, among the strings that match an expression
(Miller, Rabusseau and Terilla, 2021)."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any, Protocol

import numpy as np

import tngraph as tg
from tngraph.algorithms.spectral.expressions import compiled

MOST_ENTRIES = 2**27
_LONGEST, _LONGEST_EXPECTED, _ZERO = 100_000, 10**7, 1e-14


class Automaton(Protocol):
    """What sampling reads of a `UniformMPS`."""

    @property
    def start(self) -> tg.Array: ...
    @property
    def core(self) -> tg.Array: ...
    @property
    def matrices(self) -> tg.Array: ...
    @property
    def final(self) -> tg.Array: ...
    @property
    def alphabet(self) -> Any: ...
    @property
    def rank(self) -> int: ...
    @property
    def backend(self) -> tg.Backend: ...
    def cell(self) -> tg.Cell: ...
    def futures(self) -> tg.Array: ...


def chosen_columns(weights: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """For each row, a column drawn in proportion to its weight."""
    sums = weights.cumsum(1)
    return np.asarray((sums < (1 - random.random((len(sums), 1))) * sums[:, -1:]).sum(1))


def longest_sample(model: Automaton) -> int:
    """A length that the automaton's strings all but never pass, if they end at all."""
    gap = 1 - abs(np.linalg.eigvals(model.backend.to_host(model.core.sum(1)))).max()
    return _LONGEST + int(50 / gap if gap * _LONGEST_EXPECTED > 1 else 0)


def components(table: np.ndarray) -> Iterator[np.ndarray]:
    """Groups of an expression's states that lead to each other, each after those it leads to."""
    import networkx as nx

    moves: Any = {state: set(row) - {-1} for state, row in enumerate(table.tolist())}
    groups = nx.condensation(nx.DiGraph(moves))
    for group in reversed(list(nx.topological_sort(groups))):
        yield np.array(sorted(groups.nodes[group]["members"]))


def drawn(
    model: Automaton,
    count: int,
    seed: Any,
    weigh: Callable[[Any, Any], np.ndarray],
    table: Any,
    longest: int = _LONGEST,
    least: float = 0.0,
) -> list[list[int]]:
    """Strings, a symbol at a time. `weigh` takes their vectors and their states in the table to
    weights of each next symbol, and last of the end."""
    random, backend, symbols = np.random.default_rng(seed), model.backend, len(model.alphabet)
    vectors = model.start[None][backend.from_host(np.zeros(count, int))]
    steps: list[tuple[np.ndarray, np.ndarray]] = []  # the strings that went on, and their symbols
    going, states, cell = np.arange(count), np.zeros(count, int), model.cell()
    for _ in range(longest):
        if not len(going):
            return gathered(steps, count)
        chosen = chosen_columns(weigh(vectors, states), random)
        rows = np.argsort(chosen, kind="stable")[: np.count_nonzero(chosen < symbols)]
        going, chosen, vectors = going[rows], chosen[rows], vectors[backend.from_host(rows)]
        states = states[rows] if table is None else table[states[rows], chosen]
        vectors = cell.step(vectors, symbols=chosen, floor=least).vectors
        steps.append((going, chosen))
    raise ValueError(f"a string passed {longest:,} symbols without ending")


def gathered(steps: list[tuple[np.ndarray, np.ndarray]], count: int) -> list[list[int]]:
    """From the strings that went on at each step, and their symbols."""
    lengths = np.zeros(count, int)
    for going, _ in steps:
        lengths[going] += 1
    starts, symbols = lengths.cumsum() - lengths, np.empty(lengths.sum(), int)
    for step, (going, chosen) in enumerate(steps):
        symbols[starts[going] + step] = chosen
    listed = symbols.tolist()
    return [listed[a:b] for a, b in pairwise([*starts.tolist(), len(listed)])]


def sample(model: Automaton, pattern: str, count: int, seed: Any) -> list[list[int]]:
    futures = Futures(model, pattern)
    if futures.log_total() == -np.inf:
        raise ValueError(f"no string that matches {pattern!r} has any weight")
    return drawn(model, count, seed, futures.weigh, futures.table)


class Futures:
    """For each state of the expression, the sum of x x' over the endings that it accepts, where x
    is an ending's matrices times the final vector. Each is kept at trace 1, beside its scale."""

    def __init__(self, model: Automaton, pattern: str) -> None:
        self.table, self.accepts = compiled(pattern, model.alphabet)
        self.model, self.backend, self.pattern = model, model.backend, pattern
        if model.final.ndim > 1:
            raise ValueError("the automaton has several outputs, so it is not a distribution")
        if (self.table.size * model.rank**2) > MOST_ENTRIES:
            raise tg.TooLargeError(
                f"{len(self.table):,} states of the expression are too many at this rank"
            )
        final = self.backend.to_host(model.final)
        self.ending = np.outer(final, final.conj())
        # One more state, of no weight, stands for every refusal.
        self.matrices = np.zeros((len(self.table) + 1, *self.ending.shape), final.dtype)
        self.logs = np.full(len(self.matrices), -np.inf)
        self.core = tg.Tensor(model.core, "a s b")
        self.conjugate = self.core.conj().rename({"a": "c", "b": "d"})
        for states in components(self.table):
            self._settle(states)

    def log_total(self) -> float:
        start = self.backend.to_host(self.model.start)
        weight = (start @ self.matrices[0] @ start.conj()).real
        bound = abs(start) @ abs(self.matrices[0]) @ abs(start)
        return float(np.log(weight) + self.logs[0]) if weight > _ZERO * bound else -np.inf

    def _stepped(self, following: np.ndarray) -> np.ndarray:
        after = tg.Tensor(self.backend.from_host(following), "q s b d")
        return np.asarray(tg.contract(self.core, after, self.conjugate, output="q a c"))

    def _settle(self, states: np.ndarray) -> None:
        """These lead to each other, and otherwise only to states that are settled."""
        targets, accepts = self.table[states], self.accepts[states]
        if (top := max(self.logs[targets].max(), 0.0 if accepts.any() else -np.inf)) == -np.inf:
            return
        sums = self._stepped(
            self.matrices[targets] * np.exp(self.logs[targets] - top)[..., None, None]
        )
        sums[accepts] += self.ending * np.exp(-max(top, 0))
        if (inside := np.isin(targets, states)).any() and sums.any():
            sums = self._starred(sums, np.searchsorted(states, targets) * inside, inside)
        traces = np.trace(sums, 0, 1, 2).real
        alive = traces > 0
        self.matrices[states[alive]] = sums[alive] / traces[alive, None, None]
        self.logs[states[alive]] = top + np.log(traces[alive])

    def _starred(self, once: np.ndarray, places: np.ndarray, inside: np.ndarray) -> np.ndarray:
        """Solve X = once + step(X). The series converges just if the solution is positive."""
        from scipy.sparse.linalg import LinearOperator, gmres

        def less_step(flat: np.ndarray) -> Any:
            return (
                flat
                - self._stepped(flat.reshape(once.shape)[places] * inside[..., None, None]).ravel()
            )

        operator = LinearOperator((once.size,) * 2, less_step, dtype=once.dtype)
        restart = min(max(MOST_ENTRIES // 8 // once.size, 20), 200)
        flat, _ = gmres(operator, once.ravel(), rtol=1e-12, restart=restart, maxiter=10)
        values = np.linalg.eigvalsh(sums := flat.reshape(once.shape))
        solved = np.linalg.norm(less_step(flat) - once.ravel()) <= 1e-8 * np.linalg.norm(once)
        if not (solved and values.min() >= -1e-9 * values.max() > -1e3 * abs(once).max()):
            raise ValueError(
                f"a star of {self.pattern!r} diverges: ever longer strings have no less weight. "
                "Bound the repeat, as in {0,50}"
            )
        return np.asarray(sums)

    def weigh(self, vectors: tg.Array, states: np.ndarray) -> np.ndarray:
        backend, model = self.backend, self.model
        weights = np.zeros((len(states), len(model.alphabet) + 1))
        for state in np.unique(states):
            rows, targets = np.flatnonzero(states == state), self.table[state]
            own = vectors[backend.from_host(rows)]
            moved = own @ model.matrices
            squares = (moved @ backend.from_host(self.matrices[targets]) * backend.conj(moved)).sum(
                2
            )
            logs = np.r_[self.logs[targets], 0.0 if self.accepts[state] else -np.inf]
            both = np.c_[
                backend.to_host(squares).real.T, abs(backend.to_host(own @ model.final)) ** 2
            ]
            weights[rows] = both.clip(0) * np.exp(logs - logs.max())
        return weights
