"""The expectation of an operator in a tree, at any magnitude, and with its gradient."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from tngraph.backends import as_array
from tngraph.graph.network import Network
from tngraph.graph.tensor import Tensor, primed
from tngraph.linalg.scaling import rounded
from tngraph.linalg.tracking import tracked
from tngraph.operators.opsum import OpSum, rescaled
from tngraph.trees import algebra, gauge
from tngraph.trees.environments import Environments
from tngraph.trees.partners import beside
from tngraph.trees.skeleton import Skeleton

_MOST_BITS = 40  # of the scale of a compiled product


def of_sum(tree: Skeleton, terms: OpSum) -> Any:
    terms, exponent = rescaled(terms)
    value = Environments(gauge.unit(tree), terms).expectation()
    return rounded(value.data if tracked(value.data) else value.item(), exponent, "the expectation")


def of_product(tree: Skeleton, matrices: Mapping[Any, Any]) -> Any:
    if isinstance(matrices, Mapping):
        matrices = {site: _bare(matrix) for site, matrix in matrices.items()}
        if not _suits_a_sum(matrices):
            return _by_network(gauge.unit(tree), matrices)
    return of_sum(tree, OpSum([(1, matrices)]))


def _bare(matrix: Any) -> Any:
    return as_array(matrix.data if isinstance(matrix, Tensor) else matrix)


def _suits_a_sum(matrices: Mapping[Any, Any]) -> bool:
    """An `OpSum` gathers the matrices' scales into one coefficient, on the host."""
    if any(map(tracked, matrices.values())):
        return False
    arrays = (array for array in map(np.asarray, matrices.values()) if array.dtype.kind in "iufc")
    return sum(abs(math.frexp(abs(array).max(initial=0))[1]) for array in arrays) <= _MOST_BITS


def _by_network(tree: Skeleton, matrices: Mapping[Any, Any]) -> Any:
    """Of a tree of norm 1."""
    factors = []
    for site, matrix in matrices.items():
        if tuple(matrix.shape) != (tree.size(site),) * 2:
            raise ValueError(
                f"site {site!r} has size {tree.size(site)}, but its matrix {tuple(matrix.shape)}"
            )
        factors.append(beside(tree, Tensor(matrix, (primed(site), site))))
    doubled = {*tree.below, *matrices}
    bras = [tensor.adjoint(doubled) for tensor in tree.tensors]
    return algebra.number(Network([*tree.tensors, *factors, *bras], ()), "the expectation")
