"""Evolution by layers of gates (TEBD)."""

import math
from collections.abc import Iterator
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

import tngraph as tg
from tngraph.algorithms.dynamics.bricks import Bricks
from tngraph.algorithms.dynamics.compositions import FOURTH, SECOND, SIXTH, Composition, Stage
from tngraph.algorithms.dynamics.generator import Generator
from tngraph.algorithms.dynamics.integrator import Accuracy, Advance

_KEPT_LAYERS = 64
_STIFF = 50


class _Parts(NamedTuple):
    """An operator's matrices on the bricks."""

    traceless: list[np.ndarray]
    """The distinct ones."""
    layers: list[list[tuple[int, tuple[Any, ...]]]]
    """For each brick of each layer, its matrix's number and its sites."""
    constant: complex
    """What the traces add up to."""


class _Turn(NamedTuple):
    layer: int
    operator: tg.OpSum
    factor: complex


class Trotter:
    name = "gates"
    compositions: tuple[Composition, ...] = SECOND, FOURTH, SIXTH

    def __init__(self, state: tg.Tree, generator: Generator) -> None:
        """It raises `NotLocal` for an operator that gates cannot apply."""
        self._bricks = Bricks(state, generator.mixture)
        self._layers = 1 + max([brick.layer for brick in self._bricks.all], default=0)
        self._parts: dict[tg.OpSum, _Parts] = {}
        self._gates: dict[_Turn, list[np.ndarray]] = {}
        self._parts_of(generator.mixture)

    def strength(self, H: tg.OpSum) -> float:
        matrices = self._parts_of(H).traceless
        return max([float(np.linalg.norm(matrix, 2)) for matrix in matrices], default=0.0)

    def is_stiff(self, H: tg.OpSum, duration: float) -> bool:
        """Whether a few strong terms would force many more steps than the couplings need."""
        couplings = sorted(self._bricks.couplings.values()) or [math.inf]
        weak = couplings[len(couplings) // 4]
        return self.strength(H) > _STIFF * max(weak, 1 / duration)

    def prepared(self, state: tg.Tree) -> tg.Tree:
        return state

    def advance(self, state: tg.Tree, stages: list[Stage], accuracy: Accuracy) -> Advance:
        operators = {stage.operator for stage in stages}
        self._parts = {H: self._parts_of(H) for H in operators}
        layers = (self._merged(list(turns)) for _, turns in groupby(self._turns(stages), _layer))
        state, errors = tg.apply_layers(state, layers, accuracy.cut)
        state = state.canonical()
        scalar = sum(self._parts[H].constant * (forward + back) for H, forward, back in stages)
        return Advance(state.normalised(), state.log_norm(), errors).times_exp(complex(scalar))

    def _turns(self, stages: list[Stage]) -> Iterator[_Turn]:
        for H, forward, backward in stages:
            yield from (_Turn(layer, H, forward) for layer in range(self._layers))
            yield from (_Turn(layer, H, backward) for layer in reversed(range(self._layers)))

    def _merged(self, turns: list[_Turn]) -> list[tuple[np.ndarray, tuple[Any, ...]]]:
        """Turns of one layer that follow each other, as one layer of gates."""
        layer, gates = turns[0].layer, list[np.ndarray]()
        for H, own in groupby(turns, lambda turn: turn.operator):
            later = self._exponentials(_Turn(layer, H, sum(turn.factor for turn in own)))
            gates = list(map(np.matmul, later, gates)) if gates else later
        return [(gate, s) for gate, (_, s) in zip(gates, self._parts[H].layers[layer], strict=True)]

    def _exponentials(self, turn: _Turn) -> list[np.ndarray]:
        from scipy.linalg import expm

        if turn not in self._gates:
            if len(self._gates) >= _KEPT_LAYERS:
                del self._gates[next(iter(self._gates))]
            parts = self._parts[turn.operator]
            numbers = [number for number, _ in parts.layers[turn.layer]]
            distinct = {at: expm(turn.factor * parts.traceless[at]) for at in set(numbers)}
            self._gates[turn] = [distinct[number] for number in numbers]
        return self._gates[turn]

    def _parts_of(self, H: tg.OpSum) -> _Parts:
        if H in self._parts:
            return self._parts[H]
        parts, numbers, constant = _Parts([], [[] for _ in range(self._layers)], 0), {}, 0j
        for brick, matrix in zip(self._bricks.all, self._bricks.matrices(H), strict=True):
            mean = matrix.trace() / len(matrix)
            constant += mean
            if (key := matrix.tobytes()) not in numbers:
                numbers[key] = len(parts.traceless)
                parts.traceless.append(matrix - mean * np.eye(len(matrix)))
            parts.layers[brick.layer].append((numbers[key], brick.sites))
        self._parts[H] = parts._replace(constant=constant)
        return self._parts[H]


def _layer(turn: _Turn) -> int:
    return turn.layer
