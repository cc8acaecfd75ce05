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
) -> Operator:
    """For stacks of the block's arrays, near these guesses."""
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

    def in_eigenbasis(arrays: tg.Array) -> tg.Array:
        ordered = tg.Tensor(arrays, (tg.SAMPLE, *block.legs)).transpose(order)
        return _rotated(ordered.data, adjoints)

    # The guesses' energy in the parts alone is the scale of the terms that were left out.
    weights = (abs(backend.to_host(in_eigenbasis(guesses))) ** 2).sum(0)
    shift = max(weights @ energies.ravel() / weights.sum(), least_shift)
    inverse = backend.from_host((shift / (energies.ravel() + shift)).astype(dtype))
    shape = [block.tensor.size(leg) for leg in order[1:]]

    def apply(arrays: tg.Array) -> tg.Array:
        back = _rotated(in_eigenbasis(arrays) * inverse, transposes).reshape(-1, *shape)
        return tg.Tensor(back, order).transpose((tg.SAMPLE, *block.legs)).data

    return apply


def _parts(block: tg.Block) -> list[Sequence[Any]]:
    if block.splits and math.prod(map(block.tensor.size, block.behind)) <= _MOST_SIDE:
        return [block.behind, [block.ahead]]
    return [[leg] for leg in block.legs]


def _rotated(arrays: tg.Array, matrices: list[tg.Array]) -> tg.Array:
    """Each array of a stack, with an axis for each matrix, times that matrix; and then flat."""
    count, backend = len(arrays), tg.backend_of(arrays)
    for matrix in matrices:  # the first axis is done, and goes last
        arrays = backend.transpose(arrays.reshape(count, len(matrix), -1), (0, 2, 1)) @ matrix
    return arrays.reshape(count, -1)
