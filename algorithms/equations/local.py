"""The linear system of one node: by GMRES, or as a matrix where that is quicker or surer."""

import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import tngraph as tg

_SMALL = 2**8  # unknowns, whose matrix is factored sooner than GMRES would end
_MEDIUM, _LARGE = 2**10, 2**12  # which are factored if GMRES misses its goal, or gains little
_LITTLE = 0.5  # of the residual is left
_REDUCTION = 0.01  # of a node's residual: its neighbours are about to change, so more is wasted
_MOST_STEPS, _UNKNOWNS_PER_STEP = 200, 16
_MOST_BASIS = 2**26  # entries of GMRES's vectors
_INVERSIONS, _INVERSE_STEPS = 4, 20  # by factors, and of GMRES for one
_MOST_POWER = 1.25  # of the rounding, by which a sound inverse may divide
_COLUMNS = 256  # of a matrix, which are made at a time


class Accuracy(NamedTuple):
    residual: float
    """The norm under which a node is left as it is."""
    rounding: float
    """Of the operator's entries."""


def improved(
    environments: tg.Environments, block: tg.Block, target: tg.Tensor, accuracy: Accuracy
) -> tg.Tensor:
    """The block's tensor, corrected towards the one that the operator takes to the target."""
    tensor, apply = block.tensor, environments.effective(block)
    residual = target - tensor.with_buffer(apply(tensor.buffer))
    size, unknowns = residual.norm(), tensor.entries
    if size <= accuracy.residual:
        return tensor
    if unknowns > _SMALL:
        steps = min(_MOST_STEPS, unknowns // _UNKNOWNS_PER_STEP, _MOST_BASIS // unknowns + 1)
        goal = max(_REDUCTION, accuracy.residual / size)
        step, left = tg.linalg.gmres(apply, residual.buffer, steps, goal)
        enough = goal if unknowns <= _MEDIUM else max(goal, _LITTLE)
        if left <= enough or unknowns > _LARGE:
            return tensor + tensor.with_buffer(step)
    return tensor + _inverse(environments, block, accuracy.rounding)(residual)


def amplified(environments: tg.Environments, block: tg.Block, rounding: float) -> tg.Tensor:
    """The block's tensor after inverse iteration, which favours what the operator shrinks most."""
    tensor = block.tensor
    if tensor.entries > _MEDIUM:
        array, _ = tg.linalg.gmres(environments.effective(block), tensor.buffer, _INVERSE_STEPS)
        return _unit(tensor.with_buffer(array), tensor)
    inverse = _inverse(environments, block, rounding)
    for _ in range(_INVERSIONS):
        tensor = _unit(inverse(tensor), tensor)
    return tensor


def _unit(tensor: tg.Tensor, if_zero: tg.Tensor) -> tg.Tensor:
    size = tensor.norm()
    return tensor / size if size else if_zero


def _inverse(
    environments: tg.Environments, block: tg.Block, rounding: float
) -> Callable[[tg.Tensor], tg.Tensor]:
    """By LU, on the host. A shift by the rounding keeps a singular matrix's solutions finite."""
    from scipy.linalg import LinAlgWarning, lu_factor, lu_solve

    backend, matrix = block.tensor.backend, _matrix(environments, block)
    matrix[np.diag_indices_from(matrix)] += rounding
    with warnings.catch_warnings(action="ignore", category=LinAlgWarning):
        factors, order = lu_factor(matrix, overwrite_a=True, check_finite=False)
    zeros = np.flatnonzero(factors.diagonal() == 0)
    factors[zeros, zeros] = rounding

    def solved(target: tg.Tensor) -> tg.Tensor:
        found = lu_solve((factors, order), backend.to_host(target.vector()), check_finite=False)
        # The shift fails a nilpotent matrix, whose inverse then has its powers.
        is_sound = abs(found).max() < target.norm() / rounding**_MOST_POWER
        return target.with_vector(backend.from_host(found)) if is_sound else target * 0.0

    return solved


def _matrix(environments: tg.Environments, block: tg.Block) -> np.ndarray:
    tensor, apply = block.tensor, environments.effective_on_many(block)
    backend, side, images = tensor.backend, tensor.entries, []
    for start in range(0, side, _COLUMNS):
        count = min(_COLUMNS, side - start)
        units = np.eye(count, side, start, tensor.dtype).reshape(count, *tensor.buffer.shape)
        images.append(backend.to_host(apply(backend.from_host(units))).reshape(count, side))
    return np.concatenate(images).T
