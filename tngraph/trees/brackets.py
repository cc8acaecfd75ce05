"""The inner product of two charged trees of one topology, at any magnitude."""

from typing import Any

from tngraph.graph import gauging
from tngraph.graph.direct import contract
from tngraph.graph.tensor import Index, Tensor
from tngraph.linalg.tracking import tracked
from tngraph.support.blas_threads import serial_blas
from tngraph.trees.partners import partners
from tngraph.trees.passes import in_range
from tngraph.trees.skeleton import Skeleton, branches


@serial_blas
def bracket(bra: Skeleton, ket: Skeleton) -> tuple[Any, int]:
    """A number, or an array of no axes if gradients are tracked, and a power of two."""
    exponent = bra.exponent + ket.exponent
    bras, messages = partners(ket, bra), dict[Index, Tensor]()
    for node, up, _ in reversed(branches(ket, ket.centre)):
        legs = ket[node].indices
        partner = bras[node].rename(dict(zip(bras[node].indices, legs, strict=True)))
        factors = []
        for factor in (ket[node], gauging.bra_of(partner, ket.below)):
            factor, shift = in_range(factor, node)
            factors.append(factor)
            exponent += shift
        message = contract(*factors, *[messages.pop(leg) for leg in legs if leg in messages])
        if not message.entries:  # the charges differ
            return message.dtype.type(0).item(), 0
        if up is not None:
            messages[up], shift = in_range(message, node)
            exponent += shift
    return message.to_dense().data if tracked(message.buffer) else message.item(), exponent
