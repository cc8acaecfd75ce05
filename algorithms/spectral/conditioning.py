"""Samples of an automaton's probabilities, among the strings that match an expression.

Floored probabilities are not linear in the weights, so they cannot be summed over an expression.
A guide of positive weights can, and so tells each symbol's chance of leading to a match. Proposals
follow the automaton times that chance, and rejection removes the guide's error.
"""

import warnings
from typing import Any

import numpy as np
from scipy import sparse

import tngraph as tg
from tngraph.algorithms.spectral.chances import Chances
from tngraph.algorithms.spectral.expressions import compiled
from tngraph.algorithms.spectral.matching import MOST_ENTRIES, chosen_columns, components, gathered
from tngraph.algorithms.spectral.strings import decode
from tngraph.algorithms.spectral.uniform import UniformMPS

# The bound on the ratio rests on so many proposals, unless they are very long.
_PILOT_STRINGS, _PILOT_SYMBOLS = 2000, 50_000
_MOST_SYMBOLS, _MOST_PROPOSALS_EACH = 5_000_000, 100


def floored(model: UniformMPS, floor: float) -> UniformMPS:
    """An automaton of positive probabilities, with the share `floor` of each state's spread evenly
    over the symbols and the end. It is on the host."""
    model, even = model.to("numpy"), floor / (len(model.alphabet) + 1)
    core = model.core * (1 - floor + even / model.core.sum(2, keepdims=True))
    return UniformMPS(model.start, core, (1 - floor) * model.final + even, model.alphabet)


