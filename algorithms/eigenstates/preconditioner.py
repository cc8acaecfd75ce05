"""An approximate inverse of a block's operator, for couplings that span many decades.

Without the terms that join its parts, the operator is a sum whose eigenstates are products.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

import tngraph as tg
from tngraph.algorithms.eigenstates.hamiltonian import Hamiltonian, Operator

_MOST_SIDE = 400  # of a part with several legs


def preconditioner(
    hamiltonian: Hamiltonian, block: tg.Block, guesses: tg.Array, least_shift: float
) -> Operator | None:
    """For stacks of the block's arrays, near these guesses."""
    if block.tensor.is_charged and not _has_halves(block):
        return None  # a site of a charged tree has no operator apart from its node's
    backend, dtype, problem = block.tree.backend, block.tree.dtype, hamiltonian.problem
    parts = _parts(block)
    energies, bases = np.zeros(()), []
    for legs in parts:
        (matrix,) = hamiltonian.environments.subsystem(legs, 1, problem.random)
        values, basis = tg.linalg.eigh(matrix)
        energies = np.add.outer(energies, values - values[0])
        bases.append(basis)
    adjoints, transposes = [basis.conj() for basis in bases], [basis.T for basis in bases]
    order = (tg.SAMPLE, *(leg for legs in parts for leg in legs))

    form = _Scattered(block) if block.tensor.is_charged else _Transposed(block, order)

    def in_eigenbasis(arrays: tg.Array) -> tg.Array:
        return _rotated(form.dense(arrays), adjoints)

    # The guesses' energy in the parts alone is the scale of the terms that were left out.
    weights = (abs(backend.to_host(in_eigenbasis(guesses))) ** 2).sum(0)
    shift = max(weights @ energies.ravel() / weights.sum(), least_shift)
    inverse = backend.from_host((shift / (energies.ravel() + shift)).astype(dtype))
    return lambda arrays: form.stored(_rotated(in_eigenbasis(arrays) * inverse, transposes))


class _Transposed:
    """Between a stack of a dense block's arrays, and one with its legs in another order."""

    def __init__(self, block: tg.Block, order: Sequence[Any]) -> None:
        self._legs, self._order = (tg.SAMPLE, *block.legs), order
        self._shape = [block.tensor.size(leg) for leg in order[1:]]

    def dense(self, arrays: tg.Array) -> tg.Array:
        return tg.Tensor(arrays, self._legs).transpose(self._order).data

    def stored(self, arrays: tg.Array) -> tg.Array:
        return tg.Tensor(arrays.reshape(-1, *self._shape), self._order).transpose(self._legs).data


class _Scattered:
    """The same of a block with charges. At a survey's small bonds, dense products cost least."""

    def __init__(self, block: tg.Block) -> None:
        tensor, self._backend = block.tensor, block.tensor.backend
        numbers = np.asarray(tensor.with_buffer(np.arange(1.0, tensor.entries + 1))).ravel()
        held = np.flatnonzero(numbers)
        places = held[np.argsort(abs(numbers[held]))]
        self._size, self._places = len(numbers), self._backend.from_host(places)
        self._signs = self._backend.from_host(np.sign(numbers[places]).astype(tensor.dtype))

    def dense(self, arrays: tg.Array) -> tg.Array:
        whole = self._backend.zeros((len(arrays), self._size), self._backend.dtype(arrays))
        whole[:, self._places] = arrays * self._signs
        return whole

    def stored(self, arrays: tg.Array) -> tg.Array:
        return arrays[:, self._places] * self._signs


def _has_halves(block: tg.Block) -> bool:
    return block.splits and math.prod(map(block.tensor.size, block.behind)) <= _MOST_SIDE


def _parts(block: tg.Block) -> list[Sequence[Any]]:
    if _has_halves(block):
        return [block.behind, [block.ahead]]
    return [[leg] for leg in block.legs]


def _rotated(arrays: tg.Array, matrices: list[tg.Array]) -> tg.Array:
    """Each array of a stack, with an axis for each matrix, times that matrix; and then flat."""
    count, backend = len(arrays), tg.backend_of(arrays)
    for matrix in matrices:  # the first axis is done, and goes last
        arrays = backend.transpose(arrays.reshape(count, len(matrix), -1), (0, 2, 1)) @ matrix
    return arrays.reshape(count, -1)
