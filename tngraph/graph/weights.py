"""Many splits at once, and the singular values that they leave on their bonds as weights."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tngraph.backends import HOST, Array
from tngraph.graph.charged import ChargedTensor, charged
from tngraph.graph.factoring import Split, Truncation
from tngraph.graph.tensor import Index, Tensor, trusted
from tngraph.sectors.arithmetic import Blocks
from tngraph.sectors.factors import Factors
from tngraph.sectors.layout import layout_of
from tngraph.sectors.loading import kernel
from tngraph.sectors.space import plain
from tngraph.sectors.symmetry import symmetry_of
from tngraph.support.compiled import jit_disabled

_WORTH_COMPILING = 2**21  # the cubes of some dense matrices' sides


class Cut(NamedTuple):
    """A tensor that is to be split after its first so many legs."""

    tensor: Tensor
    rows: int
    bond: Index


def split_together(cuts: Sequence[Cut], truncation: Truncation) -> list[tuple[Split, np.ndarray]]:
    """Each split, and the weights of its bond. The threads share the work of all.

    The tensors must have like norms, and charged ones must be stored with those rows.
    """
    if len(dtypes := {cut.tensor.dtype for cut in cuts}) > 1:
        cuts = [cut._replace(tensor=cut.tensor.to(dtype=np.result_type(*dtypes))) for cut in cuts]
    if not (cuts[0].tensor.is_charged or _suits_threads(cuts)):
        splits = [truncation.split(own, own.indices[:rows], bond) for own, rows, bond in cuts]
        return [(split, np.asarray(split.values)[: split.rank]) for split in splits]
    found = truncation.of_blocks(list(map(_as_blocks, cuts)))
    return [(_named(own, cut), np.asarray(own.kept)) for own, cut in zip(found, cuts, strict=True)]


def _shape(cut: Cut) -> tuple[int, int]:
    return math.prod(cut.tensor.shape[: cut.rows]), math.prod(cut.tensor.shape[cut.rows :])


def _suits_threads(cuts: Sequence[Cut]) -> bool:
    if len(cuts) < 2 or cuts[0].tensor.backend is not HOST or jit_disabled():
        return False
    return sum([min(_shape(cut)) ** 3 for cut in cuts]) >= _WORTH_COMPILING


def _as_blocks(cut: Cut) -> Blocks:
    """A dense matrix is one sector."""
    if isinstance(cut.tensor, ChargedTensor):
        return cut.tensor.blocks
    symmetry = symmetry_of({})
    spaces = tuple([plain(symmetry, side) for side in _shape(cut)])
    return Blocks(layout_of(symmetry, spaces, 1, 0), np.ascontiguousarray(cut.tensor.data).ravel())


def _named(found: Factors, cut: Cut) -> Split:
    tensor, rows, bond = cut
    before, after = (*tensor.indices[:rows], bond), (bond, *tensor.indices[rows:])
    left: Tensor
    right: Tensor
    if isinstance(tensor, ChargedTensor):
        left, right = charged(*found.left, before), charged(*found.right, after, tensor.labels)
    else:
        left = trusted(found.left.buffer.reshape(*tensor.shape[:rows], -1), before)
        right = trusted(found.right.buffer.reshape(-1, *tensor.shape[rows:]), after)
    return Split(left, right, found.error, found.values)


def weighted(tensor: Tensor, leg: Index, weights: np.ndarray) -> Tensor:
    """Times a weight for each state of the leg, as a split gives them."""
    buffer, axis = tensor.buffer, tensor.indices.index(leg)
    weights = np.ascontiguousarray(weights, float)
    if not isinstance(tensor, ChargedTensor):
        factors = weights.reshape((-1,) + (1,) * (len(tensor.indices) - 1 - axis))
        return tensor.with_buffer(buffer * _beside(tensor, factors))
    layout = tensor.layout
    if type(buffer) is np.ndarray:
        times = kernel("legs", "weighted", buffer.dtype)
        buffer = times(layout.words, layout.matrices, buffer, axis, weights)
    else:
        times, ones = kernel("legs", "weighted"), np.ones(layout.size)
        buffer = buffer * _beside(tensor, times(layout.words, layout.matrices, ones, axis, weights))
    return charged(layout, buffer, tensor.indices, tensor.labels)


def _beside(tensor: Tensor, factors: np.ndarray) -> Array:
    """On its back end, and in its precision."""
    is_single = tensor.dtype.char in "fF"
    return tensor.backend.from_host(factors.astype(np.float32) if is_single else factors)
