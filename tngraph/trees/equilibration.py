"""Gives every direction of every bond a norm near 1, by exact powers of two.

A pass has one scale for each bond. The two terms of a long sum may part by more than the dtype's
range and meet again, and then the smaller would be lost on the way.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from tngraph.backends import Array, Backend, DType, ranges
from tngraph.graph import gauging
from tngraph.graph.tensor import Index, Tensor, trusted
from tngraph.linalg.bases import Bases
from tngraph.trees import wide
from tngraph.trees.skeleton import Branch

_NOTHING = -(2**40)  # the power of a direction that is zero
_HEADROOM = 2.0**24  # for the norms that count as in range


def may_have_lost(
    nodes: Collection[Tensor], matrices: Sequence[Array], backend: Backend, dtype: DType
) -> bool:
    """Whether a pass over these nodes, which took these matrices off their bonds, came near to
    underflow in any direction. A matrix has a column for each."""
    limits = np.finfo(dtype)
    floor, xp = float(limits.tiny / limits.eps) * _HEADROOM, backend.xp
    if not matrices or backend.to_host(abs(xp.concatenate([m[0] for m in matrices])).min()) > floor:
        return False  # the quick test: a column is no smaller than its first entry
    columns = backend.to_host(xp.concatenate([xp.amax(abs(m), 0) for m in matrices]))
    least = float(columns[columns > 0].min(initial=1))
    if columns.all() or least <= floor:
        return least <= floor
    # A zero is a true one if no product of entries can have underflowed.
    extremes = ranges.all_extremes([node.data for node in nodes], backend)
    entries = min([low / high for low, high in extremes if high], default=1)
    return entries * least ** max(len(node.indices) for node in nodes) <= floor


def equilibrated(
    tensors: Mapping[Any, Tensor], branches: Sequence[Branch], dtype: DType
) -> tuple[dict[int, Tensor], int]:
    """The same product as seen from the branches' root, and the power of two taken out."""
    found, bases = dict(tensors.items()), Bases()
    powers: dict[Index, np.ndarray] = {}  # of each direction of a bond
    behind: dict[Index, Tensor] = {}
    for node, up, _ in reversed(branches):
        tensor = tensors[node]
        legs = tensor.indices
        across = tuple([axis for axis, leg in enumerate(legs) if leg is not up])
        mantissas, own = wide.widened(np.asarray(tensor.to(dtype=dtype)))
        for axis, leg in enumerate(legs):
            if leg in powers:
                others = [other for other in range(len(legs)) if other != axis]
                own = own + np.expand_dims(powers.pop(leg), others)
        own = np.where((mantissas != 0) & (own > _NOTHING // 2), own, _NOTHING)
        largest = own.max(across, keepdims=True)
        scaled = wide.shifted(mantissas * (own > _NOTHING), own - largest)
        weighted = trusted(scaled, legs)
        for leg in legs:
            if leg in behind:
                weighted = gauging.absorbed(weighted, behind.pop(leg))
        norms = np.sqrt((abs(weighted.data) ** 2).sum(across, keepdims=True))
        more = np.frexp(norms)[1]
        powers[up] = np.where(norms > 0, largest + more, _NOTHING).ravel()
        if up is not None:
            behind[up] = gauging.environment(trusted(weighted.data * 2.0**-more, legs), up, bases)
        found[node] = Tensor(scaled * (norms > 0) * 2.0**-more, legs).to(tensor.backend, dtype)
    (exponent,) = powers[None].tolist()
    return found, 0 if exponent == _NOTHING else exponent