def sample(
    model: UniformMPS,
    floor: float,
    guide: UniformMPS,
    pattern: str,
    length: int | None,
    count: int,
    random: np.random.Generator,
) -> list[Any]:
    """Rejection sampling, whose bound is the greatest ratio that was met."""
    table, accepts = compiled(pattern, guide.alphabet)
    if length is not None:
        table, accepts = _at_length(table, accepts, length, guide.rank)
    futures = _Futures(guide, table, accepts)
    if futures.logs[0] == -np.inf:
        which = "" if length is None else f"of length {length} "
        raise ValueError(f"no string {which}that matches {pattern!r} has any weight")
    proposals: list[list[int]] = []
    ratios, margins, symbols, batch = np.zeros(0), np.zeros(0), 0, count
    while count:
        new, own = _proposed(model.to("numpy"), floor, futures, batch, random)
        proposals, ratios = proposals + new, np.r_[ratios, own]
        # A proposal is kept under any bound that is less than its margin.
        margins = np.r_[margins, own + random.exponential(size=batch)]
        symbols += batch + sum(map(len, new))
        kept = np.flatnonzero(margins >= ratios.max())
        pilot = min(_PILOT_STRINGS, _PILOT_SYMBOLS * len(ratios) // symbols)
        if len(kept) >= count and len(ratios) >= pilot:
            return decode((proposals[at] for at in kept[:count]), model.alphabet)
        if symbols > _MOST_SYMBOLS and len(ratios) > _MOST_PROPOSALS_EACH * count:
            warnings.warn(
                f"the samples that match {pattern!r} are approximate: only {len(kept)} of "
                f"{len(ratios):,} proposals were kept. Shorter strings do better",
                stacklevel=3,
            )
            kept = np.sort(np.argsort(-margins)[:count])
            return decode((proposals[at] for at in kept), model.alphabet)
        batch = max(len(ratios), pilot)
    return []


def _proposed(
    model: UniformMPS, floor: float, futures: "_Futures", count: int, random: np.random.Generator
) -> tuple[list[list[int]], np.ndarray]:
    """Strings that match, and the logarithm of each one's probability over that of proposing it."""
    chances, cell, guide_cell = Chances(model, floor), model.cell(), futures.guide.cell()
    vectors, guides = (np.tile(automaton.start, (count, 1)) for automaton in (model, futures.guide))
    going, states, ratios = np.arange(count), np.zeros(count, int), np.zeros(count)
    steps = []
    while len(going):
        matches = futures.matches(guides, states)
        weights = chances(vectors) * matches
        chosen = chosen_columns(weights, random)
        ratios[going] += np.log(weights.sum(1) / matches[np.arange(len(going)), chosen])
        rows = np.argsort(chosen, kind="stable")[: np.count_nonzero(chosen < len(model.alphabet))]
        going, chosen = going[rows], chosen[rows]
        states = futures.table[states[rows], chosen]
        vectors = cell.step(vectors[rows], symbols=chosen, floor=chances.noise).vectors
        guides = guide_cell.step(guides[rows], symbols=chosen).vectors
        steps.append((going, chosen))
    return gathered(steps, count), ratios


def _at_length(
    table: np.ndarray, accepts: np.ndarray, length: int, rank: int
) -> tuple[np.ndarray, np.ndarray]:
    """The automaton of the strings of one length: a copy of each state at each place."""
    states, rows, size = np.zeros(1, int), [], 1
    for _ in range(length):
        targets = table[states]
        states = np.unique(targets[targets >= 0])
        rows.append(np.where(targets >= 0, size + np.searchsorted(states, targets), -1))
        size += len(states)
        if size * (rank + table.shape[1]) > MOST_ENTRIES:
            raise tg.TooLargeError("the expression's states, times the length, are too many")
    rows.append(np.full((len(states), table.shape[1]), -1))
    return np.concatenate(rows), np.r_[np.zeros(size - len(states), bool), accepts[states]]


class _Futures:
    """For each state of the expression and of the guide, the weight of the endings that are
    accepted. Each state of the expression has a vector of sum 1, and the logarithm of its scale."""

    def __init__(self, guide: UniformMPS, table: np.ndarray, accepts: np.ndarray) -> None:
        self.guide, self.table = guide, table
        self.unconditioned = np.c_[guide.core.sum(2), guide.final]
        self.log_ends = np.where(accepts, 0.0, -np.inf)
        # One more state, of no weight, stands for every refusal.
        self.vectors = np.zeros((len(table) + 1, guide.rank))
        self.logs = np.full(len(table) + 1, -np.inf)
        for states in components(table):
            self._settle(states)

    def matches(self, vectors: np.ndarray, states: np.ndarray) -> np.ndarray:
        """In proportion to the chance of a match after each next symbol, and last at the end."""
        weights = np.zeros((len(states), len(self.guide.alphabet) + 1))
        for state in np.unique(states):
            weights[states == state] = vectors[states == state] @ self._readout(state)[0].T
        return np.asarray(weights / (vectors @ self.unconditioned))

    def _readout(self, state: int) -> tuple[np.ndarray, float]:
        """Weights of going on by each symbol, and of ending; and the logarithm of their scale."""
        targets = self.table[state]
        logs = np.append(self.logs[targets], self.log_ends[state])
        moved = (self.guide.matrices @ self.vectors[targets, :, None])[..., 0]
        rows, top = np.concatenate([moved, self.guide.final[None]]), float(logs.max())
        return rows * np.exp(logs - max(top, -1e300))[:, None], top

    def _settle(self, states: np.ndarray) -> None:
        """These lead to each other, and otherwise only to states that are settled."""
        readouts = [self._readout(state) for state in states]
        if (top := max(log for _, log in readouts)) == -np.inf:
            return
        sums = np.array([rows.sum(0) * np.exp(log - top) for rows, log in readouts])
        if len(states) > 1 or states[0] in self.table[states[0]]:
            sums = self._starred(states, sums)
        totals = sums.sum(1).clip(1e-300)
        self.vectors[states], self.logs[states] = sums / totals[:, None], top + np.log(totals)

    def _starred(self, states: np.ndarray, once: np.ndarray) -> np.ndarray:
        """Solve x = once + step(x). Elimination on the diagonal keeps the least entries exact."""
        from scipy.sparse.linalg import splu

        sources, symbols = np.nonzero(np.isin(self.table[states], states))
        targets = np.searchsorted(states, self.table[states[sources], symbols])
        pairs, places = np.unique(sources * len(states) + targets, return_inverse=True)
        rank, matrices = self.guide.rank, self.guide.matrices
        if len(pairs) * rank**2 > MOST_ENTRIES // 16:
            raise tg.TooLargeError(f"{len(states):,} states under a star are too many at this rank")
        tally = sparse.csr_array(
            (np.ones(len(places)), (places, symbols)), (len(pairs), len(matrices))
        )
        blocks = (tally @ matrices.reshape(len(matrices), -1)).reshape(-1, rank, rank)
        firsts = np.searchsorted(pairs // len(states), np.arange(len(states) + 1))
        step = sparse.bsr_array((blocks, pairs % len(states), firsts), (once.size,) * 2)
        leak = sparse.csc_array(sparse.identity(once.size) - step)
        solved = splu(leak, diag_pivot_thresh=0.0, options={"SymmetricMode": True}).solve(
            once.ravel()
        )
        return np.asarray(solved.reshape(once.shape).clip(0))
